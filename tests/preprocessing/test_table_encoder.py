import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import polytask
from polytask.preprocessing import TableEncoder, _table_encoder

TRAIN = {
    "age": [20.0, None, 40.0, 60.0],
    "sex": ["m", "f", None, "f"],
    "site": ["b", "a", "a", "b"],
    "smokes": [True, False, None, False],
}
NAMES = ["age", "sex=f", "sex=m", "site", "smokes"]
ENCODED = [[20, 0, 1, 1], [40, 1, 0, 0], [40, 2 / 3, 1 / 3, 1 / 3], [60, 1, 0, 0]]


def features(frame):
    return np.column_stack([np.asarray(frame[name]) for name in frame.columns if name != "site"])


@pytest.mark.parametrize(
    "make",
    [
        pd.DataFrame,
        lambda columns: pd.DataFrame(columns).convert_dtypes(),
        lambda columns: pd.DataFrame(columns).convert_dtypes(dtype_backend="pyarrow"),
        lambda columns: pd.DataFrame(columns, dtype=object),
        lambda columns: pd.DataFrame(columns).astype({"sex": "category", "site": "category"}),
        pl.DataFrame,
        lambda columns: pl.DataFrame(columns).cast({"sex": pl.Categorical}),
    ],
)
def test_text_becomes_indicators_and_blanks_the_mean(make):
    frame = make(TRAIN)
    encoder = TableEncoder(task_column="site")
    result = encoder.fit_transform(frame)
    assert type(result) is type(frame)
    assert list(result.columns) == encoder.get_feature_names_out().tolist() == NAMES
    assert list(result["site"]) == TRAIN["site"]
    np.testing.assert_allclose(features(result), ENCODED)


def test_blanks_may_stay():
    result = TableEncoder(task_column="site", fill=False).fit_transform(pd.DataFrame(TRAIN))
    assert result.isna().sum().tolist() == [1, 1, 1, 0, 1]


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_new_rows_are_matched_by_name(make):
    encoder = TableEncoder(task_column="site").fit(pd.DataFrame(TRAIN))
    new = {
        "note": ["x"] * 3,
        "SMOKES": [None] * 3,
        "site": ["A", "c", "b"],
        "sex": [" M", "other", ""],
        "age": ["1", "", "3.5"],
    }
    result = encoder.transform(make(new))
    assert list(result["site"]) == ["a", "c", "b"]
    expected = [[1, 0, 1, 1 / 3], [40, 2 / 3, 1 / 3, 1 / 3], [3.5, 2 / 3, 1 / 3, 1 / 3]]
    np.testing.assert_allclose(features(result), expected)


@pytest.mark.parametrize("labels", [["age", 2020], [0, 1]])
def test_labels_that_are_numbers_are_names_too(labels):
    table = pd.DataFrame([[1.0, 2.0]], columns=labels)
    encoded = TableEncoder().fit(table).transform(table.iloc[:, ::-1])
    assert encoded.to_dict("list") == {str(labels[0]): [1.0], str(labels[1]): [2.0]}


def test_the_index_stays_and_the_input_is_untouched():
    frame = pd.DataFrame(TRAIN, index=[7, 7, 3, 1])
    before = frame.copy()
    result = TableEncoder(task_column="site").fit_transform(frame)
    assert result.index.equals(frame.index)
    np.testing.assert_allclose(features(result), ENCODED)
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    ("known", "new", "expected"),
    [
        ([7, 8], ["007", "8.0", "09"], [7, 8, 9]),
        ([7, 8], ["7", "Bern"], [7, "Bern"]),
        (["007", "Bern"], [7.0, 9.0], ["007", "9"]),
        (["1.1", "1.10"], ["1.10", "1.1"], ["1.10", "1.1"]),
        (["Aa", "aa"], ["aa", "AA"], ["aa", "AA"]),
    ],
)
@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_task_ids_are_spelt_as_in_training(make, known, new, expected):
    encoder = TableEncoder(task_column="t").fit(make({"t": known, "x": [0, 1]}))
    assert list(encoder.transform(make({"t": new, "x": [0] * len(new)}))["t"]) == expected


def test_a_category_column_keeps_its_order_and_may_hold_numbers():
    dose = pd.Categorical([10, 2, 10], categories=[2, 5, 10])
    encoder = TableEncoder().fit(pd.DataFrame({"dose": dose}))
    assert encoder.transform(pd.DataFrame({"dose": [10.0]})).to_dict("list") == {
        "dose=2": [0],
        "dose=10": [1],
    }


@pytest.mark.parametrize("make", [sparse.csr_array, sparse.csc_matrix])
def test_a_sparse_matrix_stays_sparse(make):
    X = make(np.array([[0, 1, np.nan], [2, 0, 3], [np.nan, 1, 0]]))
    result = TableEncoder(task_column=1).fit_transform(X)
    assert sparse.isspmatrix(result) == sparse.isspmatrix(X)
    np.testing.assert_array_equal(result.toarray(), [[0, 1, 1.5], [2, 0, 3], [1, 1, 0]])
    assert np.isnan(X.data).sum() == 2


def test_sparse_columns_stay_sparse():
    frame = pd.DataFrame(TRAIN).astype({"age": pd.SparseDtype(float, 0.0)})
    result = TableEncoder(task_column="site").fit_transform(frame)
    assert result.drop(columns="site").sparse.density < 1
    np.testing.assert_allclose(features(result), ENCODED)


def test_an_array_is_matched_by_position():
    result = TableEncoder(task_column=-1).fit_transform([["a", 1, "s"], ["b", None, "t"]])
    assert result.to_dict("list") == {
        "x0=a": [1, 0],
        "x0=b": [0, 1],
        "x1": [1, 1],
        "x2": ["s", "t"],
    }


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: f.drop(columns="age"), "lacks the model's column 'age'"),
        (lambda f: f.assign(age="old"), "'age' is a column of numbers, but has 'old'"),
        (lambda f: f.assign(age=np.inf), "infinity in column 'age'"),
        (
            lambda f: f.assign(age=pd.Timestamp("2020-01-01")),
            "column of numbers, but has Timestamp",
        ),
        (lambda f: pd.concat([f, f.age], axis=1), "more than one column named 'age'"),
        (lambda f: f.astype({"age": pd.SparseDtype(float)}), "fill value 0"),
        (lambda f: sparse.csr_array(f.shape), "cannot hold the text of 'sex'"),
    ],
)
def test_faulty_tables_are_refused(change, message):
    frame = pd.DataFrame(TRAIN)
    with pytest.raises(ValueError, match=message):
        TableEncoder(task_column="site").fit(frame).transform(change(frame))


def test_clashing_names_and_too_many_categories_are_refused(monkeypatch):
    frame = pd.DataFrame(TRAIN)
    with pytest.raises(ValueError, match="more than one column named 'sex=f'"):
        TableEncoder().fit(frame.assign(**{"sex=f": 1}))
    monkeypatch.setattr(_table_encoder, "MAX_INDICATORS", 7)
    with pytest.raises(ValueError, match="'sex' has 2 categories"):
        TableEncoder(task_column="site").fit_transform(frame)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("values", "message"),
    [([*map(str, range(30)), "n.d."], "but has 'n.d.'"), ([f"p{i}" for i in range(30)], "ids")],
)
def test_text_that_is_hardly_categories_is_refused(values, message):
    frame = pd.DataFrame({"x": values})
    with pytest.raises(ValueError, match=message):
        TableEncoder().fit(frame)
    TableEncoder().fit(frame.astype("category"))


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["a", "b", "c d", "NA", None]), min_size=1, max_size=12))
def test_indicators_are_those_of_pandas(cells):
    column = pd.Series([*cells, "a"], dtype=object, name="x")
    expected = pd.get_dummies(column, prefix="x", prefix_sep="=", dtype=float).mask(column.isna())
    result = TableEncoder().fit_transform(column.to_frame())
    assert list(result) == list(expected)
    np.testing.assert_allclose(result, expected.fillna(expected.mean()))


def test_a_source_name_stands_for_its_columns_and_the_pipeline_is_saved(tmp_path):
    frame = pd.concat([pd.DataFrame(TRAIN)] * 3)
    views = {"person": ["age", "sex"], "habits": ["smokes"]}
    model = make_pipeline(
        TableEncoder(task_column="site"),
        polytask.CoMVLRegressor(task_column="site", views=views, standardize=True),
    ).fit(frame, np.arange(12.0))
    assert model[-1].views_["person"].tolist() == [0, 1, 2]
    polytask.save(model, tmp_path / "m")
    loaded = polytask.load(tmp_path / "m")
    np.testing.assert_array_equal(loaded.predict(frame.iloc[:, ::-1]), model.predict(frame))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_checks():
    estimator_checks.check_estimator(TableEncoder())
    for check in (
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
    ):
        check("TableEncoder", TableEncoder())
