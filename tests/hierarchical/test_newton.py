"""A free covariance over many tasks: Newton's steps against the general search."""

import numpy as np
import pytest

from polytask import HierarchicalRegressor
from polytask._latent import search

KINDS = ["usual", "singular", "none", "huge", "two rows", "weights", "shrunk", "outliers", "exact"]


def study(kind, seed):
    rng = np.random.default_rng(seed)
    k, n_tasks = rng.integers(2, 6), 250
    sizes = np.full(n_tasks, 2) if kind == "two rows" else rng.geometric(0.1, n_tasks)
    task = np.repeat(np.arange(n_tasks), sizes)
    Z = np.c_[np.ones(len(task)), rng.normal(1, 1, (len(task), k - 1))]
    root = rng.normal(size=(1 if kind == "singular" else k, k))
    effects = rng.normal(size=(n_tasks, len(root))) @ root * {"none": 0, "huge": 100}.get(kind, 0.5)
    noise = rng.standard_t(2 if kind == "outliers" else 100, len(task)) * (kind != "exact")
    X = np.c_[task, Z[:, 1:], rng.normal(size=n_tasks)[task]]
    weights = rng.lognormal(size=len(task)) if kind == "weights" else None
    options = {"varying": list(range(1, k)), "covariates": None if kind == "shrunk" else "all"}
    mean = 30 if kind == "shrunk" else 1  # Far beyond the prior's first guess.
    return options, (X, (Z * (mean + effects[task])).sum(axis=1) + noise, weights)


@pytest.mark.filterwarnings("ignore::polytask.InputWarning")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(2))
def test_it_reaches_the_criterion_of_the_general_search(kind, seed, monkeypatch):
    options, data = study(kind, seed)
    quick = HierarchicalRegressor(task_column=0, covariance="full", **options).fit(*data)
    monkeypatch.setattr(search, "_MAX_NEWTON", 0)
    general = HierarchicalRegressor(task_column=0, covariance="full", **options).fit(*data)
    assert quick.objective_ < general.objective_ + 1e-5
    if kind == "usual":
        assert quick.n_iter_ < general.n_iter_ / 2


@pytest.mark.filterwarnings("ignore::polytask.InputWarning")
@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("slope", [0.0, 2.0])
def test_rows_that_say_nothing_of_the_variances_are_fitted(size, slope):
    x = np.random.default_rng(0).normal(size=300 * size)
    X = np.c_[np.arange(len(x)) // size, x]
    model = HierarchicalRegressor(task_column=0, covariance="full", covariates="all")
    assert model.fit(X, 1 + slope * x).predict(X) == pytest.approx(1 + slope * x, abs=1e-4)


@pytest.mark.filterwarnings("ignore::polytask.InputWarning")
@pytest.mark.parametrize("covariates", [None, "all"])
def test_wide_rows_are_kept_from_the_kernel(covariates, monkeypatch):
    monkeypatch.setattr(search, "_NEWTON_LEVELS", 4)
    monkeypatch.setattr(search, "newton_factor", None)
    rng = np.random.default_rng(0)
    X = np.c_[np.arange(12) // 3, np.tile(rng.normal(size=(12, 3)), 4)]
    model = HierarchicalRegressor(
        task_column=0, covariance="full", varying=[], covariates=covariates
    )
    assert model.fit(X, rng.normal(size=12)).converged_
