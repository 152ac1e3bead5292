"""Coverage, bias and power of the default model's effects: python -m benchmarks.sites.effects"""

import argparse

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.speed.timing import print_table
from polytask import HierarchicalClassifier, HierarchicalRegressor

EFFECT = 0.5
KINDS = (
    *("randomised", "confounded", "binary", "overdispersed", "whole-sites", "patients"),
    *("weights", "blanks", "constant", "binary-visits", "scattered-blanks"),
)


def study(rng: np.random.Generator, kind: str, n_sites: int) -> tuple:
    """A fitted model, with its X and y: sites of 5 to 40 rows, a treatment and three features.

    The effect varies by site with a standard deviation of 0.3, unless it is "constant" or given
    to whole sites. Under "patients" each of those rows is a patient with three visits. Under
    "binary-visits" the tasks are ten times as many patients, who differ much and have four visits.
    """
    site = np.repeat(np.arange(n_sites), rng.integers(5, 41, n_sites))
    is_visits = kind == "binary-visits"
    if is_visits:
        n_sites *= 10
        site = np.repeat(np.arange(n_sites), 4)
    n, options, weights = len(site), {"task_column": "site"}, None
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=[*"abc"]).assign(site=site)
    X["a"] += rng.normal(0, 0.5, n_sites)[site]
    is_confounded = kind in ("confounded", "blanks", "scattered-blanks")
    treated = rng.random(n) < (expit(1.5 * X["a"]) if is_confounded else 0.5)
    spread = 0 if kind in ("constant", "whole-sites", "binary-visits") else 0.3
    treated = site % 2 == 1 if kind in ("whole-sites", "binary-visits") else treated
    X["arm"] = np.where(treated, "drug", "control")
    scores = 0.7 * X["a"] - 0.2 * X["b"] + rng.normal(0, 2 if is_visits else 0.5, n_sites)[site]
    scores += treated * rng.normal(EFFECT, spread, n_sites)[site]
    if kind.startswith("binary"):
        return (
            HierarchicalClassifier(**options).fit(X, rng.random(n) < expit(scores - 0.5)),
            X,
            None,
        )
    y = rng.normal(scores)
    if kind == "overdispersed":
        y, options["loss"] = rng.poisson(rng.gamma(2, np.exp(scores + 1) / 2)), "poisson"
    elif kind == "patients":
        X, y = X.assign(patient=range(n)).loc[X.index.repeat(3)], rng.normal(np.repeat(y, 3), 0.7)
        options["group_columns"] = ["patient"]
    elif kind == "weights":
        weights = rng.lognormal(0, 1, n)
    elif kind == "blanks":
        X["a"] = X["a"].mask(rng.random(n) < 1 / 3)
    elif kind == "scattered-blanks":
        X[[*"defghijklmnopqrst"]] = rng.normal(size=(n, 17))
        X = X.mask((rng.random(X.shape) < 0.15) & ~X.columns.isin(["site", "arm"]))
    return HierarchicalRegressor(**options).fit(X, y, weights), X, y


def coverage(kind: str, n_sites: int, n_studies: int, seed: int) -> tuple:
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    found = pd.DataFrame(
        study(rng, kind, n_sites)[0].effects().loc["arm=drug"] for _ in range(n_studies)
    )
    covered = (found["lower"] < EFFECT) & (found["upper"] > EFFECT)
    error = found["estimate"].std()
    bias, stated = found["estimate"].mean() - EFFECT, np.sqrt(np.mean(found["std_error"] ** 2))
    return kind, 100 * covered.mean(), bias / error, stated / error, found["df"].median()


def power(n_studies: int, seed: int) -> np.ndarray:
    """With four sites and a constant effect: how often p is below 0.05."""
    rng, found = np.random.default_rng(seed), []
    as_lme4 = {"covariates": "all", "covariance": "full", "varying": []}
    for _ in range(n_studies):
        model, X, y = study(rng, "constant", 4)
        plain = HierarchicalRegressor(task_column="site", **as_lme4).fit(X, y)
        tables = model.effects(), model.effects(population=False), plain.effects()
        found.append([table.loc["arm=drug", "p_value"] < 0.05 for table in tables])
    return 100 * np.mean(found, axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--kinds", nargs="*", default=[*KINDS, "power"], choices=[*KINDS, "power"])
    add("--sites", type=int, default=20, help="in a study")
    add("--studies", type=int, default=1000, help="of each kind")
    add("--seed", type=int, default=0)
    options = parser.parse_args()
    runs = options.studies, options.seed
    print_table(
        ["study", "95% intervals cover, %", "bias / error", "stated / true error", "median df"],
        (coverage(kind, options.sites, *runs) for kind in options.kinds if kind != "power"),
    )
    if "power" in options.kinds:
        models = ["effects()", "population=False", "random intercept"]
        print_table(["four sites", "power, %"], zip(models, power(*runs), strict=True))


if __name__ == "__main__":
    main()
