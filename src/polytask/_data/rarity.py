"""What few rows would set, and how to keep it without their values."""

import numpy as np
from scipy import sparse

from polytask._state import FEWEST_ROWS
from polytask._typing import Array, Matrix

_HEAD_ROWS = 64


def set_by_few(matrix: Matrix) -> tuple[Array, Array]:
    """The columns in which fewer than five rows depart from the usual value, and those values.

    Blanks do not count, and at least five rows must have the usual value.
    """
    n, d = matrix.shape
    usual, is_open = np.zeros(d), np.ones(d, dtype=bool)
    if isinstance(matrix, np.ndarray):
        head = np.sort(matrix[:_HEAD_ROWS], axis=0)
        usual = head[(head == head).sum(axis=0) // 2, np.arange(d)]
        is_open = (np.abs(head - usual) > 0).sum(axis=0) < FEWEST_ROWS  # It spares most a pass.
        moves = np.abs(matrix[:, is_open] - usual[is_open])
        departing, agreeing = (moves > 0).sum(axis=0), (moves == 0).sum(axis=0)
    else:
        matrix = sparse.csr_array(matrix)
        departing = np.bincount(matrix.indices[np.abs(matrix.data) > 0], minlength=d)
        agreeing = n - np.bincount(matrix.indices[matrix.data != 0], minlength=d)
    is_rare = (departing > 0) & (departing < FEWEST_ROWS) & (agreeing >= FEWEST_ROWS)
    columns = np.flatnonzero(is_open)[is_rare]
    return columns, usual[columns]


def coarse(values: Array, steps: int = 1) -> Array:
    """Rounded on a log scale, with that many steps from one power of two to the next."""
    with np.errstate(divide="ignore"):
        return np.sign(values) * 2 ** (np.rint(steps * np.log2(np.abs(values))) / steps)
