"""X and the values that go with its rows, cut into matching partitions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
import pandas as pd
from dask.delayed import Delayed
from scipy import sparse

from polytask._data.dask import is_dask
from polytask._data.table import Columns, describe_columns
from polytask._errors import InputError

# Dask turns a column of booleans with blanks into text.
BOOLEANS = {"False": False, "True": True}


@dataclass(frozen=True, eq=False)
class _Split:
    parts: list[Any]
    lengths: tuple[int, ...] | None  # None until computed.
    divisions: tuple[Any, ...] | None = None  # Of a frame that knows them.

    def known_lengths(self) -> tuple[int, ...]:
        return self.lengths or dask.compute(*map(dask.delayed(count_rows), self.parts))

    def is_cut_like(self, other: "_Split") -> bool:
        """As far as is known without a pass over the data. Each partition checks again."""
        if self.lengths and other.lengths:
            return self.lengths == other.lengths
        if self.divisions and other.divisions:
            return self.divisions == other.divisions
        return not (self.lengths or other.lengths) and len(self.parts) == len(other.parts)


def count_rows(values: Any) -> int:
    return values.shape[0]


def whole_rows(X: Any) -> Any:
    """The same array or frame, with no row spread over several chunks."""
    if not isinstance(X, da.Array) or X.ndim != 2 or X.numblocks[1] == 1:
        return X
    return X.rechunk({1: -1} if np.isnan(X.shape[0]) else {0: "auto", 1: -1})


def partitions(values: Any) -> list[Delayed]:
    # Optimised apart, X and y would each get a copy of the tasks that read or generate both.
    parts = whole_rows(values).to_delayed(optimize_graph=False)
    return list(parts.ravel()) if isinstance(values, da.Array) else parts


def require_table(X: Any) -> None:
    if not is_dask(X):
        raise InputError(
            "X is in memory, but y or the weights are Dask collections. Call compute() on them, "
            "or make X a Dask array or frame too."
        )
    if isinstance(X, Delayed) or getattr(X, "ndim", None) != 2:
        raise InputError(f"X must be a Dask data frame or a 2D Dask array; got {X!r}.")


def read_columns(X: Any, task_column: str | int | None) -> Columns:
    """Without computing anything."""
    require_table(X)
    if isinstance(X, da.Array):
        return describe_columns(X.shape[1], None, task_column)
    named = all(isinstance(name, str) for name in X.columns)
    return describe_columns(len(X.columns), tuple(X.columns) if named else None, task_column)


def map_partitions(
    function: Callable[..., Any], X: Any, others: Mapping[str, Any]
) -> list[Delayed]:
    """`function(number, partition of X, the same rows of each of the others)`, for each partition.

    The others, given by name, may be Dask collections, values in memory, scalars or None.
    """
    arrays = [whole_rows(values) for values in (X, *others.values())]
    if not all(values is None or _is_chunked_like(values, arrays[0]) for values in arrays):
        apply = dask.delayed(function)
        return [apply(number, *part) for number, part in enumerate(_aligned(X, others))]
    # Dask fuses a blockwise step with those that make its input, so no chunk is ever stored.
    # That spares a worker about a third of its memory.
    numbers = da.arange(arrays[0].numblocks[0], chunks=1)
    indexed = [(a, None if a is None else "ij"[: a.ndim]) for a in (numbers, *arrays)]
    results = da.blockwise(
        partial(_numbered, function),
        "ij",
        *chain(*indexed),
        align_arrays=False,
        name=f"summarize-{uuid4().hex}",
        meta=np.empty((0, 0), object),
    )
    return list(results.to_delayed().ravel())


def _is_chunked_like(values: Any, X: Any) -> bool:
    return (
        isinstance(values, da.Array)
        and isinstance(X, da.Array)
        and values.ndim in (1, 2)
        and np.array_equal(values.chunks[0], X.chunks[0], equal_nan=True)
    )


def _numbered(function: Callable[..., Any], numbers: Any, *chunks: Any) -> Any:
    return function(int(numbers[0]), *chunks)


def _aligned(X: Any, others: Mapping[str, Any]) -> list[tuple[Any, ...]]:
    """For each partition of X: it, and the same rows of the others, by position."""
    rows = _split(X)
    columns = [rows.parts]
    for name, values in others.items():
        if values is None or np.isscalar(values):
            columns.append([values] * len(rows.parts))
            continue
        split = _split(values)
        if not rows.is_cut_like(split):
            rows = _Split(rows.parts, rows.known_lengths(), rows.divisions)
            split = _recut(name, split, rows.known_lengths())
        columns.append(split.parts)
    return list(zip(*columns, strict=True))


def _split(values: Any) -> _Split:
    if not is_dask(values):
        if sparse.issparse(values):
            values = values.tocsr()
        elif not hasattr(values, "shape"):
            numbers = np.asarray(values)
            values = np.array(values, dtype=object) if numbers.dtype.kind == "U" else numbers
        return _Split([values], (count_rows(values),))
    values = whole_rows(values)
    parts = partitions(values)
    if isinstance(values, da.Array):
        return _Split(parts, None if np.isnan(values.shape[0]) else values.chunks[0])
    return _Split(parts, None, values.divisions if values.known_divisions else None)


def _recut(name: str, split: _Split, lengths: tuple[int, ...]) -> _Split:
    ends, new_ends = np.cumsum(split.known_lengths()), np.cumsum(lengths)
    if ends[-1] != new_ends[-1]:
        raise InputError(
            f"X and {name} have inconsistent numbers of samples: "
            f"{new_ends[-1]} and {ends[-1]} rows."
        )
    starts, parts = np.append(0, ends[:-1]), []
    for start, end in zip(new_ends - lengths, new_ends, strict=True):
        pieces = [
            _rows_of(split.parts[i], max(start - starts[i], 0), end - starts[i])
            for i in np.flatnonzero(np.maximum(starts, start) < np.minimum(ends, end))
        ] or [_rows_of(split.parts[0], 0, 0)]
        parts.append(pieces[0] if len(pieces) == 1 else dask.delayed(joined)(*pieces))
    return _Split(parts, lengths)


def _rows_of(values: Any, start: int, stop: int) -> Any:
    if isinstance(values, Delayed):
        return dask.delayed(_rows_of)(values, start, stop)
    return getattr(values, "iloc", values)[int(start) : int(stop)]


def joined(*pieces: Any) -> Any:
    if len(pieces) == 1:
        return pieces[0]
    if sparse.issparse(pieces[0]):
        return sparse.vstack(pieces)
    return np.concatenate(pieces) if isinstance(pieces[0], np.ndarray) else pd.concat(pieces)
