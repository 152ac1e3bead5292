"""What few rows would set, and how to keep it without their values."""

import numpy as np
from scipy import sparse

from polytask._state import FEWEST_ROWS
from polytask._typing import Array, Matrix

HEAD_ROWS = 64


def set_by_few(matrix: Matrix) -> tuple[Array, Array]:
    """The columns in which fewer than five rows depart from the usual value, and those values.

    Blanks do not count, and at least five rows must have the usual value.
    """
    n, d = matrix.shape
    usual, is_open = np.zeros(d), np.ones(d, dtype=bool)
    if isinstance(matrix, np.ndarray):
        is_open, usual = may_be_rare(matrix[:HEAD_ROWS])
        moves = np.abs(matrix[:, is_open] - usual[is_open])
        departing, agreeing = (moves > 0).sum(axis=0), (moves == 0).sum(axis=0)
    else:
        matrix = sparse.csr_array(matrix)
        departing = np.bincount(matrix.indices[np.abs(matrix.data) > 0], minlength=d)
        agreeing = n - np.bincount(matrix.indices[matrix.data != 0], minlength=d)
    is_rare = (departing > 0) & (departing < FEWEST_ROWS) & (agreeing >= FEWEST_ROWS)
    columns = np.flatnonzero(is_open)[is_rare]
    return columns, usual[columns]


def may_be_rare(head: Array) -> tuple[Array, Array]:
    """A look at the first rows, which spares most columns a pass. Also their usual values."""
    usual = np.sort(head, axis=0)[(head == head).sum(axis=0) // 2, np.arange(head.shape[1])]
    return (np.abs(head - usual) > 0).sum(axis=0) < FEWEST_ROWS, usual


def is_indicator(means: Array, variances: Array) -> Array:
    """Whether these are the moments of a column of 0 and 1, in which a few blanks may be filled."""
    expected = means * (1 - means)
    return (variances > expected / 2) & (variances < expected * (1 + 1e-6))


def looks_rare(means: Array, variances: Array, n_rows: float) -> Array:
    """What moments can tell of `set_by_few`: a rare 0 or 1, or a single row that is not 0."""
    is_lone = np.isclose(n_rows * means**2, means**2 + variances, rtol=1e-6, atol=0)
    is_few = n_rows * np.minimum(means, 1 - means) < FEWEST_ROWS - 0.5
    return (variances > 0) & (is_lone | (is_few & is_indicator(means, variances)))


def coarse(values: Array, steps: int = 1) -> Array:
    """Rounded on a log scale, with that many steps from one power of two to the next."""
    with np.errstate(divide="ignore"):
        return np.sign(values) * 2 ** (np.rint(steps * np.log2(np.abs(values))) / steps)
