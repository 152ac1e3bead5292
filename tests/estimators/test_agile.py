import warnings
from functools import cache

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from support.cases import SETTINGS, make_case
from support.judge import agreement_matrix, assert_certified, minimum, variables, weighted_loss

from polytask import AGILEClassifier, AGILERegressor, Summary
from polytask.datasets import make_multiview_multitask

pytestmark = pytest.mark.usefixtures("reference_strengths")

WIDTHS = [2, 3, 1]
VIEWS = [slice(0, 2), slice(2, 5), slice(5, 6)]
STRENGTHS = {"alpha": 2.0, "beta": 0.4, "gamma": 1.8, "views": WIDTHS}


@pytest.fixture(params=["moments", "rows", "iterative", "iterative, large tasks"])
def form(request, monkeypatch):
    """Each of the solver's ways to hold the data, whatever their size."""
    name = request.param
    monkeypatch.setattr(
        "polytask._penalized.agile.data._prefers_moments", lambda *_: name == "moments"
    )
    monkeypatch.setattr(
        "polytask._penalized.agile.splitting._fits_directly", lambda *_: "iterative" not in name
    )
    if "large" in name:
        monkeypatch.setattr("polytask._penalized.agile.iterative._MOST_FOR_WOODBURY", 0)


def layout(case, model):
    """The covariates' positions among the features, and the views without them."""
    free = [j - (model.task_column is not None) for j in model.covariates or []]
    views = np.split(np.arange(sum(model.views)), np.cumsum(model.views)[:-1])
    return free, [own for view in views if len(own := np.setdiff1d(view, free))]


def objective(case, model, W, H, intercept):
    """The covariates' columns of W hold V times their coefficients."""
    views = layout(case, model)[1]
    total = 0
    if np.isfinite(model.alpha):
        total = model.alpha * cp.sum(cp.norm(W[:, np.concatenate(views)], 2, axis=0))
    all_X, all_y, all_weight = map(
        np.concatenate, zip(*(t.labeled for t in case.tasks), strict=True)
    )
    x_mean, y_mean = (np.average(part, axis=0, weights=all_weight) for part in (all_X, all_y))
    tasks = [
        (np.vstack([X, x_mean]), np.r_[y, y_mean], np.r_[weight, model.pool_intercepts or 0])
        for X, y, weight in (task.labeled for task in case.tasks)
    ]
    total += weighted_loss("squared", tasks, (W + H) / len(model.views), intercept)
    masks = np.array([np.isin(range(W.shape[1]), view) for view in views], dtype=float)
    for t, task in enumerate(case.tasks):
        U = agreement_matrix(task, model.agreement_rows, case.intercept)
        # Coordinates in the span of the columns keep the trace norm, and make the cone small.
        U = np.linalg.qr(U, mode="r")
        total += model.beta * cp.normNuc(cp.multiply(masks, W[t : t + 1]) @ U.T)
    if np.isfinite(model.gamma):
        total += model.gamma * sum(cp.sum(cp.norm(H[:, view], 2, axis=1)) for view in views)
    return total


def best_value(case, model):
    model.set_params(**case.parameters)
    (W, intercept), (H, _) = variables(case), variables(case)
    rules = [part == 0 for part, cost in ((W, model.alpha), (H, model.gamma)) if np.isinf(cost)]
    for j in layout(case, model)[0]:
        rules += [H[:, j] == 0] + [W[1:, j] == W[0, j]] * (model.task_column is not None)
    return minimum(objective(case, model, W, H, intercept), rules)


def value_of(case, model):
    W, H = (len(model.views) * part for part in (model.shared_coef_, model.outlier_coef_))
    assert model.shared_coef_ + model.outlier_coef_ == pytest.approx(model.coef_)
    return objective(case, model, W, H, model.intercept_).value


def judge(case, model, best=None):
    best = best or best_value(case, model)
    assert_certified(case, model, best, lambda fitted: value_of(case, fitted))


@cache
def best_for(setting, **options):
    return best_value(make_case(*setting), AGILERegressor(**STRENGTHS, **options))


@pytest.mark.usefixtures("form")
@pytest.mark.parametrize("which", ["all", "unlabeled"])
@pytest.mark.parametrize("setting", SETTINGS, ids=str)
def test_every_form_matches_cvxpy(setting, which):
    case = make_case(*setting)
    if which == "unlabeled":
        case.X = sparse.csr_array(case.X)
    model = AGILERegressor(**STRENGTHS, agreement_rows=which)
    judge(case, model, best_for(setting, agreement_rows=which))


# In the long layout, column 6 is a whole view.
STUDIES = {
    "wide": (("wide", True, False), {"covariates": (0, 3)}),
    "wide with gaps": (("wide", False, True), {"covariates": (0, 3)}),
    "long": (("long", True, True), {"covariates": (1, 6)}),
    "long, pooled": (("long", True, True), {"pool_intercepts": 2.5}),
    "long, all": (
        ("long", True, True),
        {"covariates": (1, 4), "pool_intercepts": 2.5, "unseen": "mean"},
    ),
}


@pytest.mark.usefixtures("form")
@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("study", STUDIES)
def test_the_options_for_studies_match_cvxpy(study, is_sparse):
    setting, options = STUDIES[study]
    case = make_case(*setting)
    case.X = sparse.csr_array(case.X) if is_sparse else case.X
    judge(case, AGILERegressor(**STRENGTHS, **options), best_for(setting, **options))


@pytest.mark.parametrize("solver", ["auto", "paper"])
@pytest.mark.parametrize("covariates", [[1, 2, 3], "all"], ids=str)
def test_under_huge_strengths_covariates_get_their_least_squares_values(covariates, solver):
    case = make_case("long")
    case.X[:, 3] = 1 - case.X[:, 2]  # Like the two levels of a category.
    model = AGILERegressor(alpha=1e9, gamma=1e9, views=WIDTHS, covariates=covariates, solver=solver)
    columns = case.X[:, 1 : 7 if covariates == "all" else 4]
    design = np.c_[columns, np.eye(4)[case.X[:, 0].astype(int)]]
    expected = design @ np.linalg.lstsq(design, case.y)[0]
    assert case.fit(model).predict(case.X) == pytest.approx(expected)
    assert model.converged_
    assert not model.outliers_.any()


def test_covariates_need_be_in_no_view():
    case, model = make_case(), AGILERegressor(covariates=[0], tol=1e-9)
    inside = case.fit(model, views={"a": [0, 1], "b": [2, 3, 4, 5]}).coef_
    assert case.fit(model, views={"a": [1], "b": [2, 3, 4, 5]}).coef_ == pytest.approx(inside)


def test_default_strengths_come_from_what_the_covariates_leave():
    case, model = make_case(), AGILERegressor(views=WIDTHS, covariates=[0])
    before = case.fit(model).alpha_, model.beta_, model.gamma_
    case.y += 100 * case.X[:, [0]]
    assert (case.fit(model).alpha_, model.beta_, model.gamma_) == pytest.approx(before)


def test_nearly_equal_covariates_are_fitted_from_rows_and_refused_from_sums():
    rng = np.random.default_rng(0)
    start, wait, z = rng.uniform(0, 3e8, 200), rng.normal(5, 1, 200), rng.normal(size=200)
    X, y = np.c_[start, start + wait, z], wait + z
    model = AGILERegressor(covariates=[0, 1])
    assert model.fit(X, y).coef_[0] == pytest.approx([-1, 1, 1], abs=0.05)
    with pytest.raises(ValueError, match="'x0', 'x1' are too nearly dependent"):
        model.fit_summary(Summary.from_data(X, y))


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("layout", ["wide", "long"])
def test_a_working_set_among_many_features_matches_cvxpy(layout, is_sparse):
    case = make_case(layout, awkward=layout == "long", n=10, d=240, n_tasks=2)
    model = AGILERegressor(alpha=5.0, beta=0.3, gamma=25.0, views=[30, 210])
    case.X = sparse.csr_array(case.X) if is_sparse else case.X
    judge(case, model)
    assert 0 < case.fit(model).shared_features_.sum() < 30
    assert model.outliers_.any()


@pytest.mark.usefixtures("form")
def test_a_warm_start_from_other_strengths_or_data_changes_no_result():
    case, other = make_case(awkward=True), make_case(seed=1)
    best = case.fit(AGILERegressor(**STRENGTHS, tol=1e-8)).objective_
    model = other.fit(AGILERegressor(views=WIDTHS, beta=0.0, warm_start=True, tol=1e-8))
    assert case.fit(model, **STRENGTHS).objective_ == pytest.approx(best)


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
    from polytask._penalized.agile.objective import AgileObjective

    model = AGILERegressor(views=WIDTHS, fit_intercept=False)
    data = model._prepare(model._read(model._source(U, np.ones(len(U))))).work
    terms = AgileObjective(data, 1, 1, 1).terms(w[None], 0 * w[None], 0, data.predictions(w[None]))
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
