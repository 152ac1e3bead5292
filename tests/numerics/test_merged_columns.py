"""Merging the features that occur once is a rotation, which cASO must not notice."""

import numpy as np
import pytest
from scipy import sparse

from polytask import CASOClassifier
from polytask._numerics.merged_columns import MergedColumns


def text(seed, n=30, d=150):
    """Common and rare words of both signs, blank rows and columns, and stored zeros."""
    rng = np.random.default_rng(seed)
    present = rng.random((n, d)) < 1 / rng.permutation(np.arange(1, d + 1))
    present[rng.integers(n)] = False
    X = sparse.csr_array(rng.normal(size=(n, d)) * present)
    X.data[::7] = 0.0
    return X


@pytest.mark.parametrize("seed", range(10))
def test_rows_keep_their_products(seed):
    X = text(seed) * 10.0 ** (20 * seed - 100)
    keep = np.arange(150) < seed
    columns = MergedColumns.of(X, keep)
    merged = columns.merge(X).toarray()
    assert merged.shape[1] < 110
    assert columns.to_features(merged) == pytest.approx(X.toarray(), rel=1e-14, abs=0)
    axes = columns.to_features(np.eye(columns.count))
    assert axes @ axes.T == pytest.approx(np.eye(columns.count), abs=1e-14)
    assert (axes[:, keep].max(axis=0) == 1).all()


def test_nothing_is_merged_for_nothing():
    for X in np.ones((3, 4)), np.eye(4), np.zeros((3, 4)):
        assert MergedColumns.of(sparse.csr_array(X), np.zeros(4, bool)) is None


@pytest.mark.usefixtures("reference_strengths")
@pytest.mark.parametrize(
    "options",
    [
        {"loss": "hinge", "fit_intercept": False},
        {"loss": "squared", "standardize": True},
        {"loss": "logistic", "task_column": 0, "shared_mean": True, "pool_intercepts": 2.0},
    ],
    ids=["hinge", "squared", "long"],
)
def test_the_model_is_that_of_dense_rows(options, monkeypatch):
    used, to_features = [], MergedColumns.to_features
    monkeypatch.setattr(MergedColumns, "to_features", lambda *a: used.append(1) or to_features(*a))
    X, y = text(0).toarray(), np.random.default_rng(1).random((30, 4)) < 0.5
    if "task_column" in options:
        X, y = np.c_[np.arange(30) % 3, X], y[:, 0]
    dense, merged = (
        CASOClassifier(tol=1e-10, **options).fit(rows, y) for rows in (X, sparse.csr_array(X))
    )
    assert used == [1]
    assert merged.converged_
    assert merged.objective_ == pytest.approx(dense.objective_, rel=2e-10)
    assert merged.coef_ == pytest.approx(dense.coef_, abs=1e-4)
    assert merged.intercept_ == pytest.approx(dense.intercept_, abs=1e-4)
    assert (merged.selected_features_ == dense.selected_features_).all()
