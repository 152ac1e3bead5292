"""X in any container, read as float64 features and, in the long layout, task ids."""

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import lru_cache
from numbers import Integral, Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from polytask._parameters import counted, listed, named, plural
from polytask._state import record
from polytask._typing import Array, Matrix


@record("Columns", "count", "names", "task_position", "given_names")
@dataclass(frozen=True)
class Columns:
    """The columns of X, the task column included."""

    count: int
    names: tuple[str, ...] | None
    task_position: int | None
    # The user's names of the features, where X has none of its own.
    given_names: tuple[str, ...] | None = field(default=None, compare=False)

    @property
    def feature_positions(self) -> Array:
        positions = np.arange(self.count)
        return (
            positions if self.task_position is None else positions[positions != self.task_position]
        )

    @property
    def feature_names(self) -> Array:
        if self.given_names is not None:
            return np.array(self.given_names, dtype=object)
        names = np.array(self.names, dtype=object) if self.names else _numbered(self.count)
        return names[self.feature_positions]

    @property
    def positions_by_name(self) -> dict[str, list[int]]:
        """Also by the source of the columns `source=level`, unless a column has that very name."""
        given = zip(self.feature_positions.tolist(), self.given_names or (), strict=False)
        own, by_source = defaultdict(list), defaultdict(list)
        for j, name in enumerate(self.names) if self.names else given:
            own[name].append(j)  # Given names may repeat.
            # The source and the level may both hold a "=" of their own.
            for sign in re.finditer("=", name):
                by_source[name[: sign.start()]].append(j)
        return {**by_source, **own}

    def with_feature_names(self, names: Any) -> "Columns":
        """A frame's own names come first."""
        if names is None or self.names is not None:
            return self
        if isinstance(names, str) or not np.iterable(names):
            raise ValueError(f"feature_names must be a list of names; got {names!r}.")
        names, n_features = tuple(map(str, names)), len(self.feature_positions)
        if len(names) != n_features:
            raise ValueError(
                f"feature_names has {counted(len(names), 'name')}, but X has "
                f"{counted(n_features, 'feature')}."
            )
        return replace(self, given_names=names)


@lru_cache(maxsize=1)  # Naming a vocabulary takes as long as an iteration on it.
def _numbered(count: int) -> Array:
    return np.array([f"x{j}" for j in range(count)], dtype=object)


@dataclass(frozen=True, eq=False)
class Table:
    columns: Columns
    features: Matrix  # May share memory with the user's X: never write to it.
    task_ids: Array | None


def read_table(
    X: Any, task_column: str | int | None, *, allow_nan: bool = False, mixed_ids: bool = False
) -> Table:
    """`mixed_ids` admits text beside numbers, as when a new task has a name and the old do not."""
    columns, features, task_ids = _split(X, task_column)
    task_ids = None if task_ids is None else as_task_ids(task_ids, mixed_ids)
    features = _as_numbers(features, columns)
    _require_finite(features, columns, allow_nan)
    return Table(columns, features, task_ids)


def read_task_ids(X: Any, task_column: str | int | None) -> Array | None:
    """Each row's task id, without reading the features."""
    ids = _split(X, task_column)[2]
    return None if ids is None else as_task_ids(ids)


def task_positions(ids: Any, tasks: Array, where: str | None, remedy: str = "") -> Array:
    """The position of each id in `tasks`.

    An unseen id is an error that names `where` the ids are from or, for None, gets −1.
    """
    position_of = {task: position for position, task in enumerate(tasks.tolist())}
    ids = ids.tolist() if isinstance(ids, np.ndarray) else list(ids)
    unseen = [task for task in dict.fromkeys(ids) if task not in position_of]
    if unseen and where:
        raise ValueError(
            f"{where} has {plural(len(unseen), 'a task id', 'task ids')} unseen in the training "
            f"data: {listed(unseen)}. The known {plural(len(tasks), 'task is', 'tasks are')} "
            f"{listed(tasks)}.{remedy}"
        )
    return np.array([position_of.get(task, -1) for task in ids], dtype=np.intp)


def group_rows(ids: Array | None, row_weight: Array) -> tuple[Array, Array, Array | None]:
    """The rows of positive weight in order of task, where each task starts, and the sorted ids."""
    rows = np.flatnonzero(row_weight)
    if ids is None:
        return rows, np.array([0, len(rows)]), None
    # Hashing sorts only the distinct ids, and NumPy sorts small whole numbers by radix.
    positions, tasks = pd.factorize(ids if len(rows) == len(ids) else ids[rows], sort=True)
    order = np.argsort(positions.astype(np.min_scalar_type(len(tasks))), kind="stable")
    return rows[order], np.append(0, np.cumsum(np.bincount(positions))), tasks


def is_plain(X: Any) -> bool:
    """Whether it is a NumPy matrix of real numbers, which needs no conversion and no check."""
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.kind in "biuf"


def _split(X: Any, task_column: str | int | None) -> tuple[Columns, Any, Array | None]:
    if not is_plain(X) and nw.dependencies.is_into_dataframe(X):  # Asking narwhals is slow.
        frame = nw.from_native(X, eager_only=True)
        names = tuple(frame.columns)
        named = all(isinstance(name, str) for name in names)
        columns = describe_columns(len(names), names if named else None, task_column)
        if columns.task_position is None:
            return columns, frame, None
        ids = frame[:, columns.task_position].to_numpy()
        return columns, frame[:, columns.feature_positions.tolist()], ids
    if isinstance(X, list | tuple) and task_column is not None:
        X = np.array(X, dtype=object)  # Else NumPy turns numbers beside text ids into text.
    if not is_plain(X):
        X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False, input_name="X")
    columns = describe_columns(X.shape[1], None, task_column)
    if columns.task_position is None:
        return columns, X, None
    ids = X[:, [columns.task_position]]
    if sparse.issparse(X):
        return columns, X[:, columns.feature_positions], ids.toarray().ravel()
    # Indexing would give a copy in column order, which would then be copied again.
    return columns, np.delete(X, columns.task_position, axis=1), ids.ravel()


def describe_columns(count: int, names: tuple[str, ...] | None, task_column: Any) -> Columns:
    if task_column is None:
        return Columns(count, names, None)
    if count < 2:
        raise ValueError("X needs at least one feature beside the task column.")
    if isinstance(task_column, str):
        if names is None:
            raise ValueError(
                f"task_column={task_column!r} is a name, but X has no column names. Give a "
                "position, or a frame; in a Pipeline, call set_output(transform='pandas')."
            )
        if task_column not in names:
            raise ValueError(f"task_column={task_column!r} is not among X's {listed(names)}.")
        return Columns(count, names, names.index(task_column))
    is_position = isinstance(task_column, Integral) and not isinstance(task_column, bool)
    if not is_position or not -count <= task_column < count:
        raise ValueError(
            f"task_column must be a name or a position among X's {count} columns; "
            f"got {task_column!r}."
        )
    return Columns(count, names, int(task_column) % count)


def as_task_ids(ids: Array, mixed: bool = False) -> Array:
    if ids.dtype.kind in "OUT":
        values = ids.tolist()
        if all(isinstance(value, str) for value in values):
            return ids.astype(object)
        if all(isinstance(value, Real) for value in values):
            ids = np.array(values)
        elif mixed and all(isinstance(value, str | Integral) for value in values):
            return ids
    if ids.dtype.kind not in "biuf" or not np.isfinite(ids).all():
        raise ValueError("Task ids must be all strings or all whole numbers, with none missing.")
    if ids.dtype.kind != "f":
        return ids if ids.dtype == np.uint64 else ids.astype(np.int64)
    fractional = ids[ids != np.round(ids)]
    if len(fractional):
        raise ValueError(
            f"The task column holds the fractional id {fractional[0]:g}; ids are strings or whole "
            "numbers. If a scaler touched the column, pass it through, or use standardize=True."
        )
    return ids.astype(np.int64)


def _as_numbers(features: Any, columns: Columns) -> Matrix:
    if isinstance(features, nw.DataFrame):
        features = _frame_as_numbers(features, columns)
    if is_plain(features):
        return np.ascontiguousarray(features, np.float64)
    features = check_array(
        features, accept_sparse="csr", dtype=np.float64, order="C", ensure_all_finite=False
    )
    if not sparse.issparse(features):
        return features
    features = sparse.csr_array(features)
    if not features.has_canonical_format:
        features = features.copy()
        features.sum_duplicates()
    return features


def _frame_as_numbers(frame: Any, columns: Columns) -> Any:
    native = frame.to_native()
    is_pandas = nw.dependencies.is_pandas_dataframe(native)
    if is_pandas and hasattr(native, "sparse"):
        if any(dtype.fill_value != 0 for dtype in native.dtypes):
            raise ValueError("The sparse columns of X must have the fill value 0.")
        return native.sparse.to_coo()
    if is_pandas and all(isinstance(t, np.dtype) and t.kind in "fiub" for t in native.dtypes):
        return native.to_numpy(np.float64)  # Many times faster than column by column.
    values = np.empty(frame.shape, order="F")
    for j, (name, column) in enumerate(
        zip(columns.feature_names, frame.iter_columns(), strict=True)
    ):
        try:
            if column.dtype.is_temporal():
                raise TypeError("dates and times have no single numeric reading")
            if column.dtype in (nw.Categorical, nw.Enum) and not is_pandas:
                raise TypeError("polars' categories are text, but a cast may give their codes")
            values[:, j] = column.cast(nw.Float64).to_numpy()
        except (TypeError, ValueError, nw.exceptions.NarwhalsError) as error:
            raise ValueError(
                f"Column {name!r} of X is not numeric. Encode or drop it or, if it says which "
                "task a row belongs to, name it as task_column."
            ) from error
    return values


def _require_finite(features: Matrix, columns: Columns, allow_nan: bool) -> None:
    values = features if isinstance(features, np.ndarray) else features.data
    valid = ~np.isinf(values) if allow_nan else np.isfinite(values)
    if valid.all():
        return
    if isinstance(features, np.ndarray):
        faulty = np.flatnonzero(~valid.all(axis=0))
    else:
        faulty = np.unique(features.indices[~valid])
    names = columns.feature_names[faulty] if columns.names else columns.feature_positions[faulty]
    if allow_nan:
        raise ValueError(f"X contains infinity in {named('column', names)}.")
    raise ValueError(
        f"X contains NaN or infinity in {named('column', names)}. Fill or drop those values "
        "first, as polytask.preprocessing.TableEncoder does; only y may hold NaN, where it means "
        "unknown."
    )
