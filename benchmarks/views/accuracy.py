"""ViewRidge beside AGILE and one ridge on all views, with 100 labels: accuracy and time."""

from argparse import Namespace
from functools import partial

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
    seconds = cpu_seconds(partial(model.fit, split.X, split.y))
    return model.score(split.X_test, split.y_test), seconds


def ridge(split: Split) -> Outcome:
    model, known = RidgeClassifierCV(alphas=np.logspace(-3, 4, 15)), ~np.isnan(split.y)
    seconds = cpu_seconds(partial(model.fit, split.X[known], split.y[known]))
    return model.score(split.X_test, split.y_test), seconds


def agile(split: Split) -> Outcome:
    model = polytask.AGILEClassifier(views=split.views)
    clone(model).set_params(alpha=1, beta=1, gamma=1).fit(
        split.X, split.y
    )  # Compiling is not timed.
    seconds = cpu_seconds(partial(model.fit, split.X, split.y))
    return model.score(split.X_test, split.y_test), seconds


MODELS = {
    "ViewRidge": view_ridge,
    "use_unlabeled=False": partial(view_ridge, use_unlabeled=False),
    "RidgeClassifierCV": ridge,
    "AGILE": agile,
}


def measure(model: str, name: str, options: Namespace) -> list[Outcome]:
    """By split."""
    return [MODELS[model](s) for s in protocol.splits(options.data, name, options.seeds)]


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
    main(parser.parse_args())
