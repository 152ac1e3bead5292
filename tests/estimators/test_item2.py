from itertools import combinations

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_digits
from support.cases import make_case
from support.judge import assert_certified, minimum

from polytask import IteM2Classifier

pytestmark = pytest.mark.usefixtures("reference_strengths")

VIEWS = [slice(0, 2), slice(2, 6)]


def graph_case(layout="wide", awkward=True, seed=0):
    case = make_case(layout, awkward=awkward, classify=True, seed=seed)
    del case.parameters["fit_intercept"]
    return case


def coded(task):
    _, y, weight = task.labeled
    return np.nan_to_num(task.y - np.average(y, weights=weight))


def objective(case, f, g, coupling, label_weight):
    """As a sum over edges, in which CVXPY can see that it is convex."""
    lowest = np.vstack([task.X[task.weight > 0] for task in case.tasks]).min(axis=0)
    lowest = -(2 ** (np.ceil(4 * np.log2(np.maximum(-lowest, 1e-300))) / 4)) * (lowest < 0)
    total = coupling * sum(cp.sum_squares(f[s] - f[t]) for s, t in combinations(range(4), 2))
    for t, task in enumerate(case.tasks):
        total += label_weight * task.weight @ cp.square(g[t] - coded(task))
        for view in VIEWS:
            edges = task.weight[:, None] * (task.X - np.minimum(lowest, 0))[:, view]
            rows, columns = edges.sum(axis=1), edges.sum(axis=0)
            i, j = np.nonzero(edges)
            at_rows = cp.multiply(np.sqrt(task.weight[i] / rows[i]), g[t][i])
            total += edges[i, j] @ cp.square(at_rows - f[t, view][j] / np.sqrt(columns[j]))
            total += (task.weight * (rows == 0)) @ cp.square(g[t])
            total += (columns == 0) @ cp.square(f[t, view])
    return total


def row_scores(case, model, pulled=True):
    """g: a training row's score without the cut, plus the pull of its label."""
    pull = model.label_weight_ / (len(VIEWS) + model.label_weight_)
    for t, task in enumerate(case.tasks):
        if model.task_column is None:
            scores = model.decision_function(task.X)[:, t]
        else:
            scores = model.decision_function(np.c_[np.full(len(task.X), t), task.X])
        yield scores - model.intercept_[t] + pulled * pull * coded(task)


@pytest.mark.parametrize("strengths", [(0.01, 1.0), (1.0, 0.01), (0.0, 0.3)], ids=str)
@pytest.mark.parametrize("awkward", [False, True])
@pytest.mark.parametrize("layout", ["wide", "long"])
def test_matches_cvxpy(layout, awkward, strengths):
    case = graph_case(layout, awkward)
    g = [cp.Variable(len(task.y)) for task in case.tasks]
    assert_certified(
        case,
        IteM2Classifier(coupling=strengths[0], label_weight=strengths[1], views=[2, 4]),
        minimum(objective(case, cp.Variable((4, 6)), g, *strengths)),
        lambda model: (
            objective(case, model.feature_scores_, list(row_scores(case, model)), *strengths).value
        ),
    )


@given(st.integers(0, 1000), st.sampled_from(["wide", "long"]))
def test_the_cut_leaves_the_labelled_share_of_negatives_below_it(seed, layout):
    case = graph_case(layout, seed=seed)
    model = case.fit(IteM2Classifier(views=[2, 4]))
    for task, g, intercept in zip(
        case.tasks, row_scores(case, model, pulled=False), model.intercept_, strict=True
    ):
        _, y, weight = task.labeled
        below = (np.average(g + intercept < edge, weights=task.weight) for edge in (-1e-9, 1e-9))
        assert next(below) - 1e-9 <= np.average(y < 0, weights=weight) <= next(below) + 1e-9


@pytest.mark.parametrize("n_labeled", [100, 600])
def test_it_tells_ten_classes_apart_on_dense_rows(n_labeled):
    X, y = load_digits(return_X_y=True)
    model = IteM2Classifier().fit(X[:600], np.where(np.arange(600) < n_labeled, y[:600], np.nan))
    assert model.score(X[600:], y[600:]) > 0.7


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_empty_rows_and_columns_and_values_below_the_training_minimum(container):
    case = graph_case()
    X = np.c_[case.X.clip(-0.25), np.zeros(24), np.full(24, -0.125)]  # These need no rounding.
    X[3] = X.min(axis=0)  # Empty once shifted.
    model = IteM2Classifier(views=[2, 6], tol=1e-14)
    plain = clone(model).set_params(views=[2, 4]).fit(X[:, :6] - X[3, :6], case.y)
    model.fit(container(X), case.y)
    assert model.decision_function(container(X)) == pytest.approx(
        plain.decision_function(X[:, :6] - X[3, :6]), abs=1e-6
    )
    assert model.decision_function(container(X[[3]] - 5))[0] == pytest.approx(model.intercept_)
