"""`MultiTaskSearchCV` beside `GridSearchCV` on the same grid and folds, and on two threads."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, train_test_split

from benchmarks import data
from benchmarks.speed.timing import median_seconds, peak_megabytes, print_table
from polytask import AGILEClassifier, CASOClassifier, Dataset, MultiTaskSearchCV
from polytask.metrics import get_scorer
from polytask.model_selection import TaskKFold


def run(folder: Path) -> None:
    header = ["search", "fits", "GridSearchCV (s)", "ours (s)", "ratio", "two threads (s)"]
    header += ["speed-up", "same result", "test AUC: theirs", "ours", "peak MB, two threads"]
    print_table(header, _rows(folder))


def _rows(folder: Path) -> Iterator[list[Any]]:
    digits = data.handwritten(folder)
    model = AGILEClassifier(views=digits.views, standardize=True)
    yield ["AGILE, Handwritten", *_measure(model, digits, 600)]
    yield ["cASO, Science", *_measure(CASOClassifier(), data.science(folder), 1500)]


def _measure(model: Any, dataset: Dataset, n_rows: int) -> list[Any]:
    """A search is a hundred fits or more, so each is timed once, after one fit to warm up."""
    X, X_test, y, y_test = train_test_split(dataset.X, dataset.y, train_size=n_rows, random_state=0)
    clone(model).fit(X, y)
    folds, scorer, peak = list(TaskKFold(3).split(X, y)), get_scorer("auc"), []
    one, two = (MultiTaskSearchCV(model, cv=folds, n_jobs=n) for n in (1, 2))
    theirs = GridSearchCV(model, {}, cv=folds, scoring=scorer)

    def grid_search() -> None:
        grid = [{name: [v] for name, v in params.items()} for params in one.cv_results_["params"]]
        theirs.set_params(param_grid=grid).fit(X, y)

    jobs = {
        "one": partial(one.fit, X, y),
        "theirs": grid_search,
        "two": lambda: peak.append(peak_megabytes(partial(two.fit, X, y))),
    }
    seconds = median_seconds(jobs, repeats=1, warm_up=False)
    same = np.array_equal(one.cv_results_["mean_test_score"], two.cv_results_["mean_test_score"])
    return [
        len(folds) * len(one.cv_results_["params"]) + 1,
        seconds["theirs"],
        seconds["one"],
        seconds["one"] / seconds["theirs"],
        seconds["two"],
        seconds["one"] / seconds["two"],
        "yes" if same else "no",
        *(f"{scorer(search, X_test, y_test):.4f}" for search in (theirs, one)),
        peak[0],
    ]


if __name__ == "__main__":
    run(data.DEFAULT_FOLDER)
