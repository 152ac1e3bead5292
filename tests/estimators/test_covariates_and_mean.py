"""Covariates and the shared mean, alone and with the other options for studies."""

from itertools import product

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression
from support.cases import make_case
from support.judge import assert_certified, minimum, weighted_loss
from support.penalties import EXAMPLES, has_two_parts, penalty_value
from support.subspace import penalty_by_bisection, semidefinite_penalty

from polytask import (
    CASOClassifier,
    CASORegressor,
    HierarchicalRegressor,
    MultiTaskClassifier,
    MultiTaskRegressor,
    Summary,
)
from polytask.penalties import L21, FeatureGroups, Ridge

pytestmark = pytest.mark.usefixtures("reference_strengths")

CASO = {"alpha": 0.2, "beta": 0.02, "n_components": 2}
FREE, PENALIZED = [1, 4], [0, 2, 3, 5, 6, 7]  # Among the features.


def estimator(name, loss, **options):
    if name in ("caso", "shared_mean"):
        kind = CASORegressor if loss == "squared" else CASOClassifier
        return kind(loss=loss, shared_mean=name == "shared_mean", **CASO, **options)
    kind = MultiTaskRegressor if loss == "squared" else MultiTaskClassifier
    return kind(penalty=EXAMPLES[name], loss=loss, **options)


def covariates(case):
    return [j + (case.parameters["task_column"] is not None) for j in FREE]


def total_loss(case, model, coef, intercept, pooled_from=None):
    """With the extra row of `pool_intercepts`, and the divisors of `task_weight`."""
    X, y, weight = map(
        np.concatenate, zip(*(t.labeled for t in (pooled_from or case).tasks), strict=True)
    )
    x_mean, y_mean = np.average(X, axis=0, weights=weight), np.average(y, weights=weight)
    extra_y, extra_weight = np.array([y_mean]), np.ones(1)
    if model.loss != "squared":
        extra_y, extra_weight = np.array([1.0, -1.0]), np.array([1 + y_mean, 1 - y_mean]) / 2
    sizes = np.array([task.labeled[2].sum() for task in case.tasks])
    tasks = []
    for task, size in zip(case.tasks, sizes, strict=True):
        X, y, weight = task.labeled
        if model.pool_intercepts:
            X, y = np.vstack([X, [x_mean] * len(extra_y)]), np.r_[y, extra_y]
            weight = np.r_[weight, model.pool_intercepts * extra_weight]
        tasks.append((X, y, weight / (sizes.mean() if model.task_weight == "rows" else size)))
    return weighted_loss(model.loss, tasks, coef, intercept)


def judge(case, model, name):
    n_tasks, d = len(case.tasks), case.tasks[0].X.shape[1]
    penalized = PENALIZED if model.covariates else list(range(d))
    two_parts = name in EXAMPLES and has_two_parts(EXAMPLES[name])
    parts = [cp.Variable((n_tasks, len(penalized))) for _ in range(1 + two_parts)]
    coef = sum(parts) @ np.eye(d)[penalized]
    if model.covariates:
        is_long = case.parameters["task_column"] is not None
        sharing = np.ones((n_tasks, 1)) if is_long else np.eye(n_tasks)
        coef += sharing @ cp.Variable((sharing.shape[1], len(FREE))) @ np.eye(d)[FREE]
    intercept = cp.Variable(n_tasks) if case.intercept else np.zeros(n_tasks)
    mean = np.full((1, n_tasks), (name == "shared_mean") / n_tasks)
    departures, constraints = np.eye(n_tasks) - mean, []
    if name in EXAMPLES:
        penalty = penalty_value(EXAMPLES[name], *parts)
    else:
        penalty, constraints = semidefinite_penalty(departures @ parts[0], *CASO.values())
        penalty += CASO["beta"] * cp.sum_squares(mean @ parts[0])

    def recompute(fitted):
        found = [fitted.shared_coef_, fitted.outlier_coef_] if two_parts else [fitted.coef_]
        assert sum(found) == pytest.approx(fitted.coef_)
        found = [part[:, penalized] for part in found]
        if name in EXAMPLES:
            value = penalty_value(EXAMPLES[name], *found).value
        else:
            value = penalty_by_bisection(departures @ found[0], *CASO.values())
            value += CASO["beta"] * np.sum((mean @ found[0]) ** 2)
        return total_loss(case, model, fitted.coef_, fitted.intercept_).value + value

    best = minimum(total_loss(case, model, coef, intercept) + penalty, constraints)
    assert_certified(case, model, best, recompute)


@pytest.mark.parametrize(
    ("name", "free"), [("caso", 1), ("shared_mean", 0), ("shared_mean", 1), ("l21", 1), ("mean", 1)]
)
@pytest.mark.parametrize(("pool", "weight"), list(product([False, 2.5], ["equal", "rows"])))
def test_alone_and_together(name, free, pool, weight):
    loss = "squared" if bool(pool) == (weight == "rows") else "logistic"
    case = make_case("long", awkward=True, classify=loss != "squared", n=40, d=8)
    model = estimator(name, loss, pool_intercepts=pool, task_weight=weight)
    judge(case, model.set_params(covariates=covariates(case) if free else None), name)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("name", ["shared_mean", "l21"])
def test_the_hinges_take_all_options_but_covariates(name, loss):
    case = make_case("long", awkward=True, classify=True)
    case.y[case.X[:, 0] == 0] = case.tasks[0].y[:] = 1  # Pooling keeps a task of one class.
    model = estimator(name, loss, pool_intercepts=1.5, task_weight="rows")
    judge(case, model, name)
    with pytest.raises(ValueError, match="covariates need loss='logistic' or loss='squared'"):
        case.fit(model, covariates=[1])


@pytest.mark.parametrize("form", ["factor", "rows", "logistic"])
@pytest.mark.parametrize("name", ["shared_mean", *EXAMPLES])
def test_covariates_with_every_penalty(name, form, monkeypatch):
    turn = len(name) + len(form)
    layout = "wide" if turn % 4 < 2 else "long"
    loss = "logistic" if form == "logistic" else "squared"
    case = make_case(layout, turn % 3 > 0, turn % 2 == 0, classify=loss != "squared", n=50, d=8)
    model = estimator(name, loss, covariates=covariates(case))
    if name == "groups":  # One covariate is in a group, and the other in none.
        groups = {"a": [0], "b": [1, 2, 3, 5], "c": [6, 7]}
        groups = {key: np.add(at, layout == "long") for key, at in groups.items()}
        model.set_params(penalty=FeatureGroups(alpha=EXAMPLES[name].alpha, features=groups))
    if form == "rows":
        monkeypatch.setattr("polytask._data.problem.RowProblem.is_tall", False)
        case.X = sparse.csr_array(case.X)
    judge(case, model, name)


@pytest.mark.parametrize("layout", ["wide", "long"])
@pytest.mark.parametrize("name", ["shared_mean", "l21"])
def test_a_summary_gives_the_model_of_its_rows(name, layout):
    case = make_case(layout, awkward=True, n=40, d=8)
    model = estimator(name, "squared", covariates=covariates(case), task_weight="rows", tol=1e-10)
    rows = case.fit(model, pool_intercepts=layout == "long", standardize=True)
    summary = Summary.from_data(
        case.X, case.y, sample_weight=case.weight, task_column=rows.task_column
    )
    sums = clone(rows).fit_summary(summary)
    assert sums.objective_ == pytest.approx(rows.objective_, rel=1e-9)
    assert sums.coef_ == pytest.approx(rows.coef_, abs=1e-4)


@pytest.mark.parametrize("layout", ["wide", "long"])
@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("strength", ["norm", "ridge", "caso", "nothing penalised"])
def test_at_a_huge_strength_covariates_get_their_plain_values(strength, loss, layout):
    case = make_case(layout, classify=loss != "squared", n=80, d=8)
    model = estimator("l21", loss).set_params(
        penalty=(L21 if strength == "norm" else Ridge)(alpha=1e9)
    )
    if strength == "caso":
        model = estimator("caso", loss).set_params(beta=1e9)
    model.set_params(covariates=covariates(case), pool_intercepts=False, **case.parameters)
    X = case.X[:, covariates(case)]
    if strength == "nothing penalised":
        model.set_params(penalty=None, covariates="all")
        case.X = X if layout == "wide" else np.c_[case.X[:, 0], X]
    found = model.fit(case.X, case.y).coef_
    found = found if strength == "nothing penalised" else found[:, FREE]
    peer = LinearRegression() if loss == "squared" else LogisticRegression(C=1e12, tol=1e-10)
    if layout == "long":
        expected = [peer.fit(np.c_[X, case.X[:, :1] == [1, 2, 3]], case.y).coef_.ravel()[:2]] * 4
    else:
        expected = [peer.fit(X, y).coef_.ravel() for y in case.y.T]
    assert found == pytest.approx(np.array(expected), abs=1e-5)


@pytest.mark.parametrize("layout", ["wide", "long"])
@pytest.mark.parametrize("kind", [CASORegressor, MultiTaskRegressor])
@pytest.mark.parametrize("tall", [True, False], ids=["factor", "rows"])
def test_defaults_come_from_what_covariates_leave(kind, layout, tall, monkeypatch):
    case = make_case(layout, awkward=True, d=8)
    model = kind(covariates=covariates(case))
    expected = case.fit(clone(model)).alpha_
    monkeypatch.setattr("polytask._data.problem.RowProblem.is_tall", tall)
    first = case.X[:, covariates(case)[0]]
    case.y = (case.y.T + 50 * first).T
    case.X[:, -1] += 20 * first * (layout == "wide")  # Only there can each task take it out.
    first *= 1e6
    assert case.fit(model).alpha_ == pytest.approx(expected)


@pytest.mark.parametrize("loss", ["squared", "logistic", "summary"])
def test_covariates_may_depend_on_each_other_and_on_the_task(loss):
    case = make_case("long", classify=True, n=60)
    levels = np.arange(len(case.X))[:, None] % 3 == np.arange(3)
    model = estimator("l21", loss.replace("summary", "squared"), task_column=0, tol=1e-9)
    model.set_params(pool_intercepts=False)
    plain = clone(model).set_params(covariates=[7, 8]).fit(np.c_[case.X, levels[:, :2]], case.y)
    X = np.c_[case.X, levels, 0.1 * case.X[:, 0]]
    model.set_params(covariates=[7, 8, 9, 10])
    summary = Summary.from_data(X, case.y, task_column=0)
    with pytest.warns(UserWarning, match="x10|x9"):
        model.fit_summary(summary) if loss == "summary" else model.fit(X, case.y)
    assert model.objective_ == pytest.approx(plain.objective_, rel=1e-8)
    assert not model.coef_[:, -1].any()


def test_nearly_dependent_covariates_are_fitted_from_rows_and_refused_from_sums():
    rng = np.random.default_rng(0)
    start, wait = 1.7e9 + rng.uniform(0, 3e7, 100), rng.normal(5, 1, 100)
    X = pd.DataFrame({"start": start, "end": start + wait, "z": rng.normal(size=100)})
    y = wait + X.z + 0.1 * rng.normal(size=100)
    model = MultiTaskRegressor(covariates=["start", "end"], standardize=True)
    assert model.fit(X, y).coef_[0] == pytest.approx([-1, 1, 1], abs=0.05)
    with pytest.raises(ValueError, match="'start', 'end' are too nearly dependent"):
        model.fit_summary(Summary.from_data(X, y))


@pytest.mark.parametrize("layout", ["wide", "long"])
@pytest.mark.parametrize(
    ("label", "message"),
    [
        (lambda X, coin: X.age > 0, "covariate 'age' separates"),
        (lambda X, coin: (X.treated == 1) | coin, "covariate 'treated' separates"),
        (lambda X, coin: X.age > X.dose, "covariates 'age' and 'dose' together separate"),
    ],
    ids=["completely", "in part", "together"],
)
def test_a_separating_covariate_is_named(label, message, layout):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 3)), columns=["age", "dose", "gene"])
    X["treated"], coin = np.arange(300) % 4 == 0, rng.random(300) < 0.5
    y, model = label(X, coin), MultiTaskClassifier(covariates=["age", "dose", "treated"])
    if layout == "long":
        X["site"], model.task_column = np.arange(300) % 3, "site"
    else:
        y = np.c_[coin, y]
    if "together" in message:
        model.covariates = ["age", "dose"]
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("layout", ["wide", "long"])
def test_adapt_keeps_the_parents_mean_pooling_and_common_covariates(layout, loss):
    old, new = (
        make_case(layout, awkward=True, classify=loss != "squared", n=40, d=8, n_tasks=k, seed=k)
        for k in (4, 2)
    )
    parent = estimator("shared_mean", loss, covariates=covariates(old), tol=1e-9)
    old.fit(parent, pool_intercepts=2.0 if layout == "long" else False)
    child = parent.adapt(new.X, new.y, new.weight)

    mean = parent.coef_[:, PENALIZED].mean(axis=0)
    vectors = np.linalg.svd(parent.coef_[:, PENALIZED] - mean, full_matrices=False)[2]
    M, eta = vectors.T * parent.structure_weights_ @ vectors, CASO["beta"] / CASO["alpha"]
    root = np.linalg.cholesky(np.linalg.inv(eta * np.eye(6) + M))
    departures = cp.Variable((2, 6))
    free = parent.coef_[:2, FREE] if layout == "long" else cp.Variable((2, 2))
    coef = (departures + np.tile(mean, (2, 1))) @ np.eye(8)[PENALIZED] + free @ np.eye(8)[FREE]
    objective = total_loss(new, parent, coef, cp.Variable(2), pooled_from=old)
    objective += CASO["beta"] * (1 + eta) * cp.sum_squares(departures @ root)
    assert child.objective_ == pytest.approx(minimum(objective), rel=1e-6)
    assert child.coef_ == pytest.approx(coef.value, abs=1e-3)
    assert child.adapt(new.X, new.y, new.weight).coef_ == pytest.approx(child.coef_)
    assert not parent.components_[:, FREE].any()


def test_from_one_row_adapt_gives_the_mean_model():
    case = make_case("long")
    parent = case.fit(CASORegressor(shared_mean=True))
    child = parent.adapt(case.X[:1], case.y[:1])
    assert child.converged_
    assert child.coef_[0] == pytest.approx(parent.coef_.mean(axis=0))


@pytest.mark.parametrize("summary", [False, True], ids=["rows", "summary"])
def test_views_may_leave_out_the_covariates(summary):
    case = make_case("long", n=60)
    fits = []
    for last in ([4, 5], [4, 5, 6]):
        model = HierarchicalRegressor(task_column=0, views={"a": [1, 2, 3], "b": last})
        model.set_params(covariates=[6], varying=[])
        data = Summary.from_data(case.X, case.y, task_column=0)
        fits.append(model.fit_summary(data) if summary else model.fit(case.X, case.y))
    assert fits[0].coef_ == pytest.approx(fits[1].coef_)
