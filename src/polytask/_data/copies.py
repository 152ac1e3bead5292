"""Telling copies of a row from rows that are merely equal.

Copies agree perfectly, so a model that took them for independent rows would see no noise.
"""

from itertools import chain

import numpy as np
from pandas import factorize
from scipy import sparse

from polytask._typing import Array, Matrix

_ROWS_TO_JUDGE, _CELLS_AT_ONCE = 1000, 100_000


def first_copies(X: Matrix, y: Array, sites: Array, counts: Array | None = None) -> Array | None:
    """For each row, the first of its copies; None if there are none. `counts` repeat the rows."""
    same_x = _row_codes(np.c_[_row_codes(X), sites])
    repeated = np.bincount(same_x, counts) > 1
    if not repeated.any():
        return None
    same = _row_codes(np.c_[same_x, y])
    firsts = np.unique(same, return_index=True)[1]
    # Equal features with other outcomes, such as a school's for its pupils, are no copies.
    disagreeing = np.bincount(same_x[firsts])[repeated] > 1
    if disagreeing.mean() > 0.1 or _equal_by_chance(X[firsts[:_ROWS_TO_JUDGE]], len(firsts)):
        return None
    return firsts[same]


def _row_codes(X: Matrix) -> Array:
    """Equal rows get one number, counted from 0."""
    if not X.shape[1]:
        return np.zeros(X.shape[0], dtype=np.intp)
    if isinstance(X, np.ndarray):
        step = max(_CELLS_AT_ONCE // X.shape[1], 1)
        blocks = (np.ascontiguousarray(X[at : at + step]) for at in range(0, len(X), step))
        as_bytes = (own.view(f"V{own[0].nbytes}").ravel().tolist() for own in blocks)
        return factorize(np.fromiter(map(hash, chain.from_iterable(as_bytes)), np.int64))[0]
    rows = zip(*(np.split(part, X.indptr[1:-1]) for part in (X.indices, X.data)), strict=True)
    return factorize(np.array([hash((at.tobytes(), values.tobytes())) for at, values in rows]))[0]


def _equal_by_chance(X: Matrix, n_rows: int) -> bool:
    """Whether independent features with so few values would repeat a row among `n_rows`."""
    cells, (n, d) = sparse.coo_array(X), X.shape
    values, counts = np.unique(cells.col + 1j * cells.data, return_counts=True)
    zeros = n - np.bincount(cells.col, minlength=d)
    chances = (np.bincount(values.real.astype(int), counts**2, d) + zeros**2) / n**2
    return bool(n_rows**2 * chances.prod() > 0.1)
