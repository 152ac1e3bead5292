"""A column may be huge in one task and ordinary in the others, as where sites differ in units."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from support.judge import JUDGE_ERROR, minimum, weighted_loss

from polytask import CASOClassifier, MultiTaskClassifier
from polytask.penalties import TraceNorm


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
        CASOClassifier(alpha=0.02, beta=0.01),
        MultiTaskClassifier(penalty=TraceNorm(alpha=0.02)),
    ):
        model.set_params(loss=loss, task_column=0, pool_intercepts=False, max_iter=300)
        assert model.fit(container(np.c_[tasks, X]), y).converged_


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("loss", "container", "fit_intercept", "task_weight"),
    [
        ("hinge", np.array, True, "equal"),
        ("logistic", sparse.csr_array, True, "rows"),
        ("squared_hinge", np.array, False, "equal"),
    ],
)
def test_the_gap_is_true_where_a_column_is_large_only_in_some_tasks_rows(
    loss, container, fit_intercept, task_weight
):
    rng = np.random.default_rng(0)
    X, weight = rng.normal(size=(60, 4)), rng.uniform(0.5, 2, 60)
    y = np.sign(X @ rng.normal(size=(4, 3)) + rng.normal(size=(60, 3)))
    X[:20, 0] = 1e6 * (3 + X[:20, 0])
    y[:20, 0] = y[20:, 1] = np.nan
    totals = weight @ ~np.isnan(y)
    divisors = totals if task_weight == "equal" else np.full(3, totals.mean())
    known = enumerate(~np.isnan(y.T))
    tasks = [(X[own], y[own, t], weight[own] / divisors[t]) for t, own in known]

    def objective(coef, intercept):
        return weighted_loss(loss, tasks, coef, intercept) + 0.01 * cp.sum_squares(coef)

    units = np.ones((3, 4))
    units[1:, 0] = 1e-6
    intercept = cp.Variable(3) if fit_intercept else np.zeros(3)
    best = minimum(objective(cp.multiply(units, cp.Variable((3, 4))), intercept))
    options = {"loss": loss, "fit_intercept": fit_intercept, "task_weight": task_weight}
    model = CASOClassifier(alpha=0, beta=0.01, tol=1e-6, max_iter=500, **options)
    model.fit(container(X), y, weight)
    assert model.objective_ == pytest.approx(objective(model.coef_, model.intercept_).value, 1e-8)
    assert model.objective_ - model.dual_gap_ <= best * (1 + JUDGE_ERROR)
    assert not model.converged_ or model.objective_ == pytest.approx(best, rel=2e-6)
