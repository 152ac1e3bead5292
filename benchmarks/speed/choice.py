"""The solver that an `L21` fit picks, beside each of ours when it is forced."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from scipy import sparse

from benchmarks.speed.settings import fixed
from benchmarks.speed.timing import median_seconds, print_table
from polytask import MultiTaskRegressor

# Layout, tasks, rows a task, features, features that matter, and the share of non-zeros in X.
SHAPES = [
    ("long", 1000, 6, 300, 300, 1.0),
    ("long", 100, 20, 200, 200, 1.0),
    ("long", 100, 20, 1000, 10, 1.0),
    ("long", 200, 10, 1000, 1000, 0.02),
    ("long", 50, 100, 100, 10, 1.0),
    ("long", 300, 10, 30, 30, 1.0),
    ("wide", 10, 100, 2000, 20, 1.0),
    ("wide", 10, 500, 800, 10, 1.0),
    ("wide", 10, 2000, 200, 20, 1.0),
]
_TALL = "polytask._data.problem.RowProblem.is_tall"
_NO_WORKING_SETS = {"polytask._penalized.working_set.suits": lambda *_: False}
SOLVERS = {
    "picked": {},
    "working sets": {_TALL: False, "polytask._penalized.choice._budget": lambda *_: math.inf},
    "splitting on rows": {_TALL: False, **_NO_WORKING_SETS},
    "splitting on Gram matrices": {_TALL: True, **_NO_WORKING_SETS},
}


def run(folder: Path) -> None:
    header = ["layout", "tasks", "rows a task", "features", "that matter", "non-zero"]
    print_table([*header, *(f"{name}, s" for name in SOLVERS), "picked over best"], _rows())


def _rows() -> Iterator[list[Any]]:
    for shape in SHAPES:
        _, _, n, d, _, _ = shape
        names = [name for name in SOLVERS if "Gram" not in name or d <= max(64, 2 * n)]
        fit = partial(_fit, *_data(*shape))
        seconds = median_seconds({name: partial(fit, SOLVERS[name]) for name in names}, repeats=3)
        best = min(seconds[name] for name in names[1:])
        yield [*shape, *(seconds.get(name, "") for name in SOLVERS), seconds["picked"] / best]


def _data(layout: str, n_tasks: int, n: int, d: int, used: int, density: float) -> tuple[Any, ...]:
    rng = np.random.default_rng(0)
    size = n * n_tasks if layout == "long" else n, d
    X = rng.normal(size=size) * (rng.random(size) < density)
    coef = (rng.normal(size=d) + 0.3 * rng.normal(size=(n_tasks, d))) * (np.arange(d) < used)
    y, tasks = X @ coef.T, np.arange(len(X)) % n_tasks
    if layout == "long":
        X, y = np.c_[tasks, X], y[np.arange(len(X)), tasks]
    X = X if density == 1 else sparse.csr_array(X)
    y = y + rng.normal(size=y.shape)
    return fixed(MultiTaskRegressor(task_column=0 if layout == "long" else None), X, y), X, y


def _fit(model: Any, X: Any, y: Any, patches: dict[str, Any]) -> None:
    with ExitStack() as stack:
        for target, value in patches.items():
            stack.enter_context(patch(target, value))
        assert model.fit(X, y).converged_
