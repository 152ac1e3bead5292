"""Default searches beside those of another checkout, on two threads, and beside `GridSearchCV`.

python -m benchmarks.speed.search [--against CHECKOUT] [--splits 5] [--data FOLDER]
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import gmean
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, train_test_split

import polytask
from benchmarks import data
from benchmarks.speed.timing import median_seconds, peak_megabytes, print_table
from benchmarks.views import protocol
from polytask import AGILEClassifier, CASOClassifier, MultiTaskSearchCV
from polytask.metrics import get_scorer
from polytask.model_selection import TaskKFold

Case = tuple[MultiTaskSearchCV, tuple[Any, Any], tuple[Any, Any]]  # Then training and test rows.


def run(folder: Path) -> None:
    """What each of the search's savings is worth."""
    digits = data.handwritten(folder)
    agile = AGILEClassifier(views=digits.views, standardize=True)
    for name, case in (
        ("AGILE, Handwritten", _case(agile, digits, 600, seed=0)),
        ("cASO, Science", _case(CASOClassifier(), data.science(folder), 1500, seed=0)),
    ):
        rows, note = _savings(*case)
        print_table([name, "seconds", "share of GridSearchCV's", "test AUC"], rows)
        print(note, end="\n\n", flush=True)


def run_against(folder: Path, checkout: Path, n_splits: int) -> None:
    """Each side runs in a process of its own, and they take turns by data set."""
    sources, rows = (checkout.resolve() / "src", Path(polytask.__file__).parents[1]), []
    for name in (*protocol.LOADERS, "Science"):
        theirs, ours = (np.mean(_in_process(s, folder, name, n_splits), axis=0) for s in sources)
        rows.append([name, theirs[0], ours[0], theirs[0] / ours[0], theirs[1], ours[1]])
    agile = np.array([row[1:] for row in rows[:-1]])
    rows.insert(-1, ["AGILE, mean", *gmean(agile[:, :3]), *agile[:, 3:].mean(axis=0)])
    print_table(
        ["search", "seconds there", "seconds here", "times as fast", "score there", "score here"],
        ([*row[:4], *(f"{score:.4f}" for score in row[4:])] for row in rows),
    )
    print("AGILE is scored by accuracy, and cASO (Science) by AUC. Mean times are geometric.\n")


def _case(model: Any, dataset: Any, n_rows: int, seed: int) -> Case:
    X, X_test, y, y_test = train_test_split(
        dataset.X, dataset.y, train_size=n_rows, random_state=seed
    )
    return MultiTaskSearchCV(model), (X, y), (X_test, y_test)


def _cases(folder: Path, name: str, seeds: Iterable[int]) -> Iterator[Case]:
    if name == "Science":
        science = data.science(folder)
        yield from (_case(CASOClassifier(), science, 1500, seed) for seed in seeds)
        return
    for split in protocol.splits(folder, name, seeds):
        yield protocol.tuned_agile(split), (split.X, split.y), (split.X_test, split.y_test)


def _in_process(source: Path, folder: Path, name: str, n_splits: int) -> list[list[float]]:
    command = [sys.executable, "-m", "benchmarks.speed.search", "--only", name]
    command += ["--data", str(folder), "--splits", str(n_splits)]
    environment = os.environ | {"PYTHONPATH": str(source)}
    return json.loads(subprocess.check_output(command, env=environment))


def _seconds_and_scores(folder: Path, name: str, n_splits: int) -> Iterator[list[float]]:
    """A search is dozens of fits, so each is timed once, after one fit to warm up."""
    for search, training, test in _cases(folder, name, range(n_splits)):
        clone(search.estimator).fit(*training)
        seconds = median_seconds({name: partial(search.fit, *training)}, repeats=1, warm_up=False)
        yield [seconds[name], search.score(*test)]


def _savings(search: MultiTaskSearchCV, training: Any, test: Any) -> tuple[list[Any], str]:
    clone(search.estimator).fit(*training)
    scorer = get_scorer("auc")
    one, two, full = (
        clone(search).set_params(**o) for o in ({}, {"n_jobs": 2}, {"screening": False})
    )
    theirs = GridSearchCV(search.estimator, {}, cv=TaskKFold(), scoring=scorer)

    def grid_search() -> None:
        grid = [{name: [v] for name, v in params.items()} for params in full.cv_results_["params"]]
        theirs.set_params(param_grid=grid).fit(*training)

    seconds = median_seconds(
        {
            "MultiTaskSearchCV": partial(one.fit, *training),
            "n_jobs=2": partial(two.fit, *training),
        },
        repeats=3,
        warm_up=False,
    )
    slow = {"screening=False": partial(full.fit, *training), "GridSearchCV": grid_search}
    seconds |= median_seconds(slow, repeats=1, warm_up=False)
    peak = peak_megabytes(partial(clone(two).fit, *training))
    rows = [
        [name, time, time / seconds["GridSearchCV"], f"{scorer(own, *test):.4f}"]
        for (name, time), own in zip(seconds.items(), (one, two, full, theirs), strict=True)
    ]
    same = np.array_equal(one.cv_results_["mean_test_score"], two.cv_results_["mean_test_score"])
    return rows, (
        f"{len(one.cv_results_['params'])} of {len(full.cv_results_['params'])} candidates on "
        f"{one.n_splits_} folds. Two threads are "
        f"{seconds['MultiTaskSearchCV'] / seconds['n_jobs=2']:.2f} times as fast, give "
        f"{'the same' if same else 'DIFFERENT'} scores, and take {peak:.0f} MB."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--against", type=Path, help="another checkout, to compare with instead")
    parser.add_argument("--splits", type=int, default=5, help="random splits for that comparison")
    parser.add_argument("--data", type=Path, default=data.DEFAULT_FOLDER, help="the real data")
    parser.add_argument("--only", help="print one data set's seconds and scores as JSON")
    options = parser.parse_args()
    if options.only:
        print(json.dumps(list(_seconds_and_scores(options.data, options.only, options.splits))))
    elif options.against:
        run_against(options.data, options.against, options.splits)
    else:
        run(options.data)
