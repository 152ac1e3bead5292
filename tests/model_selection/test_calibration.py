import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

import polytask
from polytask import AGILEClassifier, MultiTaskSearchCV, metrics
from polytask.metrics._outcome import from_arrays
from polytask.model_selection._calibration import calibrated, fit_calibration


def probabilities(y, scores, weight=None):
    truth = from_arrays(y, np.nan_to_num(scores), "scores", None, weight, None).truth
    calibration = fit_calibration(truth, scores, np.ones(len(y), dtype=bool))
    return calibrated(scores, calibration, truth.exclusive)


@given(seed=st.integers(0, 10**6))
def test_platt_scaling_is_a_logistic_regression_on_smoothed_labels(seed):
    rng = np.random.default_rng(seed)
    z, weight = rng.normal(size=(60, 2)), rng.integers(1, 4, 60)
    y = z + rng.normal(size=(60, 2)) * [0.5, 0] > 0.3  # The second task is separable.
    found = probabilities(y, 1e3 + z * 10 ** rng.uniform(-4, 4), weight)
    for t in range(2):
        hits, misses = weight[y[:, t]].sum(), weight[~y[:, t]].sum()
        target = np.where(y[:, t], (hits + 1) / (hits + 2), 1 / (misses + 2))
        model = LogisticRegression(C=1e12, tol=1e-10, solver="newton-cholesky").fit(
            np.r_[z, z][:, [t]],
            np.repeat([1, 0], 60),
            np.r_[weight * target, weight * (1 - target)],
        )
        assert found[:, t] == pytest.approx(model.predict_proba(z[:, [t]])[:, 1], abs=1e-5)


def test_scores_that_say_nothing_give_the_prevalence():
    y = np.c_[[0, 0, 1, 1], [0, 0, 1, 1], [0, 0, 0, 0], [np.nan] * 4]
    scores = np.c_[[4, 3, 2, 1], [0.1] * 4, [1, 2, 3, 4], [1, 2, 3, 4]]
    assert probabilities(y, scores) == pytest.approx(np.tile([0.5, 0.5, 1 / 6, 0.5], (4, 1)))


def test_temperature_scaling_finds_the_true_probabilities():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(5000, 4))
    true = softmax(2 * scores, axis=1)
    y = (rng.random((5000, 1)) > true.cumsum(axis=1)).sum(axis=1)
    assert probabilities(y, scores / 100) == pytest.approx(true, abs=0.03)


@pytest.mark.parametrize("layout", ["binary", "wide", "long", "classes"])
def test_a_search_gives_probabilities_close_to_the_true_ones(layout, tmp_path):
    rng = np.random.default_rng(0)
    X, options = rng.normal(size=(3000, 4)), {}
    true = softmax(2 * X[:, :3], axis=1) if layout == "classes" else expit(2 * X[:, :2] - [1, 2])
    y = rng.random(true.shape) < true
    if layout == "classes":
        y = (rng.random((3000, 1)) > true.cumsum(axis=1)).sum(axis=1)
    elif layout != "wide":
        y, true = y[:, 0], np.c_[1 - true[:, 0], true[:, 0]]
    if layout == "long":
        X, options = np.c_[X, np.arange(3000) % 3], {"task_column": 4}
    search = MultiTaskSearchCV(AGILEClassifier(**options), {}, cv=3).fit(X[:1000], y[:1000])
    found, best = search.predict_proba(X[1000:]), metrics.log_loss(y[1000:], true[1000:])
    assert metrics.log_loss(y[1000:], found) < 1.05 * best
    assert search.cv_metrics_["log_loss"] == pytest.approx(best, rel=0.15)

    lazy = search.predict_proba(da.from_array(X[1000:], chunks=(700, -1)))
    np.testing.assert_allclose(lazy.compute(scheduler="synchronous"), found)
    polytask.save(search, tmp_path / "m")
    np.testing.assert_array_equal(polytask.load(tmp_path / "m").predict_proba(X[1000:]), found)


def test_a_search_on_sums_has_no_probabilities():
    X = np.random.default_rng(0).normal(size=(40, 2))
    search = MultiTaskSearchCV(AGILEClassifier(), {}, cv=2)
    assert hasattr(search.fit(X, X[:, 0] > 0), "predict_proba")
    assert not hasattr(search.fit(da.from_array(X), X[:, 0] > 0), "predict_proba")
