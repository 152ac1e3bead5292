"""What a transformer knows of the columns that it was fitted to."""

from numbers import Integral
from typing import Any

import numpy as np
from pandas.api.types import infer_dtype

from polytask._parameters import listed, named
from polytask._text import Names


def learn_columns(transformer: Any, table: Any) -> None:
    """Forget any earlier fit, and set `n_features_in_` and, for named columns, their names."""
    if 0 in table.shape:
        raise ValueError(f"X has {table.shape[0]} rows and {table.shape[1]} columns.")
    for name in [name for name in vars(transformer) if name.endswith("_")]:
        delattr(transformer, name)
    transformer.n_features_in_ = table.shape[1]
    if has_names(table):
        _require_distinct(table)
        transformer.feature_names_in_ = np.array(table.columns, dtype=object)


def has_names(table: Any) -> bool:
    return hasattr(table, "columns") and infer_dtype(table.columns) == "string"


def by_name(frame: Any, names: Any) -> Any:
    """These columns in this order, found exactly or whatever their letter case and spacing."""
    if frame.columns.tolist() == list(names):
        return frame
    index, own = Names(frame.columns), set(names)
    found = {name: index.find(name) for name in names}
    # Where a model has both "a" and "A", neither stands in for the other.
    absent = [name for name, at in found.items() if at is None or (at != name and at in own)]
    if absent:
        raise ValueError(f"X lacks the model's {named('column', absent)}.")
    frame = frame[list(found.values())]
    _require_distinct(frame)
    return frame.set_axis(names, axis=1)


def _require_distinct(frame: Any) -> None:
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()].unique()
        raise ValueError(f"X has more than one column named {listed(repeated)}.")


def require_width(transformer: Any, table: Any) -> None:
    if table.shape[1] != transformer.n_features_in_:
        raise ValueError(
            f"X has {table.shape[1]} features, but {type(transformer).__name__} is expecting "
            f"{transformer.n_features_in_} features as input."
        )


def find_task(transformer: Any) -> int | None:
    """The position of the transformer's `task_column`."""
    column, count = transformer.task_column, transformer.n_features_in_
    names = list(getattr(transformer, "feature_names_in_", ()))
    if column is None:
        return None
    if isinstance(column, str) and column in names:
        return names.index(column)
    if isinstance(column, Integral) and not isinstance(column, bool) and -count <= column < count:
        return int(column) % count
    among = f"one of {listed(names)}, or " * bool(names)
    raise ValueError(
        f"task_column must be {among}a position among X's {count} columns; got {column!r}."
    )
