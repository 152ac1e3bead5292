"""Filling missing views."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    check_estimator,
)

import polytask
from polytask._data import imputation
from polytask.preprocessing import TableEncoder, ViewImputer

VIEWS = [8, 5, 6]
VIEW_OF = np.repeat(np.arange(3), VIEWS)


def related_views(n, seed=0, noise=0.3):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, 3)) @ rng.normal(size=(3, 19)) + noise * rng.normal(size=(n, 19)) + 5


def with_gaps(X, seed=0, share=0.3):
    """Each view is missing from a share of the rows."""
    absent = np.random.default_rng(seed).random((len(X), 3)) < share
    return np.where(absent[:, VIEW_OF], np.nan, X)


def test_it_is_a_scikit_learn_transformer():
    check_estimator(ViewImputer(views=None), on_skip=None)
    check_dataframe_column_names_consistency("ViewImputer", ViewImputer(views=None))


@pytest.mark.parametrize("present", [[0], [1], [0, 1]])
def test_with_many_rows_it_is_least_squares_on_the_present_views(present):
    X = related_views(5000, noise=1.0)
    known = np.isin(VIEW_OF, present)
    filled = ViewImputer(views=VIEWS).fit(X).transform(np.where(known, X, np.nan))
    inputs = np.c_[np.ones(5000), X[:, known]]
    assert np.std(filled - inputs @ np.linalg.lstsq(inputs, X)[0]) < 0.05


def test_it_learns_from_rows_that_all_lack_a_view():
    X = related_views(600)
    gaps = np.where(np.arange(600)[:, None] % 3 == VIEW_OF, np.nan, X)
    errors = (ViewImputer(views=VIEWS).fit_transform(gaps) - X)[np.isnan(gaps)]
    assert errors.std() < 0.4 * X.std(axis=0).mean()


def test_unrelated_wide_views_get_about_the_mean():
    X = np.random.default_rng(0).normal(size=(240, 400))
    new = np.where(np.arange(400) < 200, X[40:], np.nan)
    filled = ViewImputer(views=[200, 200]).fit(X[:40]).transform(new)
    assert np.std(filled[:, 200:] - X[:40, 200:].mean(axis=0)) < 0.2


@pytest.mark.parametrize(("n_repeated", "spread"), [(1, 0.0), (60, 0.0), (3, 0.01)])
def test_repeated_rows_do_not_make_it_interpolate(n_repeated, spread):
    rng = np.random.default_rng(0)
    X = 0.4 * rng.normal(size=(360, 5)) @ rng.normal(size=(5, 200)) + rng.normal(size=(360, 200))
    repeated = np.r_[X[:60], X[:n_repeated] + spread * rng.normal(size=(n_repeated, 200))]
    new = np.where(np.arange(200) < 100, X[60:], np.nan)
    clean, found = (
        np.var(ViewImputer(views=[100, 100]).fit(rows).transform(new) - X[60:])
        for rows in (X[:60], repeated)
    )
    assert found < 1.05 * clean


@given(seed=st.integers(0, 999), n=st.integers(1, 30), share=st.floats(0, 0.9))
def test_known_values_stay_and_units_and_other_rows_do_not_matter(seed, n, share):
    rng = np.random.default_rng(seed)
    X = with_gaps(related_views(n, seed), seed, share)
    X[:, 3] = np.where(np.isnan(X[:, 3]), np.nan, 0.1)
    imputer = ViewImputer(views=VIEWS).fit(X)
    filled, known = imputer.transform(X), ~np.isnan(X)
    assert np.isfinite(filled).all()
    assert np.array_equal(filled[known], X[known])
    assert imputer.transform(X[-1:]) == pytest.approx(filled[-1:])
    units = 10.0 ** rng.integers(-6, 7, 19)
    rescaled = ViewImputer(views=VIEWS).fit_transform(X * units) / units
    assert rescaled == pytest.approx(filled, abs=1e-5)


def test_single_blanks_and_rows_without_any_view_get_the_mean():
    X = related_views(50)
    X[0, 2], X[1] = np.nan, np.nan
    filled = ViewImputer(views=VIEWS).fit_transform(X)
    assert filled[0, 2] == pytest.approx(np.nanmean(X[:, 2]))
    assert filled[1] == pytest.approx(np.nanmean(X, axis=0))


def named(X):
    return pd.DataFrame(X, index=np.arange(len(X))[::-1] + 10).rename(columns="c{}".format)


CONTAINERS = {
    "array": np.array,
    "csr_array": sparse.csr_array,
    "csr_matrix": sparse.csr_matrix,
    "pandas": named,
    "unnamed pandas": pd.DataFrame,
    "sparse pandas": lambda X: named(X).astype(pd.SparseDtype(float, 0.0)),
    "polars": lambda X: pl.from_pandas(named(X)),
}


@pytest.mark.parametrize("task_column", [None, 4])
@pytest.mark.parametrize("zeros", [0.0, 0.7])
@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_same_values_in_its_own_kind(container, zeros, task_column):
    def values(X):
        return X.toarray() if sparse.issparse(X) else np.asarray(X, dtype=float)

    X = with_gaps(related_views(40) * (np.random.default_rng(1).random((40, 19)) >= zeros))
    X[5, 0] = np.nan
    expected = ViewImputer(views=VIEWS).fit_transform(X)
    if task_column is not None:
        X, expected = (np.insert(own, 4, np.arange(40) % 3, axis=1) for own in (X, expected))
    given = CONTAINERS[container](X)
    filled = ViewImputer(views=VIEWS, task_column=task_column).fit_transform(given)
    assert type(filled) is type(given)
    assert values(filled) == pytest.approx(expected)
    assert np.array_equal(values(given), X, equal_nan=True)
    for labels in {"columns", "index"} & set(dir(given)):
        assert list(getattr(filled, labels)) == list(getattr(given, labels))


def test_an_empty_view_is_missing_only_if_asked():
    X = with_gaps(related_views(40))
    empty = sparse.csr_array(np.nan_to_num(X))
    filled = ViewImputer(views=VIEWS, empty_is_missing=True).fit_transform(empty)
    assert filled.toarray() == pytest.approx(ViewImputer(views=VIEWS).fit_transform(X))
    assert filled.indices.dtype == np.int32
    assert (ViewImputer(views=VIEWS).fit_transform(empty) != empty).nnz == 0


def test_too_much_to_fill_and_infinity_are_refused(monkeypatch):
    X = with_gaps(related_views(40))
    monkeypatch.setattr(imputation, "_MAX_FILLED", 100)
    with pytest.raises(ValueError, match="Drop rare features"):
        ViewImputer(views=VIEWS).fit_transform(sparse.csr_array(X))
    with pytest.raises(ValueError, match="infinity"):
        ViewImputer(views=VIEWS).fit(np.where(np.isnan(X), np.inf, X))


def test_a_saved_imputer_does_not_grow_with_the_rows(tmp_path):
    sizes = []
    for n in (500, 5000):
        X = with_gaps(related_views(n, noise=0.0))
        imputer = ViewImputer(views=VIEWS).fit(X)
        polytask.save(imputer, tmp_path / "imputer")
        assert np.array_equal(
            polytask.load(tmp_path / "imputer").transform(X), imputer.transform(X)
        )
        sizes.append((tmp_path / "imputer").stat().st_size)
    assert sizes[1] < 1.1 * sizes[0]


def test_text_ids_pass_through_to_a_model():
    X = related_views(200)
    frame = named(with_gaps(X, share=0.15)).assign(site=["north", "south"] * 100)
    layout = {"views": VIEWS, "task_column": "site"}
    pipeline = make_pipeline(ViewImputer(**layout), polytask.ViewRidgeRegressor(**layout))
    assert pipeline.fit(frame[:100], X[:100, 0]).score(frame[100:], X[100:, 0]) > 0.8
    assert pipeline[0].set_params(task_column=-1).fit_transform(frame.to_numpy())[1, -1] == "south"


def test_after_the_encoder_a_view_may_hold_text_and_be_absent():
    X = related_views(300)
    frame = pd.DataFrame(X[:, :3], columns=["a", "b", "age"]).assign(site=["x", "y"] * 150)
    frame["stage"] = np.where(frame.a > 5, "late", "early")
    layout = {"views": {"lab": ["a", "b"], "clinic": ["age", "stage"]}, "task_column": "site"}
    steps = make_pipeline(TableEncoder(task_column="site", fill=False), ViewImputer(**layout))
    filled = steps.fit(frame[:200]).transform(frame[200:].assign(age=np.nan, stage=None))
    assert ((filled["stage=late"] > 0.5) == (frame.stage[200:] == "late")).mean() > 0.85
    assert filled.site.tolist() == frame.site[200:].tolist()
