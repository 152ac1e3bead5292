"""A default fit beside one fit at the strengths that it chose, on the tables of many outputs."""

from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean, mean
from typing import Any

from sklearn.base import clone

import polytask
from benchmarks.outputs import TABLES, Split, split
from benchmarks.speed.timing import median_seconds, print_table

FAMILIES = {"AGILE": "AGILE", "cASO": "CASO"}
STRENGTHS = ("alpha", "beta", "gamma", "n_components")
SEEDS = (0, 1, 2)


def seconds(model: Any, data: Split, repeats: int) -> float:
    jobs = {"fit": lambda: model.fit(data.X, data.y)}
    return median_seconds(jobs, repeats=repeats, warm_up=False)["fit"]


def measure(family: str, data: Split) -> tuple[float, float, float]:
    """The default fit's seconds, those over the single fit's, and its test score."""
    is_regression = data.kind == "targets"
    model = getattr(polytask, family + ("Regressor" if is_regression else "Classifier"))()
    if hasattr(model, "views"):
        model.set_params(views="prefix")
    tuned = seconds(model, data, 1)
    chosen = {n: getattr(model, f"{n}_") for n in STRENGTHS if hasattr(model, f"{n}_")}
    single = seconds(clone(model).set_params(standardize=model.standardize_, **chosen), data, 3)
    scores = (model.predict if is_regression else model.decision_function)(data.X_test)
    return tuned, tuned / single, data.score(scores)


def means(rows: Any) -> list[float]:
    kinds: list[Callable[..., float]] = [geometric_mean, geometric_mean, mean]
    return [kind(column) for kind, column in zip(kinds, zip(*rows, strict=True), strict=True)]


def run(folder: Path) -> None:
    splits = {name: [split(folder, name, seed) for seed in SEEDS] for name in TABLES}
    for title, family in FAMILIES.items():
        for name in ("flags", "atp7d"):  # They load the compiled kernels.
            measure(family, splits[name][0])
        table = {name: means(measure(family, s) for s in own) for name, own in splits.items()}
        table["mean"] = means(table.values())
        header = [title, "default fit, s", "over a single fit", "test score"]
        print_table(header, ([name, *own] for name, own in table.items()))
