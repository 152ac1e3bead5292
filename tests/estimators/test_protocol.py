"""Prepare-then-solve gives what `fit` gives."""

import numpy as np
import pytest
from sklearn.base import clone, is_classifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support.cases import make_case
from support.estimators import MODELS, every, scores

from polytask import CASORegressor, MultiTaskSearchCV
from polytask._estimators.protocol import final_estimator, final_input, schema_of, steps_of

pytestmark = pytest.mark.usefixtures("reference_strengths")


@every(MODELS)
def test_solving_is_fitting(model):
    case, model = make_case(classify=is_classifier(model)), clone(model).set_params(tol=1e-4)
    expected = clone(model).fit(case.X, case.y)
    steps_of(model).prepare(case.X, case.y).solve()
    assert np.array_equal(steps_of(model).new_rows(case.X).scores(), scores(expected, case.X))


def test_multiples_and_roughness_hold_for_one_solve():
    case, model = make_case(), CASORegressor(tol=1e-6)
    fitter = steps_of(model).prepare(case.X, case.y)
    rough, beta = fitter.solve({"beta": 10.0}, rough=True), model.beta_
    assert 1e-6 < rough.relative_error <= 1e-4
    assert fitter.solve(state=rough.state).relative_error <= 1e-6
    assert beta == fitter.strengths({"beta": 10.0})["beta"] == pytest.approx(10 * model.beta_)


def test_pipelines_and_searches_are_unwrapped_at_any_depth():
    case = make_case()
    inner = make_pipeline(StandardScaler(with_mean=False), CASORegressor())
    model = make_pipeline(StandardScaler(with_std=False), MultiTaskSearchCV(inner, cv=2))
    model.fit(case.X, case.y)
    predicted = final_estimator(model).predict(final_input(model, case.X))
    assert np.array_equal(predicted, model.predict(case.X))
    assert schema_of(model).tasks.tolist() == [0, 1, 2, 3]
