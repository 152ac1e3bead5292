"""Shifting and scaling features, alike for dense and sparse rows."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from polytask._numerics.design import Design
from polytask._typing import Array


def shift_features(design: Design, row_weight: Array) -> tuple[Design, Array]:
    """Centre, within each group, the features that are mostly non-zero; also give the shifts.

    Intercepts absorb any shift, and without large means no later sum cancels. The other features
    have a mean below their spread already, and leaving them keeps sparse data sparse.
    """
    matrix = design.matrix
    shares = row_weight[:, None] / design.by_row(design.group_sums(row_weight))
    one_task = replace(design, group_tasks=1)
    if isinstance(matrix, np.ndarray):
        nonzero = matrix != 0
        counts = np.array([nonzero[rows].sum(axis=0, dtype=np.uint32) for rows in design.groups()])
    else:
        counts = design.group_sums(matrix != 0).toarray()  # type: ignore[union-attr]
    chosen = 2 * counts > design.sizes[:, None]
    if not chosen.any():
        return design, np.zeros(chosen.shape)
    shifts = np.where(chosen, one_task.combine(shares), 0.0)
    # A mean within rounding of a value is that value, so that a constant becomes exactly zero.
    first = matrix[design.starts[:-1]]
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
    pooled = Design(design.matrix, np.array([0, design.n_rows]), 1)
    matrix = shift_features(pooled, row_weight)[0].matrix
    shares = row_weight / row_weight.sum()
    variances = shares @ matrix**2 - (shares @ matrix) ** 2
    return np.sqrt(np.where(variances > 0, variances, 1.0))


def scale_features(design: Design, scale: Array) -> Design:
    if isinstance(design.matrix, np.ndarray):
        return replace(design, matrix=design.matrix / scale)
    matrix = design.matrix.copy()
    matrix.data /= scale[matrix.indices]
    return replace(design, matrix=matrix)
