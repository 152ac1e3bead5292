"""Fits that are right, but would mislead, come with a warning; others come with none."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.feature_extraction.text import TfidfTransformer

import polytask
from polytask import CASOClassifier, CASORegressor, MultiTaskRegressor, Summary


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
    return " ".join(str(w.message) for w in caught if w.category is UserWarning)


@pytest.mark.parametrize(
    "kind", [CASORegressor, CASOClassifier, MultiTaskRegressor, polytask.AGILERegressor]
)
def test_features_dwarfed_by_another_are_named(kind):
    X, y = patients()
    model = kind(task_column="site", max_iter=200)
    y = y > 0 if is_classifier(model) else y
    text = messages(model.fit, X, y)
    assert all(word in text for word in ("'creatinine'", "than 'income'", "standardize=True"))
    assert not messages(model.set_params(standardize=True).fit, X, y)


def test_summaries_warn_of_them_too():
    X, y = patients()
    summary = Summary.from_data(X, y, task_column="site")
    assert "standardize=True" in messages(CASORegressor().fit_summary, summary)


def test_unequal_scales_that_cost_nothing_pass_in_silence():
    X, y = patients()
    model, noise = CASORegressor(task_column="site"), np.random.default_rng(1).normal(size=len(y))
    assert not messages(model.fit, X, X.income / 1e4 + noise)
    assert not messages(model.set_params(alpha=1e-4, beta=1e-4).fit, X, y)


def test_many_small_copies_of_a_weak_feature_do_not_add_up():
    X, _ = patients()
    noise = np.random.default_rng(1).normal(size=(len(X), 301))
    copies = X[["creatinine"]].to_numpy() + noise[:, 1:] / 100
    y = X.income / 1e4 + X.creatinine + noise[:, 0]
    assert not messages(CASORegressor().fit, np.c_[X.income, copies], y)


@pytest.mark.parametrize("form", ["dense", "sparse", "summary"])
def test_a_feature_that_is_constant_within_each_task_is_named(form):
    X, y = patients()
    X = X.assign(beds=X.site % 3 * 100.1, country=7.0)
    model = CASORegressor(task_column=0, standardize=True, feature_names=X.columns[1:])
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


@pytest.mark.parametrize("container", [sparse.csr_array, lambda X: X.toarray()])
def test_rare_words_are_not_taken_for_small_units(container):
    rng = np.random.default_rng(0)
    lengths = rng.lognormal(3, 1.2, (400, 1))
    counts = rng.poisson(lengths / np.arange(1, 1501) ** 1.1)
    X, y = TfidfTransformer().fit_transform(counts), counts[:, 20:420:100] > 0
    for model in (CASOClassifier(), CASOClassifier(beta=1.0), MultiTaskRegressor()):
        assert not messages(model.fit, container(X), y)


def test_a_column_in_small_units_is_found_among_words():
    rng = np.random.default_rng(0)
    words, dose = sparse.csr_array(1.0 * (rng.random((400, 300)) < 0.03)), rng.random(400)
    X = sparse.hstack([words, dose[:, None] / 1000], format="csr")
    assert "'x300' would improve the fit" in messages(CASORegressor().fit, X, dose)
