"""`pool_intercepts`, `task_weight` and `unseen`, on rows, summaries and Dask."""

import cvxpy as cp
import dask
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier
from support.cases import make_case
from support.cluster import in_chunks
from support.estimators import every, having, scores
from support.judge import LOSSES, assert_certified, minimum, variables, weighted_loss
from support.penalties import EXAMPLES, has_two_parts, penalty_value
from support.subspace import penalty_by_bisection, semidefinite_penalty
from support.summaries import TIGHT, assert_same_model, sorted_case, summary_in_pieces

import polytask
from polytask import CASOClassifier, CASORegressor, MultiTaskClassifier, MultiTaskRegressor
from polytask.penalties import Graph, Ridge

pytestmark = pytest.mark.usefixtures("reference_strengths")

OPTIONS = {
    "pooled": {"pool_intercepts": 2.5},
    "rows": {"task_weight": "rows"},
    "both": {"pool_intercepts": True, "task_weight": "rows"},
}


def study_case(loss, options):
    """Tasks at different levels; with pooling, one of them has one class."""
    case = make_case("long", awkward=True, classify=loss != "squared", n=16)
    first = case.X[:, 0] == 0
    if loss == "squared":
        case.y[first], case.tasks[0].y = case.y[first] + 4, case.tasks[0].y + 4
    elif "pool_intercepts" in options:
        case.y[first], case.tasks[0].y = np.abs(case.y[first]), np.abs(case.tasks[0].y)
    return case


def study_loss(case, model, coef, intercept):
    """From the definitions, with the κ that the fitted model used."""
    rows = [task.labeled for task in case.tasks]
    X, y, weight = map(np.concatenate, zip(*rows, strict=True))
    x_mean, y_mean = np.average(X, axis=0, weights=weight), np.average(y, weights=weight)
    extra_y, shares = np.array([y_mean]), np.array([1.0])
    if is_classifier(model):
        extra_y, shares = np.array([-1.0, 1.0]), np.array([1 - y_mean, 1 + y_mean]) / 2
    tasks = []
    for own_X, own_y, own in rows:
        divisor = weight.sum() / len(rows) if model.task_weight == "rows" else own.sum()
        weights = np.r_[own, model.pool_intercepts_ * shares] / divisor
        tasks.append((np.vstack([own_X, [x_mean] * len(shares)]), np.r_[own_y, extra_y], weights))
    return weighted_loss(model.loss, tasks, coef, intercept)


def judge(case, estimator, covariate=False):
    """With `covariate`, the first feature is one."""
    fitted, penalty = case.fit(clone(estimator), tol=1e-2), estimator.penalty
    coef, intercept = variables(case)
    shape = len(case.tasks), coef.shape[1] - covariate
    parts = [cp.Variable(shape) for _ in range(1 + has_two_parts(penalty))]
    coef = cp.hstack([cp.Variable() * np.ones((4, 1)), sum(parts)]) if covariate else sum(parts)
    best = minimum(study_loss(case, fitted, coef, intercept) + penalty_value(penalty, *parts))

    def recompute(model):
        found = [model.shared_coef_, model.outlier_coef_] if len(parts) == 2 else [model.coef_]
        penalized = penalty_value(penalty, *(part[:, int(covariate) :] for part in found))
        return (study_loss(case, model, model.coef_, model.intercept_) + penalized).value

    assert_certified(case, estimator, best, recompute)


def multitask(loss, **parameters):
    return (MultiTaskRegressor if loss == "squared" else MultiTaskClassifier)(
        loss=loss, **parameters
    )


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("penalty", ["l21", "mean"])
def test_every_loss_matches_cvxpy(penalty, loss, options):
    estimator = multitask(loss, penalty=EXAMPLES[penalty], **OPTIONS[options])
    judge(study_case(loss, OPTIONS[options]), estimator)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("penalty", EXAMPLES)
def test_every_penalty_matches_cvxpy_with_all_options(penalty, loss):
    covariate = penalty != "groups"  # Its widths count every feature.
    estimator = multitask(loss, penalty=EXAMPLES[penalty], covariates=[1] * covariate)
    judge(study_case(loss, OPTIONS["both"]), estimator.set_params(**OPTIONS["both"]), covariate)


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("penalty", ["l21", "trace_norm"])
def test_sparse_rows_without_gram_matrices_match_cvxpy(penalty, options, monkeypatch):
    monkeypatch.setattr("polytask._data.problem.RowProblem.is_tall", False)
    case = study_case("squared", OPTIONS[options])
    case.X = sparse.csr_array(case.X)
    judge(case, multitask("squared", penalty=EXAMPLES[penalty], **OPTIONS[options]))


def test_rows_count_alike_in_the_wide_layout():
    case = make_case(awkward=True)
    judge(case, multitask("squared", penalty=EXAMPLES["l21"], task_weight="rows"))


@pytest.mark.parametrize(
    ("loss", "options", "shared_mean"),
    [("squared", name, name == "both") for name in OPTIONS]
    + [("hinge", "both", False), ("logistic", "both", True)],
)
def test_caso_matches_cvxpy(loss, options, shared_mean):
    case, kind = (
        study_case(loss, OPTIONS[options]),
        CASORegressor if loss == "squared" else CASOClassifier,
    )
    estimator = kind(alpha=0.3, beta=0.05, n_components=2, loss=loss, shared_mean=shared_mean)
    estimator.set_params(**OPTIONS[options])
    coef, intercept = variables(case)
    averaging = np.full((4, 4), shared_mean / 4)
    penalty, constraints = semidefinite_penalty(coef - averaging @ coef, 0.3, 0.05, 2)
    penalty += 0.05 * cp.sum_squares(averaging[0] @ coef)
    objective = study_loss(case, case.fit(clone(estimator)), coef, intercept) + penalty
    problem = cp.Problem(cp.Minimize(objective), constraints)

    def recompute(model):
        mean = averaging[0] @ model.coef_
        penalty = penalty_by_bisection(model.coef_ - mean, 0.3, 0.05, 2) + 0.05 * mean @ mean
        return study_loss(case, model, model.coef_, model.intercept_).value + penalty

    assert_certified(case, estimator, problem.solve(solver=cp.CLARABEL), recompute)


@every([model for model in having("pool_intercepts") if not hasattr(model, "rank")])
def test_summaries_and_dask_give_the_model_of_the_rows(model):
    case = sorted_case("long", awkward=True, classify=is_classifier(model), n=50)
    case.y[case.X[:, 0] == 0] = 1.0
    options = OPTIONS["both"] | {"loss": "squared", "class_weight": "balanced", "unseen": "mean"}
    model = clone(model).set_params(task_column=0, standardize=True, **TIGHT)
    model.set_params(**{name: options[name] for name in options.keys() & model.get_params()})
    expected = clone(model).fit(case.X, case.y, case.weight)
    summary = summary_in_pieces(
        case.X, case.y, case.weight, task_column=0, by_class=is_classifier(model)
    )
    new = np.c_[np.full(5, 9), case.X[:5, 1:]]
    assert_same_model(model.fit_summary(summary), expected, new)
    with dask.config.set(scheduler="synchronous"):
        model.fit(*in_chunks(30, case.X, case.y, case.weight))
        assert scores(model, *in_chunks(2, new)).compute() == pytest.approx(
            scores(expected, new), abs=1e-3
        )
    assert model.pool_intercepts_ == pytest.approx(expected.pool_intercepts_)


@every(having("pool_intercepts"))
def test_the_extra_row_moves_no_default_strength(model):
    case = make_case("long", classify=is_classifier(model))
    plain, pooled = (case.fit(clone(model), tol=1e-2, pool_intercepts=k) for k in (False, 30))
    name = "alpha_" if hasattr(plain, "alpha_") else "beta_"
    assert getattr(pooled, name) == pytest.approx(getattr(plain, name))
    assert np.ptp(pooled.intercept_) != np.ptp(plain.intercept_)


@pytest.mark.parametrize("ratio", [0.1, 1.0, 10.0])
def test_the_estimated_weight_is_the_ratio_of_variances(ratio):
    rng = np.random.default_rng(0)
    site = np.repeat(np.arange(400), rng.integers(1, 40, 400))
    # The feature's own differences between sites must not count as the sites'.
    x = rng.normal(size=len(site)) + rng.normal(size=400)[site]
    y = 3 * x + rng.normal(size=400)[site] / ratio**0.5 + rng.normal(size=len(site))
    model = CASORegressor(task_column=0, pool_intercepts=True).fit(np.c_[site, x], y)
    assert model.pool_intercepts_ == pytest.approx(ratio, rel=0.25)


@pytest.mark.parametrize(
    "model",
    [MultiTaskClassifier(penalty=Graph()), CASOClassifier(loss="logistic", shared_mean=True)],
    ids=["graph", "caso"],
)
def test_a_site_with_two_rows_of_one_class_follows_its_features(model):
    rng = np.random.default_rng(0)
    site, x = np.r_[np.arange(800) % 8, 8, 8], np.r_[rng.normal(size=(800, 3)), np.eye(3)[:2]]
    died = 2 * x[:, 0] - 1 + rng.normal(size=9)[site] / 2 + rng.logistic(size=802) > 0
    died[-2:] = True
    model = clone(model).set_params(task_column=0, **OPTIONS["both"]).fit(np.c_[site, x], died)
    low, middle, high = model.predict_proba([[8, value, 0, 0] for value in (-2, 0, 2)])[:, 1]
    assert low < 0.1 < middle < 0.8 < high


def test_tiny_sites_do_not_blur_the_pooled_slope():
    site, errors = np.repeat(np.arange(8), [1000] * 3 + [3] * 5), []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        x, noise = rng.normal(size=(2, len(site)))
        y = x + rng.normal(size=8)[site] + noise
        slopes = [np.linalg.lstsq(np.c_[x, np.eye(8)[site]], y)[0][0]]
        for options in ({"pool_intercepts": False, "task_weight": "equal"}, {}):
            model = MultiTaskRegressor(penalty=Graph(alpha=np.inf), task_column=0, **options)
            slopes.append(model.fit(np.c_[site, x], y).coef_.mean())
        errors.append(np.array(slopes) - 1)
    least_squares, equal, by_rows = np.sqrt(np.mean(np.square(errors), axis=0))
    assert by_rows < 1.2 * least_squares < equal / 3


@every(having("unseen"))
def test_an_unseen_task_gets_the_mean_model(model, tmp_path):
    case = make_case("long", classify=is_classifier(model))
    X = pd.DataFrame(case.X).add_prefix("x").astype({"x0": int})
    options = {"pool_intercepts": True} if hasattr(model, "pool_intercepts") else {}
    model = clone(model).set_params(task_column="x0", tol=1e-3, **options).fit(X, case.y)
    new = X[:3].assign(x0=pd.Series([2, 77, "Bern"], dtype=object))
    with pytest.raises(
        ValueError, match=r"unseen in the training data: '?77'?, 'Bern'.*unseen=.mean"
    ):
        model.predict(new)
    polytask.save(model.set_params(unseen="mean"), tmp_path / "model")
    by_task = np.column_stack([scores(model, new.assign(x0=site)) for site in range(4)])
    expected = [by_task[0, 2], *by_task[1:].mean(axis=1)]
    assert scores(polytask.load(tmp_path / "model"), new) == pytest.approx(expected)
    assert len(model.predict(new)) == 3


def test_pooling_cannot_help_a_study_with_one_class():
    case = make_case("long")
    with pytest.warns(UserWarning, match="have one class only"):
        model = CASOClassifier(task_column=0, pool_intercepts=True).fit(case.X, 0 * case.y)
    assert not model.predict(case.X).any()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"pool_intercepts": True, "task_column": None}, "needs a task_column"),
        ({"pool_intercepts": 1, "fit_intercept": False}, "fit_intercept=True"),
        ({"pool_intercepts": -1}, "pool_intercepts must be"),
        ({"task_weight": "size"}, "task_weight must be one of 'equal', 'rows'"),
        ({"unseen": None}, "unseen must be one of"),
    ],
)
def test_faulty_options_are_refused(parameters, message):
    case = make_case("long")
    with pytest.raises(ValueError, match=message):
        MultiTaskRegressor(penalty=Ridge(), task_column=0).set_params(**parameters).fit(
            case.X, case.y
        )
