"""Moments keep their digits, whatever the offsets and whatever sits in unlabelled rows."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from support.summaries import summary_in_pieces

from polytask._data.source import RowSource
from polytask._data.summary.source import SumsSource
from polytask._data.training import training_data


def deviations(values, weight):
    """From the weighted mean, computed exactly and rounded once."""
    values, weight = [Fraction(v) for v in values], [Fraction(w) for w in weight]
    mean = sum(v * w for v, w in zip(values, weight, strict=True)) / sum(weight)
    return np.array([float(v - mean) for v in values])


@given(
    seed=st.integers(0, 1000),
    form=st.sampled_from(["dense", "sparse", "summary", "sparse summary"]),
    long=st.booleans(),
    standardize=st.booleans(),
)
def test_each_task_has_the_moments_of_its_own_labelled_rows(seed, form, long, standardize):
    rng, n = np.random.default_rng(seed), 40
    features = rng.normal(size=(n, 3)) * 10.0 ** rng.integers(-3, 8, 3) + [1e9, -1e4, 0]
    values, weight = rng.normal(size=n) + 1e6, rng.uniform(0.1, 3, n)
    task = np.where(np.arange(n) < 4, -1, np.arange(n) % 2)
    features[task == -1, 2], features[task == 1, 2] = 999999999, features[task == 1, 2] + 1e3
    if long:
        X, y = np.c_[np.arange(n) % 2, features], np.where(task < 0, np.nan, values)
    else:
        X, y = features, np.where(task[:, None] == [0, 1], values[:, None], np.nan)
    X, task_column = sparse.csr_array(X) if "sparse" in form else X, 0 if long else None
    source = RowSource(X, y, weight, task_column)
    if "summary" in form:
        summary = summary_in_pieces(X, y, weight, (1, 9, 22), task_column=task_column)
        source = SumsSource(summary.__polytask_sums__())
    data = training_data(source, classify=False, fit_intercept=True, standardize=standardize)

    moments, spread = data.problem.moments, 0
    # A wide y's tasks share one shift, so tasks 1e6 spreads apart lose six digits to it.
    digits = 1e-13 if long or "summary" in form else 1e-9
    for t in range(2):
        own, scaled = task == t, np.r_[data.scale, 1]
        columns = [*features[own].T, values[own]]
        centered = np.column_stack([deviations(c, weight[own]) for c in columns]) / scaled
        gram = centered.T * weight[own] @ centered
        ours = np.block([[moments.xx[t], moments.xy[t, :, None]], [moments.xy[t], moments.yy[t]]])
        sizes = np.sqrt(np.outer(gram.diagonal(), gram.diagonal()))
        assert np.abs((ours - gram) / sizes).max() < digits
        spread += np.trace(gram[:3, :3]) / weight[own].sum() / 2
    assert data.problem.spread == pytest.approx(spread, rel=1e-8)


def test_rows_that_drift_over_many_buffers():
    rng = np.random.default_rng(0)
    X, weight = np.sort(rng.normal(size=(5000, 2)), axis=0) + 1e6, rng.uniform(0.5, 2, 5000)
    y = X[:, 0] - 1e6 + rng.normal(size=5000)
    data = training_data(RowSource(X, y, weight, None), classify=False, fit_intercept=True)
    expected = np.cov(np.c_[X - 1e6, y].T, aweights=weight, bias=True) * weight.sum()
    assert data.problem.moments.xx[0] == pytest.approx(expected[:2, :2], rel=1e-12)
    assert data.problem.moments.xy[0] == pytest.approx(expected[2, :2], rel=1e-12)
