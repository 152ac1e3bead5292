"""Changing and fitting a model in parts: its last step, and any steps of a pipeline before it."""

from typing import Any

from sklearn.pipeline import Pipeline


def with_last_step(model: Any, estimator: Any) -> Any:
    """A model that shares the earlier steps."""
    if not isinstance(model, Pipeline):
        return estimator
    name, last = model.steps[-1]
    return Pipeline([*model.steps[:-1], (name, with_last_step(last, estimator))])


def fit_earlier_steps(model: Any, X: Any, y: Any) -> Any:
    """Fit them in place, and return X as it reaches the last step."""
    if not isinstance(model, Pipeline):
        return X
    if len(model) > 1:
        earlier = model[:-1]
        X = earlier.fit_transform(X, y)
        model.steps[:-1] = earlier.steps  # A pipeline with a cache fits copies.
    return fit_earlier_steps(model[-1], X, y)
