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

from polytask._data.containers import by_name
from polytask._data.dask import is_dask
from polytask._data.dask.partitions import (
    BOOLEANS,
    count_rows,
    joined,
    partitions,
    require_table,
    whole_rows,
)
from polytask._typing import Array


def map_rows(model: Any, method: str, X: Any) -> da.Array:
    """A Dask array with one chunk for each partition of X."""
    check_is_fitted(model)
    require_table(X)
    X = whole_rows(X)
    is_array = isinstance(X, da.Array)
    if is_array or not hasattr(model, "feature_names_in_"):
        validate_data(model, np.empty((1, X.shape[1])), reset=False, skip_check_array=True)
    else:
        by_name(pd.DataFrame(columns=X.columns), model.feature_names_in_)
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
    """Compute labels, predictions and weights together; values in memory pass through."""
    # Dask warns when arrays and frames are computed together, but not for their partitions.
    lazy = [partitions(value) if is_dask(value) else [value] for value in values]
    computed = iter(dask.compute(*chain(*lazy), traverse=False))
    labels, predicted, weights = (joined(*islice(computed, len(parts))) for parts in lazy)
    if predicted.dtype == bool and isinstance(labels, pd.Series | pd.DataFrame):
        labels = labels.astype(object).map(lambda label: BOOLEANS.get(label, label))
    return labels, predicted, weights


def _apply(function: Any, empty: Array, X: Any) -> Array:
    return np.asarray(function(X)) if count_rows(X) else empty


def _any_row(model: Any) -> Any:
    """One row that the model accepts, to learn the shape and type of its output."""
    schema = model.__polytask_steps__().schema()
    columns = schema.columns
    row = np.zeros((1, columns.count), dtype=object)
    row[0, list(columns.kinds)] = None
    row[0, [at for at, kind in columns.kinds.items() if kind == "amounts"]] = 1.0
    if columns.task_position is not None:
        row[0, columns.task_position] = schema.sites.tolist()[0]
    return pd.DataFrame(row, columns=columns.names).infer_objects()
