"""The objectives in CVXPY, written from their definitions and sharing no code with the solvers."""

import warnings
from contextlib import suppress

import cvxpy as cp
import numpy as np
import pytest
from scipy.linalg import block_diag
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

# CVXPY's own answers are good to about this, relatively.
JUDGE_ERROR = 1e-7

LOSSES = {
    "squared": lambda f, y: cp.square(y - f) / 2,
    "hinge": lambda f, y: cp.pos(1 - cp.multiply(y, f)),
    "squared_hinge": lambda f, y: cp.square(cp.pos(1 - cp.multiply(y, f))),
    "logistic": lambda f, y: cp.logistic(-cp.multiply(y, f)),
}


def task_scores(matrices, coef):
    """Each task's matrix times its row of `coef`, end to end.

    One product for all tasks: CVXPY's time goes by the number of operations, not by their size.
    """
    return block_diag(*matrices) @ cp.vec(coef, order="C")


def weighted_loss(loss, tasks, coef, intercept):
    """Summed over the tasks' (X, y, weight), for variables or arrays; `coef` is T x d."""
    X, y, weight = zip(*tasks, strict=True)
    scores = task_scores(X, coef) + intercept[np.repeat(range(len(y)), [len(own) for own in y])]
    return np.concatenate(weight) @ LOSSES[loss](scores, np.concatenate(y))


def mean_loss(case, loss, coef, intercept):
    """L, in which every task counts alike."""
    tasks = [(X, y, weight / weight.sum()) for X, y, weight in (t.labeled for t in case.tasks)]
    return weighted_loss(loss, tasks, coef, intercept)


def variables(case):
    n_tasks, d = len(case.tasks), case.tasks[0].X.shape[1]
    return cp.Variable((n_tasks, d)), cp.Variable(n_tasks) if case.intercept else np.zeros(n_tasks)


def agreement_matrix(task, which, intercept):
    rows = np.isnan(task.y) if which == "unlabeled" else np.ones(len(task.y), dtype=bool)
    U, weight = task.X[rows], task.weight[rows]
    if not weight.any():
        return np.zeros((1, task.X.shape[1]))
    if intercept:
        U = U - np.average(U, axis=0, weights=weight)
    return np.sqrt(weight)[:, None] * U


def minimum(objective, constraints=()):
    problem = cp.Problem(cp.Minimize(objective), list(constraints))
    with warnings.catch_warnings(), suppress(cp.SolverError):
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        problem.solve(solver=cp.CLARABEL)
    if problem.status != cp.OPTIMAL:  # Clarabel stalls just short on a few of these cones.
        problem.solve(solver=cp.SCS, eps=1e-10)
    assert problem.status == cp.OPTIMAL
    return problem.value


def assert_certified(case, estimator, best, recompute):
    """The fit reaches `best`, reports its true objective, and never claims too high a bound."""
    model = case.fit(clone(estimator), tol=1e-8, max_iter=100_000)
    assert model.converged_
    assert model.dual_gap_ <= 1e-8 * model.objective_
    assert model.objective_ == pytest.approx(best, rel=1e-6)
    for max_iter in (None, 1, 7):
        if max_iter:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", ConvergenceWarning)
                model = case.fit(clone(estimator), max_iter=max_iter)
        assert model.objective_ == pytest.approx(recompute(model), rel=JUDGE_ERROR)
        assert model.objective_ - model.dual_gap_ <= best * (1 + JUDGE_ERROR)
