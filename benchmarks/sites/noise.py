"""Generated studies with awkward noise: python -m benchmarks.sites.noise"""

import argparse
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from benchmarks.speed.timing import print_table
from polytask import HierarchicalRegressor

NOISES: dict[str, Callable[[np.random.Generator, np.ndarray, np.ndarray], np.ndarray]] = {
    "Gaussian": lambda rng, mean, site: mean + rng.normal(size=len(site)),
    "Student's t(3)": lambda rng, mean, site: mean + rng.standard_t(3, len(site)),
    "skewed": lambda rng, mean, site: mean + rng.lognormal(size=len(site)),
    "log-normal y": lambda rng, mean, site: np.exp(mean / 3 + rng.normal(size=len(site))),
    "unequal by site": lambda rng, mean, site: rng.normal(
        mean, rng.lognormal(0, 0.7, site.max() + 1)[site]
    ),
    "outliers": lambda rng, mean, site: mean + rng.normal(size=len(site)),  # Added in `study`.
}


def study(seed: int) -> tuple[str, pd.DataFrame, np.ndarray, np.ndarray]:
    """3 to 150 sites of 2 to 50 training rows on average, with 1 to 40 features.

    In half of the studies the slopes vary by site. Outliers are in the training rows alone: one
    to 2% of them are 10 to 1,000 standard deviations off.
    """
    rng, kind = np.random.default_rng(seed), list(NOISES)[seed % len(NOISES)]
    n_sites, size, d = np.rint(
        np.exp(rng.uniform(np.log([3, 2, 1]), np.log([150, 50, 40])))
    ).astype(int)
    n = max(n_sites * size, 20)
    site = np.append(np.arange(n_sites), rng.integers(n_sites, size=n + 3000 - n_sites))
    X = rng.normal(size=(len(site), d))
    X[:, d // 2 :: 3] = X[:, d // 2 :: 3] > 0.5
    slopes = rng.normal(size=d) * rng.uniform(0, 2) + rng.normal(size=(n_sites, d)) * rng.choice(
        [0, rng.uniform()]
    )
    mean = (
        rng.normal(0, rng.uniform(0, 1.5), n_sites)[site] + (X * slopes[site]).sum(axis=1) / d**0.5
    )
    y = NOISES[kind](rng, mean, site)
    if kind == "outliers":
        wrong = rng.choice(n, rng.integers(1, n // 50 + 2), replace=False)
        y[wrong] += 10 ** rng.uniform(1, 3, len(wrong))
    return kind, pd.DataFrame(X).add_prefix("x").assign(site=site), y, np.arange(len(y)) < n


def held_out_scores(seed: int) -> tuple[str, float, float]:
    """The R² of the default, and of a model with no varying slopes."""
    kind, X, y, train = study(seed)
    models = (HierarchicalRegressor(task_column="site", varying=v) for v in (None, []))
    default, plain = (m.fit(X[train], y[train]).score(X[~train], y[~train]) for m in models)
    return kind, default, plain


def site_coverage(seed: int) -> pd.Series:
    """Of 90% intervals, in 20 sites of 100 to 300 rows whose noise differs twentyfold."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(100, 301, 20)
    site = np.append(np.repeat(np.arange(20), sizes), np.repeat(np.arange(20), 2000))
    X, train = rng.normal(size=(len(site), 4)), np.arange(len(site)) < sizes.sum()
    mean = rng.normal(0, 2, 20)[site] + (X * rng.normal(1, 0.3, (20, 4))[site]).sum(axis=1)
    X, y = np.c_[site, X], rng.normal(mean, np.geomspace(0.5, 10, 20)[site])
    model = HierarchicalRegressor(task_column=0).fit(X[train], y[train])
    lower, upper = model.predict_interval(X[~train]).T
    return pd.Series(y[~train]).between(lower, upper).groupby(site[~train]).mean()


def score_rows(seeds: range) -> Iterator[tuple]:
    found = pd.DataFrame(map(held_out_scores, seeds), columns=["kind", "default", "plain"])
    for kind, own in [*found.groupby("kind", sort=False), ("all", found)]:
        lead = own["default"] - own["plain"]
        yield (
            kind,
            len(own),
            own["default"].mean(),
            own["plain"].mean(),
            lead.min(),
            (lead < -0.1).sum(),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=500)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.studies)
    header = [
        "noise",
        "studies",
        "default's R²",
        "with varying=[]",
        "least lead",
        "over 0.1 behind",
    ]
    print_table(header, score_rows(seeds))
    covered = 100 * pd.concat(map(site_coverage, seeds[:50]))
    row = (
        len(covered),
        covered.mean(),
        covered.min(),
        covered.max(),
        (~covered.between(80, 97)).sum(),
    )
    print_table(["sites", "mean coverage, %", "least", "most", "outside 80 to 97"], [row])


if __name__ == "__main__":
    main()
