"""Fits that are right, but would mislead, come with a warning; others come with none."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import polytask
from polytask import CASOClassifier, CASORegressor, Summary

pytestmark = pytest.mark.usefixtures("reference_strengths")


def patients(n=600):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "site": rng.integers(6, size=n),
            "age": rng.normal(55, 15, n),
            "income": rng.lognormal(10.5, 0.6, n),
            "creatinine": rng.normal(1, 0.2, n),
        }
    )
    return X, (X.age - 55) / 15 + (X.creatinine - 1) * 5 + rng.normal(size=n) / 2


def messages(fit, *data):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit(*data)
    return " ".join(str(w.message) for w in caught if w.category is polytask.InputWarning)


@pytest.mark.parametrize("form", ["dense", "sparse", "summary"])
def test_a_feature_that_is_constant_within_each_task_is_named(form):
    X, y = patients()
    X = X.assign(beds=X.site % 3 * 100.1, country=7.0)
    model = CASORegressor(task_column=0, pool_intercepts=False, feature_names=X.columns[1:])
    if form == "summary":
        text = messages(model.fit_summary, Summary.from_data(X, y, task_column=0))
    else:
        text = messages(model.fit, sparse.csr_array(X) if form == "sparse" else X, y)
    assert text.startswith("Feature 'beds' is constant within each task")
    assert not messages(model.set_params(fit_intercept=False).fit, X, y)


def test_several_tasks_take_the_plural():
    X = np.random.default_rng(0).normal(size=(6, 2))
    y = np.c_[X[:, 0] > 0, np.zeros((6, 2))]
    assert messages(CASOClassifier().fit, X, y).startswith("Tasks 1 and 2 have one class only")
    with pytest.raises(ValueError, match="Tasks 1 and 2 have no label: in all their rows"):
        CASORegressor().fit(X, y * [1, np.nan, np.nan])
