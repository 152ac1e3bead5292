"""X in any container, read as float64 features and, in the long layout, task ids."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy import sparse

from polytask._data import encoding
from polytask._data.carried import Carried, learn_carried
from polytask._data.containers import (
    as_matrix,
    as_table,
    by_name,
    column_at,
    column_names,
    is_plain,
    require_distinct,
    take_columns,
)
from polytask._data.rarity import rare_amounts
from polytask._data.spelling import respelt
from polytask._data.weights import read_sample_weight
from polytask._errors import InputError
from polytask._numerics.design import dense
from polytask._parameters import counted, listed, named, plural
from polytask._state import FEWEST_ROWS, record
from polytask._typing import Array, Matrix

# The kinds of column that give no feature. Text with too many levels is a "grouping".
_ASIDE = ("labels", "amounts", "grouping")


@record(
    "Columns",
    *("count", "names", "task_position", "given_names", "kinds", "levels", "views", "means"),
    *("imputation", "rare", "carried"),
)
@dataclass(frozen=True)
class Columns:
    """The columns of X, the task column included, and how they become features."""

    count: int
    names: tuple[str, ...] | None
    task_position: int | None
    # The user's names of the `inputs`, where X has none of its own.
    given_names: tuple[str, ...] | None = field(default=None, compare=False)
    # By position, for all but numbers: "text", "date", "duration", "empty", or one of `_ASIDE`.
    kinds: dict[int, str] = field(default_factory=dict, hash=False)
    levels: dict[int, tuple[str, ...]] = field(default_factory=dict, hash=False)
    # If X came as views: the positions of each one's columns.
    views: dict[Any, list[int]] | None = field(default=None, compare=False)
    # By feature, what a blank becomes. None refuses blanks.
    means: Array | None = field(default=None, compare=False)
    imputation: Any = field(default=None, compare=False)  # See `missing_views.py`.
    rare: tuple[int, ...] = field(default=(), compare=False)  # The features of `rare_amounts`.
    carried: tuple[Carried, ...] = field(default=(), compare=False)

    @property
    def inputs(self) -> Array:
        """The positions of the columns that the user has given no other role."""
        return self._positions_without("labels", "amounts")

    @property
    def sources(self) -> Array:
        """The positions of the columns that give features."""
        return self._positions_without(*_ASIDE)

    @property
    def feature_positions(self) -> Array:
        """For each feature, the position of its column in X."""
        sources = self.sources
        if not self.levels:
            return sources
        widths = np.ones(self.count, dtype=int)
        widths[list(self.levels)] = [len(levels) for levels in self.levels.values()]
        return np.repeat(sources, widths[sources])

    @property
    def column_names(self) -> Array:
        if self.given_names is None:
            return np.array(self.names, dtype=object) if self.names else _numbered(self.count)
        names = _numbered(self.count).copy()
        names[self.inputs] = self.given_names
        return names

    @property
    def feature_names(self) -> Array:
        positions = self.feature_positions
        names = self.column_names[positions]
        for j, levels in self.levels.items():
            names[positions == j] += np.array([f"={level}" for level in levels], dtype=object)
        return names

    def position(self, column: Any, parameter: str) -> int:
        """Of a column that the user gives by name or position."""
        if isinstance(column, str):
            if self.names is None:
                raise InputError(
                    f"{parameter}={column!r} is a name, but X has no column names. Give a "
                    "position, or a frame; in a Pipeline, call set_output(transform='pandas')."
                )
            if column not in self.names:
                raise InputError(f"{parameter}={column!r} is not among X's {listed(self.names)}.")
            return self.names.index(column)
        is_position = isinstance(column, Integral) and not isinstance(column, bool)
        if not is_position or not -self.count <= column < self.count:
            raise InputError(
                f"{parameter} must be a name or a position among X's {self.count} columns; "
                f"got {column!r}."
            )
        return int(column) % self.count

    def with_feature_names(self, names: Any) -> "Columns":
        """A frame's own names come first."""
        if names is None or self.names is not None:
            return self
        if isinstance(names, str) or not np.iterable(names):
            raise InputError(f"feature_names must be a list of names; got {names!r}.")
        names, n_inputs = tuple(map(str, names)), len(self.inputs)
        if len(names) != n_inputs:
            raise InputError(
                f"feature_names has {counted(len(names), 'name')}, but X has "
                f"{counted(n_inputs, 'feature')}."
            )
        return replace(self, given_names=names)

    def _positions_without(self, *kinds: str) -> Array:
        out = [j for j, kind in self.kinds.items() if kind in kinds]
        out += [] if self.task_position is None else [self.task_position]
        is_kept = np.ones(self.count, dtype=bool)
        is_kept[out] = False
        return np.flatnonzero(is_kept)


@lru_cache(maxsize=1)  # Naming a vocabulary takes as long as an iteration on it.
def _numbered(count: int) -> Array:
    return np.array([f"x{j}" for j in range(count)], dtype=object)


@dataclass(frozen=True, eq=False)
class Table:
    columns: Columns
    features: Matrix  # May share memory with the user's X: never write to it.
    task_ids: Array | None
    # Sparse, rows by `columns.sources`: true for a blank or a new category. None if there is none.
    blanks: Any = None
    # By position: "amounts" as numbers, the others as text. A blank is NaN, or None.
    aside: dict[int, Array] = field(default_factory=dict)


def count_blanks(blanks: Any, columns: Columns, features: Array) -> tuple[Array, int]:
    """How many of the columns behind these features each row lacks, and how many there are."""
    own = np.isin(columns.sources, columns.feature_positions[features])
    return blanks @ own.astype(int), int(own.sum())


def learn_table(
    X: Any,
    task_column: str | int | None,
    sample_weight: Any = None,
    *,
    aside: Mapping[Any, str] | None = None,
    max_levels: float = np.inf,
    keys: Sequence[tuple[int, ...]] = (),
) -> Table:
    """Training rows, encoded. The result's `columns` holds all that `read_like` needs.

    `aside` maps the columns that are no features to "labels" or "amounts". Text with more than
    `max_levels` levels is set aside too. `keys` are the groupings whose rows may share values.
    """
    table = as_table(X)
    weight = read_sample_weight(sample_weight, table.shape[0])
    columns = _describe(table, task_column, needs_feature=not aside)
    kinds = {columns.position(column, "column"): kind for column, kind in (aside or {}).items()}
    columns, levels = replace(columns, kinds=kinds), {}
    names = columns.column_names
    for j in _not_numeric(table, columns.inputs):
        column = column_at(table, j)[weight > 0]  # A row of no weight is as good as absent.
        kind, found = encoding.learn_kind(column)
        encoding.require_no_ids(column, names[j], len(found))
        if kind != "number":
            kinds[j] = "grouping" if len(found) > max_levels else kind
        if kinds.get(j) == "text":
            levels[j] = found
    columns = replace(columns, levels=levels)
    if levels:
        require_distinct(columns.feature_names)
    cells, share = _cells(table, columns), weight / (weight.sum() or 1.0)
    with np.errstate(invalid="ignore"):
        means = share @ cells
    if keys and isinstance(cells, np.ndarray) and np.isnan(means).any():
        keys = [*keys, *((j,) for j, kind in kinds.items() if kind == "grouping")]
        columns = replace(columns, carried=learn_carried(table, cells, keys, weight > 0))
        cells = _with_carried(table, columns, cells)
        with np.errstate(invalid="ignore"):
            means = share @ cells
    # The means show a blank at no further cost, except in a row of no weight.
    is_whole = np.isfinite(means).all() and share.all()
    blanks = None if is_whole else encoding.find_blanks(cells, names[columns.sources])
    if blanks is not None and share.any():
        # The mean of a handful of cells would give them away, and they teach nothing.
        known = len(share) - blanks.sum(axis=0)
        scarce = columns.sources[(known > 0) & (known < FEWEST_ROWS) & (known < len(share) / 5)]
        if not sparse.issparse(table) and (scarce := {*scarce.tolist()} - levels.keys()):
            columns = replace(columns, kinds=kinds | dict.fromkeys(sorted(scarce), "empty"))
            cells = _cells(table, columns)
            blanks = encoding.find_blanks(cells, names[columns.sources])
        means = encoding.known_means(cells, blanks, share)
    positions, (rare, usual) = columns.feature_positions, rare_amounts(cells)
    means[rare], rare = usual, np.isin(positions, np.setdiff1d(columns.sources[rare], [*levels]))
    columns = replace(columns, rare=tuple(np.flatnonzero(rare).tolist()))
    means = means[np.searchsorted(columns.sources, positions)] if levels else means
    for j, found in levels.items():
        codes = column_at(cells, int(np.searchsorted(columns.sources, j))).to_numpy()
        means[positions == j] = encoding.level_shares(codes, len(found), share)
    return _encoded(table, replace(columns, means=means), cells, blanks)


def read_like(table: Any, columns: Columns, *, stay_dense: bool = False) -> Table:
    """New rows, from `as_table`, whose columns are those of training and in their order."""
    if columns.levels and sparse.issparse(table):
        text = columns.column_names[list(columns.levels)]
        raise InputError(f"A sparse matrix cannot hold the text of {listed(text)}.")
    cells, names = _cells(table, columns), columns.column_names[columns.sources]
    cells = _with_carried(table, columns, cells)
    blanks = encoding.find_blanks(cells, names)
    if blanks is not None and columns.means is None:
        raise InputError(
            f"X contains NaN in {named('column', names[np.unique(blanks.indices)])}, and there is "
            "no mean to put in its place. Fill the blanks first, as TableEncoder does."
        )
    return _encoded(table, columns, cells, blanks, stay_dense)


def carrying(table: Any, columns: Columns) -> Columns:
    """With what these new rows give once for a task or a group."""
    if not columns.carried:
        return columns
    if columns.names and column_names(table):
        table = by_name(table, np.array(columns.names, dtype=object))
    cells = dense(_cells(table, columns))
    return replace(columns, carried=tuple(own.extended(table, cells) for own in columns.carried))


def read_table(X: Any, task_column: str | int | None, *, allow_nan: bool = False) -> Table:
    """X that must be numbers already, since no encoding can be learnt or kept."""
    table = as_table(X)
    columns = _describe(table, task_column)
    for j in _not_numeric(table, columns.inputs):
        column, name = column_at(table, j), columns.column_names[j]
        try:
            encoding.as_numbers(column, name, "number")
        except ValueError:
            raise InputError(
                f"Column {name!r} of X is not numeric. Encode it with TableEncoder or, if it says "
                "which task a row belongs to, name it as task_column."
            ) from None
    means = np.full(len(columns.inputs), np.nan) if allow_nan else None
    return read_like(table, replace(columns, means=means))


def read_task_ids(X: Any, task_column: str | int | None) -> Array | None:
    """Each row's task id, without reading the features."""
    if task_column is None:
        return None
    table = as_table(X)
    return _task_ids(table, _describe(table, task_column, needs_feature=False))


def describe_columns(count: int, names: tuple[str, ...] | None, task_column: Any) -> Columns:
    columns = Columns(count, names, None)
    at = None if task_column is None else columns.position(task_column, "task_column")
    return replace(columns, task_position=at)


def _describe(table: Any, task_column: Any, needs_feature: bool = True) -> Columns:
    if needs_feature and task_column is not None and table.shape[1] < 2:
        raise InputError("X needs at least one feature beside the task column.")
    names = column_names(table)
    require_distinct(names or ())
    columns = describe_columns(table.shape[1], names, task_column)
    if names is None or table.columns.nlevels != 2:
        return columns
    codes, views = pd.factorize(table.columns.get_level_values(0))
    positions = {view: np.flatnonzero(codes == k).tolist() for k, view in enumerate(views.tolist())}
    return replace(columns, views=positions)


def _not_numeric(table: Any, positions: Array) -> list[int]:
    if not isinstance(table, pd.DataFrame):
        return []
    dtypes = table.dtypes.tolist()
    return [j for j in positions.tolist() if dtypes[j].kind not in "biuf"]


def _cells(table: Any, columns: Columns) -> Matrix:
    """One number for each row and source column."""
    sources = columns.sources
    odd = {*_not_numeric(table, sources), *(j for j in columns.kinds if j in sources)}
    numbers = take_columns(table, sources)
    if odd and not sparse.issparse(table):
        numbers, names = pd.DataFrame(numbers).copy(deep=False), columns.column_names
        for j in sorted(odd):
            kind, levels = columns.kinds.get(j, "number"), columns.levels.get(j, ())
            values = encoding.as_numbers(column_at(table, j), names[j], kind, levels)
            numbers.isetitem(int(np.searchsorted(sources, j)), values)
    return as_matrix(numbers)


def _with_carried(table: Any, columns: Columns, cells: Matrix) -> Matrix:
    for own in columns.carried:
        cells = own.fill(table, dense(cells), columns.column_names[columns.sources])
    return cells


def _encoded(
    table: Any, columns: Columns, cells: Matrix, blanks: Any, stay_dense: bool = False
) -> Table:
    if columns.means is not None and (columns.levels or blanks is not None):
        sources = columns.sources
        widths = {int(np.searchsorted(sources, j)): len(own) for j, own in columns.levels.items()}
        cells = encoding.expand(cells, widths, columns.means, stay_dense)
    aside = {
        j: encoding.as_numbers(column_at(table, j), columns.column_names[j], "number")
        if kind == "amounts"
        else encoding.as_labels(column_at(table, j))
        for j, kind in columns.kinds.items()
        if kind in _ASIDE
    }
    return Table(columns, cells, _task_ids(table, columns), blanks, aside)


def _task_ids(table: Any, columns: Columns) -> Array | None:
    at = columns.task_position
    if at is None:
        return None
    return as_task_ids(table[:, at] if is_plain(table) else column_at(table, at).to_numpy())


def task_positions(ids: Any, tasks: Array, where: str | None, remedy: str = "") -> Array:
    """The position of each id in `tasks`, found exactly or else as `respelt` finds it.

    An unseen id is an error that names `where` the ids are from or, for None, gets −1.
    """
    position_of = {task: position for position, task in enumerate(tasks.tolist())}
    ids = ids.tolist() if isinstance(ids, np.ndarray) else list(ids)
    if unseen := [task for task in dict.fromkeys(ids) if task not in position_of]:
        spelt = dict(zip(unseen, respelt(unseen, tasks.tolist()), strict=True))
        position_of |= {task: position_of[as_] for task, as_ in spelt.items() if as_ in position_of}
        unseen = [task for task in unseen if task not in position_of]
    if unseen and where:
        raise InputError(
            f"{where} has {plural(len(unseen), 'a task id', 'task ids')} unseen in the training "
            f"data: {listed(unseen)}. The known {plural(len(tasks), 'task is', 'tasks are')} "
            f"{listed(tasks)}.{remedy}"
        )
    return np.array([position_of.get(task, -1) for task in ids], dtype=np.intp)


def group_rows(ids: Array | None, row_weight: Array) -> tuple[Array, Array, Array | None]:
    """The rows of positive weight in order of task, where each task starts, and the sorted ids."""
    rows = np.flatnonzero(row_weight > 0)
    if ids is None:
        return rows, np.array([0, len(rows)]), None
    # Hashing sorts only the distinct ids, and NumPy sorts small whole numbers by radix.
    positions, tasks = pd.factorize(ids if len(rows) == len(ids) else ids[rows], sort=True)
    order = np.argsort(positions.astype(np.min_scalar_type(len(tasks))), kind="stable")
    order = order if len(rows) == len(ids) else rows[order]
    return order, np.append(0, np.cumsum(np.bincount(positions))), tasks


def as_task_ids(ids: Array) -> Array:
    """Whole numbers or, if any id is text, text: so 7 and "7" are one task."""
    if ids.dtype.kind in "OUT":
        ids = ids.astype(object)
        if infer_dtype(ids, skipna=False) == "string":
            return ids
        values = ids.tolist()
        if all(isinstance(value, Real) for value in values):
            ids = np.array(values)
        elif all(isinstance(v, str) or (isinstance(v, Real) and v % 1 == 0) for v in values):
            return np.array(
                [v if isinstance(v, str) else str(int(v)) for v in values], dtype=object
            )
    if ids.dtype.kind not in "biuf" or not np.isfinite(ids).all():
        raise InputError("Task ids must be all strings or all whole numbers, with none missing.")
    if ids.dtype.kind != "f":
        return ids if ids.dtype == np.uint64 else ids.astype(np.int64)
    fractional = ids[ids != np.round(ids)]
    if len(fractional):
        raise InputError(
            f"The task column holds the fractional id {fractional[0]:g}; ids are strings or whole "
            "numbers. If a scaler touched the column, pass it through, or use standardize=True."
        )
    return ids.astype(np.int64)
