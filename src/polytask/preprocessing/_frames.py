"""A table taken apart into a matrix and a task column, and put together again.

Here a table is a pandas frame or a CSR array.
"""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from polytask._typing import Array, Matrix


def as_table(X: Any) -> Any:
    """A frame of any library as a pandas frame, an array as a frame, and a sparse matrix as CSR."""
    if isinstance(X, pd.DataFrame):
        return X
    if nw.dependencies.is_into_dataframe(X):
        columns = nw.from_native(X, eager_only=True).iter_columns()
        return pd.DataFrame({column.name: _as_pandas(column) for column in columns})
    if isinstance(X, list | tuple):
        X = np.array(X, dtype=object)  # Else NumPy turns numbers beside text into text.
    X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False, input_name="X")
    if not sparse.issparse(X):
        return pd.DataFrame(X, copy=False)
    X = sparse.csr_array(X, dtype=float, copy=True)
    X.sum_duplicates()
    return X


def _as_pandas(column: Any) -> Any:
    if isinstance(column.dtype, nw.Enum):
        return pd.Categorical(column.to_list(), categories=column.dtype.categories)
    if isinstance(column.dtype, nw.Categorical):
        return pd.Categorical(column.to_list())
    if column.dtype == nw.String:
        return pd.array(column.to_list(), dtype="string")
    return column.to_numpy()


def like(original: Any, table: Any) -> Any:
    """The table in the container of `original`, but a pandas frame if that was a dense array."""
    if sparse.issparse(original):
        return sparse.csr_matrix(table) if sparse.isspmatrix(original) else table
    if isinstance(original, pd.DataFrame):
        return table.set_axis(original.index)
    if not nw.dependencies.is_into_dataframe(original):
        return table
    library = nw.get_native_namespace(nw.from_native(original, eager_only=True))

    def column(name: str, values: pd.Series) -> Any:
        if values.dtype.kind in "biuf":
            return nw.new_series(name, values.to_numpy(), backend=library)
        # Whole task ids may stand beside a new one in words.
        is_mixed = pd.api.types.infer_dtype(values) == "mixed-integer"
        return nw.new_series(
            name, values.tolist(), nw.Object if is_mixed else None, backend=library
        )

    first, *others = (column(str(name), values) for name, values in table.items())
    return first.to_frame().with_columns(*others).to_native()


def split_task(table: Any, position: int | None) -> tuple[Any, Array | None]:
    """The other columns, and the task ids."""
    if position is None:
        return table, None
    others = np.delete(np.arange(table.shape[1]), position)
    if sparse.issparse(table):
        return table[:, others], table[:, [position]].toarray().ravel()
    return table.iloc[:, others], table.iloc[:, position].to_numpy()


def is_sparse(table: Any) -> bool:
    return sparse.issparse(table) or any(isinstance(d, pd.SparseDtype) for d in table.dtypes)


def as_matrix(table: Any) -> Matrix:
    """A table of numbers as an array or, if any column is sparse, as CSR. A blank is NaN."""
    if sparse.issparse(table):
        return table
    if not is_sparse(table):
        return table.to_numpy(dtype=float, na_value=np.nan)
    if any(getattr(dtype, "fill_value", 0) != 0 for dtype in table.dtypes):
        raise ValueError("The sparse columns of X must have the fill value 0.")
    return sparse.csr_array(table.astype(pd.SparseDtype(float, 0.0)).sparse.to_coo())


def as_frame(matrix: Matrix, names: Any) -> pd.DataFrame:
    return (
        sparse_frame(matrix, names)
        if sparse.issparse(matrix)
        else pd.DataFrame(matrix, None, names)
    )


def sparse_frame(matrix: Any, names: Any) -> pd.DataFrame:
    """Columns whose fill value is 0; pandas' conversion of a whole matrix may make it NaN."""
    by_column = sparse.csc_array(matrix)
    return pd.DataFrame(
        {
            name: pd.arrays.SparseArray.from_spmatrix(by_column[:, j : j + 1])
            for j, name in enumerate(names)
        }
    )


def joined(matrix: Matrix, ids: Array | None, position: int | None, names: Any) -> Any:
    """The matrix with the ids at `position`: a frame with these names, or CSR if there are none."""
    if names is None:
        if ids is None:
            return matrix
        column = sparse.csr_array(ids.astype(float)[:, None])
        return sparse.hstack([matrix[:, :position], column, matrix[:, position:]], format="csr")
    if ids is None or position is None:
        return as_frame(matrix, names)
    frame = as_frame(matrix, [*names[:position], *names[position + 1 :]])
    task = pd.Series(ids, name=names[position])
    return pd.concat([frame.iloc[:, :position], task, frame.iloc[:, position:]], axis=1)
