"""Columns of X and y are found by name, wherever names are given."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.feature_selection import RFE, SelectFromModel
from support.cases import make_case

from polytask import AGILERegressor, CASOClassifier, CASORegressor, MultiTaskRegressor, Summary
from polytask._data.table import Columns
from polytask._data.views import resolve_columns
from polytask._estimators.protocol import steps_of

CASE = make_case(n_tasks=2)
Y = pd.DataFrame(CASE.y, columns=["u", "v"])
COLUMNS = Columns(6, ("age", "site", "arm=a", "arm=b=c", "x=1", "x"), 1)


@pytest.mark.parametrize(
    ("chosen", "expected"),
    [
        (None, []),
        ([], []),
        ("all", [0, 1, 2, 3, 4]),
        ("arm", [1, 2]),
        (["arm=b", "age", 0], [0, 2]),
        (["x"], [4]),
        ([-1, 2], [1, 4]),
        (slice(3), [0, 1]),
        (np.array([5, 0]), [0, 4]),
        (np.array([-1, 0]), [0, 4]),
    ],
)
def test_columns_are_resolved_to_features(chosen, expected):
    assert resolve_columns("covariates", chosen, COLUMNS).tolist() == expected


@pytest.mark.parametrize("chosen", ["ar", [6], np.array([6]), [True], [1.5], 0.5])
def test_unknown_columns_are_refused(chosen):
    with pytest.raises(ValueError, match=r"X has no column .*, which covariates lists"):
        resolve_columns("covariates", chosen, COLUMNS)


@pytest.mark.parametrize("chosen", ["site", [0, 1]])
def test_the_task_column_is_no_covariate(chosen):
    with pytest.raises(ValueError, match="covariates lists the task column"):
        resolve_columns("covariates", chosen, COLUMNS)


def test_a_repeated_name_stands_for_all_its_columns():
    columns = Columns(4, None, 0).with_feature_names(["a", "b", "a"])
    assert resolve_columns("covariates", "a", columns).tolist() == [0, 2]


def test_a_matrix_can_be_given_names():
    names = ["a", "b=1", "b=2", "c", "d", "e"]
    model = AGILERegressor(feature_names=names, views={"one": ["b"], "two": list("acde")})
    model.fit(sparse.csr_array(CASE.X), CASE.y)
    assert model.feature_names_.tolist() == names
    assert model.views_["one"].tolist() == [1, 2]
    assert model.predict(CASE.X).shape == (24, 2)
    with pytest.raises(ValueError, match="feature_names has 1 name, but X has 6 features"):
        CASORegressor(feature_names=["a"]).fit(CASE.X, CASE.y)


@pytest.mark.parametrize(("model", "y"), [(CASORegressor(), Y), (CASOClassifier(), Y > 0)])
def test_scores_match_targets_by_name(model, y):
    model.fit(CASE.X, y)
    assert model.score(CASE.X, y[["v", "u"]]) == model.score(CASE.X, y)
    error = partial(steps_of(model).squared_error, scoring="mse")
    assert error(CASE.X, y[["v", "u"]], None) == error(CASE.X, y, None)
    with pytest.raises(ValueError, match="are not the tasks 'u', 'v'"):
        model.score(CASE.X, y.rename(columns={"v": "w"}))


def test_summaries_of_different_targets_are_not_added():
    u, v, nameless = (Summary.from_data(CASE.X, y) for y in (Y.u, Y.v, CASE.y[:, 0]))
    for first in (u, u + nameless, nameless + u):
        with pytest.raises(ValueError, match="'u' against 'v'"):
            first + v


@pytest.mark.usefixtures("reference_strengths")
@pytest.mark.parametrize("at", [0, 2, 4])
def test_selectors_keep_the_useful_feature_and_the_task_column(at):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(90, 4))
    X, y = np.insert(features, at, np.arange(90) % 3, axis=1), features[:, 1]
    expected, by = np.insert([False, True, False, False], at, True), "feature_importances_"
    selector = SelectFromModel(MultiTaskRegressor(task_column=at), importance_getter=by)
    assert np.array_equal(selector.fit(X, y).get_support(), expected)
    if at != 2:  # Dropping columns would move the task's.
        model = MultiTaskRegressor(task_column=-1 if at else 0)
        selector = RFE(model, n_features_to_select=2, importance_getter=by)
        assert np.array_equal(selector.fit(X, y).support_, expected)


def test_a_polars_category_is_not_read_as_its_codes():
    X = pl.DataFrame({"x": CASE.X[:, 0], "arm": ["a", "b"] * 12}).cast({"arm": pl.Categorical})
    assert CASORegressor().fit(X, CASE.y).feature_names_.tolist() == ["x", "arm=a", "arm=b"]
