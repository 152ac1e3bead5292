"""Every estimator, set up for six features and a tight tolerance."""

import pytest
from sklearn.base import is_classifier

import polytask

# The ensemble has no objective to compare and no tolerance. Its battery is in tests/ensemble.
NAMES = [
    name
    for name in polytask.__all__
    if name.endswith(("Classifier", "Regressor")) and not name.startswith("Ensemble")
]


def _make(name):
    model = getattr(polytask, name)(tol=1e-9)
    if hasattr(model, "views"):
        model.set_params(views=[2, 4])
    if name.startswith("MFM"):
        model.set_params(rank=2)
    return model


MODELS = [_make(name) for name in NAMES]
CLASSIFIERS = [model for model in MODELS if is_classifier(model)]
REGRESSORS = [model for model in MODELS if not is_classifier(model)]


def having(parameter):
    return [model for model in MODELS if parameter in model.get_params()]


def every(models):
    return pytest.mark.parametrize("model", models, ids=lambda model: type(model).__name__)


def scores(model, X):
    return model.decision_function(X) if is_classifier(model) else model.predict(X)
