import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

import polytask
from polytask import AGILEClassifier, MultiTaskSearchCV, metrics
from polytask._data.labels import learn_coding, read_targets
from polytask._data.weights import weigh_labels
from polytask._estimators.tuning import calibration


def probabilities(y, scores, weight=None):
    coding = learn_coding(read_targets(y), classify=True)
    y, exclusive = coding.encode(read_targets(y)), coding.classes is not None
    weights = weigh_labels(y, np.ones(len(y)) if weight is None else weight, coding, None)
    lines = calibration.fit_calibration(scores, y, weights, exclusive)
    return calibration.probabilities(calibration.log_odds(scores, lines), exclusive)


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
    assert probabilities(y, scores) == pytest.approx(
        np.tile([0.5, 0.5, 1 / 6, 0.5], (4, 1)), abs=1e-3
    )


def test_temperature_scaling_finds_the_true_probabilities():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(5000, 4))
    true = softmax(2 * scores, axis=1)
    y = (rng.random((5000, 1)) > true.cumsum(axis=1)).sum(axis=1)
    assert probabilities(y, scores / 100) == pytest.approx(true, abs=0.03)


def test_one_wild_score_does_not_flatten_the_rest():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(200, 3))
    y = (scores + rng.normal(size=(200, 3)) / 3).argmax(axis=1)
    for labels, own in ((y, scores), (y == 0, scores[:, :1])):
        wild = own.copy()
        wild[np.argmax(y != 0), 0] = 1e4
        assert np.abs(probabilities(labels, wild) - probabilities(labels, own)).mean() < 0.06


@pytest.mark.parametrize("searches", [False, True])
@pytest.mark.parametrize("layout", ["binary", "wide", "long", "classes"])
def test_probabilities_are_close_to_the_true_ones(layout, searches, tmp_path):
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
    search = AGILEClassifier(**options)
    search = (MultiTaskSearchCV(search, cv=3) if searches else search).fit(X[:1000], y[:1000])
    found, best = search.predict_proba(X[1000:]), metrics.log_loss(y[1000:], true[1000:])
    assert metrics.log_loss(y[1000:], found) < 1.05 * best
    assert not searches or search.cv_metrics_["log_loss"] == pytest.approx(best, rel=0.15)
    likeliest = found > 0.5 if layout == "wide" else search.classes_[found.argmax(axis=1)]
    np.testing.assert_array_equal(search.predict(X[1000:]), likeliest)

    lazy = search.predict_proba(da.from_array(X[1000:], chunks=(700, -1)))
    np.testing.assert_allclose(lazy.compute(scheduler="synchronous"), found)
    polytask.save(search, tmp_path / "m")
    np.testing.assert_array_equal(polytask.load(tmp_path / "m").predict_proba(X[1000:]), found)


def test_a_search_on_sums_has_no_probabilities():
    X = np.random.default_rng(0).normal(size=(40, 2))
    search = MultiTaskSearchCV(AGILEClassifier(), {}, cv=2)
    assert hasattr(search.fit(X, X[:, 0] > 0), "predict_proba")
    assert not hasattr(search.fit(da.from_array(X), X[:, 0] > 0), "predict_proba")
