"""Which of a task's own slopes would spell out its rows.

Such a slope is a sum over the task's rows, with one number for each row that sets its column. So
equal slopes list what one patient alone has in a task, and many exact sums over few rows can be
solved for all of those rows. A row sets a discrete column if it departs from the usual value.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from polytask._data.rarity import FEWEST_SETTING, LIST_LENGTH, some_rows
from polytask._numerics.design import dense
from polytask._typing import Array, Matrix

NOT_HIDDEN = -1
# A column is discrete if this share of its rows have its median, which is then its usual value.
_USUAL_SHARE = 1 / 3


@dataclass(frozen=True, eq=False)
class Concealment:
    """A task has a list if the same one or two of its rows alone set three or more columns."""

    sizes: Array  # T: the rows of each task, or 0 if they were not looked at.
    is_rounded: Array  # T: the tasks with a list, or with over twice as many sums as rows.
    # T x d. A task with a list gets no slope of its own along a column that fewer than three of
    # its rows set. Those have their number of rows here, and the others `NOT_HIDDEN`.
    hidden_rows: Array

    @classmethod
    def none(cls, n_tasks: int, d: int) -> "Concealment":
        hidden_rows = np.full((n_tasks, d), NOT_HIDDEN, dtype=np.int8)
        return cls(np.zeros(n_tasks, dtype=int), np.zeros(n_tasks, dtype=bool), hidden_rows)

    @property
    def is_listed(self) -> Array:
        return self.hidden_rows.max(axis=1) != NOT_HIDDEN

    def take(self, tasks: Array) -> "Concealment":
        return Concealment(self.sizes[tasks], self.is_rounded[tasks], self.hidden_rows[tasks])

    def for_tasks(self, n_tasks: int) -> "Concealment":
        """The classes of a target have the same rows."""
        return self.take(np.arange(n_tasks) * len(self.sizes) // n_tasks)


def usual_values(matrix: Matrix) -> Array:
    """NaN for a column that is not discrete. Blanks do not count."""
    n, d = matrix.shape
    if isinstance(matrix, np.ndarray):  # A look at some rows spares most columns a sort.
        some = np.sort(matrix[some_rows(n)], axis=0)
        has_ties = 8 * (some[1:] == some[:-1]).sum(axis=0) > len(some)
        usual, is_open = np.full(d, np.nan), has_ties | np.isnan(some[len(some) // 2])
    else:
        usual, is_open = np.zeros(d), 2 * np.bincount(matrix.indices, minlength=d) >= n
    ordered = np.sort(dense(matrix[:, is_open]).T)
    known = (~np.isnan(ordered)).sum(axis=1)
    medians = ordered[np.arange(len(known)), (known - 1) // 2]
    ties = (ordered == medians[:, None]).sum(axis=1)
    usual[is_open] = np.where(ties >= np.maximum(_USUAL_SHARE * known, 2), medians, np.nan)
    return usual


def from_rows(
    matrix: Matrix, usual: Array, rows: Array, tasks: Array, totals: Array
) -> Concealment:
    """These rows of the matrix are labelled for these tasks. `totals` count earlier rows too."""
    (n, d), columns, n_tasks = matrix.shape, np.flatnonzero(~np.isnan(usual)), len(totals)
    sizes = np.bincount(tasks, minlength=n_tasks)
    if len(columns) < LIST_LENGTH:
        return replace(Concealment.none(n_tasks, d), sizes=sizes)
    members = sparse.csr_array((np.ones(len(rows)), (tasks, rows)), (n_tasks, n))
    values = usual[columns]
    if not isinstance(matrix, np.ndarray):
        values = sparse.csr_array(np.ones((n, 1))) @ sparse.csr_array(values[None])
    sets = abs(matrix[:, columns] - values) > 0
    counts = dense(members @ sets)
    is_rare = (counts > 0) & (counts < FEWEST_SETTING)
    is_listed = _may_list(is_rare, totals)
    if is_listed.any():  # Columns that the same rows set have the same sum of any numbers.
        marks = members[is_listed] * np.random.default_rng(0).integers(2**40, size=n)
        sums = np.sort(np.where(is_rare[is_listed], dense(marks.tocsr() @ sets), np.nan))
        is_listed[is_listed] = (sums[:, LIST_LENGTH - 1 :] == sums[:, : 1 - LIST_LENGTH]).any(1)
    return _concealment(counts, sizes, is_listed, columns, d)


def from_sums(
    sizes: Array, weights: Array, means: Array, products: Array, is_used: Array
) -> Concealment:
    """Each task's rows, weight, means and centred products. They show only columns of 0 and 1."""
    squares = np.einsum("tii->ti", products)
    is_bit = np.isclose(squares, weights[:, None] * means * (1 - means)).all(axis=0)
    columns = np.flatnonzero(is_bit & is_used)
    is_flipped = weights @ means[:, columns] > weights.sum() / 2  # The usual value is 1.
    shares = np.abs(means[:, columns] - is_flipped)
    counts = np.maximum(np.rint(sizes[:, None] * shares), sizes[:, None] * shares > 1e-6)
    is_rare = (counts > 0) & (counts < FEWEST_SETTING)
    is_listed = _may_list(is_rare, sizes)
    for task in np.flatnonzero(is_listed):
        at = is_rare[task]
        signs, own = 1 - 2 * is_flipped[at], shares[task, at]
        covariance = products[task][np.ix_(columns[at], columns[at])] / weights[task]
        both = covariance * np.outer(signs, signs) + np.outer(own, own)  # The share that sets both.
        is_within = np.isclose(both, own, rtol=1e-6, atol=0)
        is_listed[task] = ((is_within & is_within.T).sum(axis=0) >= LIST_LENGTH).any()
    return _concealment(counts, sizes, is_listed, columns, len(is_used))


def _may_list(is_rare: Array, totals: Array) -> Array:
    """A task of one row has no slopes of its own at all."""
    return (is_rare.sum(axis=1) >= LIST_LENGTH) & (totals > 1)


def _concealment(
    counts: Array, sizes: Array, is_listed: Array, columns: Array, d: int
) -> Concealment:
    """From each task's counts of the rows that set these columns."""
    others, rows = sizes[:, None] - counts, Concealment.none(len(sizes), d).hidden_rows
    is_solvable = np.count_nonzero(counts * others, axis=1) > 2 * sizes
    # A column that no row sets is hidden too, or the hidden ones would themselves be the list.
    fewer = np.where(others > 0, np.minimum(counts, others), counts)[is_listed]
    rows[np.ix_(is_listed, columns)] = np.where(fewer < FEWEST_SETTING, fewer, NOT_HIDDEN)
    return Concealment(sizes, is_listed | is_solvable, rows)
