"""Mending a dual point beside very large columns.

Such a column multiplies the residuals' least errors into a slope that ruins the lower bound, long
after the model itself is right. A correction as small as those errors gives it the slope it should
have. Any residuals in the loss's domain give a true bound, so the correction need not be exact.
"""

from dataclasses import replace

import numpy as np

from polytask._data.rows import Rows
from polytask._numerics.losses import Loss
from polytask._typing import Array

_MOST_COLUMNS = 16  # The work grows with their square.


def with_slope(rows: Rows, loss: Loss, residuals: Array, slope: Array, is_large: Array) -> Array:
    """Nearby residuals that give this T x d slope where `is_large`, and suit the intercepts."""
    design, is_large = rows.design, np.broadcast_to(is_large, slope.shape)
    large = np.flatnonzero(is_large.any(axis=0))
    if len(large) > _MOST_COLUMNS:
        return residuals
    values = design.select_columns(large).matrix
    values = np.c_[
        values if isinstance(values, np.ndarray) else values.toarray(), np.ones(design.n_rows)
    ]
    design = replace(design, matrix=values)
    counts = np.c_[is_large[:, large], np.full(len(slope), rows.centered)]
    excess = design.combine(rows.loss_shares * residuals)
    excess[:, :-1] -= slope[:, large]
    # Each residual moves in proportion to its room, so those at an end of the domain stay there.
    size, (low, high) = np.abs(residuals), loss.domain
    room = np.minimum(np.minimum(size - low, high - size), 1.0) * (rows.loss_shares > 0)
    weights = rows.loss_shares * room
    gram = np.stack([design.combine(weights * column[:, None]) for column in values.T], axis=1)
    lengths = np.sqrt(np.einsum("tjj->tj", gram))
    units = np.divide(counts, lengths, out=np.zeros_like(lengths), where=lengths > 0)
    inverse = np.linalg.pinv(gram * units[:, None] * units[..., None], hermitian=True)
    move = design.scores(units * np.einsum("tij,tj->ti", inverse, units * excess))
    return loss.into_domain(residuals - room * move, rows.y)
