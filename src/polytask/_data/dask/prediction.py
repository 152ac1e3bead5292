"""A fitted model's methods, applied lazily to each partition."""

import copy
from functools import partial
from itertools import chain, islice
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted, validate_data

from polytask._data.dask import is_dask
from polytask._data.dask.partitions import count_rows, joined, partitions, require_table, whole_rows
from polytask._typing import Array


def map_rows(model: Any, method: str, X: Any) -> da.Array:
    """A Dask array with one chunk for each partition of X."""
    check_is_fitted(model)
    require_table(X)
    X = whole_rows(X)
    is_array = isinstance(X, da.Array)
    header = np.empty((1, X.shape[1])) if is_array else pd.DataFrame(columns=X.columns)
    validate_data(model, header, reset=False, skip_check_array=True)
    # A copy, so that a later fit or a new threshold does not change what is still to compute.
    function = getattr(copy.copy(model), method)
    empty = np.asarray(function(_any_row(model)))[:0]
    apply = dask.delayed(partial(_apply, function, empty), name=method)
    lengths = X.chunks[0] if is_array else [np.nan] * X.npartitions
    return da.concatenate(
        [
            da.from_delayed(apply(part), (length, *empty.shape[1:]), meta=empty)
            for part, length in zip(partitions(X), lengths, strict=True)
        ]
    )


def gather(*values: Any) -> tuple[Any, ...]:
    """Compute predictions, labels and weights together; values in memory pass through."""
    # Dask warns when arrays and frames are computed together, but not for their partitions.
    lazy = [partitions(value) if is_dask(value) else [value] for value in values]
    computed = iter(dask.compute(*chain(*lazy), traverse=False))
    return tuple(joined(*islice(computed, len(parts))) for parts in lazy)


def _apply(function: Any, empty: Array, X: Any) -> Array:
    return np.asarray(function(X)) if count_rows(X) else empty


def _any_row(model: Any) -> Any:
    """One row that the model accepts, to learn the shape and type of its output."""
    schema = model.__polytask_steps__().schema()
    columns = schema.columns
    row = np.zeros((1, columns.count), dtype=object)
    if columns.task_position is not None:
        row[0, columns.task_position] = schema.tasks.tolist()[0]
    return (
        row if columns.names is None else pd.DataFrame(row, columns=columns.names).infer_objects()
    )
