import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import subspace_angles
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import cross_val_score

from polytask import CASOClassifier, CASORegressor, Dataset
from polytask.datasets import (
    load_multiview_digits,
    make_hospital_stays,
    make_multiview_multitask,
    make_shared_subspace,
)


def true_scores(data, X):
    if data.task_column is None:
        return X @ data.coef.T + data.intercept
    tasks = X[:, 0].astype(int)
    return (X[:, 1:] * data.coef[tasks]).sum(axis=1) + data.intercept[tasks]


def by_view(data, values):
    return np.split(values, np.cumsum(data.views)[:-1], axis=-1)


def test_the_default_is_the_authors_designed_pattern():
    data = make_multiview_multitask()
    assert isinstance(data, Dataset)
    assert (data.X.shape, data.X_test.shape) == ((3600, 301), (1200, 301))
    assert_array_equal(np.bincount(data.X[np.isnan(data.y), 0].astype(int)), [150] * 12)
    assert_array_equal(np.argwhere(data.outliers), [[t, t // 2] for t in range(12)])
    assert_array_equal(np.argwhere(data.noisy_views), [[t, 5 - t // 2] for t in range(12)])
    used = by_view(data, data.shared_coef.any(axis=0))
    assert [view.sum() for view in used] == [8, 11, 14, 17, 20, 23]
    assert_allclose(data.X[:, 1:].mean(axis=0), 0, atol=1e-12)
    assert_allclose(data.X[:, 1:].std(axis=0), 1)
    assert np.std(data.y_test - true_scores(data, data.X_test)) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("pattern", ["designed", "random"])
def test_the_truth_describes_the_rows(pattern):
    data = make_multiview_multitask(pattern=pattern, view_widths=[9, 4, 20], n_tasks=15, noise=0)
    known = ~np.isnan(data.y)
    assert_allclose(true_scores(data, data.X)[known], data.y[known], atol=1e-9)
    assert_allclose(data.shared_coef + data.outlier_coef, data.coef, atol=1e-12)
    for blocks, expected in (
        (data.outlier_coef, data.outliers),
        (data.shared_coef, ~data.noisy_views),
    ):
        assert_array_equal([block.any(axis=1) for block in by_view(data, blocks)], expected.T)
    for task, clean in enumerate(~data.noisy_views):
        products = data.X[data.X[:, 0] == task, 1:] * data.shared_coef[task]
        scores = np.array([part.sum(axis=1) for part in by_view(data, products)])[clean]
        assert np.ptp(scores - scores[0], axis=1).max() < 1e-9  # Clean views predict alike.


@pytest.mark.parametrize("make", [make_multiview_multitask, make_shared_subspace])
def test_classes_are_signs_and_seeds_repeat(make):
    assert_array_equal(make(kind="classification").y, np.sign(make().y))
    assert not np.array_equal(make(random_state=1).X, make().X)
    assert len(make(n_test=0).X_test) == 0


@pytest.mark.parametrize("layout", ["wide", "long"])
def test_caso_recovers_the_subspace(layout):
    data = make_shared_subspace(layout=layout)
    assert np.std(data.y - true_scores(data, data.X)) == pytest.approx(0.5, abs=0.05)
    assert_allclose(data.components @ data.components.T, np.eye(3), atol=1e-12)
    model = CASORegressor(n_components=3, task_column=data.task_column).fit(data.X, data.y)
    assert np.degrees(subspace_angles(model.components_.T, data.components.T)).max() < 20


def test_thousands_of_tasks():
    data = make_shared_subspace(layout="long", n_tasks=5000, n_samples=5, n_test=1, deviation=0)
    assert data.X.shape == (25_000, 31)
    assert_allclose(data.coef @ data.components.T @ data.components, data.coef, atol=1e-12)


def test_each_view_of_the_digits_predicts_alone():
    data = load_multiview_digits()
    assert [len(names) for names in data.views.values()] == [64, 16, 32, 24]
    for names in data.views.values():
        assert cross_val_score(RidgeClassifier(), data.X[names], data.y, cv=2).mean() > 0.6


def test_hidden_digits():
    data = load_multiview_digits(unlabeled=0.9)
    hidden = data.y.isna()
    assert_allclose(hidden.groupby(data.y_true).mean(), 0.9, atol=0.005)
    assert_array_equal(data.y[~hidden], data.y_true[~hidden])
    model = CASOClassifier(loss="squared").fit(data.X, data.y)
    assert model.score(data.X[hidden], data.y_true[hidden]) > 0.85
    assert load_multiview_digits(unlabeled=1).y.count() == 10


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (make_multiview_multitask, {"kind": "ranking"}),
        (make_multiview_multitask, {"n_unlabeled": 0.5}),
        (make_multiview_multitask, {"view_widths": 6}),
        (make_multiview_multitask, {"view_widths": [3, 0]}),
        (make_multiview_multitask, {"n_relevant": [3]}),
        (make_multiview_multitask, {"n_relevant": [30] * 6}),
        (make_shared_subspace, {"n_components": 31}),
        (load_multiview_digits, {"unlabeled": 90}),
    ],
)
def test_a_bad_option_is_named(make, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        make(**options)


def test_hospital_stays_follow_their_stated_model():
    data = make_hospital_stays(n_hospitals=200)
    X = data.X_test
    task = np.unique(X.hospital, return_inverse=True)[1]
    features = X.drop(columns="hospital").assign(admission=X.admission == "emergency")
    noise = data.y_test - (features.to_numpy(float) * data.coef[task]).sum(1) - data.intercept[task]
    assert abs(noise.mean()) < 0.1
    assert noise.std() == pytest.approx(1.5, rel=0.05)
    spread = np.array([0, 0.6, 1.2, 0, 0])
    assert data.coef.std(axis=0) == pytest.approx(spread, rel=0.15, abs=1e-12)
    errors = abs(data.coef.mean(axis=0) - [0.04, 1.2, 2, -0.8, 0])
    assert (errors <= 3 * spread / np.sqrt(200) + 1e-12).all()
    sizes = data.X.hospital.value_counts()
    assert (len(sizes), sizes.min()) == (200, 2)
    assert sizes.mean() == pytest.approx(12, rel=0.15)
