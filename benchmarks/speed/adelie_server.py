"""Runs in adelie's own environment: fits one saved problem for each line of JSON that it reads.

Usage: python adelie_server.py FOLDER. The block designs are built once, outside any timing.
"""

import json
import sys
from pathlib import Path

import adelie
import numpy as np
from scipy import sparse
from timing import peak_megabytes


def main(folder: Path) -> None:
    data = np.load(folder / "problem.npz")
    X, y, tasks = data["X"], data["y"], data["tasks"]
    n_tasks, d = tasks.max() + 1, X.shape[1]
    # Centring each task removes its intercept, and the scaling turns its sum into a mean.
    rows = [tasks == t for t in range(n_tasks)]
    blocks = [(X[r] - X[r].mean(axis=0)) / np.sqrt(r.sum()) for r in rows]
    target = np.concatenate([(y[r] - y[r].mean()) / np.sqrt(r.sum()) for r in rows])
    by_feature = np.arange(n_tasks * d).reshape(n_tasks, d).T.ravel()
    matrix = sparse.block_diag(blocks, format="csc")[:, by_feature].sorted_indices()
    dense = matrix.toarray(order="F")
    # Its own block-diagonal class cannot serve groups that span the blocks.
    designs = {
        "sparse": lambda threads: adelie.matrix.sparse(matrix, n_threads=threads),
        "dense": lambda threads: adelie.matrix.dense(dense, n_threads=threads),
    }

    def fit(design: str, path: list[float], tol: float, threads: int) -> np.ndarray:
        state = adelie.grpnet(
            designs[design](threads),
            adelie.glm.gaussian(target),
            groups=np.arange(d) * n_tasks,
            penalty=np.ones(d),
            lmda_path=np.array(path) / len(target),
            tol=tol,
            intercept=False,
            early_exit=False,
            n_threads=threads,
            progress_bar=False,
        )
        return state.betas[-1].toarray().reshape(d, n_tasks).T

    for line in sys.stdin:
        task, settings = json.loads(line)
        megabytes = 0.0
        if task == "memory":
            megabytes = peak_megabytes(lambda settings=settings: fit(**settings))
        elif task == "save":
            np.save(folder / "coef.npy", fit(**settings))
        else:
            fit(**settings)
        print(megabytes, flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
