"""With default arguments both core models converge, and predict far better than chance."""

from functools import cache

import numpy as np
import pytest
from support.cases import AS_PUBLISHED

from benchmarks import data as real
from polytask import (
    AGILEClassifier,
    AGILERegressor,
    CASOClassifier,
    CASORegressor,
    datasets,
    metrics,
)

science, handwritten, school = map(cache, (real.science, real.handwritten, real.school))


def held_out_score(model, data, n_train, metric):
    order = np.random.default_rng(0).permutation(len(data.y))
    train, test = order[:n_train], order[n_train:]
    if hasattr(model, "views"):
        model.set_params(views=data.views)
    model.set_params(task_column=data.task_column).fit(data.X[train], data.y[train])
    assert model.converged_
    return metrics.get_scorer(metric)(model, data.X[test], data.y[test])


@pytest.mark.usefixtures("reference_strengths")  # Choosing among 24,000 terms takes long.
@pytest.mark.parametrize("model", [AGILEClassifier, CASOClassifier])
def test_science(model, data_folder):
    assert held_out_score(model(), science(data_folder), 1000, "auc") > 0.8


@pytest.mark.parametrize("model", [AGILEClassifier, CASOClassifier])
def test_handwritten(model, data_folder):
    data = handwritten(data_folder)
    assert held_out_score(model(), data, 100, "accuracy") > 0.9


@pytest.mark.parametrize("model", [AGILERegressor, CASORegressor])
def test_school(model, data_folder):
    assert held_out_score(model(), school(data_folder), 10_000, "r2_pooled") > 0.25


@pytest.mark.parametrize("model", [AGILERegressor, CASORegressor])
def test_parkinsons(model, data_folder):
    path = data_folder / "per-task" / "parkinsons_updrs.data"
    data = real.read(path, task="subject#", target="total_UPDRS", drop="motor_UPDRS")
    assert held_out_score(model(), data, 3000, "r2") > 0.5


@pytest.mark.usefixtures("reference_strengths")
@pytest.mark.filterwarnings("ignore:Task.* one class only")
@pytest.mark.parametrize(
    ("model", "kind"), [(CASORegressor, "regression"), (CASOClassifier, "classification")]
)
def test_five_thousand_small_tasks_gain_from_their_subspace(model, kind):
    data = datasets.make_shared_subspace(
        kind=kind, layout="long", n_tasks=5000, n_samples=24, n_features=16, n_test=5
    )
    shared, alone = (
        model(task_column=data.task_column, alpha=alpha, **AS_PUBLISHED)
        .fit(data.X, data.y)
        .score(data.X_test, data.y_test)
        for alpha in (None, 0.0)
    )
    assert shared > alone + 0.01
