"""`MultiTaskSearchCV` beside `GridSearchCV` on the same grid and folds, and on two threads."""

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
    digits = data.handwritten(folder)
    agile = AGILEClassifier(views=digits.views, standardize=True)
    for name, case in (
        ("AGILE, Handwritten", (agile, digits, 600)),
        ("cASO, Science", (CASOClassifier(), data.science(folder), 1500)),
    ):
        rows, note = _measure(*case)
        print_table([name, "seconds", "share of GridSearchCV's", "test AUC"], rows)
        print(note, end="\n\n", flush=True)


def _measure(model: Any, dataset: Dataset, n_rows: int) -> tuple[list[Any], str]:
    """A search is a hundred fits or more, so each is timed once, after one fit to warm up."""
    X, X_test, y, y_test = train_test_split(dataset.X, dataset.y, train_size=n_rows, random_state=0)
    clone(model).fit(X, y)
    folds, scorer, peak = list(TaskKFold(3).split(X, y)), get_scorer("auc"), []
    one, two, full = (
        MultiTaskSearchCV(model, cv=folds, **options)
        for options in ({}, {"n_jobs": 2}, {"screening": False})
    )
    theirs = GridSearchCV(model, {}, cv=folds, scoring=scorer)

    def grid_search() -> None:
        grid = [{name: [v] for name, v in params.items()} for params in one.cv_results_["params"]]
        theirs.set_params(param_grid=grid).fit(X, y)

    jobs = {
        "MultiTaskSearchCV": partial(one.fit, X, y),
        "n_jobs=2": lambda: peak.append(peak_megabytes(partial(two.fit, X, y))),
        "screening=False": partial(full.fit, X, y),
        "GridSearchCV": grid_search,
    }
    seconds = median_seconds(jobs, repeats=1, warm_up=False)
    rows = [
        [name, time, time / seconds["GridSearchCV"], f"{scorer(search, X_test, y_test):.4f}"]
        for (name, time), search in zip(seconds.items(), (one, two, full, theirs), strict=True)
    ]
    same = np.array_equal(one.cv_results_["mean_test_score"], two.cv_results_["mean_test_score"])
    return rows, (
        f"{len(one.cv_results_['params'])} candidates on {len(folds)} folds. Two threads are "
        f"{seconds['MultiTaskSearchCV'] / seconds['n_jobs=2']:.2f} times as fast, give "
        f"{'the same' if same else 'DIFFERENT'} scores, and take {peak[0]:.0f} MB."
    )


if __name__ == "__main__":
    run(data.DEFAULT_FOLDER)
