from itertools import combinations

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone
from support.cases import SETTINGS, make_case
from support.judge import agreement_matrix, assert_certified, minimum, task_scores, variables
from support.subspace import penalty_by_bisection, semidefinite_penalty

from polytask import (
    CASORegressor,
    CoMVLClassifier,
    CoMVLRegressor,
    CSLMVMTClassifier,
    CSLMVMTRegressor,
)

pytestmark = pytest.mark.usefixtures("reference_strengths")

VIEWS = [[0, 3, 5], [1, 2], [4]]


@pytest.fixture(params=["moments", "rows"])
def path(request, monkeypatch):
    monkeypatch.setattr("polytask._data.problem.RowProblem.is_tall", request.param == "moments")


def data_terms(case, W, gamma, which):
    """Each view's best intercept is that which centres its residuals."""
    masks = [np.isin(range(6), view) for view in VIEWS]
    matrices, targets = [], []
    for task in case.tasks:
        X, y, weight = task.labeled
        share = weight / weight.sum()
        if case.intercept:
            X, y = X - share @ X, y - share @ y
        U = agreement_matrix(task, which, case.intercept)
        m = task.weight[np.isnan(task.y) | (which == "all")].sum() or 1
        fits = [np.sqrt(share)[:, None] * X * mask for mask in masks]
        disagreements = [np.sqrt(gamma / m) * (U * a - U * b) for a, b in combinations(masks, 2)]
        matrices.append(np.vstack(fits + disagreements))
        targets += [np.sqrt(share) * y] * len(fits) + [np.zeros(len(U))] * len(disagreements)
    return cp.sum_squares(task_scores(matrices, W) - np.concatenate(targets)) / 2


def judge(case, estimator):
    skip = case.parameters["task_column"] is not None
    estimator.set_params(views={str(v): [j + skip for j in v] for v in VIEWS})
    W, _ = variables(case)
    if hasattr(estimator, "alpha"):
        strengths = estimator.alpha, estimator.beta, estimator.n_components
        pieces = [semidefinite_penalty(W[:, v], *strengths) for v in VIEWS]
        penalty, constraints = sum(p for p, _ in pieces), [c for _, cs in pieces for c in cs]
    else:
        strengths, penalty, constraints = None, estimator.beta * cp.sum_squares(W), []
    settings = estimator.gamma, estimator.agreement_rows

    def recompute(model):
        for task, coef, intercept in zip(case.tasks, model.coef_, model.intercept_, strict=True):
            X, y, weight = task.labeled
            best = np.average(y - X @ coef, weights=weight) if case.intercept else 0
            assert intercept == pytest.approx(best)
        W = model.coef_ * len(VIEWS)
        if strengths is None:
            return data_terms(case, W, *settings).value + model.beta * np.sum(W**2)
        penalty = sum(penalty_by_bisection(W[:, v], *strengths) for v in VIEWS)
        return data_terms(case, W, *settings).value + penalty

    best = minimum(data_terms(case, W, *settings) + penalty, constraints)
    assert_certified(case, estimator, best, recompute)


@pytest.mark.usefixtures("path")
@pytest.mark.parametrize("which", ["all", "unlabeled"])
@pytest.mark.parametrize("setting", SETTINGS, ids=str)
def test_comvl_matches_cvxpy(setting, which):
    judge(make_case(*setting), CoMVLRegressor(beta=0.05, gamma=0.4, agreement_rows=which))


@pytest.mark.usefixtures("path")
@pytest.mark.parametrize("setting", SETTINGS, ids=str)
def test_cslmvmt_matches_the_sdp(setting):
    which = "unlabeled" if setting[2] else "all"
    model = CSLMVMTRegressor(alpha=0.5, beta=0.05, gamma=0.4, n_components=1, agreement_rows=which)
    judge(make_case(*setting), model)


@pytest.mark.usefixtures("path")
@pytest.mark.parametrize(
    "model",
    [CoMVLClassifier(), CSLMVMTClassifier(alpha=0.2, n_components=1)],
    ids=["comvl", "cslmvmt"],
)
def test_sparse_classes_with_a_task_that_has_no_agreement_rows(model):
    case = make_case("wide", awkward=True, classify=True)
    case.y[:, 0] = np.nan_to_num(case.y[:, 0], nan=1.0)  # The task holds a view of this column.
    case.X = sparse.csr_array(case.X)
    judge(case, model.set_params(beta=0.02, gamma=2.0, agreement_rows="unlabeled"))


@given(st.integers(0, 1000), st.sampled_from(SETTINGS), st.integers(1, 3))
def test_one_view_cslmvmt_is_squared_loss_caso(seed, setting, h):
    case, shared = make_case(*setting, seed=seed), {"alpha": 0.5, "beta": 0.05, "n_components": h}
    model = case.fit(CSLMVMTRegressor(gamma=3.0, tol=1e-11, **shared))
    caso = case.fit(CASORegressor(tol=1e-11, **shared))
    assert model.objective_ == pytest.approx(caso.objective_, rel=1e-9)
    assert model.predict(case.X) == pytest.approx(caso.predict(case.X), abs=1e-3)


def test_cslmvmt_without_alpha_is_comvl():
    case, shared = make_case(awkward=True), {"views": [2, 4], "tol": 1e-12}
    model = case.fit(CSLMVMTRegressor(alpha=0.0, **shared))
    assert model.coef_ == pytest.approx(case.fit(CoMVLRegressor(**shared)).coef_, abs=1e-5)


@pytest.mark.parametrize("tall", [True, False])
def test_pooling_adds_a_row_at_the_overall_means_to_each_tasks_mean_loss(tall, monkeypatch):
    monkeypatch.setattr("polytask._data.problem.RowProblem.is_tall", tall)
    case = make_case("long")
    model = CoMVLRegressor(beta=0.1, gamma=0.0, views=[2, 4], task_column=0, tol=1e-12)
    pooled = clone(model).set_params(pool_intercepts=3.0).fit(case.X, case.y)
    extra = np.c_[np.arange(4), np.tile(case.X[:, 1:].mean(axis=0), (4, 1))]
    weight = np.r_[np.ones(len(case.y)), [3.0] * 4]
    model.set_params(pool_intercepts=False)
    model.fit(np.r_[case.X, extra], np.r_[case.y, [case.y.mean()] * 4], weight)
    assert pooled.predict(case.X) == pytest.approx(model.predict(case.X), abs=1e-5)
