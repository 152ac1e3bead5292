"""A transformer's result, with the task column, in the container that X came in."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from polytask._data.containers import as_array, as_frame, join_views
from polytask._typing import Array, Matrix


def like(original: Any, table: Any) -> Any:
    """The table in the container of `original`, but a pandas frame if that was a dense array."""
    original = join_views(original)[0]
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


def keep_columns(values: Any, keep: Array) -> Any:
    positions = np.flatnonzero(keep)
    if nw.dependencies.is_into_dataframe(values):
        return nw.from_native(values, eager_only=True)[:, positions].to_native()
    return (values.tocsr() if sparse.issparse(values) else as_array(values))[:, positions]


def zero_columns(X: Any, keep: Array) -> Any:
    """A copy with zeros in the columns where `keep` is false."""
    if nw.dependencies.is_into_dataframe(X):
        frame = nw.from_native(X, eager_only=True)
        zeros = [frame[:, j] * 0.0 for j in np.flatnonzero(~keep).tolist()]
        return frame.with_columns(*zeros).to_native()
    if sparse.issparse(X):
        X = X.tocsr(copy=True)
        X.data[~keep[X.indices]] = 0
        X.eliminate_zeros()
        return X
    X = as_array(X).copy()
    X[:, ~keep] = 0
    return X
