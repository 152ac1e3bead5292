"""Default searches beside those of another checkout, on two threads, and beside `GridSearchCV`.

python -m benchmarks.speed.search [--threads [JOB ...]] [--against CHECKOUT] [--splits 5]
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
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
Job = Callable[[int], Any]  # From `n_jobs` to a result.


def run(folder: Path) -> None:
    """What a second thread, and each of the search's savings, is worth."""
    run_threads(folder, list(THREAD_JOBS))
    digits = data.handwritten(folder)
    agile = AGILEClassifier(views=digits.views, standardize=True)
    for name, case in (
        ("AGILE, Handwritten", _case(agile, digits, 600, seed=0)),
        ("cASO, Science", _case(CASOClassifier(), data.science(folder), 1500, seed=0)),
    ):
        rows, note = _savings(*case)
        print_table([name, "seconds", "share of GridSearchCV's", "test AUC"], rows)
        print(note, end="\n\n", flush=True)


def run_threads(folder: Path, names: Sequence[str], repeats: int = 3) -> None:
    """The ceiling is what the machine gives: the rate of two processes, each with the whole job."""

    def row(name: str) -> list[Any]:
        job, results = THREAD_JOBS[name](folder), {}
        job(1)
        seconds = median_seconds(
            {
                "one": lambda: results.update(one=job(1)),
                "two": lambda: results.update(two=job(2)),
                "both": partial(_in_two_processes, partial(job, 1)),
            },
            repeats=repeats,
            warm_up=False,
        )
        one, two, both = seconds.values()
        same = np.array_equal(results["one"], results["two"], equal_nan=True)
        return [name, one, two, one / two, 2 * one / both, "yes" if same else "NO"]

    header = ["job", "n_jobs=1, s", "n_jobs=2, s", "times as fast", "ceiling", "same result"]
    print_table(header, map(row, names))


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


def _in_two_processes(job: Callable[[], Any]) -> None:
    other = multiprocessing.get_context("fork").Process(target=job)
    other.start()
    job()
    other.join()


def _searching(search: MultiTaskSearchCV, X: Any, y: Any) -> Job:
    return lambda n: search.set_params(n_jobs=n).fit(X, y).cv_results_["mean_test_score"]


def _real_search(name: str, folder: Path) -> Job:
    search, training, _ = next(_cases(folder, name, [0]))
    return _searching(search, *training)


def _dense_search(model: Any, n_rows: int) -> Job:
    """Generated: ten tasks that depend on 20 of 800 features."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 800))
    y = X[:, :20] @ rng.normal(size=(20, 10)) + 3 * rng.normal(size=(n_rows, 10))
    return _searching(MultiTaskSearchCV(model), X, y)


def _comparison(folder: Path) -> Job:
    models, sets = {"model": polytask.ViewRidgeClassifier()}, {"emotions": data.emotions(folder)}
    options = {"n_repeats": 2, "cv": 3, "train_size": 100}
    return lambda n: polytask.compare(models, sets, n_jobs=n, **options).scores["score"]


def _selection(folder: Path) -> Job:
    mice = data.nutrimouse(folder)
    model = AGILEClassifier(views=mice.views, standardize=True)
    selection = polytask.StabilitySelection(model, n_subsamples=20)
    return lambda n: selection.set_params(n_jobs=n).fit(mice.X, mice.y).frequencies_


THREAD_JOBS: dict[str, Callable[[Path], Job]] = {
    "Science": partial(_real_search, "Science"),
    "dense": lambda _: _dense_search(polytask.CASORegressor(), 3000),
    "ViewRidge": lambda _: _dense_search(polytask.ViewRidgeRegressor(views=[400, 400]), 600),
    "Handwritten": partial(_real_search, "Handwritten"),
    "Wikipedia": partial(_real_search, "Wikipedia"),
    "compare": _comparison,
    "selection": _selection,
}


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
    quick, full = clone(search), clone(search).set_params(screening=False)
    theirs = GridSearchCV(search.estimator, {}, cv=TaskKFold(), scoring=scorer)

    def grid_search() -> None:
        grid = [{name: [v] for name, v in params.items()} for params in full.cv_results_["params"]]
        theirs.set_params(param_grid=grid).fit(*training)

    fast = {"MultiTaskSearchCV": partial(quick.fit, *training)}
    seconds = median_seconds(fast, repeats=3, warm_up=False)
    slow = {"screening=False": partial(full.fit, *training), "GridSearchCV": grid_search}
    seconds |= median_seconds(slow, repeats=1, warm_up=False)
    peak = peak_megabytes(partial(clone(quick).set_params(n_jobs=2).fit, *training))
    rows = [
        [name, time, time / seconds["GridSearchCV"], f"{scorer(own, *test):.4f}"]
        for (name, time), own in zip(seconds.items(), (quick, full, theirs), strict=True)
    ]
    return rows, (
        f"{len(quick.cv_results_['params'])} of {len(full.cv_results_['params'])} candidates on "
        f"{quick.n_splits_} folds. With two threads it takes {peak:.0f} MB."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--against", type=Path, help="another checkout, to compare with instead")
    parser.add_argument("--splits", type=int, default=5, help="random splits for that comparison")
    parser.add_argument("--threads", nargs="*", choices=THREAD_JOBS, help="only that table")
    parser.add_argument("--repeats", type=int, default=3, help="timings of each of its jobs")
    parser.add_argument("--data", type=Path, default=data.DEFAULT_FOLDER, help="the real data")
    parser.add_argument("--only", help="print one data set's seconds and scores as JSON")
    options = parser.parse_args()
    if options.only:
        print(json.dumps(list(_seconds_and_scores(options.data, options.only, options.splits))))
    elif options.threads is not None:
        run_threads(options.data, options.threads or list(THREAD_JOBS), options.repeats)
    elif options.against:
        run_against(options.data, options.against, options.splits)
    else:
        run(options.data)
