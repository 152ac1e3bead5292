"""Every estimator is at home in scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    estimator_checks_generator,
)
from support.cases import make_case
from support.estimators import MODELS, NAMES, every

import polytask


@pytest.fixture
def short_grids(monkeypatch):
    """The checks fit a model hundreds of times, so only `MultiTask*` keeps its whole grid."""
    for name in NAMES:
        cls = getattr(polytask, name)
        monkeypatch.setattr(cls, "_GRID", dict.fromkeys(cls._GRID, (1.0,)))


pytestmark = pytest.mark.usefixtures("short_grids")


@pytest.mark.usefixtures("two_folds")
@pytest.mark.filterwarnings("ignore:Task.* one class only")
@pytest.mark.parametrize("name", NAMES)
def test_estimator_checks(name):
    model = getattr(polytask, name)()
    # These ask for more digits than `tol` gives; see the next test.
    skipped = ("check_sample_weight_equivalence", "check_array_api")
    if not name.startswith("MultiTask"):  # Shared reading turns all nine sparse formats into one.
        skipped += ("check_estimator_sparse_array", "check_estimator_sparse_matrix")
    for estimator, check in estimator_checks_generator(model):
        if not getattr(check, "func", check).__name__.startswith(skipped):
            check(estimator)


@pytest.mark.filterwarnings("ignore:Task.* one class only")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", NAMES)
def test_a_weight_equals_repeated_rows_at_a_tight_tolerance(name):
    model = getattr(polytask, name)(tol=1e-13)
    model.set_params(**{"weights": "counts"} if hasattr(model, "weights") else {})
    for estimator, check in estimator_checks_generator(model):
        if getattr(check, "func", check).__name__.startswith("check_sample_weight_equivalence"):
            check(estimator)


@pytest.mark.usefixtures("reference_strengths")
@pytest.mark.filterwarnings("ignore:Task.* one class only")
@pytest.mark.parametrize("layout", ["wide", "long"])
@every(MODELS)
def test_pipeline_search_and_cross_validation(model, layout):
    case = make_case(layout, awkward=True, classify=is_classifier(model), n=60)
    X = pd.DataFrame(case.X[:, -6:], columns=list("abcdef"))
    model = clone(model).set_params(tol=1e-2)
    if layout == "long":
        X["site"] = [f"site {t:.0f}" for t in case.X[:, 0]]
        model.set_params(task_column="remainder__site")
    if hasattr(model, "views"):
        model.set_params(views="prefix")
    scalers = [("one", StandardScaler(), ["a", "b"]), ("two", StandardScaler(), list("cdef"))]
    columns = ColumnTransformer(scalers, remainder="passthrough").set_output(transform="pandas")
    pipeline, folds = make_pipeline(columns, model), KFold(2)

    grid = {f"{pipeline.steps[-1][0]}__tol": [1e-3]}
    (train, test), other = folds.split(X)
    search = GridSearchCV(pipeline, grid, cv=[other], refit=False, error_score="raise")
    search.fit(X, case.y)
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    predicted = cross_val_predict(pipeline, X, case.y, cv=folds)
    assert predicted[test] == pytest.approx(
        pipeline.fit(X.iloc[train], case.y[train]).predict(X.iloc[test])
    )
