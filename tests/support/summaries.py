"""Comparing a fit from sums with the fit from the rows themselves."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from polytask import Summary
from support.cases import make_case

TIGHT = {"tol": 1e-10}


def summary_in_pieces(X, y, weight=None, cuts=(1, 2, 9), **options):
    pieces = np.split(np.arange(X.shape[0]), cuts)
    return sum(
        Summary.from_data(
            X[rows], y[rows], sample_weight=None if weight is None else weight[rows], **options
        )
        for rows in pieces
    )


def sorted_case(layout, *args, **options):
    """Long rows come task by task, so that most partitions lack most tasks."""
    case = make_case(layout, *args, **options)
    order = np.argsort(case.X[:, 0], kind="stable") if layout == "long" else slice(None)
    weight = None if case.weight is None else case.weight[order]
    return replace(case, X=case.X[order], y=case.y[order], weight=weight)


def assert_same_model(model, expected, X=None):
    assert model.objective_ == pytest.approx(expected.objective_, rel=1e-8)
    assert_allclose(model.coef_, expected.coef_, atol=1e-4 * np.abs(expected.coef_).max())
    assert_array_equal(model.tasks_, expected.tasks_)
    assert_array_equal(model.feature_names_, expected.feature_names_)
    if hasattr(expected, "classes_"):
        assert_array_equal(model.classes_, expected.classes_)
    if X is not None:
        method = "decision_function" if hasattr(expected, "classes_") else "predict"
        assert_allclose(getattr(model, method)(X), getattr(expected, method)(X), atol=1e-3)
