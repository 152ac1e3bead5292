"""On badly scaled data a gap is still a proof."""

import warnings
from functools import cache

import cvxpy as cp
import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from support.cases import make_case
from support.judge import LOSSES
from support.penalties import EXAMPLES, has_two_parts, penalty_value
from support.scaled import Extended, assert_honest, fit_quietly, scaled_case
from support.subspace import penalty_by_bisection, semidefinite_penalty

from polytask import CASOClassifier, CASORegressor, MultiTaskClassifier, MultiTaskRegressor, Summary
from polytask.penalties import L21, Ridge

CASO = {"alpha": 0.2, "beta": 0.02, "n_components": 2}
NAMES = ["caso", *EXAMPLES]
SEEDS = range(2 * len(NAMES))  # Each model in both layouts.


def estimator(name, loss, **options):
    if name == "caso":
        return (CASORegressor if loss == "squared" else CASOClassifier)(
            loss=loss, **CASO, **options
        )
    kind = MultiTaskRegressor if loss == "squared" else MultiTaskClassifier
    return kind(penalty=EXAMPLES[name], loss=loss, **options)


def objective(data, name, loss, parts, intercept):
    doubles = [part.astype(float) for part in parts]
    if name == "caso":
        penalty = penalty_by_bisection(doubles[0], *CASO.values())
    else:
        penalty = penalty_value(EXAMPLES[name], *doubles).value
    return data.mean_loss(loss, sum(parts), intercept) + penalty


def independent(data, name, loss):
    """CVXPY's solution, in coordinates in which each task's large columns are orthonormal."""
    rows, back = [], []
    for X, y in data.tasks:
        d = X.shape[1]
        q = np.linalg.qr(np.vstack([X.astype(float) / len(y) ** 0.5, np.eye(d)]))[0]
        rows.append(q[:-d] * len(y) ** 0.5)
        back.append(q[-d:])
    free, intercept = cp.Variable((len(rows), d)), cp.Variable(len(rows))
    parts, constraints = [cp.vstack([back[t] @ free[t] for t in range(len(rows))])], []
    if name == "caso":
        total, constraints = semidefinite_penalty(parts[0], *CASO.values())
    else:
        if has_two_parts(EXAMPLES[name]):
            outlier = cp.Variable(free.shape)
            parts = [parts[0] - outlier, outlier]
        total = penalty_value(EXAMPLES[name], *parts)
    for t, (_, y) in enumerate(data.tasks):
        total += cp.sum(LOSSES[loss](rows[t] @ free[t] + intercept[t], y.astype(float))) / len(y)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # An inaccurate solution is still a solution.
        cp.Problem(cp.Minimize(total), constraints).solve(cp.CLARABEL, accept_unknown=True)
    parts = [part.value.astype(np.longdouble) for part in parts]
    return objective(data, name, loss, parts, intercept.value)


@cache
def judged(seed, standardize):
    """Whether each fit of this draw converged, once its certificate is found to be honest."""
    name = NAMES[seed % len(NAMES)]
    loss = ["squared", "logistic", "squared", "hinge", "squared", "squared_hinge", "squared"][
        seed % 7
    ]
    case = scaled_case(seed, classify=loss != "squared", d=6, n_tasks=4)
    data = Extended(case, standardize)
    best, converged = independent(data, name, loss), []
    for summary in [False, True] if loss == "squared" else [False]:
        unfitted = estimator(name, loss, standardize=standardize, max_iter=500)
        model = fit_quietly(case, unfitted, summary=summary)
        coef, intercept = data.convert(model.coef_, model.intercept_)
        parts = [coef]
        if hasattr(model, "outlier_coef_"):
            parts = [coef - model.outlier_coef_ * data.scale, model.outlier_coef_ * data.scale]
        assert_honest(model, objective(data, name, loss, parts, intercept), best)
        converged.append(model.converged_)
    return converged


@pytest.mark.parametrize("seed", SEEDS)
def test_without_standardising_no_certificate_is_false(seed):
    judged(seed, standardize=False)


def test_with_standardising_nearly_all_converge_too():
    converged = [flag for seed in SEEDS for flag in judged(seed, standardize=True)]
    assert np.mean(converged) >= 0.95


def visits():
    rng = np.random.default_rng(0)
    start, wait, z = 1.7e9 + rng.uniform(0, 3e7, 200), rng.normal(5, 1, 200), rng.normal(size=200)
    y = np.c_[wait + z, wait - z] + 0.3 * rng.normal(size=(200, 2))
    return np.c_[start, start + wait, z], y


@pytest.mark.parametrize("columns", [[0, 1, 2], [0, 1]], ids=["unlike sizes", "like sizes"])
def test_rows_keep_the_digits_that_sums_lose(columns):
    X, y = visits()
    model = MultiTaskRegressor(penalty=Ridge(alpha=0.01)).fit(X[:, columns], y)
    assert model.converged_
    assert model.coef_[:, 1] == pytest.approx([1, 1], abs=0.15)
    with pytest.warns(ConvergenceWarning, match="Rounding errors are too large"):
        model.fit_summary(Summary.from_data(X[:, columns], y))
    assert not model.converged_


@pytest.mark.parametrize("size", [1e5, 1e7], ids=["price", "time stamp"])
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("name", ["caso", "ridge", "l21", "trace_norm", "robust_features", "mean"])
def test_one_large_column_does_not_stall_a_fit(name, loss, size):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 4))
    y = X @ rng.normal(size=(4, 3)) + rng.normal(size=(100, 3))
    X[:, 2] = size * (3 + X[:, 2])
    # That one is nearly a linear programme, whose dual the column makes ill-conditioned.
    max_iter = 5000 if (name, loss) == ("robust_features", "hinge") else 1000
    model = estimator(name, loss, max_iter=max_iter)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=UserWarning)  # It advises standardising.
        assert model.fit(X, y if loss == "squared" else y > 0).converged_


@pytest.mark.parametrize("d", [3, 100], ids=["moments", "rows"])
def test_a_constant_target_is_proven(d):
    X = np.random.default_rng(0).normal(size=(20, d))
    model = MultiTaskRegressor(penalty=L21(alpha=0.1)).fit(X, np.full(20, 0.3))
    assert model.converged_
    assert model.n_iter_ == 0


@pytest.mark.parametrize("tall", [True, False], ids=["factor", "rows"])
@pytest.mark.parametrize("layout", ["wide", "long"])
@pytest.mark.parametrize(("effect", "rest"), [(2.0, 0.0), (1e8, 1.0)], ids=["all", "nearly all"])
def test_covariates_may_explain_all_of_the_target(effect, rest, layout, tall, monkeypatch):
    monkeypatch.setattr("polytask._data.problem.RowProblem.is_tall", tall)
    for seed in range(5):
        case = make_case(layout, seed=seed)
        model = MultiTaskRegressor(penalty=L21(alpha=0.1), covariates=[1], **case.parameters)
        model.set_params(pool_intercepts=False, task_weight="equal")
        least = model.fit(case.X, rest * case.y).objective_
        model.fit(case.X, (rest * case.y.T + effect * case.X[:, 1]).T)
        assert model.converged_
        assert model.objective_ == pytest.approx(least, rel=2e-4, abs=1e-20)
