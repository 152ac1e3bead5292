"""Dask input of every shape, on the scheduler that runs tasks in this thread."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from support.cases import make_case
from support.cluster import count_reads, in_chunks, logged
from support.summaries import TIGHT, assert_same_model, sorted_case

import polytask
from polytask import AGILEClassifier, CASOClassifier, CASORegressor, Summary

pytestmark = pytest.mark.usefixtures("_in_this_thread", "reference_strengths")


@pytest.fixture
def _in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def table():
    case = sorted_case("long", awkward=True, classify=True, n=40)
    return pd.DataFrame(case.X[:, 1:], columns=list("abcdef")).assign(
        site=np.array(["x", "Zürich", "007", "w"])[case.X[:, 0].astype(int)],
        label=pd.Series(case.y).map({-1: "no", 1: "yes"}),
        weight=case.weight,
    )


def split(table):
    return table[[*"abcdef", "site"]], table["label"], table["weight"]


def site_model():
    return AGILEClassifier(task_column="site", views=[2, 4], class_weight="balanced", **TIGHT)


def unknown_lengths(array):
    return array[da.ones(len(array), dtype=bool, chunks=array.chunks[:1])]


def frame(values, n):
    return dd.from_pandas(pd.DataFrame(values), npartitions=n)


CONTAINERS = {
    "other chunks": lambda X, y, w: (*in_chunks(7, X), *in_chunks(5, y, w)),
    "chunked columns": lambda X, y, w: (da.from_array(X, (9, 2)), da.from_array(y, (4, 3)), w),
    "empty chunks": lambda X, y, w: (da.from_array(X, ((0, 0, 10, 0, 14), 6)), y, w),
    "y in lists": lambda X, y, w: (*in_chunks(7, X), y.tolist(), w.tolist()),
    "unknown lengths": lambda X, y, w: tuple(map(unknown_lengths, in_chunks(7, X, y, w))),
    "unknown and known": lambda X, y, w: (unknown_lengths(*in_chunks(7, X)), y, *in_chunks(5, w)),
    "sparse chunks": lambda X, y, w: (in_chunks(7, X)[0].map_blocks(sparse.csr_array), y, w),
    "frames cut apart": lambda X, y, w: (frame(X, 3), frame(y, 5), pd.Series(w)),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_rows_are_matched_by_position(container):
    case = make_case(awkward=True)
    model = CASORegressor(**TIGHT).fit(*CONTAINERS[container](case.X, case.y, case.weight))
    assert_same_model(model, CASORegressor(**TIGHT).fit(case.X, case.y, case.weight), case.X)


def test_parquet_with_partitions_that_are_empty_unlabelled_or_weightless(table, tmp_path):
    table.loc[10:19, "label"], table.loc[30:39, "weight"] = None, 0.0
    for i in range(0, len(table), 10):
        table[i : i + 10].to_parquet(tmp_path / f"part{i:03}.parquet")
    lazy = dd.read_parquet(tmp_path)
    lazy, table = (rows[(rows.site != "x") & (rows.a > -2)] for rows in (lazy, table))
    model, expected = site_model().fit(*split(lazy)), site_model().fit(*split(table))
    assert_same_model(model, expected, split(table)[0])
    assert_array_equal(model.predict(split(lazy)[0]).compute(), expected.predict(split(table)[0]))
    assert model.score(*split(lazy)) == pytest.approx(expected.score(*split(table)))


@pytest.mark.parametrize("as_frame", [False, True])
def test_a_source_of_both_x_and_y_is_read_once(tmp_path, as_frame):
    case = make_case()
    source = logged(*in_chunks(5, np.c_[case.X, case.y[:, 0]]), tmp_path)
    if as_frame:
        source = dd.from_dask_array(source, columns=list("abcdefy"))
    X, y = (source[list("abcdef")], source.y) if as_frame else (source[:, :-1], source[:, -1])
    CASORegressor(standardize=True).fit(X, y)
    assert count_reads(tmp_path) == 5


def test_a_summary_of_dask_input(table):
    X, y, weight = split(dd.from_pandas(table, npartitions=4))
    summary = Summary.from_data(X, y, task_column="site", sample_weight=weight, by_class=True)
    assert_same_model(site_model().fit_summary(summary), site_model().fit(*split(table)))


@pytest.mark.parametrize("layout", ["wide", "long"])
@pytest.mark.parametrize("method", ["predict", "decision_function", "predict_proba"])
def test_prediction_is_lazy_for_any_loss(tmp_path, layout, method):
    case = make_case(layout, classify=True)
    model = case.fit(CASOClassifier(loss="logistic"))
    expected = getattr(model, method)(case.X)
    lazy = getattr(model, method)(logged(*in_chunks(10, case.X), tmp_path))
    assert (lazy.shape, lazy.dtype, count_reads(tmp_path)) == (expected.shape, expected.dtype, 0)
    model.fit(case.X, -case.y)  # What was asked for stays the earlier model's.
    assert_allclose(lazy.compute(), expected)


def test_booleans_with_blanks_stay_booleans():
    table = pd.DataFrame({"a": make_case().X[:, 0], "c": np.array([True, False, None] * 8)})
    lazy, estimator = dd.from_pandas(table, npartitions=2), CASOClassifier(loss="squared", **TIGHT)
    model, expected = (clone(estimator).fit(own[["a"]], own.c) for own in (lazy, table))
    assert model.classes_.tolist() == [False, True]
    assert_same_model(model, expected, table[["a"]])
    assert model.score(lazy[["a"]], lazy.c) == expected.score(table[["a"]], table.c)


def test_prediction_takes_text_blanks_and_several_targets_a_site(table):
    X, y = table[["a", "label", "site"]], table[["b", "c"]]
    model = CASORegressor(task_column="site").fit(X, y)
    lazy = dd.from_pandas(X[["site", "label", "a"]], npartitions=3)
    assert_allclose(model.predict(lazy).compute(), model.predict(X))


def test_predictions_join_their_frame(table):
    model = site_model().fit(*split(table))
    lazy = dd.from_pandas(table, npartitions=3)
    predicted = model.predict(split(lazy)[0]).to_dask_dataframe(index=lazy.index)
    joined = lazy.assign(predicted=predicted).compute()
    assert_array_equal(joined.predicted, model.predict(split(table)[0]))


def test_prediction_checks_at_once(table):
    X = split(dd.from_pandas(table, npartitions=3))[0]
    with pytest.raises(NotFittedError):
        site_model().predict(X)
    with pytest.raises(ValueError, match="'a'"):
        site_model().fit(*split(table)).predict(X.drop(columns="a"))


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (CASOClassifier(), "loss='hinge' goes back to the rows"),
        (polytask.MultiTaskClassifier(), "loss='logistic' goes back to the rows"),
        (polytask.MFMRegressor(), "MFMRegressor goes back to the rows"),
        (AGILEClassifier(views=[2, 2]), "widths in views sum to 4"),
        (AGILEClassifier(task_column="site"), "X has no column names"),
        (AGILEClassifier(alpha=-1), "alpha must be"),
    ],
)
def test_refusals_come_before_the_pass(tmp_path, estimator, message):
    case = make_case(classify=True)
    with pytest.raises(ValueError, match=message):
        clone(estimator).fit(logged(*in_chunks(10, case.X), tmp_path), case.y)
    assert count_reads(tmp_path) == 0


X, Y = make_case().X, make_case().y


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (da.zeros((10**7, 10**5)), da.zeros(10**7), "too wide to summarise"),
        (X, da.from_array(Y), "X is in memory"),
        (da.from_array(X[:, 0]), Y, "2D Dask array"),
        (da.from_array(X), None, "requires y"),
        (da.from_array(X), Y[:20], "inconsistent numbers of samples: 24 and 20"),
        (da.from_array(X[:0]), Y[:0], "no rows"),
        (frame(X, 2).clear_divisions(), frame(Y[:20], 2), "Partition . has 12 rows of X but 10"),
        (
            frame(X * [1, 1, np.nan, 1, 1, 1], 2).add_prefix("f"),
            Y,
            "column 'f2', X has blanks",
        ),
    ],
)
def test_faulty_input(X, y, message):
    with pytest.raises(ValueError, match=message):
        CASORegressor().fit(X, y)
