"""AGILE's time and memory on many small tasks of sparse rows."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.speed.settings import fixed
from benchmarks.speed.timing import median_seconds, peak_megabytes, print_table
from polytask import AGILERegressor


def run(folder: Path) -> None:
    _fit(n_tasks=200, d=1_000)  # This compiles the kernels.
    header = ["sparse long layout", "iterations", "gap", "seconds", "MB", "over coef_'s"]
    print_table(header, [["2,000 tasks, 5,000 features", *_fit(n_tasks=2_000, d=5_000)]])


def _fit(n_tasks: int, d: int) -> list[Any]:
    """Each task has ten rows, and each row 20 of the features."""
    rng, n = np.random.default_rng(0), 10 * n_tasks
    places = np.repeat(np.arange(n), 20), rng.integers(d, size=20 * n)
    features = sparse.csr_array((rng.random(20 * n), places), shape=(n, d))
    X = sparse.hstack([sparse.csr_array(np.arange(n)[:, None] // 10), features], format="csr")
    y = features @ rng.normal(size=d) + rng.normal(size=n)
    model, memory = fixed(AGILERegressor(task_column=0, views=[d // 2] * 2), X, y), []
    jobs = {"fit": lambda: memory.append(peak_megabytes(lambda: model.fit(X, y)))}
    seconds = median_seconds(jobs, repeats=1, warm_up=False)["fit"]
    assert model.converged_
    gap = model.dual_gap_ / model.objective_
    return [model.n_iter_, gap, seconds, memory[0], memory[0] * 1e6 / model.coef_.nbytes]
