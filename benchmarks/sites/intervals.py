"""How often the intervals cover: python -m benchmarks.sites.intervals"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.data import DEFAULT_FOLDER
from benchmarks.sites import tables
from benchmarks.sites.models import for_study
from benchmarks.speed.timing import print_table
from polytask import HierarchicalClassifier, HierarchicalRegressor

EFFECTS = pd.Series({"covariate": 0.5, "treatment": 0.3})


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


def study(rng: np.random.Generator, n_sites: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Sites of 5 to 40 rows, half of them treated, and the rows' scores.

    The covariate's slope varies by site, and so do those of four further features.
    """
    site = np.repeat(np.arange(n_sites), rng.integers(5, 41, n_sites))
    X = pd.DataFrame(rng.normal(size=(len(site), 5)), columns=["covariate", *"abcd"])
    X["covariate"] += 0.5 * rng.normal(size=n_sites)[site] + 0.3 * X["a"]
    slopes = [EFFECTS["covariate"], 0.3, -0.2, 0.1, 0.0]
    slopes += rng.normal(size=(n_sites, 5)) * [0.25, 0.1, 0.1, 0.1, 0.1]
    scores = (X * slopes[site]).sum(axis=1) + 0.6 * rng.normal(size=n_sites)[site]
    X = X.assign(treatment=site % 2, site=site)
    return X, (scores + EFFECTS["treatment"] * X["treatment"]).to_numpy()


def effect_coverage(loss: str, n_sites: int, n_studies: int) -> pd.Series:
    rng, covered = np.random.default_rng(0), []
    options = {"task_column": "site", "covariates": list(EFFECTS.index)}
    for _ in range(n_studies):
        X, scores = study(rng, n_sites)
        if loss == "logistic":
            model, y = HierarchicalClassifier(**options), rng.binomial(1, expit(scores))
        else:
            model = HierarchicalRegressor(loss=loss, **options)
            y = rng.poisson(np.exp(scores)) if loss == "poisson" else rng.normal(scores)
        effects = model.fit(X, y).effects(level=0.95).loc[EFFECTS.index]
        covered.append(EFFECTS.between(effects["lower"], effects["upper"]))
    return pd.DataFrame(covered).mean()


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
    add("--splits", type=int, default=5, help="of each real table; 0 leaves them out")
    add("--real-studies", action="store_true", help="the tables of studies/, and not of sites/")
    add("--sites", type=int, default=30, help="in a generated study")
    add("--studies", type=int, default=1000, help="generated for each loss")
    add("--losses", nargs="*", default=["squared", "logistic", "poisson"])
    options = parser.parse_args()
    if options.splits:
        print_table(["90% intervals", "known tasks, %", "unseen, %"], prediction_rows(options))
    print_table(
        ["95% intervals", "covariate, %", "treatment of sites, %"],
        (
            (loss, *100 * effect_coverage(loss, options.sites, options.studies))
            for loss in options.losses
        ),
    )


if __name__ == "__main__":
    main()
