"""A copy of its own rows for each task, where shared rows would stall the splitting.

Tasks that share rows also share each column's shift and step size. Neither suits them all if a
column is huge in the rows that some tasks label, and ordinary in those of the others.
"""

from dataclasses import replace

import numpy as np

from polytask._data.problem import MAX_GRAM_ENTRIES
from polytask._data.rows import Rows
from polytask._data.scaling import shift_features
from polytask._numerics.batched import row_dots
from polytask._numerics.design import Design
from polytask._numerics.losses import Loss
from polytask._penalized.data_term import Fit
from polytask._penalized.rounding import Rounding
from polytask._penalized.row_loss import RowLoss, Unpenalized
from polytask._penalized.scales import Scales
from polytask._typing import Array


def need_separating(rows: Rows) -> bool:
    """Whether a large column is far smaller within some task, and the copies fit in memory."""
    copies, size = np.count_nonzero(rows.weights) / rows.design.n_rows, rows.design.matrix.size
    if rows.weights.all() or copies * size > max(MAX_GRAM_ENTRIES, 2 * size):
        return False
    own = rows.column_squares / rows.task_weight[:, None]
    shared = (own + rows.x_mean**2).mean(axis=0)
    ordinary = Scales(own, reach=1.0).ordinary
    unfit = shared > 30 * np.maximum(own.min(axis=0), ordinary)
    # Such columns do little harm until they drown the others, as a word's odd burst does not.
    return bool(shared[unfit].sum() > 10 * np.minimum(shared, ordinary).sum())


class SeparateRows(RowLoss):
    """A wide problem's loss in the long layout. Its fits have the wide rows' intercepts."""

    def __init__(self, rows: Rows, loss: Loss, shifts: Array) -> None:
        tasks, at = np.nonzero(rows.weights.T)
        starts = np.searchsorted(tasks, np.arange(rows.design.n_tasks + 1))
        design = Design(rows.design.matrix[at], starts, 1, rows.design.threads)
        weights, y = rows.weights[at, tasks], rows.y[at, tasks]
        self._origin = np.zeros((design.n_tasks, design.n_features))
        if rows.centered:
            design, self._origin = shift_features(design, weights)
        super().__init__(replace(rows, design=design, weights=weights[:, None], y=y[:, None]), loss)
        # The digits that the shared shift took are not won back.
        self._rounding = Rounding.of_rows(rows, shifts, rows.task_weight / rows.divisors)

    def fit(self, coef: Array, scores: Array, free: Unpenalized) -> Fit:
        fit = super().fit(coef, scores, free)
        return replace(fit, intercept=fit.intercept - row_dots(coef, self._origin))
