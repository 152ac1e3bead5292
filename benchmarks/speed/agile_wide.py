"""How AGILE's time grows with the features, when rows are few."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.speed.settings import fixed
from benchmarks.speed.timing import median_seconds, print_table
from polytask import AGILERegressor, MultiTaskRegressor


def run(folder: Path) -> None:
    print_table(["200 rows", "iterations", "seconds", "over the first", "over the last"], _wide())


def _wide() -> Iterator[list[Any]]:
    """Five tasks that depend on ten of the dense features, at the reference strengths."""
    models, jobs = {}, {}
    for name, d in (("AGILE", 5_000), ("AGILE", 50_000), ("L21", 50_000)):
        rng, label = np.random.default_rng(0), f"{name}, {d:,} features"
        X = rng.normal(size=(200, d))
        y = X[:, :10] @ rng.normal(size=(10, 5)) + rng.normal(size=(200, 5))
        model = MultiTaskRegressor() if name == "L21" else AGILERegressor(views=[d // 2] * 2)
        models[label] = fixed(model, X, y)
        jobs[label] = partial(models[label].fit, X, y)
    seconds = median_seconds(jobs)
    first, _, last = seconds.values()
    for label, time in seconds.items():
        assert models[label].converged_
        yield [label, models[label].n_iter_, time, time / first, time / last]
