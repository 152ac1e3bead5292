"""Estimates, errors, intervals and updates against a dense computation, and their coverage."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit
from support.hierarchical import LOSSES, Dense, draw, model_for, sites

from polytask._latent.families import Poisson

pytestmark = pytest.mark.usefixtures("unblurred")

SETTINGS = {
    "defaults": {},
    "views": {"views": {"u": ["a", "size"], "v": ["b", "c"]}},
    "few vary": {"covariates": ["b", "size"], "varying": ["b"]},
}


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("setting", SETTINGS)
def test_effects_and_their_errors(setting, loss):
    X, y = sites(loss)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    model = model_for(loss, weights="counts", noise="plain", **SETTINGS[setting]).fit(X, y, weights)
    dense = Dense.of(model, X, y, weights)
    mean, own = np.eye(5, len(dense.coef)), dense.task_rows(5)
    centre = np.append(1, np.average(X.drop(columns="site"), axis=0, weights=weights))
    differences = centre @ (own.reshape(8, 5, -1) - mean)
    assert_allclose(np.c_[model.intercept_, model.coef_].ravel(), own @ dense.coef, 1e-3, 1e-5)
    assert_allclose(model.mean_coef_, dense.coef[1:5], 1e-3, 1e-5)
    pairs = [(model.task_differences(), dense, differences)]
    if loss == "squared":  # Other losses have a sandwich, and a correction of the mode.
        flat = Dense.of(model, X, y, weights, shrinks=False)
        pairs += [(model.effects(), flat, mean), (model.task_effects(), flat, own)]
    for table, expected, rows in pairs:
        assert_allclose(table["estimate"], rows @ expected.coef, rtol=1e-3, atol=1e-5)
        assert_allclose(table["std_error"], expected.errors(rows), rtol=1e-3)
        assert (table["upper"] - table["estimate"] > 1.9599 * table["std_error"]).all()
        assert_allclose(table["lower"] + table["upper"], 2 * table["estimate"])


@pytest.mark.parametrize("loss", LOSSES)
def test_predictions_and_intervals_for_known_and_unseen_tasks(loss):
    X, y = sites(loss, sizes=[1, 2, 12] * 30)
    model, new = model_for(loss).fit(X, y), X[:12].assign(site=[0, 1, 2, -5] * 3)
    dense, is_unseen = Dense.of(model, X, y), new["site"].to_numpy() < 0
    Z, rows = np.c_[np.ones(12), new.drop(columns="site")], dense.rows(new)
    scores = rows @ dense.coef
    between = is_unseen * (Z @ model.task_covariance_ * Z).sum(axis=1)
    variances, found = dense.errors(rows) ** 2 + between, model.predict_interval(new, level=0.8)
    # Student's t widens an interval a little, and more for an unseen task.
    if loss == "poisson":
        assert_allclose(model.predict(new), np.exp(scores + between / 2), rtol=1e-4)
        ends = np.transpose([Poisson().quantile(scores, variances**0.5, q) for q in (0.1, 0.9)])
        assert_array_equal(found[~is_unseen], ends[~is_unseen])
        assert_allclose(found, ends, atol=1)
        return
    if loss == "logistic":
        draws = stats.norm.ppf((np.arange(20_000)[:, None] + 0.5) / 20_000)
        risks = expit(scores + between**0.5 * draws).mean(axis=0)
        assert_allclose(model.predict_proba(new)[:, 1], risks, rtol=1e-4)
        found = np.log(found / (1 - found))
    else:
        assert_allclose(model.predict(new), scores, atol=1e-6)
        variances += model.noise_variance_
    assert_allclose(found.mean(axis=1), scores, atol=1e-4)
    widening = (found[:, 1] - scores) / (stats.norm.ppf(0.9) * variances**0.5)
    assert (widening > 1 - 1e-4).all()
    assert (widening < np.where(is_unseen, 1.01, 1.002)).all()


def test_prediction_intervals_cover():
    X, y = sites(sizes=[12] * 600)
    train = (X.groupby("site").cumcount() < 4) & (X["site"] < 300)
    model = model_for("squared").fit(X[train], y[train])
    lower, upper = model.predict_interval(X[~train]).T
    covered = pd.Series((lower < y[~train]) & (y[~train] < upper))
    by_kind = covered.groupby((X["site"] < 300)[~train].to_numpy()).mean()
    assert by_kind.to_numpy() == pytest.approx([0.9, 0.9], abs=0.025)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("setting", SETTINGS)
def test_an_update_is_the_posterior_of_all_rows(setting, loss):
    X, y = sites(loss, sizes=[1, 3, 30, 40] * 4)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    turn = np.where(X["site"].isin([0, 6]), 1, 0) + (np.arange(len(y)) % 10 == 0)
    first = model = model_for(loss, weights="counts", noise="plain", **SETTINGS[setting])
    before = first.fit(X[turn == 0], y[turn == 0], weights[turn == 0]).predict_interval(X)
    for rows in (turn == 1, turn == 2):
        model = model.update(X[rows], y[rows], weights[rows])
    assert_array_equal(first.predict_interval(X), before)
    assert_array_equal(model.tasks_, np.arange(16))
    assert_array_equal(model.task_covariance_, first.task_covariance_)
    dense, table = Dense.of(model, X, y, weights), model.task_effects()
    rows = dense.task_rows(5)
    # With the other losses, the earlier rows count through a quadratic approximation.
    slack = 1e-6 if loss == "squared" else 0.15
    coef = np.c_[model.intercept_, model.coef_].ravel()
    assert (abs(coef - rows @ dense.coef) < slack * dense.errors(rows)).all()
    if loss == "squared":
        flat = Dense.of(model, X, y, weights, shrinks=False)
        assert (abs(table["estimate"] - rows @ flat.coef) < slack * table["std_error"]).all()
        assert_allclose(table["std_error"], flat.errors(rows), rtol=slack)


def test_each_update_improves_the_predictions_for_new_tasks():
    X, y = sites(sizes=[20] * 300)
    is_new, turn = X["site"] >= 100, X.groupby("site").cumcount()
    model, test = model_for("squared").fit(X[~is_new], y[~is_new]), is_new & (turn >= 8)
    given = [is_new & (turn < count) for count in (1, 3, 8)]
    models = [model, *(model.update(X[rows], y[rows]) for rows in given)]
    assert (np.diff([each.score(X[test], y[test]) for each in models]) > 0.02).all()


def test_contrasts():
    (X, y), weights = sites(), np.array([[1, 0, -0.1, 0], [0, 20, 0, 2]])
    model = model_for("squared", noise="plain").fit(X, y)
    dense, table = Dense.of(model, X, y, shrinks=False), model.contrasts(weights)
    rows = weights @ np.eye(5, len(dense.coef))[1:]
    assert_allclose(table["estimate"], rows @ dense.coef, rtol=1e-3)
    assert_allclose(table["std_error"], dense.errors(rows), rtol=1e-3)
    between = weights @ model.task_covariance_[1:, 1:] @ weights.T
    assert_allclose(table["task_std"] ** 2, between.diagonal())
    assert_allclose(model.contrasts(np.eye(4), 0.8), model.effects(0.8)[1:])
    assert_allclose(model.contrasts({"c": -0.1, "a": 1}), table[:1])
    named = pd.DataFrame({"size": [2], "b": [20]}, index=["both"])
    assert_allclose(model.contrasts(named).loc["both"], table.loc[1])


@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("covariates", [None, "all"])
@pytest.mark.parametrize("n_sites", [1, 6, 60])
def test_the_two_levels_of_a_text_feature_tell_what_their_difference_does(
    n_sites, covariates, loss
):
    rng = np.random.default_rng(0)
    site, is_m = np.arange(900) % n_sites, rng.random(900) < 0.4
    level = rng.normal(size=n_sites)[site]
    y = draw(rng, level + (1 + level * (n_sites > 6)) * is_m, loss)
    X = pd.DataFrame({"flag": rng.random(900) < 0.5, "sex=F": ~is_m, "sex=M": is_m, "site": site})
    model = model_for(loss, covariates=covariates).fit(X, y)
    effects, difference = model.effects(), model.contrasts({"sex=M": 1, "sex=F": -1}).loc[0]
    assert_allclose(effects.loc["sex=M"], difference)
    assert effects.loc["sex=F", ["estimate", "task_std"]].tolist() == [0, 0]
    assert effects.loc["intercept", "std_error"] < 0.2 + 1.5 * (n_sites > 1) / n_sites**0.5
    if n_sites > 1 and loss == "squared" and not covariates:
        model.set_params(noise="plain").fit(X, y)
        dense = Dense.of(model, X, y, shrinks=False)
        rows, own = dense.task_rows(4), model.task_effects().xs("sex=M", level="feature")
        assert_allclose(own["estimate"], (rows[3::4] - rows[2::4]) @ dense.coef, rtol=1e-3)
        assert_allclose(own["std_error"], dense.errors(rows[3::4] - rows[2::4]), rtol=1e-3)
