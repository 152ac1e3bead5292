"""What a summary holds, and what it refuses."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from support.cases import make_case
from support.summaries import summary_in_pieces

import polytask
from polytask import CASOClassifier, CASORegressor, Summary

X = make_case().X
Y = make_case().y
FRAME = pd.DataFrame(X, columns=list("abcdef"))
IDS = np.arange(24) % 3


def test_it_describes_itself():
    frame = FRAME.assign(site=np.array(["x", "y", "w"])[IDS])
    summary = Summary.from_data(frame, Y[:, 0], task_column="site", sample_weight=IDS)
    assert repr(summary) == "Summary(rows=16, features=6, tasks=2)"
    assert summary.tasks.tolist() == ["w", "y"]
    assert summary.feature_names.tolist() == list("abcdef")


def test_tasks_with_the_same_labelled_rows_share_one_gram_matrix():
    y = np.sign(Y)
    y[:5] = np.nan
    assert len(summary_in_pieces(X, y)._sums.blocks) == 2
    y[20, :2] = np.nan
    sums = summary_in_pieces(X, y)._sums
    assert (len(sums.all_classes()), len(sums.unlabeled)) == (2, 2)


def test_pieces_of_one_row_do_not_turn_values_into_classes():
    summary = summary_in_pieces(X, Y[:, 0], cuts=range(1, 24))
    assert [block.keys for block in summary._sums.blocks] == [((0, None),)]


def test_adding_and_fitting_change_no_summary():
    left, right = Summary.from_data(X[:9], Y[:9]), Summary.from_data(X[9:], Y[9:])
    model = polytask.AGILERegressor(views=[3, 3])
    before = model.fit_summary(left).coef_
    model.fit_summary(left + right)
    assert_array_equal(model.fit_summary(left).coef_, before)


@pytest.mark.parametrize("by_class", [False, True])
def test_it_is_saved_and_loaded_like_a_model(tmp_path, by_class):
    frame = FRAME.assign(site=np.array(["x", "y", "007"])[IDS])
    y = np.where(np.arange(24) < 3, None, Y[:, 0] > 0)
    summary = Summary.from_data(frame, y, task_column="site", by_class=by_class)
    polytask.save(summary, tmp_path / "site.polytask", keep_data=True)
    loaded = polytask.load(tmp_path / "site.polytask")
    model = polytask.AGILEClassifier(views=[3, 3], class_weight="balanced" if by_class else None)
    expected = model.fit_summary(summary + summary).decision_function(frame)
    assert_array_equal(model.fit_summary(loaded + summary).decision_function(frame), expected)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ((X, Y), (X[:, 1:], Y), "one has 6 columns and the other 5"),
        ((FRAME, Y), (FRAME[list("bacdef")], Y), "one has 'a' where the other has 'b'"),
        ((FRAME, Y), (X, Y), "only one has column names"),
        ((X, Y), (X, Y[:, 1:]), "same columns of y"),
        ((X, Y[:, 0]), (X, np.where(IDS, "a", "b")), "text in some rows and numbers in others"),
        ((X, IDS > 0), (X, np.where(IDS, "a", "b")), "text in some rows and numbers in others"),
    ],
)
def test_unlike_summaries_are_not_added(first, second, message):
    with pytest.raises(ValueError, match=message):
        Summary.from_data(*first) + Summary.from_data(*second)


@pytest.mark.parametrize("y", [Y[:, 0], Y])
def test_a_number_and_its_text_are_one_task(y):
    numbers, text = (
        Summary.from_data(FRAME.assign(site=ids), y, task_column="site")
        for ids in (IDS, IDS.astype(str))
    )
    mixed, alike = (CASORegressor(alpha=1, beta=1).fit_summary(s + text) for s in (numbers, text))
    assert (numbers + text).tasks.tolist() == ["0", "1", "2"]
    assert mixed.coef_ == pytest.approx(alike.coef_)


def test_text_is_refused_with_the_reason():
    with pytest.raises(ValueError, match="column 'sex', X has text, and no part knows"):
        Summary.from_data(FRAME.assign(sex=["f", "m"] * 12), Y)


@pytest.mark.parametrize(
    ("estimator", "y", "message"),
    [
        (CASOClassifier(), Y > 0, "loss='hinge' goes back to the rows"),
        (polytask.MFMRegressor(), Y, "MFMRegressor goes back to the rows"),
        (polytask.IteM2Classifier(), Y > 0, "IteM2Classifier goes back to the rows"),
        (CASOClassifier(loss="squared", class_weight="balanced"), Y > 0, "by_class=True"),
        (CASORegressor(), np.where(IDS, "a", "b"), "Use a classifier"),
        (CASORegressor(task_column=0), Y, "the summary was made with None"),
        (CASORegressor(), Y * [1, 1, np.nan, 1], "Task 2 has no label"),
    ],
)
def test_unsuitable_fits_are_refused(estimator, y, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit_summary(Summary.from_data(X, y))


def test_only_a_summary_is_fitted_as_one():
    with pytest.raises(TypeError, match=r"needs a polytask\.Summary"):
        CASORegressor().fit_summary(X)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize(("weight", "label"), [(1, 1.0), (0, 1.0), (1, np.nan)])
def test_a_missing_feature_is_named_in_any_row(value, weight, label):
    rows, y, weights = np.c_[IDS, X], Y[:, 0].copy(), np.ones(24)
    rows[7, 4], y[7], weights[7] = value, label, weight
    with pytest.raises(ValueError, match=r"column 'x4', X has blanks|infinity in column 'x4'"):
        Summary.from_data(rows, y, task_column=0, sample_weight=weights)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (IDS, {"classes": [0, 1]}, "not among the classes: 2"),
        (IDS, {"classes": "012"}, "classes must list"),
        (Y[:, 0], {"by_class": True}, "continuous"),
        (Y[:5], {}, "inconsistent numbers of samples"),
    ],
)
def test_faulty_labels_are_refused(y, options, message):
    with pytest.raises(ValueError, match=message):
        Summary.from_data(np.c_[IDS, X], y, **options)


def test_too_many_features_or_classes_are_refused_before_any_work():
    with pytest.raises(ValueError, match="too wide to summarise: 200000 features"):
        Summary.from_data(sparse.eye_array(24, 200_000), Y)
    with pytest.raises(ValueError, match="too wide to summarise"):
        Summary.from_data(np.c_[:600, np.ones((600, 1000))], np.ones(600), task_column=0)
    with pytest.raises(ValueError, match="over 1000 distinct labels"):
        Summary.from_data(np.ones((1001, 1)), np.arange(1001).astype(str))
