"""The search that `fit` makes: what it finds, and how few fits it needs."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import r2_score

from polytask import AGILERegressor, CASOClassifier, CASORegressor, MultiTaskRegressor
from polytask._estimators.protocol import steps_of
from polytask._estimators.tuning.race import Race, _regret
from polytask.datasets import make_hospital_stays, make_multiview_multitask, make_shared_subspace
from polytask.penalties import RobustFeatures

every_kind = pytest.mark.parametrize("kind", [AGILERegressor, CASORegressor, MultiTaskRegressor])


@every_kind
def test_noise_takes_few_fits_and_shows_no_skill(kind, monkeypatch):
    solve, fits, skills = kind._solve, [], []
    monkeypatch.setattr(kind, "_solve", lambda *given: fits.append(1) or solve(*given))
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(100, 80)), rng.normal(size=(100, 4))
        skills.append(r2_score(y, kind().fit(X, y).oof_scores_))
    assert len(fits) / 4 < 25
    assert np.mean(skills) < 0


@every_kind
def test_signal_in_faint_directions_is_reached_across_the_plateau(kind):
    """As in spectra: the first candidates see only three strong directions, which are noise."""
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(600, 12))
    X = Z * np.r_[[1] * 3, [0.03] * 9] @ rng.normal(size=(12, 60))
    y = Z[:, 3:] @ rng.normal(size=(9, 3)) + rng.normal(size=(600, 3))
    assert kind().fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.8


@pytest.mark.parametrize("layout", ["wide", "long"])
def test_a_shared_subspace_is_found(layout):
    data = make_shared_subspace(layout=layout, n_samples=25, n_components=2)
    shared, alone = (
        CASORegressor(task_column=data.task_column, alpha=alpha)
        .fit(data.X, data.y)
        .score(data.X_test, data.y_test)
        for alpha in (None, 0.0)
    )
    assert shared > alone + 0.04


@pytest.mark.parametrize("model", [CASOClassifier(), CASORegressor(task_column=0)])
def test_a_rough_fit_in_the_span_of_the_rows_solves_the_same_problem(model):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 100)) + 3, rng.normal(size=(30, 3)) > 0
    X[:, 0], X[1] = np.arange(30) % 3, X[4]
    y = y if model.task_column is None else 1.0 * y[:, 0]
    model = clone(model).set_params(alpha=1.0, beta=0.5, n_components=1, tol=1e-9)
    exact = clone(model).fit(X, y)
    steps_of(model).prepare(X, y).solve(rough=True)
    assert model.coef_ == pytest.approx(exact.coef_, abs=1e-3 * np.abs(exact.coef_).max())
    assert model.intercept_ == pytest.approx(exact.intercept_, abs=5e-3)


@pytest.mark.parametrize("lead", [0.0, 0.1, 0.5])
def test_regret_is_the_mean_shortfall(lead):
    draws = np.random.default_rng(0).normal(lead, 0.2, 100_000)
    assert _regret(lead, 0.2) == pytest.approx(np.maximum(-draws, 0).mean(), abs=1e-3)


def test_the_main_strength_falls_between_the_best_multiple_and_its_neighbours():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 60))
    y = X[:, :5] @ rng.normal(size=(5, 6)) + 2 * rng.normal(size=(200, 6))
    model = MultiTaskRegressor(standardize=False)
    steps = steps_of(clone(model))
    reference = steps.prepare(X, y).strengths({})["penalty__alpha"]
    multiple = model.fit(X, y).alpha_ / reference
    assert 2 < multiple < 15
    assert not np.isclose(multiple, steps.grid()["penalty__alpha"], rtol=1e-3).any()


def test_agile_keeps_its_shared_features_and_marks_the_planted_outliers():
    data = make_multiview_multitask(view_widths=[20] * 4, n_tasks=8, n_unlabeled=0)
    model = AGILERegressor(task_column=0, views=data.views).fit(data.X, data.y)
    assert 20 < model.shared_features_.sum() < 60
    assert np.array_equal(model.outliers_, data.outliers)


@pytest.mark.parametrize("model", [AGILERegressor(), MultiTaskRegressor(penalty=RobustFeatures())])
def test_one_odd_task_is_the_only_outlier_in_any_units(model):
    rng = np.random.default_rng(0)
    X, coef = rng.normal(size=(150, 30)), np.zeros((30, 10))
    coef[:5], coef[:, 0] = rng.normal(size=(5, 10)), rng.normal(size=30)
    y = X @ coef + 0.2 * rng.normal(size=(150, 10))
    for units in (1.0, np.logspace(3, -3, 30)):
        assert np.flatnonzero(clone(model).fit(X * units, y).outliers_).tolist() == [0]


def test_a_small_study_is_not_decided_by_its_first_folds():
    """Those favour strengths that score 0.35 here."""
    data = make_hospital_stays(n_hospitals=12, n_test=40, random_state=101)
    model = AGILERegressor(task_column=data.task_column).fit(data.X, data.y)
    assert model.score(data.X_test, data.y_test) > 0.5


def test_agile_does_not_call_every_view_an_outlier():
    shape = {"n_labeled": 50, "n_unlabeled": 50, "n_tasks": 8, "view_widths": (15, 20, 25, 30)}
    data = make_multiview_multitask(**shape, random_state=120)  # A weaker gamma leads on a fold.
    model = AGILERegressor(task_column=0, views=data.views).fit(data.X, data.y)
    assert model.shared_features_.any()
    assert r2_score(data.y_test, model.predict(data.X_test)) > 0.985


@pytest.mark.parametrize("has_outliers", [False, True])
def test_agile_tries_another_gamma_only_where_it_finds_outliers(has_outliers, monkeypatch):
    tried, candidate = set(), Race.candidate

    def spy(self, point):
        tried.add(candidate(self, point).multiples["gamma"])
        return candidate(self, point)

    monkeypatch.setattr(Race, "candidate", spy)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 30))
    y = X[:, ::3] @ rng.normal(size=(10, 12)) + rng.normal(size=(80, 12))
    y[:, 0] += 2 * has_outliers * X[:, 10:] @ rng.choice([-1, 1], 20)
    model = AGILERegressor(views=[10, 20], standardize=False).fit(X, y)
    assert model.outliers_[0, 1] == (len(tried) > 1) == has_outliers
