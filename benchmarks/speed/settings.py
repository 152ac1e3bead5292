"""Models that make one solve of their paper's objective, with nothing to choose."""

from typing import Any

from sklearn.base import clone

from polytask._estimators.protocol import steps_of

AS_PUBLISHED = {
    "standardize": False,
    "pool_intercepts": False,
    "task_weight": "equal",
    "shared_mean": False,
}


def fixed(model: Any, X: Any, y: Any) -> Any:
    """A copy with the papers' options, and the reference values, for whatever is left at None."""
    own = model.get_params()
    plain = {name: value for name, value in AS_PUBLISHED.items() if own.get(name, 0) is None}
    model = clone(model).set_params(**plain)
    return model.set_params(**steps_of(model).prepare(X, y, None, None).strengths({}))
