"""Shifting and scaling features, alike for dense and sparse rows."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from polytask._numerics.design import Design
from polytask._typing import Array

_BLOCK_ENTRIES = 2**15


def shift_features(design: Design, row_weight: Array) -> tuple[Design, Array]:
    """Centre, within each group, the features that are mostly non-zero; also give the shifts.

    Intercepts absorb any shift, and without large means no later sum cancels. The other features
    have a mean below their spread already, and leaving them keeps sparse data sparse. Rows of
    weight 0 are shifted too, but have no say.
    """
    matrix = design.matrix
    shares = row_weight / np.repeat(design.group_sums(row_weight), design.sizes)
    one_task = replace(design, group_tasks=1)
    if isinstance(matrix, np.ndarray):
        nonzero = matrix != 0
        filled = np.ones((design.n_groups, design.n_features))
        if not nonzero.all():
            filled = np.array([np.einsum("i,ij", shares[g], nonzero[g]) for g in design.groups()])
    else:
        pattern = ((matrix.data != 0).astype(float), matrix.indices, matrix.indptr)
        ones = replace(one_task, matrix=sparse.csr_array(pattern, matrix.shape))
        filled = ones.combine(shares[:, None])
    chosen = filled > 0.5 + 1e-9  # Rounding must not decide a tie.
    if not chosen.any():
        return design, np.zeros(chosen.shape)
    shifts = np.where(chosen, one_task.combine(shares[:, None]), 0.0)
    # A mean within rounding of a value is that value, so that a constant becomes exactly zero.
    weighted = np.flatnonzero(row_weight)
    first = matrix[weighted[np.searchsorted(weighted, design.starts[:-1])]]
    first = first if isinstance(first, np.ndarray) else first.toarray()
    shifts = np.where(np.abs(shifts - first) <= 1e-10 * np.abs(shifts), first, shifts)
    if isinstance(matrix, np.ndarray):
        by_row = design.by_row(shifts)
        spare = by_row if design.n_groups > 1 else None  # Already a new array of the full size.
        return replace(design, matrix=np.subtract(matrix, by_row, out=spare)), shifts
    groups = np.repeat(np.arange(design.n_groups), design.sizes)
    return replace(design, matrix=matrix - sparse.csr_array(shifts)[groups]), shifts


def standard_deviations(design: Design, row_weight: Array) -> Array:
    """Of each feature over all rows; 1 for a constant one."""
    matrix, shares = design.matrix, row_weight / row_weight.sum()
    if isinstance(matrix, np.ndarray):
        # About the heaviest row, so that a constant becomes exactly zero, and in blocks that stay
        # in the cache. That row is at most √n deviations from the mean, so few digits cancel.
        origin, sums = matrix[shares.argmax()], np.zeros((2, design.n_features))
        height = max(_BLOCK_ENTRIES // max(design.n_features, 1), 8)
        for start in range(0, design.n_rows, height):
            own, block = shares[start : start + height], matrix[start : start + height] - origin
            sums[0] += own @ block
            sums[1] += own @ np.square(block, out=block)
        variances = np.fmin(sums[1] - sums[0] ** 2, sums[1])  # Infinite if they overflow.
    else:
        pooled = Design(matrix, np.array([0, design.n_rows]), 1)
        matrix = shift_features(pooled, row_weight)[0].matrix
        variances = shares @ matrix**2 - (shares @ matrix) ** 2
    return np.sqrt(np.where(variances > 0, variances, 1.0))


def scale_features(design: Design, scale: Array, *, overwrite: bool = False) -> Design:
    if (scale == 1).all():
        return design
    if isinstance(design.matrix, np.ndarray):
        out = design.matrix if overwrite else None
        return replace(design, matrix=np.divide(design.matrix, scale, out=out))
    matrix = design.matrix.copy()
    matrix.data /= scale[matrix.indices]
    return replace(design, matrix=matrix)
