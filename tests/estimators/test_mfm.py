import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from support.cases import SETTINGS, make_case

from polytask import MFMClassifier, MFMRegressor
from polytask._estimators.published.factorization import Factorization

pytestmark = pytest.mark.usefixtures("reference_strengths")

LOSSES = {
    "squared": lambda f, y: (y - f) ** 2 / 2,
    "logistic": lambda f, y: np.logaddexp(0, -y * f),
}


def scores(model, X, t):
    products = model.task_factors_[t]
    for view, factors in zip(model.views_.values(), model.view_factors_, strict=True):
        products = products * (np.c_[np.ones(len(X)), X[:, view]] @ factors)
    return model.intercept_[t] + X @ model.linear_coef_[t] + products.sum(axis=1)


def objective(case, model):
    total = model.alpha * sum(np.sum(a**2) for a in [model.task_factors_, *model.view_factors_])
    norms = np.linalg.norm(model.linear_coef_, axis=0)
    total += model.gamma * np.sum(norms**2 if model.penalty == "l2" else norms)
    for t, task in enumerate(case.tasks):
        X, y, weight = task.labeled
        total += np.average(LOSSES[model.loss](scores(model, X, t), y), weights=weight)
    return total


def assert_stationary(case, model):
    """No small move along a random line in any fitted array lowers the documented objective."""
    assert model.history_["factors"][-1] > 1e-3  # Zero factors are stationary too easily.
    assert (np.diff(model.history_["objective"]) <= 0).all()
    here, rng = objective(case, model), np.random.default_rng(0)
    assert model.objective_ == pytest.approx(here, rel=1e-9)
    arrays = [model.linear_coef_, model.task_factors_, *model.view_factors_]
    for array in arrays + [model.intercept_] * case.intercept:
        kept = array.copy()
        for column in rng.permutation(array.shape[-1])[:6]:
            direction = rng.normal(size=array.shape[:-1])
            for length in (1e-6, -1e-6):
                array[..., column] += length * direction
                assert (objective(case, model) - here) / 1e-6 > -1e-4
                array[:] = kept


@pytest.mark.parametrize("penalty", ["l2", "l21"])
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("setting", SETTINGS, ids=str)
def test_descends_to_a_stationary_point(setting, loss, penalty):
    case = make_case(*setting, classify=True)
    model = MFMClassifier(rank=2, alpha=0.02, gamma=0.1, views=[2, 4], tol=1e-12)
    assert_stationary(case, case.fit(model, loss=loss, penalty=penalty))


@pytest.mark.parametrize("max_order", [0, 1500])
@pytest.mark.parametrize("layout", ["wide", "long"])
def test_wide_sparse_data_in_either_coordinates(layout, max_order, monkeypatch):
    monkeypatch.setattr("polytask._numerics.coordinates.MAX_ORDER", max_order)
    case = make_case(layout, awkward=True, n=12, d=80, n_tasks=2)
    case.X = sparse.csr_array(case.X)
    model = MFMRegressor(rank=2, alpha=0.5, gamma=2.0, views=[76, 4], tol=1e-13)
    assert_stationary(case, case.fit(model))


@given(
    st.integers(0, 1000),
    st.sampled_from(SETTINGS),
    st.sampled_from(list(LOSSES)),
    st.sampled_from(["l2", "l21"]),
    st.sampled_from([None, [2, 4], [1, 3, 2]]),
)
def test_gradient_matches_finite_differences(seed, setting, loss, penalty, views):
    case = make_case(*setting, classify=True, seed=seed)
    model = MFMClassifier(rank=3, loss=loss, penalty=penalty, views=views, **case.parameters)
    function = Factorization(
        model._precompute(model._read(model._source(case.X, case.y, case.weight))), 0.1, 0.2
    )
    rng = np.random.default_rng(seed)
    point, direction = rng.normal(size=(2, len(function.start(0))))
    function.split(direction)[0][:] *= case.intercept
    above, below = (function.evaluate(point + h * direction).objective for h in (1e-6, -1e-6))
    slope = function.evaluate(point).gradient @ direction
    assert (above - below) / 2e-6 == pytest.approx(slope, rel=1e-5)


@pytest.mark.parametrize("layout", ["wide", "long"])
def test_predictions_follow_the_formula_in_the_users_units(layout):
    case = make_case(layout)
    model = case.fit(MFMRegressor(rank=3, alpha=0.02, views=[2, 4], standardize=True))
    features = case.X[:, -6:]
    expected = np.transpose([scores(model, features, t) for t in range(4)])
    if layout == "long":
        expected = expected[np.arange(len(features)), case.X[:, 0].astype(int)]
    assert model.predict(case.X) == pytest.approx(expected)
    errors = [
        np.mean((scores(model, task.X, t) - task.y) ** 2) for t, task in enumerate(case.tasks)
    ]
    assert model.history_["loss"][-1] == pytest.approx(sum(errors) / 2)


def test_defaults_find_a_product_of_views():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 8))
    y = np.outer(X[:, :4].sum(axis=1) * X[:, 4:].sum(axis=1), [1, -2]) + rng.normal(size=(600, 2))
    assert MFMRegressor(views=[4, 4]).fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.9


def test_l21_drops_features_from_the_linear_part():
    model = make_case().fit(MFMRegressor(penalty="l21", alpha=100.0, gamma=1.0))
    assert 0 < model.linear_coef_.any(axis=0).sum() < 6


def test_the_seed_decides_the_fit():
    case = make_case()
    first, again, other = (
        case.fit(MFMRegressor(alpha=0.01, views=[2, 4], random_state=seed)).task_factors_
        for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)
