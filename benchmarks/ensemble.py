"""The ensemble beside its peers, in one run and on one thread: python -m benchmarks.ensemble"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss
from threadpoolctl import threadpool_limits

import polytask
from benchmarks import outputs
from benchmarks.data import DEFAULT_FOLDER
from benchmarks.sites import models, tables
from benchmarks.speed.timing import peak_megabytes, print_table, process_megabytes
from polytask.datasets import make_multiview_multitask, make_shared_subspace


def race(
    names: Iterable[str], split: Callable[[str, int], Any], jobs: dict[str, Any], seeds: list[int]
) -> None:
    """Scores, and the seconds to fit and predict. The first job is the ensemble's."""
    rows = []
    for name in names:
        for data in (split(name, seed) for seed in seeds):
            for key, job in jobs.items():
                if not rows and key == "ensemble":
                    job(data)  # To load the libraries and the kernels.
                start = time.perf_counter()
                predicted = job(data)
                rows.append((name, key, time.perf_counter() - start, data.score(predicted)))
    frame = pd.DataFrame(rows, columns=["table", "model", "seconds", "score"])
    scores, seconds = (
        frame.pivot_table(own, "table", "model", sort=False) for own in ("score", "seconds")
    )
    scores.loc["mean"] = scores.mean()
    scores["lead"] = scores["ensemble"] - scores.drop(columns="ensemble").max(axis=1)
    cells = scores.map("{:.3f}".format)
    cells.loc["seconds, geometric mean"] = np.exp(np.log(seconds).mean()).map("{:.2f}".format)
    print_table(["table", *cells.columns], cells.fillna("").itertuples())


def on_sites(names: Iterable[str], peers: list[str], options: argparse.Namespace) -> None:
    jobs = {key: models.MODELS[key] for key in ("ensemble", *(options.peers or peers))}
    race(names, partial(tables.split, options.data, raw=True), jobs, options.seeds)


def on_outputs(options: argparse.Namespace) -> None:
    peers = options.peers or ["extra_trees", "extra_trees_100", "svm", "ridge"]
    jobs = {key: outputs.MODELS[key] for key in ("ensemble", *peers)}
    race(outputs.TABLES, partial(outputs.split, options.data), jobs, options.seeds)


def on_generated(options: argparse.Namespace) -> None:
    cases = {
        "AGILE's": (make_multiview_multitask, polytask.AGILERegressor),
        "cASO's": (make_shared_subspace, polytask.CASORegressor),
        "cASO's, long": (partial(make_shared_subspace, layout="long"), polytask.CASORegressor),
    }

    def error(kind: Any, data: Any) -> float:
        model = kind(task_column=data.task_column)
        model.set_params(**{"views": data.views} if data.views else {}).fit(data.X, data.y)
        return float(np.mean((model.predict(data.X_test) - data.y_test) ** 2))

    def row(name: str, make: Any, kind: Any) -> list[Any]:
        draws = [make(random_state=seed) for seed in options.seeds]
        errors = [np.mean([error(k, d) for d in draws]) for k in (polytask.EnsembleRegressor, kind)]
        return [name, *errors, errors[0] / errors[1]]

    rows = (row(name, *case) for name, case in cases.items())
    print_table(["data", "ensemble's error", "the model's own", "ratio"], rows)


def _judged(model: Any, X: Any, y: np.ndarray) -> dict[str, float]:
    """The coverage of 90% intervals or, for classes, the log loss and the members' own."""
    if not hasattr(model, "predict_proba"):
        ends = model.predict_interval(X)
        return {"coverage": np.mean((ends[..., 0] <= y) & (y <= ends[..., 1]))}
    chances = {name: own.predict_proba(X) for name, own in (model.members_ | {"": model}).items()}
    flat = np.ravel if y.ndim == 2 else np.asarray
    losses = {name: log_loss(y.ravel(), flat(own)) for name, own in chances.items()}
    return {"log loss": losses.pop(""), **losses}


def _calibration_rows(options: argparse.Namespace) -> Iterator[dict[str, Any]]:
    for seed in options.seeds:
        for name in (*tables.STUDIES, *tables.SHARES):
            split = tables.split(options.data, name, seed, raw=True)
            yield {"table": name} | _judged(models.ensemble(split), *split.test)
            if not split.classify:
                tasks = split.X["task"]
                is_new = np.random.default_rng(seed).permutation(tasks.max() + 1)[tasks] % 4 == 0
                model = models.ensemble(replace(split, train=split.train & ~is_new))
                found = _judged(model, split.X[is_new], split.y[is_new])
                yield {"table": name, "unseen tasks": found["coverage"]}
        for name in outputs.TABLES:
            data = outputs.split(options.data, name, seed)
            model = outputs.fitted("Ensemble", data)
            yield {"table": name} | _judged(model, data.X_test, data.y_test)


def calibration(options: argparse.Namespace) -> None:
    means = pd.DataFrame(_calibration_rows(options)).groupby("table", sort=False).mean()
    shown = means[["coverage", "unseen tasks", "log loss"]]
    shown = shown.assign(**{"best member's": means.drop(columns=shown.columns).min(axis=1)})
    shown.loc["mean"] = shown.mean()
    cells = shown.map("{:.3f}".format, na_action="ignore").fillna("")
    print_table(["table", *cells.columns], cells.itertuples())


def scale(options: argparse.Namespace) -> None:
    """1,000 tasks with their own levels and one own slope, and two effects that are not linear."""

    def row(n_rows: int) -> list[Any]:
        rng = np.random.default_rng(0)
        X, tasks = rng.normal(size=(n_rows, 21)), rng.integers(1000, size=n_rows)
        level, slope = rng.normal(size=(2, 1000))[:, tasks]
        y = X[:, 1:] @ rng.normal(size=20) / 4 + level + slope * X[:, 1] / 2
        y += np.sin(2 * X[:, 2]) + X[:, 3] * X[:, 4] / 2 + rng.normal(size=n_rows)
        X[:, 0], model, start = (
            tasks,
            polytask.EnsembleRegressor(task_column=0),
            time.perf_counter(),
        )
        megabytes = peak_megabytes(lambda: model.fit(X, y))
        return [
            f"{n_rows:,}",
            time.perf_counter() - start,
            megabytes,
            model.member_scores_["ensemble"],
        ]

    row(5000)
    print_table(["rows", "seconds", "MB", "held-out R²"], map(row, (100_000, 1_000_000)))


PARTS = {
    "studies": partial(on_sites, tables.STUDIES, ["catboost", "gpboost", "lightgbm", "lme4"]),
    "outputs": on_outputs,
    "sites": partial(on_sites, tables.SHARES, ["hierarchical"]),
    "generated": on_generated,
    "calibration": calibration,
    "scale": scale,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=list(PARTS), default=list(PARTS))
    parser.add_argument("--data", type=Path, default=DEFAULT_FOLDER, help="the real data")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="one a split")
    parser.add_argument("--peers", nargs="+", help="in place of a part's own")
    options = parser.parse_args()
    warnings.simplefilter("ignore", polytask.InputWarning)
    with threadpool_limits(1):
        for part in options.parts:
            PARTS[part](options)
            print(f"The process has held at most {process_megabytes():,.0f} MB.\n")
