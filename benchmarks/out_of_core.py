"""AGILE on more rows than memory holds, against Dask's own XᵀX on the same chunks.

    python benchmarks/out_of_core.py [--rows 20000000]

Rows are generated chunk by chunk on a local cluster, inside both timings. Prints Markdown tables.
"""

import argparse
import resource
import sys
import time
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

from polytask import AGILERegressor

VIEWS = [50, 50, 50, 50]
N_FEATURES, N_TASKS, UNLABELED_SHARE = sum(VIEWS), 12, 0.3


def make_rows(block_info: dict) -> np.ndarray:
    """A chunk of X, with shuffled task ids in its first column.

    Uniform features are the cheapest to draw, so generation hides little of the fit's cost.
    """
    chunk = block_info[None]
    rng = np.random.Generator(np.random.SFC64(chunk["chunk-location"]))
    X = rng.random(chunk["chunk-shape"])
    X[:, 0] = rng.integers(N_TASKS, size=len(X))
    return X


def make_targets(X: np.ndarray) -> np.ndarray:
    """All tasks use the first feature of each view, each with its own coefficient."""
    rng = np.random.default_rng(X[0, 1:2].view(np.uint64))
    used = 1 + np.cumsum([0, *VIEWS[:-1]])
    coef = np.random.default_rng(0).normal(size=(N_TASKS, len(used)))
    y = np.einsum("ij,ij->i", X[:, used], coef[X[:, 0].astype(int)]) + rng.normal(size=len(X))
    y[rng.random(len(X)) < UNLABELED_SHARE] = np.nan
    return y[:, None]


def make_data(n_rows: int, chunk_rows: int) -> tuple[da.Array, da.Array]:
    sizes = tuple(np.diff([*range(0, n_rows, chunk_rows), n_rows]).tolist())
    X = da.map_blocks(make_rows, chunks=(sizes, (1 + N_FEATURES,)), meta=np.empty((0, 0)))
    return X, X.map_blocks(make_targets, chunks=(sizes, (1,)), meta=np.empty((0, 0)))


def fit(X: da.Array, y: da.Array) -> AGILERegressor:
    return AGILERegressor(task_column=0, views=VIEWS).fit(X, y)


def gram(X: da.Array, y: da.Array) -> np.ndarray:
    return (X.T @ X).compute()


def timed(function: Callable[..., Any], n_rows: int, chunk_rows: int) -> tuple[float, Any]:
    data, start = make_data(n_rows, chunk_rows), time.perf_counter()
    result = function(*data)
    return time.perf_counter() - start, result


def peak_megabytes() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6


def print_table(header: list[str], rows: list[list[Any]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


def report(client: Client, n_rows: int, chunk_rows: int) -> None:
    for function in (fit, gram):  # Imports and compilation, on every worker.
        timed(function, 4 * min(chunk_rows, 20_000), min(chunk_rows, 20_000))
    # The fits come first, so that the peaks of memory are theirs.
    fits = {n: timed(fit, n, chunk_rows) for n in (n_rows // 8, n_rows // 4, n_rows)}
    workers = enumerate(client.run(peak_megabytes).values(), start=1)
    peaks = {"client and scheduler": peak_megabytes()} | {f"worker {i}": mb for i, mb in workers}
    gram_seconds, _ = timed(gram, n_rows, chunk_rows)

    seconds, model = fits[n_rows]
    print_table(
        ["rows", "size", "AGILE fit", "Dask's XᵀX", "ratio", "relative gap"],
        [
            [
                f"{n_rows:,}",
                f"{8e-9 * n_rows * N_FEATURES:.1f} GB",
                f"{seconds:.1f} s",
                f"{gram_seconds:.1f} s",
                f"{seconds / gram_seconds:.2f}",
                f"{model.dual_gap_ / model.objective_:.1e}",
            ]
        ],
    )
    print_table(["process", "peak memory"], [[name, f"{mb:.0f} MB"] for name, mb in peaks.items()])
    print_table(
        ["rows", "AGILE fit", "per million rows"],
        [[f"{n:,}", f"{s:.1f} s", f"{1e6 * s / n:.2f} s"] for n, (s, _) in fits.items()],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--chunk-rows", type=int, default=200_000)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    with (
        LocalCluster(
            n_workers=options.workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
        ) as cluster,
        Client(cluster) as client,
    ):
        report(client, options.rows, options.chunk_rows)


if __name__ == "__main__":
    main()
