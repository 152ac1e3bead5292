"""Rows and columns of any container, returned in the same kind of container."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from polytask._typing import Array


def take(values: Any, keep: Array, axis: int = 0) -> Any:
    """The rows or columns where `keep` is true."""
    if values is None:
        return None
    positions = np.flatnonzero(keep)
    index: Any = (slice(None), positions) if axis else positions
    native = nw.from_native(values, allow_series=True, pass_through=True)
    if isinstance(native, nw.DataFrame | nw.Series):
        return native[index].to_native()
    return (values.tocsr() if sparse.issparse(values) else _as_array(values))[index]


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
    X = _as_array(X).copy()
    X[:, ~keep] = 0
    return X


def _as_array(values: Any) -> Array:
    array = np.asarray(values)
    if array.dtype.kind == "U" and not isinstance(values, np.ndarray):
        return np.array(values, dtype=object)  # Else numbers beside text would become text.
    return array
