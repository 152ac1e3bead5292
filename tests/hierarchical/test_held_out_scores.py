"""Held-out scores from one fit, against the dense posterior of the rows that are left."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from support.hierarchical import LOSSES, Dense, model_for, sites

from polytask import HierarchicalRegressor
from polytask._estimators.hierarchical_held_out import HeldOutScores
from polytask._latent.families import Bernoulli


def held_out(model, X, y, weights=None):
    return HeldOutScores(model, *model._fit_source(model._source(X, y, weights)))


def on_link(scores, loss):
    return np.log(scores) if loss == "poisson" else scores


@pytest.mark.parametrize("loss", LOSSES)
def test_a_fold_gets_the_posterior_of_the_others(loss):
    X, y = sites(loss)
    model = model_for(loss, noise="plain", varying=["a", "b"])
    folds = np.where(X["site"] == 5, 0, np.arange(len(y)) % 4 - 1)
    scores, shared = held_out(model, X, y).by_fold(folds)
    for fold in range(3):
        dense = Dense.of(model, X, y, 1.0 * (folds != fold))
        seen = X["site"].isin(X["site"][folds != fold]).to_numpy() | (loss == "squared")
        expected = dense.rows(X) @ dense.coef
        assert on_link(scores[fold, seen, 0], loss) == pytest.approx(expected[seen], abs=0.02)
        if loss == "squared":
            assert scores[fold, :, 0] == pytest.approx(expected, abs=1e-5)
            typical = dense.rows(X.assign(site=-1)) @ dense.coef
            assert shared[fold, :, 0] == pytest.approx(typical, abs=1e-5)
    assert scores[0, X["site"] == 5] == pytest.approx(shared[0, X["site"] == 5])


def test_many_variances_are_learnt_without_the_fold():
    rng = np.random.default_rng(0)
    X, y = np.c_[rng.integers(30, size=500), rng.normal(size=(500, 6))], rng.normal(size=500)
    model, is_out = (
        model_for("squared", 0, covariance="full", covariates="all"),
        np.arange(500) < 200,
    )
    scores = held_out(model, X, y).by_fold(is_out - 1)[0][0, is_out, 0]
    expected = model.fit(X[~is_out], y[~is_out]).predict(X[is_out])
    assert np.std(scores - expected) < 0.15 * np.std(expected)


@pytest.mark.parametrize("options", [{"views": [2] * 6}, {"curves": "all"}])
def test_many_views_or_curves_never_see_the_fold(options):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(80, 12)), rng.normal(size=80)
    model, is_out = HierarchicalRegressor(noise="plain", **options), np.arange(80) < 20
    first, second = (
        held_out(model, X, own).by_fold(is_out - 1)[0][0, is_out]
        for own in (y, y + 3 * is_out * X[:, 0])
    )
    assert first == pytest.approx(second, abs=1e-3)


def test_whole_tasks_are_held_out_with_no_new_search(monkeypatch):
    rng = np.random.default_rng(0)
    X, y = np.c_[np.arange(120) % 12, rng.normal(size=(120, 3))], rng.normal(size=120)
    held = held_out(model_for("squared", 0, covariance="full", covariates="all"), X, y)
    monkeypatch.setattr("polytask._latent.held_out.VarianceSearch", None)
    assert np.isfinite(held.by_fold(np.arange(120) % 3)).all()
    with pytest.raises(TypeError):
        held.by_fold(np.arange(120) % 5)


def layouts():
    X, y = sites(sizes=(20, 25, 30))
    X["nurse"] = np.arange(len(y)) % 12
    y = y + np.sin(X["nurse"].to_numpy()) * 2
    two = pd.DataFrame({"u": y, "v": 100 * (y + X["a"]) + 7})
    gaps = two.mask(np.arange(two.size).reshape(-1, 2) % 7 == 0)
    plain = X.drop(columns="site")
    yield X, y, {"task_column": "site", "group_columns": {"nurse": []}, "varying": []}
    yield X, y, {"task_column": "site", "group_columns": ["nurse"], "curves": "all"}
    yield X, gaps, {"task_column": "site"}
    yield plain, two, {}
    yield plain, gaps, {}


@pytest.mark.parametrize(("X", "y", "options"), list(layouts()))
def test_an_empty_fold_gets_the_predictions(X, y, options):
    model, weights = HierarchicalRegressor(**options), np.arange(len(y)) % 5
    scores, shared = held_out(model, X, y, weights).by_fold(np.arange(len(y)) % 2 * 2)
    known = np.isfinite(np.c_[y]) & (weights > 0)[:, None]
    assert (np.isfinite(scores[1]) == known).all()
    assert scores[1][known] == pytest.approx(np.c_[model.predict(X)][known], rel=1e-4, abs=1e-4)
    if "site" in X:
        typical = np.c_[model.predict(X.assign(site=-1))]
        assert shared[1][known] == pytest.approx(typical[known], rel=1e-4, abs=1e-4)


def test_log_odds_are_averaged_over_what_is_unseen():
    scores, nodes = np.array([-900.0, -3.0, 0.0, 0.5, 900.0]), np.linspace(-9, 9, 2001)
    shares = np.exp(-(nodes**2) / 2) / np.exp(-(nodes**2) / 2).sum()
    middle = logit(expit(scores[1:-1, None] + 2 * nodes) @ shares)
    found = Bernoulli().predict(scores, np.full(5, 4.0))
    assert found == pytest.approx([-898, *middle, 898], abs=1e-6)
