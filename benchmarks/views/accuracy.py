"""ViewRidge beside tuned AGILE and one ridge on all views, with 100 labels: accuracy and time."""

import json
import os
import subprocess
import sys
from argparse import SUPPRESS, Namespace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.stats import gmean
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifierCV

import polytask
from benchmarks.speed.timing import print_table
from benchmarks.views import protocol
from benchmarks.views.protocol import LOADERS, Split, cpu_seconds

Outcome = tuple[float, float]  # Test accuracy, and the seconds of the fit.


def view_ridge(split: Split, use_unlabeled: bool = True) -> Outcome:
    model = polytask.ViewRidgeClassifier(views=split.views, use_unlabeled=use_unlabeled)
    seconds = cpu_seconds(partial(model.fit, split.X, split.y), repeats=3)
    return model.score(split.X_test, split.y_test), seconds


def ridge(split: Split) -> Outcome:
    model, known = RidgeClassifierCV(alphas=np.logspace(-3, 4, 15)), ~np.isnan(split.y)
    seconds = cpu_seconds(partial(model.fit, split.X[known], split.y[known]), repeats=3)
    return model.score(split.X_test, split.y_test), seconds


def agile(split: Split) -> Outcome:
    search = protocol.tuned_agile(split)
    clone(search.estimator).fit(split.X, split.y)  # Compiling is not timed.
    seconds = cpu_seconds(partial(search.fit, split.X, split.y))
    return search.score(split.X_test, split.y_test), seconds


MODELS = {
    "ViewRidge": view_ridge,
    "use_unlabeled=False": partial(view_ridge, use_unlabeled=False),
    "RidgeClassifierCV": ridge,
    "AGILE": agile,
}


def measure(model: str, name: str, options: Namespace) -> list[Outcome]:
    """By split."""
    if model != "AGILE" or options.against is None:
        return [MODELS[model](s) for s in protocol.splits(options.data, name, options.seeds)]
    command = [sys.executable, "-m", "benchmarks.views.accuracy", "--agile-on", name]
    command += ["--data", str(options.data), "--seeds", *map(str, options.seeds)]
    environment = os.environ | {"PYTHONPATH": str(options.against.resolve() / "src")}
    return json.loads(subprocess.check_output(command, env=environment))


def main(options: Namespace) -> None:
    outcomes = np.array([[measure(m, name, options) for name in LOADERS] for m in options.models])
    accuracy, seconds = outcomes[..., 0].mean(axis=2), gmean(outcomes[..., 1], axis=2)
    rows = zip(options.models, accuracy, strict=True)
    print_table(
        ["accuracy", *LOADERS, "mean"],
        ([model, *(f"{value:.3f}" for value in (*own, own.mean()))] for model, own in rows),
    )
    rows = zip(options.models, seconds, gmean(seconds, axis=1), strict=True)
    print_table(
        ["seconds", *LOADERS, "geometric mean", f"over {options.models[0]}'s"],
        ([model, *own, mean, mean / gmean(seconds[0])] for model, own, mean in rows),
    )


if __name__ == "__main__":
    parser = protocol.parser(__doc__)
    parser.add_argument("--models", nargs="+", choices=list(MODELS), default=list(MODELS))
    parser.add_argument("--against", type=Path, help="take AGILE's search from this checkout")
    parser.add_argument("--agile-on", help=SUPPRESS)  # How that checkout's process is called.
    arguments = parser.parse_args()
    if arguments.agile_on:
        print(json.dumps(measure("AGILE", arguments.agile_on, arguments)))
    else:
        main(arguments)
