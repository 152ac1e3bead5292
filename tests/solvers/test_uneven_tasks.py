"""A column may be huge in one task and ordinary in the others, as where sites differ in units."""

import warnings

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from support.judge import JUDGE_ERROR, minimum, weighted_loss

from polytask import CASOClassifier, MultiTaskClassifier
from polytask.penalties import RobustFeatures, TraceNorm


@pytest.mark.filterwarnings("ignore:.*standardize=True:UserWarning")
@pytest.mark.parametrize(
    ("loss", "d", "container"),
    [("hinge", 8, np.array), ("logistic", 4, sparse.csr_array), ("squared", 70, np.array)],
)
def test_a_different_large_column_in_each_task_does_not_stall_a_fit(loss, d, container):
    rng, tasks = np.random.default_rng(0), np.repeat(np.arange(4), 30)
    X = rng.normal(size=(120, d))
    y = X @ rng.normal(size=d) / np.sqrt(d) + rng.normal(size=120) > 0
    X[np.arange(120), tasks] = 1e7 * (3 + X[np.arange(120), tasks])
    for model in (
        CASOClassifier(alpha=0.02, beta=0.01, n_components=2),
        MultiTaskClassifier(penalty=TraceNorm(alpha=0.02)),
    ):
        model.set_params(loss=loss, task_column=0, pool_intercepts=False, max_iter=300)
        assert model.fit(container(np.c_[tasks, X]), y).converged_


@pytest.fixture(autouse=True)
def one_solve_a_fit():
    """Here a fit gives its strengths, or is meant to choose them."""


OPTIONS = pytest.mark.parametrize(
    ("container", "options"),
    [
        (np.array, {"loss": "hinge", "task_weight": "equal"}),
        (sparse.csr_array, {"loss": "logistic", "task_weight": "rows"}),
        (np.array, {"loss": "squared_hinge", "task_weight": "equal", "fit_intercept": False}),
    ],
)


def large_in_some_tasks_rows():
    rng = np.random.default_rng(0)
    X, weight = rng.normal(size=(60, 4)), rng.uniform(0.5, 2, 60)
    y = np.sign(X @ rng.normal(size=(4, 3)) + rng.normal(size=(60, 3)))
    X[:20, 0] = 1e6 * (3 + X[:20, 0])
    y[:20, 0] = y[20:, 1] = np.nan
    return X, y, weight


@OPTIONS
def test_the_gap_is_true_where_a_column_is_large_only_in_some_tasks_rows(container, options):
    X, y, weight = large_in_some_tasks_rows()
    totals = weight @ ~np.isnan(y)
    divisors = totals if options["task_weight"] == "equal" else np.full(3, totals.mean())
    known = enumerate(~np.isnan(y.T))
    tasks = [(X[own], y[own, t], weight[own] / divisors[t]) for t, own in known]

    def objective(coef, intercept):
        return weighted_loss(options["loss"], tasks, coef, intercept) + 0.01 * cp.sum_squares(coef)

    model = CASOClassifier(alpha=0, beta=0.01, n_components=2, tol=1e-6, max_iter=500, **options)
    units = np.ones((3, 4))
    units[1:, 0] = 1e-6
    intercept = cp.Variable(3) if model.fit_intercept else np.zeros(3)
    best = minimum(objective(cp.multiply(units, cp.Variable((3, 4))), intercept))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(container(X), y, weight)
    assert model.objective_ == pytest.approx(objective(model.coef_, model.intercept_).value, 1e-8)
    assert model.objective_ - model.dual_gap_ <= best * (1 + JUDGE_ERROR)
    if model.converged_:
        assert model.objective_ == pytest.approx(best, rel=2e-6)
    else:
        (warning,) = (own for own in caught if own.category is ConvergenceWarning)
        assert "standardize=True" in str(warning.message)


@OPTIONS
def test_a_default_fit_converges_on_those_data(container, options):
    X, y, weight = large_in_some_tasks_rows()
    assert CASOClassifier(max_iter=500, **options).fit(container(X), y, weight).converged_


@pytest.mark.parametrize("size", [1e5, 1e7])
def test_a_default_fit_of_a_hinge_and_two_norms_is_not_slowed_by_a_large_column(size):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 4))
    y = X @ rng.normal(size=(4, 3)) + rng.normal(size=(100, 3)) > 0
    X[:, 2] = size * (3 + X[:, 2])
    model = MultiTaskClassifier(penalty=RobustFeatures(), loss="hinge", max_iter=1000)
    assert model.fit(X, y).converged_
