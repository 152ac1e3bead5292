"""Parameters that list columns, such as `views` and `covariates`, resolved into positions."""

from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from polytask._data.table import Columns
from polytask._parameters import counted, listed, named
from polytask._typing import Array


def resolve_views(
    views: Any, columns: Columns, parameter: str = "views", optional: Array | None = None
) -> dict[Any, Array]:
    """Each view's positions among the features. Views without names are numbered from 0.

    `parameter` is the name for messages. A dict may leave out the `optional` features.
    """
    n_features = len(columns.feature_positions)
    if views is None:
        return {0: np.arange(n_features)}
    if isinstance(views, str) and views == "prefix":
        return _by_prefix(columns, parameter)
    if isinstance(views, Mapping):
        resolved = {
            name: _among_features(_positions_in_x(f"{parameter}[{name!r}]", own, columns), columns)
            for name, own in views.items()
        }
        _require_partition(resolved, columns, parameter, optional)
        return resolved
    if not isinstance(views, Sequence | np.ndarray) or not all(
        isinstance(width, Integral) and int(width) > 0 for width in views
    ):
        raise ValueError(
            f"{parameter} must be None, a list of positive widths, a dict from name to columns, "
            f"or 'prefix'; got {views!r}."
        )
    if sum(views) != n_features:
        raise ValueError(
            f"The widths in {parameter} sum to {sum(views)}, but X has "
            f"{counted(n_features, 'feature')}."
        )
    return dict(enumerate(np.split(np.arange(n_features), np.cumsum(views)[:-1])))


def _by_prefix(columns: Columns, parameter: str) -> dict[Any, Array]:
    names = columns.feature_names
    plain = [name for name in names if "__" not in name]
    if plain:
        raise ValueError(
            f"{parameter}='prefix' needs a frame with names like 'view__feature'; got "
            f"{listed(plain)}. In a Pipeline, call set_output(transform='pandas')."
        )
    prefixes = np.array([name.split("__")[0] for name in names])
    return {view: np.flatnonzero(prefixes == view) for view in dict.fromkeys(prefixes.tolist())}


def resolve_columns(parameter: str, chosen: Any, columns: Columns) -> Array:
    """Sorted positions among the features, each once. None is no feature, and "all" every one."""
    if chosen is None:
        return np.arange(0)
    if isinstance(chosen, str) and chosen == "all":
        return np.arange(len(columns.feature_positions))
    in_x = _positions_in_x(parameter, chosen, columns)
    if columns.task_position in in_x.tolist() and not isinstance(chosen, slice):
        raise ValueError(
            f"{parameter} lists the task column, which is no feature. Positions count all columns "
            f"of X, and the task column is at {columns.task_position}."
        )
    return np.unique(_among_features(in_x, columns))


def _positions_in_x(parameter: str, chosen: Any, columns: Columns) -> Array:
    """From names, positions or a slice.

    The name of an encoded text column stands for all of its columns `source=level`.
    """
    if isinstance(chosen, slice):
        return np.arange(columns.count)[chosen]
    if isinstance(chosen, np.ndarray) and chosen.ndim == 1:
        chosen = chosen.tolist()
    chosen = [chosen] if isinstance(chosen, str) or not np.iterable(chosen) else list(chosen)
    # It may be a vocabulary, too long to look up one by one.
    if set(map(type, chosen)) == {int} and min(chosen) >= 0 and max(chosen) < columns.count:
        return np.array(chosen, dtype=np.intp)
    by_name = columns.positions_by_name if any(isinstance(c, str) for c in chosen) else {}
    found = [
        by_name.get(c, []) if isinstance(c, str) else _position(c, columns.count) for c in chosen
    ]
    unknown = [column for column, at in zip(chosen, found, strict=True) if not at]
    if unknown:
        raise ValueError(f"X has no {named('column', unknown)}, which {parameter} lists.")
    return np.array([j for at in found for j in at], dtype=np.intp)


def _among_features(in_x: Array, columns: Columns) -> Array:
    features = in_x if columns.task_position is None else in_x[in_x != columns.task_position]
    return np.searchsorted(columns.feature_positions, features)


def _position(column: Any, count: int) -> list[int]:
    is_whole = isinstance(column, Real) and not isinstance(column, bool) and column % 1 == 0
    return [int(column) % count] if is_whole and -count <= column < count else []


def _require_partition(
    views: dict[Any, Array], columns: Columns, parameter: str, optional: Array | None
) -> None:
    uses = np.zeros(len(columns.feature_positions), dtype=int)
    for name, positions in views.items():
        if not len(positions):
            raise ValueError(f"{parameter}: {name!r} has no feature.")
        np.add.at(uses, positions, 1)
    if optional is not None:
        uses[optional] = np.maximum(uses[optional], 1)
    for faulty, fault in (
        (uses == 0, "in no view" if parameter == "views" else "in no group"),
        (uses > 1, "listed more than once"),
    ):
        if faulty.any():
            raise ValueError(
                f"Every feature must be listed exactly once in {parameter}; "
                f"{fault}: {listed(columns.feature_names[faulty])}."
            )
