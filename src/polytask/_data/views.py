"""The `views` parameter, resolved into feature positions."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from polytask._data.table import Columns
from polytask._parameters import listed
from polytask._typing import Array


def resolve_views(views: Any, columns: Columns) -> dict[Any, Array]:
    """Each view's positions among the features. Views without names are numbered from 0."""
    n_features = len(columns.feature_positions)
    if views is None:
        return {0: np.arange(n_features)}
    if isinstance(views, str) and views == "prefix":
        return _by_prefix(columns)
    if isinstance(views, Mapping):
        resolved = {name: _positions(name, chosen, columns) for name, chosen in views.items()}
        _require_partition(resolved, columns)
        return resolved
    if not isinstance(views, Sequence | np.ndarray) or not all(
        isinstance(width, Integral) and int(width) > 0 for width in views
    ):
        raise ValueError(
            "views must be None, a list of positive widths, a dict from view name to columns, "
            f"or 'prefix'; got {views!r}."
        )
    if sum(views) != n_features:
        raise ValueError(
            f"The widths in views sum to {sum(views)}, but X has {n_features} features."
        )
    return dict(enumerate(np.split(np.arange(n_features), np.cumsum(views)[:-1])))


def _by_prefix(columns: Columns) -> dict[Any, Array]:
    names = columns.feature_names
    plain = [name for name in names if "__" not in name]
    if plain:
        raise ValueError(
            f"views='prefix' needs a frame with names like 'view__feature'; got {listed(plain)}. "
            "In a Pipeline, call set_output(transform='pandas')."
        )
    prefixes = np.array([name.split("__")[0] for name in names])
    return {view: np.flatnonzero(prefixes == view) for view in dict.fromkeys(prefixes.tolist())}


def _positions(view: Any, chosen: Any, columns: Columns) -> Array:
    if isinstance(chosen, slice):
        in_x = list(range(columns.count)[chosen])
    else:
        position_of: dict[Any, int] = {
            j: j % columns.count for j in range(-columns.count, columns.count)
        }
        position_of |= {name: j for j, name in enumerate(columns.names or ())}
        chosen = [chosen] if isinstance(chosen, str | Integral) else list(chosen)
        unknown = [c for c in chosen if isinstance(c, bool | np.bool_) or c not in position_of]
        if unknown:
            raise ValueError(f"views: X has no column {listed(unknown)}, which {view!r} lists.")
        in_x = [position_of[column] for column in chosen]
    in_x = [j for j in in_x if j != columns.task_position]
    if not in_x:
        raise ValueError(f"views: {view!r} has no feature.")
    return np.searchsorted(columns.feature_positions, in_x)


def _require_partition(views: dict[Any, Array], columns: Columns) -> None:
    uses = np.zeros(len(columns.feature_positions), dtype=int)
    for positions in views.values():
        np.add.at(uses, positions, 1)
    for faulty, fault in ((uses == 0, "in no view"), (uses > 1, "listed more than once")):
        if faulty.any():
            raise ValueError(
                "Every feature must be in exactly one of the views; "
                f"{fault}: {listed(columns.feature_names[faulty])}."
            )
