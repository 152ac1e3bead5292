import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from support.cases import SETTINGS, make_case
from support.judge import LOSSES, mean_loss, minimum, variables

from polytask import ASOClassifier, ASORegressor, CASORegressor

pytestmark = pytest.mark.usefixtures("reference_strengths")


def assert_stationary(case, model):
    """Neither block can improve: Θ is the best for U, and U is the best for Θ."""

    def objective(coef, intercept):
        outside = cp.sum_squares(coef - coef @ theta.T @ theta)
        penalty = model.alpha * outside + model.beta * cp.sum_squares(coef)
        return mean_loss(case, model.loss, coef, intercept) + penalty

    theta, leading = model.components_, np.linalg.svd(model.coef_)[2][: model.n_components]
    assert theta.T @ theta == pytest.approx(leading.T @ leading, abs=1e-8)
    assert model.objective_ == pytest.approx(objective(model.coef_, model.intercept_).value)
    assert model.objective_ == pytest.approx(minimum(objective(*variables(case))), rel=1e-5)
    assert (np.diff(model.history_["objective"]) <= 0).all()
    assert not hasattr(model, "dual_gap_")


@pytest.mark.parametrize("setting", SETTINGS, ids=str)
@pytest.mark.parametrize("loss", LOSSES)
def test_iaso_descends_to_a_stationary_point(loss, setting):
    case = make_case(*setting, classify=True)
    model = ASOClassifier(alpha=0.2, beta=0.02, n_components=1, loss=loss, tol=1e-7)
    assert_stationary(case, case.fit(model))


@pytest.mark.parametrize("setting", SETTINGS, ids=str)
def test_aso_regression_descends_to_a_stationary_point(setting):
    case = make_case(*setting)
    assert_stationary(case, case.fit(ASORegressor(alpha=0.3, beta=0, n_components=2, tol=1e-10)))


@pytest.mark.parametrize("loss", LOSSES)
def test_aso_classifier_descends_to_a_stationary_point(loss):
    case = make_case(classify=True, n=80)  # Enough rows that no task is separable.
    model = ASOClassifier(alpha=0.1, beta=0, n_components=1, loss=loss, tol=1e-9)
    assert_stationary(case, case.fit(model))


@given(st.integers(0, 1000), st.sampled_from([1e-2, 1, 1e2]), st.integers(1, 3))
def test_iaso_lies_between_casos_bound_and_casos_model(seed, eta, h):
    case, shared = make_case(seed=seed), {"alpha": 0.05 / eta, "beta": 0.05, "n_components": h}
    caso, iaso = (case.fit(kind(tol=1e-6, **shared)) for kind in (CASORegressor, ASORegressor))
    assert iaso.objective_ >= (caso.objective_ - caso.dual_gap_) * (1 - 1e-12)
    assert iaso.objective_ <= caso.nonconvex_objective_ * (1 + 1e-12)
    if caso.tight_:
        assert iaso.objective_ == pytest.approx(caso.objective_, rel=1e-6)


@pytest.mark.parametrize("loss", ["hinge", "logistic"])
def test_aso_ends_on_separable_data(loss):
    case = make_case(classify=True, n=15, d=40)
    case.y = case.y[:, [0, 1, 0, 1]] * [1, 1, -1, 1]  # Separable within two directions.
    model = case.fit(ASOClassifier(beta=0, loss=loss, max_iter=1000))
    assert model.converged_
    longer = case.fit(ASOClassifier(beta=0, loss=loss, tol=1e-6))
    assert model.objective_ < 0.1  # The infimum is 0.
    assert longer.objective_ <= model.objective_ + np.finfo(float).eps  # The hinge reaches 0.
    assert np.array_equal(longer.predict(case.X), case.y)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge", "logistic"])
def test_among_many_minimisers_a_weight_picks_what_repeats_do(loss, container):
    rng = np.random.default_rng(0)
    X, y, counts = rng.random((15, 30)), np.arange(15) % 3, rng.integers(1, 4, 15)
    X *= rng.random(X.shape) < 0.5
    rows = rng.permutation(np.arange(15).repeat(counts))
    weighted = ASOClassifier(beta=0, loss=loss).fit(container(X), y, counts)
    repeated = ASOClassifier(beta=0, loss=loss).fit(container(X[rows]), y[rows])
    assert np.array_equal(weighted.decision_function(X), repeated.decision_function(X))


def test_a_model_without_any_penalty_is_refused():
    with pytest.raises(ValueError, match="alpha and beta are both 0"):
        make_case().fit(ASORegressor(alpha=0, beta=0))
