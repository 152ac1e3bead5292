"""Runs in adelie's own environment: fits one saved problem for each line of JSON that it reads.

Usage: python adelie_server.py FOLDER
"""

import json
import sys
from itertools import pairwise
from pathlib import Path

import adelie
import numpy as np
from scipy import sparse
from timing import peak_megabytes


def block_design(X: np.ndarray, y: np.ndarray, tasks: np.ndarray) -> tuple:
    """One column a feature and task, from rows sorted by task, with a single copy of X.

    adelie's own block-diagonal class cannot serve groups that span the blocks.
    """
    (n, d), starts = X.shape, np.searchsorted(tasks, np.arange(tasks[-1] + 2))
    values, target = np.array(X, order="F"), y.copy()
    for start, stop in pairwise(starts):
        # Centring a task removes its intercept, and the scaling turns its sum into a mean.
        for block in (values[start:stop], target[start:stop]):
            block -= block.mean(axis=0)
            block *= (stop - start) ** -0.5
    indptr = np.append(np.arange(d)[:, None] * n + starts[:-1], n * d).astype(np.int32)
    indices = np.tile(np.arange(n, dtype=np.int32), d)
    return sparse.csc_matrix((values.ravel("F"), indices, indptr)), target


def main(folder: Path) -> None:
    problem = dict(np.load(folder / "problem.npz"))
    d, ready = problem["X"].shape[1], block_design(**problem)

    def fit(dense: bool, path: list, tol: float, threads: int, build: bool = True) -> np.ndarray:
        matrix, target = block_design(**problem) if build else ready
        state = adelie.grpnet(
            adelie.matrix.dense(matrix.toarray(order="F"), n_threads=threads)
            if dense
            else adelie.matrix.sparse(matrix, n_threads=threads),
            adelie.glm.gaussian(target),
            groups=np.arange(d) * (matrix.shape[1] // d),
            penalty=np.ones(d),
            lmda_path=np.array(path) / len(target),
            tol=tol,
            intercept=False,
            early_exit=False,
            n_threads=threads,
            progress_bar=False,
        )
        return state.betas[-1].toarray().reshape(d, -1).T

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
