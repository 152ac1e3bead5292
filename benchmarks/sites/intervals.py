"""How often prediction intervals cover: python -m benchmarks.sites.intervals"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.data import DEFAULT_FOLDER
from benchmarks.sites import tables
from benchmarks.sites.models import for_study
from benchmarks.speed.timing import print_table


def prediction_coverage(folder: Path, name: str, seed: int) -> tuple[float, float]:
    """For known tasks, and for unseen ones: each fifth of the tasks is left out in turn."""
    split = tables.split(folder, name, seed, raw=True)
    X, y = split.X, split.y

    def covered(train: np.ndarray, test: np.ndarray) -> np.ndarray:
        model = for_study(
            replace(split, train=train), curves="all" if name in tables.STUDIES else None
        )
        lower, upper = model.predict_interval(X[test], level=0.9).T
        return (lower <= y[test]) & (y[test] <= upper)

    folds = np.random.default_rng(seed).permutation(X["task"].max() + 1)[X["task"]] % 5
    unseen = [covered(split.train & (folds != fold), folds == fold) for fold in range(5)]
    return covered(split.train, ~split.train).mean(), np.concatenate(unseen).mean()


def prediction_rows(options: argparse.Namespace) -> Iterator[tuple]:
    shares = []
    for name in list(tables.STUDIES)[:10] if options.real_studies else tables.REGRESSION:
        found = [prediction_coverage(options.data, name, seed) for seed in range(options.splits)]
        shares.append(100 * np.mean(found, axis=0))
        yield name, *shares[-1]
    yield "mean", *np.mean(shares, axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, default=DEFAULT_FOLDER, help="the folder that holds sites/")
    add("--splits", type=int, default=5, help="of each real table")
    add("--real-studies", action="store_true", help="the tables of studies/, and not of sites/")
    options = parser.parse_args()
    print_table(["90% intervals", "known tasks, %", "unseen, %"], prediction_rows(options))


if __name__ == "__main__":
    main()
