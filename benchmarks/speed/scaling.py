"""How the time of an iteration, and memory, grow with rows, non-zeros and tasks."""

import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.speed.settings import fixed
from benchmarks.speed.timing import median_seconds, print_table
from polytask import AGILERegressor, CASOClassifier, CASORegressor
from polytask.datasets import make_shared_subspace

FACTORS = (1, 3, 10)


def _text(n_rows: int, per_row: int) -> tuple[Any, Any]:
    """Unit rows over 10,000 terms, and 16 labels that share three directions."""
    rng = np.random.default_rng(0)
    X = sparse.random_array((n_rows, 10_000), density=per_row / 10_000, rng=rng, format="csr")
    X = X * np.sqrt(3 / per_row)
    scores = X @ (rng.normal(size=(10_000, 3)) @ rng.normal(size=(3, 16)))
    return X, scores + rng.normal(size=scores.shape) / 2 > 0


def _tall(n_rows: int) -> tuple[Any, Any]:
    data = make_shared_subspace(n_samples=n_rows, n_features=100, n_tasks=16)
    return data.X, data.y


def _many_tasks(n_tasks: int, kind: str) -> tuple[Any, Any]:
    data = make_shared_subspace(
        kind=kind, layout="long", n_tasks=n_tasks, n_samples=60, n_features=20, n_test=1
    )
    return data.X, data.y


CURVES: dict[str, tuple[Any, int, Callable[[int], tuple[Any, Any]]]] = {
    "rows: cASO, hinge, sparse": (CASOClassifier(), 3000, partial(_text, per_row=50)),
    "rows: AGILE, dense": (AGILERegressor(views=[50, 50]), 20_000, _tall),
    "non-zeros a row: cASO, hinge": (CASOClassifier(), 30, partial(_text, 3000)),
    "tasks: cASO, hinge": (
        CASOClassifier(task_column=0),
        500,
        partial(_many_tasks, kind="classification"),
    ),
    "tasks: cASO, squared": (
        CASORegressor(task_column=0),
        500,
        partial(_many_tasks, kind="regression"),
    ),
    "tasks: AGILE": (
        AGILERegressor(task_column=0, views=[10, 10]),
        500,
        partial(_many_tasks, kind="regression"),
    ),
}


def run(folder: Path) -> None:
    rows = []
    for name, (model, size, make) in CURVES.items():
        sets = {str(factor): make(size * factor) for factor in FACTORS}
        jobs = {key: partial(fixed(model, *data).fit, *data) for key, data in sets.items()}
        iterations = [job().n_iter_ for job in jobs.values()]
        seconds = (
            np.array(list(median_seconds(jobs, repeats=3, warm_up=False).values())) / iterations
        )
        memory = np.array([_allocated_megabytes(job) for job in jobs.values()])
        growth = [seconds[0] * 1e3, seconds[-1] / seconds[0], memory[0], memory[-1] / memory[0]]
        rows.append([name, size, ", ".join(map(str, iterations)), *growth])
    print_table(
        [
            "what grows",
            "from",
            "iterations at 1, 3 and 10 times",
            "ms an iteration",
            "at 10 times",
            "MB",
            "at 10 times",
        ],
        rows,
    )


def _allocated_megabytes(job: Callable[[], Any]) -> float:
    """Counted exactly, since resident memory is too coarse for the smallest sizes."""
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6
