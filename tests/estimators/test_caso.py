import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from support.cases import SETTINGS, make_case
from support.judge import LOSSES, assert_certified, mean_loss, minimum, variables
from support.subspace import penalty_by_bisection, semidefinite_penalty

from polytask import CASOClassifier, CASORegressor

pytestmark = pytest.mark.usefixtures("reference_strengths")


def sdp_minimum(case, loss, alpha, beta, h):
    """The paper's semidefinite programme."""
    coef, intercept = variables(case)
    penalty, constraints = semidefinite_penalty(coef, alpha, beta, h)
    return minimum(mean_loss(case, loss, coef, intercept) + penalty, constraints)


def judge(case, estimator):
    strengths = estimator.alpha, estimator.beta, estimator.n_components

    def recompute(model):
        loss = mean_loss(case, model.loss, model.coef_, model.intercept_).value
        return loss + penalty_by_bisection(model.coef_, *strengths)

    assert_certified(case, estimator, sdp_minimum(case, estimator.loss, *strengths), recompute)


@pytest.mark.parametrize("setting", SETTINGS, ids=str)
@pytest.mark.parametrize("loss", LOSSES)
def test_classifier_matches_the_sdp(loss, setting):
    model = CASOClassifier(alpha=0.2, beta=0.02, n_components=2, loss=loss)
    judge(make_case(*setting, classify=True), model)


@pytest.mark.parametrize("setting", SETTINGS, ids=str)
def test_regressor_matches_the_sdp(setting):
    judge(make_case(*setting), CASORegressor(alpha=0.5, beta=0.05, n_components=2))


@pytest.mark.parametrize("setting", SETTINGS, ids=str)
def test_squared_loss_on_rows_matches_the_sdp(setting, monkeypatch):
    monkeypatch.setattr("polytask._data.problem.RowProblem.is_tall", False)
    case = make_case(*setting)
    case.X = sparse.csr_array(case.X)
    judge(case, CASORegressor(alpha=0.5, beta=0.05, n_components=2))


@pytest.mark.parametrize("layout", ["wide", "long"])
def test_more_tasks_than_features_or_lanes(layout):
    case = make_case(layout, classify=True, n_tasks=11, d=4)
    judge(case, CASOClassifier(alpha=0.2, beta=0.02, n_components=1))


@given(st.integers(0, 1000), st.sampled_from([1e-2, 1, 1e2]), st.integers(1, 3))
def test_tightness_says_when_the_relaxation_loses_nothing(seed, eta, h):
    case, beta = make_case(seed=seed), 0.05
    model = case.fit(CASORegressor(alpha=beta / eta, beta=beta, n_components=h, tol=1e-10))
    coef, theta = model.coef_, model.components_
    _, values, vectors = np.linalg.svd(coef)
    loss = mean_loss(case, "squared", coef, model.intercept_).value
    iaso = loss + beta / eta * np.sum((coef - coef @ theta.T @ theta) ** 2) + beta * np.sum(coef**2)

    assert model.singular_values_ == pytest.approx(values)
    assert theta.T @ theta == pytest.approx(vectors[:h].T @ vectors[:h], abs=1e-8)
    assert model.structure_weights_.sum() == pytest.approx(h)
    assert model.nonconvex_objective_ == pytest.approx(iaso)
    assert model.tight_ == (values[h - 1] >= (1 + 1 / eta) * values[h])
    assert (iaso == pytest.approx(model.objective_, rel=1e-12)) == model.tight_
    assert iaso >= model.objective_ * (1 - 1e-12)


@pytest.mark.parametrize("strengths", [{"alpha": 0.0}, {"alpha": 3.0, "n_components": 50}])
def test_without_a_constraint_the_tasks_are_ridge_fits(strengths):
    case = make_case(intercept=False)
    model = case.fit(CASORegressor(beta=0.1, tol=1e-13, **strengths))
    n, d = case.X.shape
    ridge = np.linalg.solve(case.X.T @ case.X / n + 0.2 * np.eye(d), case.X.T @ case.y / n)
    assert model.coef_ == pytest.approx(ridge.T, abs=1e-5)
    assert model.tight_
    assert model.n_components_ <= 4


def test_transform_projects_on_the_components():
    case = make_case("long")
    model = case.fit(CASORegressor(n_components=2))
    assert model.transform(case.X) == pytest.approx(case.X[:, 1:] @ model.components_.T)
    model = case.fit(CASORegressor(n_components=2, standardize=True))
    features = case.X[:, 1:]
    assert model.transform(case.X) == pytest.approx(
        features / features.std(0) @ model.components_.T
    )


@pytest.mark.parametrize("loss", ["hinge", "squared"])
@pytest.mark.parametrize(("layout", "n_new"), [("wide", 3), ("long", 1)])
def test_adapt_solves_its_problem_with_the_parents_structure(layout, n_new, loss):
    parent = CASOClassifier(alpha=0.5, beta=0.02, n_components=2, loss=loss, tol=1e-8)
    before = make_case(layout, classify=True).fit(parent).coef_.copy()
    new = make_case(layout, awkward=True, classify=True, n_tasks=n_new, seed=1)
    child = parent.adapt(new.X, new.y, new.weight)

    vectors = np.linalg.svd(before, full_matrices=False)[2]
    M, eta = vectors.T * parent.structure_weights_ @ vectors, 0.02 / 0.5
    root = np.linalg.cholesky(np.linalg.inv(eta * np.eye(6) + M))
    coef, intercept = variables(new)
    penalty = 0.02 * (1 + eta) * cp.sum_squares(coef @ root)
    assert child.objective_ == pytest.approx(
        minimum(mean_loss(new, loss, coef, intercept) + penalty), rel=1e-6
    )
    assert child.coef_.shape == (n_new, 6)
    assert np.array_equal(child.components_, parent.components_)
    assert np.array_equal(parent.coef_, before)


def test_adapt_keeps_the_parents_scaling():
    old, new = make_case(), make_case(seed=1)
    scale = old.X.std(axis=0)
    scaled = CASORegressor(tol=1e-12).fit(old.X / scale, old.y).adapt(new.X / scale, new.y)
    child = CASORegressor(tol=1e-12, standardize=True).fit(old.X, old.y).adapt(new.X, new.y)
    assert child.coef_ * scale == pytest.approx(scaled.coef_, abs=1e-5)


def test_threads_do_not_change_the_model(monkeypatch):
    monkeypatch.setattr("polytask._numerics.design._LEAST_FOR_THREADS", 0)
    case = make_case(classify=True, n_tasks=20)
    one, two = (case.fit(CASOClassifier(n_jobs=n_jobs)) for n_jobs in (1, 2))
    assert one.coef_ == pytest.approx(two.coef_, abs=1e-12)
