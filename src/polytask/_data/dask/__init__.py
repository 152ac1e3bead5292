"""Dask input. This module does not import Dask; those beside it do, and are loaded on need."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

_Method = TypeVar("_Method", bound=Callable[..., Any])


def is_dask(*values: Any) -> bool:
    """Whether any of them is a Dask collection."""
    # Asking the type keeps clear of frames, which answer for their columns' names.
    return any(hasattr(type(value), "__dask_graph__") for value in values)


def lazy_on_dask(method: _Method) -> _Method:
    """Make an estimator's `method(X)` return a Dask array, not yet computed, for a Dask X."""

    @wraps(method)
    def dispatch(self: Any, X: Any) -> Any:
        if not is_dask(X):
            return method(self, X)
        from polytask._data.dask.prediction import map_rows

        return map_rows(self, method.__name__, X)

    return cast(_Method, dispatch)
