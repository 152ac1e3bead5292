"""Columns of any container, returned in the same kind of container."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from polytask._data.containers import as_array
from polytask._typing import Array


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
