import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_svmlight_file
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.utils.estimator_checks import parametrize_with_checks

from polytask import CASORegressor, Dataset
from polytask.preprocessing import (
    ConstantFeatureFilter,
    RareTermFilter,
    drop_constant_features,
    drop_rare_tasks,
    drop_rare_terms,
    drop_rows_without_positive,
    drop_unlabeled_rows,
)

NAMES = ["a__rare", "a__x", "site", "b__same", "c__x"]
X = np.array([[0, 1, 0, 7, 2], [3, 2, 0, 7, 0], [0, 0, 0, 7, 5], [0, 4, 1, 7, 1.0]])
CONTAINERS = {
    "array": np.array,
    "csr": sparse.csr_array,
    "coo": sparse.coo_matrix,
    "pandas": lambda X: pd.DataFrame(X, columns=NAMES),
    "unnamed": pd.DataFrame,
    "sparse pandas": lambda X: pd.DataFrame(X, columns=NAMES).astype(pd.SparseDtype(float, 0)),
    "polars": lambda X: pl.DataFrame(X, schema=NAMES, orient="row"),
}


def dense(X):
    return X.toarray() if sparse.issparse(X) else np.asarray(X)


@parametrize_with_checks([RareTermFilter(min_rows=1), ConstantFeatureFilter(drop=False)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
def test_views_and_task_column_follow(container):
    given = container(X)
    data = Dataset(given, np.arange(4.0), views=[2, 1, 1], task_column=2)
    data = drop_constant_features(drop_rare_terms(data, min_rows=2))
    assert_array_equal(dense(data.X), X[:, [1, 2, 4]])
    assert (data.views, data.task_column) == ([1, 1], 1)
    zeroed = RareTermFilter(min_rows=2, task_column=2, drop=False).fit_transform(given)
    assert_array_equal(dense(zeroed), X * [0, 1, 1, 1, 1])
    assert_array_equal(dense(given), X)
    for result in data.X, zeroed:
        assert sparse.issparse(result) if sparse.issparse(given) else type(result) is type(given)
        assert hasattr(result, "sparse") == hasattr(given, "sparse")


def test_named_views_follow():
    views = {"late": slice(3, None), "early": [0, 1]}
    step = RareTermFilter(min_rows=2, task_column=2, views=views)
    assert step.fit(X).views_ == {"late": [2, 3], "early": [0]}
    step.set_params(task_column="site").fit(CONTAINERS["pandas"](X))
    assert step.views_ == {"late": ["b__same", "c__x"], "early": ["a__x"]}
    assert (step.task_column_, list(step.get_feature_names_out())) == ("site", NAMES[1:])


def test_zeroing_gives_the_model_of_dropping():
    def predictions(drop, position):
        step = RareTermFilter(min_rows=2, task_column=2, drop=drop)
        model = CASORegressor(alpha=1, beta=1, task_column=position, tol=1e-12)
        return make_pipeline(step, model).fit(X, np.arange(4.0)).predict(X)

    assert_allclose(predictions(False, 2), predictions(True, 1), atol=1e-5)


@given(arrays(float, (5, 6), elements=st.sampled_from([0.0, 1.0, -2.0])))
def test_filters_count_values_not_stored_entries(values):
    values[:, 0] = np.arange(5)
    stored = sparse.csr_array(np.ones_like(values))
    stored.data = values.flatten()
    for given_X in values, stored:
        rare, constant = RareTermFilter(min_rows=3), ConstantFeatureFilter()
        assert_array_equal(rare.fit(given_X).support_, np.count_nonzero(values, axis=0) >= 3)
        assert_array_equal(constant.fit(given_X).support_, [len(set(c)) > 1 for c in values.T])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_wide_labels(frame):
    y = frame({"a": ["yes", "yes", "no", None], "b": ["no", "no", "yes", None]})
    data = Dataset(X, y, groups=list("pqrs"), ids=frame({"id": [5, 6, 7, 8]}))
    assert list(drop_unlabeled_rows(data).groups) == list("pqr")
    assert list(drop_rare_tasks(data, min_positives=2, pos_label="no").y.columns) == ["b"]
    data = drop_rows_without_positive(drop_rare_tasks(data, min_positives=2))
    assert (list(data.y.columns), list(data.ids["id"])) == (["a"], [5, 6])
    assert_array_equal(data.X, X[:2])


def test_long_and_multi_class_labels():
    long = Dataset(X, [0, np.nan, 0, 1], task_column=2)
    assert_array_equal(drop_rare_tasks(long, min_labels=2).X, X[:3])
    assert_array_equal(drop_rare_tasks(long, min_positives=1).X, X[3:])
    classes = Dataset(np.eye(6), ["a", "b", None, "c", "a", "c"])
    assert list(drop_rare_tasks(classes, min_positives=2).y) == ["a", None, "c", "a", "c"]
    assert len(drop_rare_tasks(classes, min_labels=5).y) == 6


def test_a_filter_that_leaves_nothing_says_so():
    with pytest.raises(ValueError, match="keeps no feature"):
        drop_rare_terms(Dataset(X, None))
    with pytest.raises(ValueError, match="No task"):
        drop_rare_tasks(Dataset(X, np.eye(4)), min_positives=2)
    with pytest.raises(ValueError, match="No row"):
        drop_unlabeled_rows(Dataset(X, np.full(4, np.nan)))


def test_the_slides_science_set(data_folder):
    counts, topics = load_svmlight_file(data_folder / "yahoo/science.svm.gz", multilabel=True)
    data = Dataset(counts, MultiLabelBinarizer(sparse_output=True).fit_transform(topics))
    data = drop_rare_terms(drop_rows_without_positive(drop_rare_tasks(data, min_positives=100)))
    assert (data.X.shape, data.y.shape) == ((6345, 24_002), (6345, 22))
    assert sparse.issparse(data.X)
