"""The containers that X comes in, reduced to three: a pandas frame, an array and a CSR array."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy import sparse
from sklearn.utils import _safe_indexing, check_array

from polytask._errors import InputError
from polytask._numerics.design import as_slice
from polytask._parameters import listed, named
from polytask._text import Names
from polytask._typing import Array, Matrix


def is_plain(X: Any) -> bool:
    """Whether it is a NumPy matrix of real numbers, which needs no conversion and no check."""
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.kind in "biuf"


def as_table(X: Any) -> Any:
    """An array only if it holds real numbers. The result may share memory with X."""
    if is_plain(X):  # Asking narwhals is slow.
        return X
    X = join_views(X)[0]
    if nw.dependencies.is_into_dataframe(X) and not isinstance(X, pd.DataFrame):
        columns = nw.from_native(X, eager_only=True).iter_columns()
        X = pd.DataFrame({column.name: _as_pandas(column) for column in columns})
    if isinstance(X, pd.DataFrame):
        if 0 in X.shape:
            raise InputError(f"X has {X.shape[0]} rows and {X.shape[1]} columns.")
        return X
    X = check_array(
        as_array(X) if isinstance(X, list | tuple) else X,
        accept_sparse="csr",
        dtype=None,
        ensure_all_finite=False,
        input_name="X",
    )
    if not sparse.issparse(X):
        return X if is_plain(X) else pd.DataFrame(X, copy=False)
    X = sparse.csr_array(X, dtype=float)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def as_array(values: Any) -> Array:
    array = np.asarray(values)
    # NumPy turns numbers beside text into text.
    return np.array(values, dtype=object) if array.dtype.kind == "U" else array


def _as_pandas(column: Any) -> Any:
    if isinstance(column.dtype, nw.Enum):
        return pd.Categorical(column.to_list(), categories=column.dtype.categories)
    if isinstance(column.dtype, nw.Categorical):
        return pd.Categorical(column.to_list())
    return column.to_numpy()


def join_views(X: Any, *by_row: Any) -> tuple[Any, ...]:
    """A dict or list of tables as one frame, whose columns are (view, name). Others pass through.

    The rows are in the order of the first view that has them all, or else sorted. `by_row`, such
    as y, are returned after X, and put in that order if they have an index of the same ids.
    """
    if isinstance(X, list | tuple) and X and len(getattr(X[0], "shape", ())) == 2:
        X = dict(enumerate(X))
    if not isinstance(X, Mapping) or sparse.issparse(X):
        return X, *by_row
    views = {name: _view(name, table) for name, table in X.items()}
    index, is_own = _joint_index(X, views)
    joined = pd.concat({name: view.reindex(index) for name, view in views.items()}, axis=1)

    def aligned(values: Any) -> Any:
        if isinstance(values, pd.Series | pd.DataFrame) and index.isin(values.index).any():
            if values.index.equals(index):
                return values
            is_renumbered = values.index.equals(pd.RangeIndex(len(index)))
            if is_renumbered and not index.isin(values.index).all():
                raise InputError(
                    "y, the weights or the groups are numbered from 0, but the views have other "
                    "ids. Give them the views' index or, if the order is the same, pass arrays."
                )
            return values.reindex(index)
        if not is_own and np.ndim(values):
            raise InputError(
                "No view has every row, so the order of the rows is not known. Give y, and any "
                "weights or groups, as pandas objects with the ids of the views as their index."
            )
        return values

    has_index = any(isinstance(table, pd.Series | pd.DataFrame) for table in X.values())
    return joined, *(map(aligned, by_row) if has_index else by_row)


def _view(name: Any, table: Any) -> pd.DataFrame:
    if isinstance(table, pd.Series):
        return table.to_frame(table.name or str(name))
    if not isinstance(table, pd.DataFrame):
        if len(getattr(table, "shape", ())) != 2:
            raise InputError(f"X is read as one table for each view, but {name!r} is no table.")
        table = as_frame(as_table(table))
    if any(isinstance(label, str) for label in table.columns):
        return table
    return table.add_prefix(f"{name}__x", axis=1)


def _joint_index(given: Mapping[Any, Any], views: dict[Any, pd.DataFrame]) -> tuple[pd.Index, bool]:
    """Also whether it is a view's own."""
    if not views:
        raise InputError("X has no view.")
    indexes = [view.index for view in views.values()]
    if all(index.equals(indexes[0]) for index in indexes):
        return indexes[0], True
    union = indexes[0].append(indexes[1:]).unique()
    for name, view in views.items():
        others = union[:0].append([other.index for other in views.values() if other is not view])
        if not isinstance(given[name], pd.Series | pd.DataFrame):
            fault = "has no index"
        elif view.index.has_duplicates:
            fault = f"repeats the ids {listed(view.index[view.index.duplicated()].unique())}"
        elif len(view) and len(others) and not view.index.isin(others).any():
            fault = "shares no id with the others"
        else:
            continue
        raise InputError(f"The views differ in their rows, and cannot be joined: {name!r} {fault}.")
    whole = [index for index in indexes if len(index) == len(union)]
    return (whole[0], True) if whole else (union.sort_values(), False)


def column_names(table: Any) -> tuple[str, ...] | None:
    """None if no label is text. A name that several views have becomes `view__name`."""
    if not isinstance(table, pd.DataFrame):
        return None
    labels = table.columns.tolist()
    if table.columns.nlevels == 2:
        uses = Counter(name for _, name in labels)
        return tuple(f"{view}__{name}" if uses[name] > 1 else str(name) for view, name in labels)
    return tuple(map(str, labels)) if any(isinstance(label, str) for label in labels) else None


def has_names(table: Any) -> bool:
    return hasattr(table, "columns") and infer_dtype(table.columns) == "string"


def by_name(frame: Any, names: Any) -> Any:
    """These columns in this order, found exactly or whatever their letter case and spacing."""
    given = column_names(frame) or ()
    if given == tuple(names):
        return frame
    index, own = Names(given), set(names)
    found = {name: index.find(name) for name in names}
    # Where a model has both "a" and "A", neither stands in for the other.
    absent = [name for name, at in found.items() if at is None or (at != name and at in own)]
    if absent:
        raise InputError(f"X lacks the model's {named('column', absent)}.")
    frame = frame.set_axis(given, axis=1)[list(found.values())]
    require_distinct(frame.columns)
    return frame.set_axis(names, axis=1)


def require_distinct(names: Any) -> None:
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise InputError(f"X has more than one column named {listed(repeated)}.")


def take_rows(data: Any, rows: Array | None) -> Any:
    """By position. Views are joined first; `join_views` also keeps y in step with them."""
    if data is None or rows is None:
        return data
    # scikit-learn takes longer to tell what the container is than a small array takes to copy.
    if isinstance(data, np.ndarray):
        return data[rows]
    data = join_views(data)[0]
    if sparse.issparse(data):
        return data.tocsr()[rows]
    is_indexable = hasattr(data, "shape") or isinstance(data, list | tuple)
    return _safe_indexing(data if is_indexable else np.asarray(data), rows)


def take_columns(table: Any, positions: Array) -> Any:
    """Of what `as_table` returns, by sorted positions."""
    if len(positions) == table.shape[1]:
        return table
    if isinstance(table, np.ndarray):  # Indexing would give a copy in column order.
        return np.take(table, positions, axis=1)
    return table[:, positions] if sparse.issparse(table) else table.iloc[:, as_slice(positions)]


def column_at(table: Any, position: int) -> pd.Series:
    if isinstance(table, pd.DataFrame):
        return table.iloc[:, position]
    column = table[:, [position]]
    return pd.Series((column.toarray() if sparse.issparse(column) else column).ravel())


def is_sparse(table: Any) -> bool:
    dtypes = getattr(table, "dtypes", ())
    return sparse.issparse(table) or any(isinstance(d, pd.SparseDtype) for d in dtypes)


def as_matrix(table: Any) -> Matrix:
    """A table of numbers as an array or, if any column is sparse, as CSR. A blank is NaN."""
    if not isinstance(table, pd.DataFrame):
        return table if sparse.issparse(table) else np.ascontiguousarray(table, float)
    if not is_sparse(table):
        return np.ascontiguousarray(table.to_numpy(dtype=float, na_value=np.nan))
    if any(getattr(dtype, "fill_value", 0) != 0 for dtype in table.dtypes):
        raise InputError("The sparse columns of X must have the fill value 0.")
    if set(table.dtypes) != {pd.SparseDtype(float, 0.0)}:
        table = table.astype(pd.SparseDtype(float, 0.0))
    return sparse.csr_array(table.sparse.to_coo())


def as_frame(table: Any, names: Any = None) -> pd.DataFrame:
    if not sparse.issparse(table):
        return pd.DataFrame(table, None, names)
    # pandas' conversion of a whole matrix may make the fill value NaN.
    by_column, one = sparse.csc_array(table), pd.arrays.SparseArray.from_spmatrix
    names = range(table.shape[1]) if names is None else names
    return pd.DataFrame({name: one(by_column[:, j : j + 1]) for j, name in enumerate(names)})
