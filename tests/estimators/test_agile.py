import warnings

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from support.cases import SETTINGS, make_case
from support.judge import agreement_matrix, assert_certified, minimum, variables

from polytask import AGILEClassifier, AGILERegressor
from polytask.datasets import make_multiview_multitask

WIDTHS = [2, 3, 1]
VIEWS = [slice(0, 2), slice(2, 5), slice(5, 6)]
STRENGTHS = {"alpha": 2.0, "beta": 0.4, "gamma": 1.8, "views": WIDTHS}

# The costs of the Gram and the kernel form that lead to each form.
FORMS = {"gram": (1, 2), "kernel": (2, 1), "rows": (np.inf, np.inf)}


def objective(case, model, W, H, intercept):
    total = 0 if np.isinf(model.alpha) else model.alpha * cp.sum(cp.norm(W, 2, axis=0))
    for t, task in enumerate(case.tasks):
        X, y, weight = task.labeled
        total += weight @ cp.square(y - intercept[t] - X @ (W[t] + H[t]) / len(VIEWS)) / 2
        # A triangular factor has the same trace norm, and keeps the cone small.
        U = np.linalg.qr(agreement_matrix(task, model.agreement_rows, case.intercept), mode="r")
        total += model.beta * cp.normNuc(cp.vstack([U[:, view] @ W[t, view] for view in VIEWS]))
        if np.isfinite(model.gamma):
            total += model.gamma * sum(cp.norm(H[t, view]) for view in VIEWS)
    return total


def best_value(case, model):
    (W, intercept), (H, _) = variables(case), variables(case)
    removed = [part == 0 for part, cost in ((W, model.alpha), (H, model.gamma)) if np.isinf(cost)]
    return minimum(objective(case, model, W, H, intercept), removed)


def value_of(case, model):
    W, H = (len(VIEWS) * part for part in (model.shared_coef_, model.outlier_coef_))
    assert model.shared_coef_ + model.outlier_coef_ == pytest.approx(model.coef_)
    return objective(case, model, W, H, model.intercept_).value


def judge(case, model):
    assert_certified(case, model, best_value(case, model), lambda fitted: value_of(case, fitted))


@pytest.mark.parametrize("which", ["all", "unlabeled"])
@pytest.mark.parametrize("setting", SETTINGS, ids=str)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_matches_cvxpy(form, setting, which, monkeypatch):
    monkeypatch.setattr("polytask._solvers.agile.choice._costs", lambda *_: FORMS[form])
    case = make_case(*setting)
    if which == "unlabeled":
        case.X = sparse.csr_array(case.X)
    judge(case, AGILERegressor(**STRENGTHS, agreement_rows=which))


@pytest.mark.parametrize("setting", SETTINGS, ids=str)
def test_classifier_matches_cvxpy(setting):
    judge(
        make_case(*setting, classify=True),
        AGILEClassifier(alpha=1, beta=0.2, gamma=0.9, views=WIDTHS),
    )


@pytest.mark.parametrize("change", [{"alpha": np.inf}, {"gamma": np.inf}, {"beta": 0.0}], ids=str)
def test_a_term_can_be_removed(change):
    judge(make_case(awkward=True), AGILERegressor(**STRENGTHS | change))


@pytest.mark.parametrize("setting", SETTINGS, ids=str)
def test_the_papers_algorithm_gets_near_and_reports_its_true_gap(setting):
    case, model = make_case(*setting), AGILERegressor(**STRENGTHS, solver="paper")
    best = best_value(case, model)
    for max_iter in (1, 500):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ConvergenceWarning)
            case.fit(model, max_iter=max_iter)
        assert len(caught) == (not model.converged_)
        assert model.objective_ == pytest.approx(value_of(case, model))
        assert model.objective_ - model.dual_gap_ <= best * (1 + 1e-7)
        assert len(model.history_["objective"]) == model.n_iter_
    assert model.objective_ < 1.05 * best


def test_views_need_not_be_contiguous():
    case, order = make_case(), [5, 2, 0, 3, 1, 4]
    plain = AGILERegressor(**STRENGTHS, tol=1e-10).fit(case.X, case.y)
    views = {"a": [2, 4], "b": [1, 3, 5], "c": [0]}
    mixed = AGILERegressor(**STRENGTHS | {"views": views}, tol=1e-10).fit(case.X[:, order], case.y)
    assert mixed.coef_ == pytest.approx(plain.coef_[:, order], abs=1e-4)
    assert np.array_equal(mixed.outliers_, plain.outliers_)


def test_the_ratio_of_the_strengths_can_remove_a_part():
    case = make_case()
    model = AGILERegressor(views=WIDTHS, beta=0.0, tol=1e-9)
    assert not case.fit(model, gamma=1.0, alpha=1.05 * np.sqrt(4)).shared_features_.any()
    assert not case.fit(model, alpha=1.0, gamma=1.05 * np.sqrt(3)).outliers_.any()


def agreement_term(U, w):
    """The solver's own value of ‖A(w)‖_*, beside each view's predictions."""
    from polytask._solvers.agile.objective import Objective

    model = AGILERegressor(views=WIDTHS, fit_intercept=False)
    data = model._prepare(model._read(U, np.ones(len(U)), None)).work
    terms = Objective(data, 1, 1, 1).checkpoint(w[None], 0 * w[None], 0).terms
    return terms["agreement"], np.array([U[:, view] @ w[view] for view in VIEWS])


@given(st.integers(0, 1000))
def test_lemma_1_orthogonal_views_cost_a_group_norm_and_agreeing_views_a_ridge_norm(seed):
    rng = np.random.default_rng(seed)
    U, w = np.linalg.qr(rng.normal(size=(12, 6)))[0] * rng.uniform(1, 3, 6), rng.normal(size=6)
    value, predictions = agreement_term(U, w)
    assert value == pytest.approx(np.linalg.norm(predictions, axis=1).sum())
    assert value <= sum(np.linalg.norm(U[:, v], 2) * np.linalg.norm(w[v]) for v in VIEWS) + 1e-9

    for view in VIEWS[1:]:
        U[:, view] += np.outer(predictions[0] - U[:, view] @ w[view], w[view]) / (w[view] @ w[view])
    value, predictions = agreement_term(U, w)
    assert value == pytest.approx(np.linalg.norm(predictions))
    assert value <= max(np.linalg.norm(U[:, v], 2) for v in VIEWS) * np.linalg.norm(w) + 1e-9


@given(st.integers(0, 1000), st.integers(2, 12))
def test_lemma_2_the_agreement_term_lies_between_those_two_norms(seed, n):
    rng = np.random.default_rng(seed)
    value, predictions = agreement_term(rng.normal(size=(n, 6)), rng.normal(size=6))
    assert np.linalg.norm(predictions) <= value <= np.linalg.norm(predictions, axis=1).sum()


def test_the_largest_outlier_blocks_are_the_planted_ones():
    data = make_multiview_multitask(pattern="designed", n_labeled=150, n_unlabeled=150)
    model = AGILERegressor(
        alpha=10,
        beta=1,
        gamma=36,
        views=data.views,
        task_column=data.task_column,
        agreement_rows="unlabeled",
    ).fit(data.X, data.y)
    norms = np.array(
        [np.linalg.norm(model.outlier_coef_[:, view], axis=1) for view in model.views_.values()]
    ).T
    assert data.outliers.sum() == 12
    assert norms[data.outliers].min() > norms[~data.outliers].max()


def test_a_large_beta_alone_can_prove_the_zero_model_optimal():
    case, model = make_case(), AGILERegressor(alpha=15.0, beta=30.0, gamma=1e3, views=WIDTHS)
    judge(case, model)
    assert not case.fit(model).coef_.any()
    assert case.fit(model, beta=0.0).coef_.any()
