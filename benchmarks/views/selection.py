"""Stability selection: its errors on planted features, and its lists on nutrimouse by seed."""

from argparse import Namespace
from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
from scipy.signal import lfilter

from benchmarks import data
from benchmarks.speed.timing import print_table
from benchmarks.views import protocol
from polytask import (
    AGILEClassifier,
    AGILERegressor,
    MultiTaskClassifier,
    MultiTaskRegressor,
    StabilitySelection,
)

ROWS, WIDTH, TASKS, PLANTED = 100, 250, 3, 8  # There are two views of that width.
# The planted coefficients' size, and the correlation of neighbouring features.
CASES = {
    "no signal": (0.0, 0.0),
    "independent features": (0.5, 0.0),
    "neighbours correlate by 0.5": (0.5, 0.5),
    "neighbours correlate by 0.9": (0.5, 0.9),
}


def generate(size: float, correlation: float, seed: int) -> tuple[np.ndarray, ...]:
    """X, y with noise of variance 1, and which features y depends on."""
    rng = np.random.default_rng(seed)
    X = lfilter(
        [np.sqrt(1 - correlation**2)], [1, -correlation], rng.normal(size=(ROWS, 2 * WIDTH))
    )
    coef = np.zeros((2 * WIDTH, TASKS))
    coef[rng.choice(2 * WIDTH, PLANTED, replace=False)] = rng.choice(
        [-size, size], (PLANTED, TASKS)
    )
    return X, X @ coef + rng.normal(size=(ROWS, TASKS)), coef.any(axis=1)


def planted(options: Namespace) -> None:
    models = {"AGILE": AGILERegressor(views=[WIDTH, WIDTH]), "L21": MultiTaskRegressor()}

    def errors(model: Any, case: str, seed: int) -> list[float]:
        X, y, truth = generate(*CASES[case], seed)
        selection = StabilitySelection(model, n_subsamples=options.halves).fit(X, y)
        chosen = selection.selected_features_
        return [selection.false_selections_, (chosen & ~truth).sum(), (chosen & truth).sum()]

    print_table(
        ["data", "model", "bound", "false selections", f"found, of {PLANTED}"],
        (
            [case, name, *np.mean([errors(models[name], case, s) for s in options.seeds], axis=0)]
            for case in CASES
            for name in options.models
        ),
    )


def nutrimouse(options: Namespace) -> None:
    folder = options.data / "multi-view/nutrimouse"

    def rows() -> Iterator[list[Any]]:
        for target in ("diet", "genotype"):
            paths = (folder / f"{name}.csv" for name in ("gene", "lipid", target))
            mice = data.read(*paths, target=target)
            models = {
                "AGILE": AGILEClassifier(views=mice.views),
                "L21": MultiTaskClassifier(),
            }
            for name in options.models:
                selection = StabilitySelection(models[name], n_subsamples=options.halves)
                lists = [
                    selection.set_params(random_state=seed).fit(mice.X, mice.y).selected_features_
                    for seed in options.seeds
                ]
                overlaps = [
                    (a & b).sum() / max((a | b).sum(), 1) for a, b in combinations(lists, 2)
                ]
                yield [target, name, ", ".join(str(own.sum()) for own in lists), np.mean(overlaps)]

    print_table(["target", "model", "features, by seed", "mean Jaccard overlap"], rows())


PARTS = {"planted": planted, "nutrimouse": nutrimouse}

if __name__ == "__main__":
    parser = protocol.parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=list(PARTS), default=list(PARTS))
    parser.add_argument("--models", nargs="+", choices=["AGILE", "L21"], default=["AGILE", "L21"])
    parser.add_argument("--halves", type=int, default=100, help="n_subsamples")
    arguments = parser.parse_args()
    for part in arguments.parts:
        PARTS[part](arguments)
