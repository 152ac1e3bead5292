"""Layouts, labels, views and weights, as a user meets them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.class_weight import compute_sample_weight

from polytask import AGILEClassifier, AGILERegressor, CASOClassifier, CASORegressor

pytestmark = pytest.mark.usefixtures("reference_strengths")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(30, 4))
Y = X[:, :2] + RNG.normal(size=(30, 2)) / 2
SIGN = Y[:, 0] > 0
FRAME = pd.DataFrame(X, columns=["g__a", "l__b", "g__c", "l__d"])
LONG = FRAME.assign(site=["b", "a", "Zürich"] * 10)[["g__a", "site", "l__b", "g__c", "l__d"]]


def with_value(array, value):
    array = array.astype(type(value) if isinstance(value, float) else object)
    array[3, 1] = value
    return array


@pytest.mark.parametrize(
    ("parameters", "X", "y", "message"),
    [
        ({}, sparse.csr_array(with_value(X, np.inf)), Y, "infinity in column 'x1'"),
        ({}, with_value(X, "n.d."), Y, "'x1' is a column of numbers, but has 'n.d.'"),
        ({}, X, Y[:-1], "30 and 29 rows"),
        ({}, X, with_value(Y, "high"), "needs numbers"),
        ({}, X, with_value(Y, np.inf), "infinity"),
        ({}, X, pd.DataFrame({"a": Y[:, 0], "b": np.nan}), "'b' has no label"),
        ({"task_column": "site"}, LONG, np.where(LONG.site == "a", np.nan, 1), "'a' has no label"),
        ({"task_column": "site"}, X, SIGN, "no column names"),
        ({"task_column": "Site"}, LONG, SIGN, "not among"),
        ({"task_column": 4}, X, SIGN, "among X's 4 columns"),
        ({"task_column": 0}, X, SIGN, "fractional id.*scaler"),
        ({"task_column": "site"}, LONG.assign(site=["a", None] * 15), SIGN, "none missing"),
        ({"views": [2, 3]}, X, Y, "sum to 5, but X has 4"),
        ({"views": {"a": [0, 1], "b": [1, 2, 3]}}, X, Y, "more than once: 'x1'"),
        ({"views": {"a": ["g__a"]}}, FRAME, Y, "in no view: 'l__b'"),
        ({"views": {"a": ["typo"]}}, FRAME, Y, "no column 'typo'"),
        ({"views": "prefix"}, X, Y, "needs a frame"),
        ({"alpha": 0}, X, Y, "alpha must be a number above 0"),
        ({"beta": np.nan}, X, Y, "beta must be"),
        ({"max_iter": 1.5}, X, Y, "whole number"),
        ({"agreement_rows": "unlabelled"}, X, Y, "'all', 'unlabeled'"),
    ],
)
def test_bad_input_names_its_cause_and_loses_nothing(parameters, X, y, message):
    model = AGILERegressor().fit(FRAME, Y)
    before = model.predict(FRAME)
    with pytest.raises(ValueError, match=message):
        model.set_params(**parameters).fit(X, y)
    assert np.array_equal(model.predict(FRAME), before)


@pytest.mark.parametrize(
    ("parameters", "y", "message"),
    [
        ({}, np.c_[SIGN, np.arange(30) % 3 - 1], "must be binary"),
        ({}, Y[:, 0], "continuous"),
        ({"pos_label": "yes"}, SIGN, "not among the labels"),
        ({"threshold": {7: 0.5}}, Y > 0, "threshold has a task id unseen"),
        ({"class_weight": {"yes": 2}}, SIGN, "not in y: 'yes'"),
    ],
)
def test_bad_labels(parameters, y, message):
    with pytest.raises(ValueError, match=message):
        CASOClassifier(**parameters).fit(X, y)


@pytest.mark.parametrize(
    "views",
    ["prefix", {"g": ["g__a", "g__c"], "l": ["l__b", "l__d"]}, {"g": [0, 3], "l": slice(2, 5, 2)}],
)
def test_views_are_positions_among_the_features(views):
    model = AGILERegressor(views=views, task_column="site").fit(LONG, Y[:, 0])
    assert {name: list(view) for name, view in model.views_.items()} == {"g": [0, 2], "l": [1, 3]}
    assert list(model.feature_names_) == list(FRAME.columns)
    assert list(model.tasks_) == ["Zürich", "a", "b"]


def test_the_long_layout_in_any_container():
    reference = CASORegressor(task_column="site").fit(LONG, Y[:, 0])
    categorical = LONG.astype({"site": "category"})
    for X in (LONG.to_numpy(), LONG.to_numpy().tolist(), categorical, pl.from_pandas(categorical)):
        model = CASORegressor(task_column=1).fit(X, Y[:, 0])
        assert model.predict(X) == pytest.approx(reference.predict(LONG))
    with pytest.raises(ValueError, match="unseen in the training data: 'new'"):
        reference.predict(LONG.assign(site="new"))


def test_every_spelling_of_unknown():
    text = np.where(SIGN, "yes", "no").astype(object)
    reference = AGILEClassifier().fit(X, np.r_[np.nan, SIGN[1:]])
    for y in (
        [None, *text[1:]],
        [np.nan, *text[1:]],
        pd.Series([None, *text[1:]], dtype="category"),
        pd.Series([None, *SIGN[1:]], dtype="boolean"),
        pd.Series([None, *SIGN[1:].astype(int)], dtype="Int64"),
        pl.Series([None, *SIGN[1:].tolist()]),
    ):
        model = AGILEClassifier().fit(X, y)
        assert np.array_equal(model.coef_, reference.coef_)
        assert model.score(X, y) == accuracy_score(list(y)[1:], model.predict(X)[1:])


def test_each_column_may_have_its_own_pair_of_labels():
    y = pd.DataFrame({"ill": np.where(SIGN, "yes", "no"), "old": Y[:, 1] > 0})
    model, plain = AGILEClassifier().fit(X, y), AGILEClassifier().fit(X, Y > 0)
    assert list(model.tasks_) == ["ill", "old"]
    assert np.array_equal(
        model.predict(X) == np.array(["yes", True], dtype=object), plain.predict(X)
    )


def test_pos_label_turns_the_coefficients_round():
    y = np.where(SIGN, "well", "ill")
    plain, turned = (AGILEClassifier(pos_label=label).fit(X, y) for label in (None, "ill"))
    assert turned.coef_ == pytest.approx(-plain.coef_)
    assert turned.decision_function(X) == pytest.approx(plain.decision_function(X))
    assert np.array_equal(turned.predict(X), plain.predict(X))


def test_three_classes_are_three_tasks():
    y = np.array(["a", "b", "c"])[X[:, :3].argmax(axis=1)]
    model, wide = (
        AGILEClassifier().fit(X, labels) for labels in (y, y[:, None] == ["a", "b", "c"])
    )
    assert np.array_equal(model.coef_, wide.coef_)
    assert np.array_equal(model.predict(X), model.tasks_[wide.decision_function(X).argmax(axis=1)])


@pytest.mark.parametrize("y", [X[:, 0] > 0.5, X[:, :3].argmax(axis=1)])
@pytest.mark.parametrize("class_weight", ["balanced", {0: 3.0, 1: 0.5}])
def test_class_weights_are_sample_weights_on_the_loss(y, class_weight):
    strengths = {"alpha": 0.1, "beta": 0.05, "n_components": 1}
    by_class = CASOClassifier(class_weight=class_weight, **strengths).fit(X, y)
    by_row = CASOClassifier(**strengths).fit(
        X, y, compute_sample_weight(class_weight, y.astype(int))
    )
    assert by_class.objective_ == pytest.approx(by_row.objective_, rel=1e-4)


@pytest.mark.parametrize("y", [np.zeros((30, 2), dtype=int), np.full(30, "only")])
def test_every_task_may_have_one_class(y):
    with pytest.warns(UserWarning, match="one class"):
        model = CASOClassifier(fit_intercept=False).fit(X, y)
    assert np.array_equal(model.predict(X), y)
    assert model.objective_ == 0


def test_a_constant_target_is_fitted_exactly():
    model = AGILERegressor().fit(X, np.full((30, 2), 0.1))
    assert not model.coef_.any()
    assert model.intercept_ == pytest.approx(0.1)


def test_the_score_leaves_out_unknown_targets():
    model, y = CASORegressor().fit(X, Y), with_value(Y, np.nan)
    predicted = model.predict(X)
    second = r2_score(np.delete(Y[:, 1], 3), np.delete(predicted[:, 1], 3))
    assert model.score(X, y) == pytest.approx((r2_score(Y[:, 0], predicted[:, 0]) + second) / 2)


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::UserWarning")
def test_a_column_whose_squares_overflow_does_not_spoil_the_standardised_others():
    model = AGILERegressor(standardize=True)
    others = model.fit(X[:, 1:], Y).objective_
    assert model.fit(X * [1e200, 1, 1, 1], Y).objective_ <= 1.001 * others


@given(st.lists(st.floats(1e-6, 1e6), min_size=4, max_size=4), st.booleans(), st.booleans())
def test_standardised_fits_ignore_units(units, intercept, is_sparse):
    model = AGILERegressor(views=[2, 2], fit_intercept=intercept)
    expected = model.fit(X / X.std(axis=0), Y).coef_ / X.std(axis=0)
    model.set_params(standardize=True).fit(
        sparse.csr_array(X * units) if is_sparse else X * units, Y
    )
    assert model.coef_ * units == pytest.approx(expected, abs=1e-6)
