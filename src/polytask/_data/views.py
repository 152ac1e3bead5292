"""Parameters that list columns, such as `views` and `covariates`, resolved into positions."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from polytask._data.table import Columns
from polytask._errors import InputError
from polytask._parameters import counted, listed, named
from polytask._typing import Array


def resolve_views(
    views: Any, columns: Columns, parameter: str = "views", optional: Array | None = None
) -> dict[Any, Array]:
    """Each view's positions among the features. Views without names are numbered from 0.

    `parameter` is the name for messages. A dict may leave out the `optional` features.
    """
    positions = columns.feature_positions
    if views is None and columns.views and parameter == "views":
        found = {view: _features_of(own, positions) for view, own in columns.views.items()}
        return {view: own for view, own in found.items() if len(own)}
    if views is None:
        return {0: np.arange(len(positions))}
    if isinstance(views, str) and views == "prefix":
        return _by_prefix(columns, parameter)
    if isinstance(views, Mapping):
        resolved = {
            name: _find_features(f"{parameter}[{name!r}]", own, columns)[0]
            for name, own in views.items()
        }
        _require_partition(resolved, columns, parameter, optional)
        return resolved
    if not isinstance(views, Sequence | np.ndarray) or not all(
        isinstance(width, Integral) and int(width) > 0 for width in views
    ):
        raise InputError(
            f"{parameter} must be None, a list of positive widths, a dict from name to columns, "
            f"or 'prefix'; got {views!r}."
        )
    inputs = columns.inputs
    if sum(views) != len(inputs):
        raise InputError(
            f"The widths in {parameter} sum to {sum(views)}, but X has "
            f"{counted(len(inputs), 'feature')}."
        )
    own = np.split(inputs, np.cumsum(views)[:-1])
    return {view: _features_of(in_x, positions) for view, in_x in enumerate(own)}


def _by_prefix(columns: Columns, parameter: str) -> dict[Any, Array]:
    names = columns.column_names[columns.feature_positions]
    plain = [name for name in names if "__" not in name]
    if plain:
        raise InputError(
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
    features, has_task = _find_features(parameter, chosen, columns)
    if has_task and not isinstance(chosen, slice):
        raise InputError(
            f"{parameter} lists the task column, which is no feature. Positions count all columns "
            f"of X, and the task column is at {columns.task_position}."
        )
    return np.unique(features)


def _find_features(parameter: str, chosen: Any, columns: Columns) -> tuple[Array, bool]:
    """From names, positions or a slice; and whether the task column is among them.

    A text column stands for all of its features `source=level`.
    """
    positions, task = columns.feature_positions, columns.task_position
    if isinstance(chosen, slice):
        chosen = np.arange(columns.count)[chosen]
    if isinstance(chosen, np.ndarray) and chosen.ndim == 1:
        chosen = chosen.tolist()
    chosen = [chosen] if isinstance(chosen, str) or not np.iterable(chosen) else list(chosen)
    # It may be a vocabulary, too long to look up one by one.
    if set(map(type, chosen)) == {int} and min(chosen) >= 0 and max(chosen) < columns.count:
        return _features_of(chosen, positions), task in chosen
    by_name = _features_by_name(columns) if any(isinstance(c, str) for c in chosen) else {}
    features, unknown, has_task = list[int](), [], False
    for column in chosen:
        if isinstance(column, str) and column in by_name:
            features.extend(by_name[column])
            has_task |= task is not None and column == columns.column_names[task]
        elif _is_position(column, columns.count):
            features.extend(_features_of([int(column) % columns.count], positions))
            has_task |= column % columns.count == task
        else:
            unknown.append(column)
    if unknown:
        raise InputError(f"X has no {named('column', unknown)}, which {parameter} lists.")
    return np.array(features, dtype=np.intp), has_task


def _features_by_name(columns: Columns) -> dict[str, list[int]]:
    """Also by the source of features `source=level`, which an earlier step may have made."""
    if columns.names is None and columns.given_names is None:
        return {}
    own, by_source = defaultdict(list), defaultdict(list)
    for j, name in enumerate(columns.feature_names):
        own[name].append(j)  # Given names may repeat.
        # The source and the level may both hold a "=" of their own.
        for sign in re.finditer("=", name):
            by_source[name[: sign.start()]].append(j)
    return {**{name: [] for name in columns.names or ()}, **by_source, **own}


def _features_of(in_x: Any, positions: Array) -> Array:
    """The features of these columns of X, in their order."""
    starts = np.searchsorted(positions, in_x)
    widths = np.searchsorted(positions, in_x, side="right") - starts
    return np.repeat(starts - np.cumsum(widths) + widths, widths) + np.arange(widths.sum())


def _is_position(column: Any, count: int) -> bool:
    is_whole = isinstance(column, Real) and not isinstance(column, bool) and column % 1 == 0
    return is_whole and -count <= column < count


def _require_partition(
    views: dict[Any, Array], columns: Columns, parameter: str, optional: Array | None
) -> None:
    uses = np.zeros(len(columns.feature_positions), dtype=int)
    for name, positions in views.items():
        if not len(positions):
            raise InputError(f"{parameter}: {name!r} has no feature.")
        np.add.at(uses, positions, 1)
    if optional is not None:
        uses[optional] = np.maximum(uses[optional], 1)
    for faulty, fault in (
        (uses == 0, "in no view" if parameter == "views" else "in no group"),
        (uses > 1, "listed more than once"),
    ):
        if faulty.any():
            raise InputError(
                f"Every feature must be listed exactly once in {parameter}; "
                f"{fault}: {listed(columns.feature_names[faulty])}."
            )
