"""What few rows would set, and how to keep it without their values."""

import numpy as np
from scipy import sparse

from polytask._state import FEWEST_ROWS
from polytask._typing import Array, Matrix

# So many columns are a list of what a row has, if fewer than that many rows set each.
LIST_LENGTH, FEWEST_SETTING = 3, 3


def some_rows(n: int) -> slice:
    """A few hundred at most, from all over the table."""
    return slice(None, None, max(n // 128, 1))


def set_by_few(matrix: Matrix) -> tuple[Array, Array]:
    """The columns in which fewer than five rows depart from the usual value, and those values.

    Blanks do not count, and at least five rows must have the usual value.
    """
    n, d = matrix.shape
    usual, is_open = np.zeros(d), np.ones(d, dtype=bool)
    if n <= FEWEST_ROWS:
        return np.zeros(0, dtype=int), usual[:0]
    if isinstance(matrix, np.ndarray):
        is_open, usual = may_be_rare(matrix[some_rows(n)])
        moves = np.abs(matrix[:, is_open] - usual[is_open])
        departing, agreeing = (moves > 0).sum(axis=0), (moves == 0).sum(axis=0)
    else:
        matrix = sparse.csr_array(matrix)
        departing = np.bincount(matrix.indices[np.abs(matrix.data) > 0], minlength=d)
        agreeing = n - np.bincount(matrix.indices[matrix.data != 0], minlength=d)
        if (is_full := agreeing < FEWEST_ROWS).any():  # Their usual value is not 0.
            at, values = set_by_few(matrix[:, is_full].toarray())
            at = np.flatnonzero(is_full)[at]
            departing[at], agreeing[at], usual[at] = 1, n - 1, values
    is_rare = (departing > 0) & (departing < FEWEST_ROWS) & (agreeing >= FEWEST_ROWS)
    columns = np.flatnonzero(is_open)[is_rare]
    return columns, usual[columns]


def rare_amounts(matrix: Matrix) -> tuple[Array, Array]:
    """Those that are not of 0 and 1, whose means and scales tell no more than a count."""
    columns, usual = set_by_few(matrix)
    if not len(columns):
        return columns, usual
    own = matrix[:, columns]
    ones, outside = ((own == 1).sum(axis=0), (own < 0).sum(axis=0) + (own > 1).sum(axis=0))
    is_amount = np.ravel((ones == 0) | (outside > 0))
    return columns[is_amount], usual[is_amount]


def private_columns(matrix: Matrix) -> Array:
    """Those that only one or two rows set, where such a row sets three or more rare columns.

    A shrunk coefficient is a sum with one number for each row that sets its column. So equal
    coefficients would list a patient's own mutations, and sums of two those that a pair shares.
    """
    columns, usual = set_by_few(matrix)
    if len(columns) < LIST_LENGTH:
        return columns[:0]
    usual_rows = sparse.kron(np.ones((matrix.shape[0], 1)), sparse.csr_array(usual[None]), "csr")
    departs = abs(sparse.csr_array(matrix[:, columns]) - usual_rows) > 0
    is_linked = departs[departs.sum(axis=1) >= LIST_LENGTH].sum(axis=0) > 0
    return columns[is_linked & (departs.sum(axis=0) < FEWEST_SETTING)]


def zero_but(matrix: Matrix, is_used: Array) -> Matrix:
    """A copy in which the other columns are zero, so that every model takes them for constant."""
    if isinstance(matrix, np.ndarray):
        return matrix * is_used
    matrix = matrix.copy()
    matrix.data *= is_used[matrix.indices]
    matrix.eliminate_zeros()
    return matrix


def may_be_rare(rows: Array) -> tuple[Array, Array]:
    """A look at `some_rows`, which spares most columns a pass. Also their usual values."""
    head = np.sort(rows[: 3 * FEWEST_ROWS], axis=0)
    usual = head[(head == head).sum(axis=0) // 2, np.arange(head.shape[1])]
    return ((rows > usual) | (rows < usual)).sum(axis=0) < FEWEST_ROWS, usual


def looks_rare(
    means: Array, variances: Array, n_rows: float, fewest: int = FEWEST_ROWS, filled: float = 1e-6
) -> Array:
    """What moments can tell of `set_by_few`: a rare 0 or 1, or a single row that is not 0.

    Up to the share `filled` of a column of 0 and 1 may have been blanks.
    """
    is_lone = np.isclose(n_rows * means**2, means**2 + variances, rtol=1e-6, atol=0)
    is_indicator = np.isclose(variances, means * (1 - means), rtol=filled, atol=0)
    is_few = n_rows * np.minimum(means, 1 - means) < fewest - 0.5
    return (variances > 0) & (is_lone | (is_few & is_indicator))


def coarse(values: Array, steps: int = 1, whole: np.ufunc = np.rint) -> Array:
    """Rounded on a log scale, with that many steps from one power of two to the next."""
    with np.errstate(divide="ignore"):
        return np.sign(values) * 2 ** (whole(steps * np.log2(np.abs(values))) / steps)
