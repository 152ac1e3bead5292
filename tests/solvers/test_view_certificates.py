"""On badly scaled data, the gaps of AGILE, coMVL and CSL-MVMT are still proofs."""

import warnings
from functools import cache
from itertools import combinations

import cvxpy as cp
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from support.scaled import LONG, Extended, assert_honest, fit_quietly, scaled_case
from support.subspace import penalty_by_bisection

from polytask import AGILERegressor, CoMVLRegressor, CSLMVMTRegressor

VIEWS = [slice(0, 2), slice(2, 5)]
ALPHA, BETA, GAMMA = 2.0, 0.4, 2.5
MODELS = {
    "agile": AGILERegressor(alpha=ALPHA, beta=BETA, gamma=GAMMA),
    "comvl": CoMVLRegressor(beta=0.02, gamma=0.3),
    "cslmvmt": CSLMVMTRegressor(alpha=0.2, beta=0.02, gamma=0.3, n_components=1),
}
SEEDS = range(20)


def agreement_rows(data):
    moved = (task.X.astype(LONG) - task.X[0] for task in data.case.tasks)
    return [(X - X.mean(axis=0)) / data.scale for X in moved]


def agile_objective(data, shared, outlier, coef, levels):
    total = 2 * ALPHA * np.sqrt((shared**2).sum(axis=0)).sum()
    for t, ((X, y), U) in enumerate(zip(data.tasks, agreement_rows(data), strict=True)):
        total += np.sum((y - X @ coef[t] - levels[t]) ** 2) / 2
        predictions = np.array([U[:, view] @ shared[t, view] for view in VIEWS], dtype=float)
        total += 2 * BETA * np.linalg.norm(predictions, "nuc")
        total += 2 * GAMMA * sum(np.sqrt(np.sum(outlier[t, view] ** 2)) for view in VIEWS)
    return total


def agile_solution(data):
    """CVXPY's, in coordinates in which the large columns are orthonormal."""
    total, shared, outlier = 0, [], []
    for (X, y), U in zip(data.tasks, agreement_rows(data), strict=True):
        X, y, U = X.astype(float), (y - y.mean()).astype(float), U.astype(float)
        w, h = (np.linalg.qr(np.vstack([A, np.eye(5)]))[0][-5:] @ cp.Variable(5) for A in (U, X))
        R = np.linalg.qr(U, mode="r")
        total += cp.sum_squares(y - X @ (w + h)) / 2
        total += 2 * BETA * cp.normNuc(cp.vstack([R[:, view] @ w[view] for view in VIEWS]))
        total += 2 * GAMMA * sum(cp.norm(h[view]) for view in VIEWS)
        shared, outlier = [*shared, w], [*outlier, h]
    total += 2 * ALPHA * cp.sum(cp.norm(cp.vstack(shared), 2, axis=0))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # An inaccurate solution is still a solution.
        cp.Problem(cp.Minimize(total)).solve(cp.CLARABEL, accept_unknown=True)
    return [np.array([own.value for own in part], dtype=LONG) for part in (shared, outlier)]


def agreeing_rows(data):
    """For each task, A and z such that the losses and the disagreement are ½‖z − A w‖²."""
    masks = [np.isin(range(5), range(5)[view]) for view in VIEWS]
    for (X, y), U in zip(data.tasks, agreement_rows(data), strict=True):
        rows = [X * mask / np.sqrt(LONG(len(X))) for mask in masks]
        rows += [(U * a - U * b) * np.sqrt(LONG(0.3) / len(U)) for a, b in combinations(masks, 2)]
        target = (y - y.mean()) / np.sqrt(LONG(len(X)))
        yield np.vstack(rows), np.r_[target, target, np.zeros(len(U))]


def agreeing_objective(data, name, W, levels):
    total = sum(
        np.sum((z - A @ w) ** 2) / 2 for (A, z), w in zip(agreeing_rows(data), W, strict=True)
    )
    total += sum((level - y.mean()) ** 2 for level, (_, y) in zip(levels, data.tasks, strict=True))
    if name == "comvl":
        return total + 0.02 * np.sum(W**2)
    return total + sum(penalty_by_bisection(W[:, v].astype(float), 0.2, 0.02, 1) for v in VIEWS)


def ridge_solution(data):
    """coMVL's, by the QR decomposition of the rows."""
    for A, z in agreeing_rows(data):
        q, r = np.linalg.qr(np.vstack([A.astype(float), 0.2 * np.eye(5)]))
        yield np.linalg.solve(r, q[:-5].T @ z.astype(float))


def recomputed(data, name, model):
    coef, levels = data.convert(model.coef_, model.intercept_)
    if name != "agile":
        return agreeing_objective(data, name, 2 * coef, levels)
    shared, outlier = model.shared_coef_ * data.scale, model.outlier_coef_ * data.scale
    return agile_objective(data, shared, outlier, coef, levels)


@cache
def judged(name, seed, standardize):
    """Whether the fits to rows and to sums converged, once their certificates are found honest."""
    case = scaled_case(seed)
    data = Extended(case, standardize)
    means = [y.mean() for _, y in data.tasks]
    if name == "agile":
        shared, outlier = agile_solution(data)
        independent = agile_objective(data, shared, outlier, shared + outlier, means)
    else:
        independent = agreeing_objective(data, name, np.array([*ridge_solution(data)]), means)
    estimator = clone(MODELS[name]).set_params(views=[2, 3], standardize=standardize, max_iter=300)
    models = [fit_quietly(case, estimator, summary=summary) for summary in (False, True)]
    values = [recomputed(data, name, model) for model in models]
    for model, value in zip(models, values, strict=True):
        assert_honest(model, value, min(independent, *values))
    return [model.converged_ for model in models]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", MODELS)
def test_without_standardising_no_certificate_is_false(name, seed):
    judged(name, seed, standardize=False)


@pytest.mark.parametrize("name", MODELS)
def test_with_standardising_nearly_all_converge_too(name):
    assert np.mean([judged(name, seed, standardize=True) for seed in SEEDS]) >= 0.95


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("size", [1e5, 1e7], ids=["price", "time stamp"])
@pytest.mark.parametrize("name", MODELS)
def test_one_large_column_does_not_stall_a_fit(name, size, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(100, 5))
    y = X @ rng.normal(size=(5, 3)) + rng.normal(size=(100, 3))
    X[:, 2] = size * (3 + X[:, 2])
    model = clone(MODELS[name]).set_params(views=[2, 3], max_iter=1000)
    assert model.fit(X, y).converged_


@pytest.mark.filterwarnings("ignore:Feature .* would improve")
@pytest.mark.parametrize("size", [1e3, 1e6, 1e8])
@pytest.mark.parametrize("strengths", [{}, {"alpha": 3, "beta": 0.3, "gamma": 3}], ids=str)
def test_one_large_column_does_not_stall_agile_with_a_task_column(size, strengths):
    rng, task = np.random.default_rng(1), np.arange(200) // 20
    X = rng.normal(size=(200, 12))
    y = X[:, :3] @ rng.normal(size=3) * (1 + task % 3) + rng.normal(size=200)
    X[:, 0] *= size
    model = AGILERegressor(views=[6, 6], task_column=0, max_iter=200, **strengths)
    assert model.fit(np.c_[task, X], y).converged_


def with_time_stamps(shape, columns, spread):
    """Three tasks with rows of their own, in which these columns, one a task, are huge."""
    rng, task = np.random.default_rng(0), np.arange(shape[0]) % 3
    X = rng.normal(size=shape)
    y = X[:, :4] @ rng.normal(size=4) * (1 + task) + rng.normal(size=len(X))
    X[np.arange(len(X)), np.take(columns, task)] *= spread
    return np.c_[task, X], y


@pytest.mark.filterwarnings("ignore:Feature.* would improve")
@pytest.mark.parametrize("spread", [1e5, 1e9])
@pytest.mark.parametrize("columns", [(2, 2, 2), (2, 4, 6)], ids=["one column", "one a task"])
@pytest.mark.parametrize("shape", [(300, 8), (60, 80)], ids=["tall", "wide"])
def test_agile_with_time_stamps_meets_its_minimum(shape, columns, spread):
    """Without agreement the minimum hardly depends on the spread, so a mild one can judge it."""
    X, y = with_time_stamps(shape, columns, spread)
    model = AGILERegressor(alpha=1, gamma=2, views=[shape[1] // 2] * 2, task_column=0, max_iter=500)
    assert model.set_params(beta=0.1, pool_intercepts=False).fit(X, y).converged_
    mild = clone(model.set_params(beta=0)).fit(*with_time_stamps(shape, columns, 200))
    model.fit(X, y)
    assert model.objective_ - model.dual_gap_ <= mild.objective_ <= 1.002 * model.objective_


@pytest.mark.filterwarnings("ignore:Feature.* would improve")
def test_agile_says_when_a_column_is_too_large_for_a_proof():
    model = AGILERegressor(alpha=1, beta=0.1, gamma=2, views=[4, 4], task_column=0)
    with pytest.warns(ConvergenceWarning, match="differ hugely in size"):
        model.fit(*with_time_stamps((300, 8), (2, 2, 2), 1e13))
    assert model.n_iter_ < 1000


@pytest.mark.filterwarnings("ignore:Feature.* would improve")
@pytest.mark.parametrize("gamma", [5, np.inf])
def test_time_stamps_in_the_shared_part_do_not_stall_agile_on_few_rows(gamma):
    model = AGILERegressor(alpha=1, beta=0.1, gamma=gamma, views=[40, 40], task_column=0)
    X, y = with_time_stamps((30, 80), (2, 2, 2), 1e9)
    assert model.set_params(max_iter=200).fit(X, y).converged_


@pytest.mark.filterwarnings("ignore:Feature.* would improve")
def test_a_view_of_which_most_columns_are_huge_does_not_stall_agile():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(26, 120))
    y = X[:, [0, 1, 30, 60]] @ rng.normal(size=(4, 3)) + rng.normal(size=(26, 3))
    X[:, :22] *= 1e9
    model = AGILERegressor(alpha=1, beta=0.1, gamma=2, views=[40, 80], max_iter=200)
    assert model.fit(X, y).converged_


def test_a_code_in_unlabelled_rows_changes_nothing_without_agreement():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 4))
    y = X @ rng.normal(size=(4, 2)) + 0.3 * rng.normal(size=(200, 2))
    X[:20, 0], y[:20] = 999999999.0, np.nan
    model = AGILERegressor(alpha=1.0, gamma=2.0, beta=0.0, tol=1e-8)
    assert model.fit(X, y).objective_ == pytest.approx(model.fit(X[20:], y[20:]).objective_)
