"""Fewer columns for sparse rows, such as text, in which many features occur once or never.

The features that only one row has are multiples of one column, so a rotation turns them into that
column and blank ones. A penalty that no rotation changes keeps the blank ones' coefficients at 0.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from polytask._typing import Array

_LEAST_SAVING = 0.15  # Of the columns. Less does not repay the copy of the rows.


@dataclass(frozen=True, eq=False)
class MergedColumns:
    """Feature j enters column `targets[j]` times `factors[j]`; a column's factors have length 1."""

    targets: Array
    factors: Array
    count: int

    @classmethod
    def of(cls, matrix: sparse.csr_array, keep: Array) -> "MergedColumns | None":
        """None if little is saved. The features that `keep` marks stay as they are."""
        keep = keep | (np.bincount(matrix.indices, minlength=len(keep)) > 1)
        n_kept, most = int(keep.sum()), (1 - _LEAST_SAVING) * len(keep)
        if n_kept > most:
            return None
        entries = np.flatnonzero(~keep[matrix.indices] & (matrix.data != 0))
        features, values = matrix.indices[entries], matrix.data[entries]
        rows = np.searchsorted(matrix.indptr, entries, side="right")
        _, firsts, owners = np.unique(rows, return_index=True, return_inverse=True)
        if not 0 < n_kept + len(firsts) <= most:
            return None
        targets, factors = keep * (np.cumsum(keep) - 1), keep.astype(float)
        targets[features] = n_kept + owners
        factors[features] = values / np.hypot.reduceat(np.abs(values), firsts)[owners]
        return cls(targets, factors, n_kept + len(firsts))

    def merge(self, rows: Array | sparse.csr_array) -> Array | sparse.csr_array:
        d = len(self.targets)
        # Narrow indices, or the product would first widen those of the rows.
        layout = self.targets.astype(np.int32), np.arange(d + 1, dtype=np.int32)
        return rows @ sparse.csr_array((self.factors, *layout), shape=(d, self.count))

    def to_features(self, coef: Array) -> Array:
        whole = np.take(coef, self.targets, axis=1)
        whole *= self.factors
        return whole
