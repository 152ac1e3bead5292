"""What a second job gains where a call makes many fits."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import data
from benchmarks.speed.timing import median_seconds, print_table
from polytask import AGILEClassifier, CASOClassifier, CASORegressor


def run(folder: Path, repeats: int = 3) -> None:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 800))
    y = X[:, :20] @ rng.normal(size=(20, 10)) + 3 * rng.normal(size=(3000, 10))
    science, digits, mice = data.science(folder), data.handwritten(folder), data.nutrimouse(folder)
    pages = rng.permutation(len(science.y))[:500]
    cases = {
        "AGILE, nutrimouse": (AGILEClassifier(views=mice.views), mice.X, mice.y),
        "AGILE, Handwritten": (AGILEClassifier(views=digits.views), digits.X[::20], digits.y[::20]),
        "cASO, generated": (CASORegressor(), X, y),
        "cASO, Science": (CASOClassifier(), science.X[pages], science.y[pages]),
    }
    rows = ([name, *_race(partial(_coef, *case), repeats)] for name, case in cases.items())
    print_table(
        ["default fit", "n_jobs=1, s", "n_jobs=2, s", "times as fast", "coef_ differs by"], rows
    )


def _coef(model: Any, X: Any, y: Any, n_jobs: int) -> np.ndarray:
    return model.set_params(n_jobs=n_jobs).fit(X, y).coef_


def _race(job: Callable[[int], np.ndarray], repeats: int) -> list[Any]:
    results = {1: job(1)}
    jobs = {str(n): lambda n=n: results.update({n: job(n)}) for n in (1, 2)}
    one, two = median_seconds(jobs, repeats=repeats, warm_up=False).values()
    return [one, two, one / two, float(np.abs(results[1] - results[2]).max())]
