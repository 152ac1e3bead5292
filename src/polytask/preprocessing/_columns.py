"""What a transformer knows of the columns that it was fitted to."""

from numbers import Integral
from typing import Any

import numpy as np

from polytask._data.containers import by_name as by_name
from polytask._data.containers import has_names, require_distinct
from polytask._errors import InputError
from polytask._parameters import listed


def learn_columns(transformer: Any, table: Any) -> None:
    """Forget any earlier fit, and set `n_features_in_` and, for named columns, their names."""
    if 0 in table.shape:
        raise InputError(f"X has {table.shape[0]} rows and {table.shape[1]} columns.")
    for name in [name for name in vars(transformer) if name.endswith("_")]:
        delattr(transformer, name)
    transformer.n_features_in_ = table.shape[1]
    if has_names(table):
        require_distinct(table.columns)
        transformer.feature_names_in_ = np.array(table.columns, dtype=object)


def require_width(transformer: Any, table: Any) -> None:
    if table.shape[1] != transformer.n_features_in_:
        raise InputError(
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
    raise InputError(
        f"task_column must be {among}a position among X's {count} columns; got {column!r}."
    )
