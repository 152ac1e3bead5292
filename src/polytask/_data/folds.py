"""Sharing rows out among folds, so that each gets its share of every task and class."""

from typing import Any

import numpy as np
from scipy import sparse

from polytask._data.containers import take_rows
from polytask._data.copies import first_copies
from polytask._data.labels import Targets, read_targets
from polytask._errors import InputError
from polytask._typing import Array, Matrix

NEVER_HELD_OUT = -1

# A single numeric target with more distinct values than this is not treated as classes.
_MAX_CLASSES = 50


def deal_groups(y: Array, sites: Array | None, groups: Any, n_splits: int, seed: int) -> Array:
    """Each row's fold, from the coded labels. Without groups, each row is one.

    Every site keeps a label in training, unless most labels could then never be held out.
    """
    known: Any = ~np.isnan(y)
    are_classes = bool((np.abs(y[known]) == 1).all())
    if are_classes and y.shape[1] > 2 and ((y > 0).sum(axis=1) == known.any(axis=1)).all():
        y, known = y.argmax(axis=1)[:, None].astype(str), known.any(axis=1, keepdims=True)
    for tasks in (sites, None):
        strata = Strata(Targets(y, known, np.arange(y.shape[1])), tasks, groups, are_classes)
        folds = strata.folds(n_splits, np.random.RandomState(seed))
        if tasks is None or (folds[known.any(axis=1)] == NEVER_HELD_OUT).mean() < 0.5:
            break
    return folds


def deal_rows(
    y: Array, sites: Array | None, X: Matrix, deviations: Array, n_splits: int, seed: int
) -> Array:
    """As `deal_groups`, with the rows put in an order of their own, and copies kept together."""
    random = np.random.default_rng(0)
    keys = X @ (random.random(X.shape[1]) / deviations)
    keys = keys if sites is None else keys + sites * (2 * np.ptp(keys) + 1)
    order = np.argsort(keys)
    # The keys of equal rows differ by rounding at most, and then the labels decide.
    ranks = np.r_[0, np.cumsum(np.diff(keys[order]) > 1e-14 * np.abs(keys).max())]
    order = order[np.lexsort((*y[order].T, ranks))]
    has_ties = ranks[-1] < len(y) - 1
    firsts = first_copies(X, y, 0 * ranks if sites is None else sites) if has_ties else None
    if firsts is None or len(np.unique(firsts)) < n_splits:
        firsts = np.arange(len(y))
    units = order[firsts[order] == order]
    folds = np.empty(len(y), dtype=np.intp)
    folds[units] = deal_groups(y[units], take_rows(sites, units), None, n_splits, seed)
    return folds[firsts]


class Strata:
    """The units that move together (groups, or else rows), and the labels in each."""

    def __init__(
        self, targets: Targets, task_ids: Array | None, groups: Any, by_class: bool
    ) -> None:
        n_rows, n_columns = targets.values.shape
        if task_ids is not None and len(task_ids) != n_rows:
            raise InputError(f"X and y have different numbers of rows: {len(task_ids)}, {n_rows}.")
        self.unit_of_row = np.arange(n_rows) if groups is None else group_numbers(groups, n_rows)
        rows, columns = np.nonzero(targets.known)
        self._unit = self.unit_of_row[rows]
        self._task = columns if task_ids is None else _numbers(task_ids)[rows] * n_columns + columns
        # If each fold had its share of a small site's positive rows, the training rows would give
        # away how many held-out rows are positive.
        by_class = by_class and task_ids is None
        label = _classes(targets, columns) if by_class else np.zeros_like(columns)
        self._stratum = _numbers(self._task * (label.max(initial=0) + 1) + label)
        self._size = np.bincount(self.unit_of_row, targets.known.any(axis=1))
        alike = len(rows) == n_columns * self._size.sum() and not label.any()
        self._one_stratum_a_unit = groups is None and (n_columns == 1 or alike)

    def partition(self, shares: Array, rng: np.random.RandomState) -> Array:
        """Each unit's part. A unit without a label is never held out."""
        part = np.full(len(self._size), NEVER_HELD_OUT)
        units = rng.permutation(np.flatnonzero(self._size))
        if len(units):
            assign = self._deal if self._one_stratum_a_unit else self._balance
            assign(part, units, shares / shares.sum())
        return part

    def folds(self, n_splits: int, rng: np.random.RandomState) -> Array:
        """Each row's fold. With too few units to hold out, there are fewer folds, or none."""
        part = self.partition(np.ones(n_splits), rng)
        for fold in range(n_splits):
            part[self.units_to_keep(part == fold)] = NEVER_HELD_OUT
        free = np.flatnonzero(part != NEVER_HELD_OUT)
        if len(free) <= n_splits:
            part[free] = np.argsort(np.argsort(part[free], kind="stable"))
        # A fold that those moves emptied takes a unit from the fullest, which strands no task.
        for fold in np.setdiff1d(np.arange(min(n_splits, len(free))), part):
            part[np.argmax(part == np.bincount(part[free]).argmax())] = fold
        return part[self.unit_of_row]

    def units_to_keep(self, held_out: Array) -> Array:
        """A unit of each task whose labels are all in held-out units."""
        stranded = np.bincount(self._task, ~held_out[self._unit]) == 0
        entries = np.flatnonzero(stranded[self._task])
        return self._unit[entries[np.unique(self._task[entries], return_index=True)[1]]]

    def _deal(self, part: Array, units: Array, shares: Array) -> None:
        """Sort by task and class, and deal in a pattern of which every stretch is in proportion."""
        stratum = np.zeros(len(part), dtype=np.intp)
        stratum[self._unit] = self._stratum
        turns = [(np.arange(int(len(units) * share) + 2) + 0.5) / share for share in shares]
        owner = np.repeat(np.arange(len(shares)), [len(turn) for turn in turns])
        pattern = owner[np.argsort(np.concatenate(turns).round(6), kind="stable")]
        part[units[np.argsort(stratum[units], kind="stable")]] = pattern[: len(units)]

    def _balance(self, part: Array, units: Array, shares: Array) -> None:
        """Rarest classes first, put each unit where its classes are furthest below their share."""
        counts = sparse.csr_array((np.ones(len(self._unit)), (self._unit, self._stratum)))
        totals = counts.sum(axis=0)
        rarest = np.full(len(part), np.inf)
        np.minimum.at(rarest, self._unit, totals[self._stratum])
        load, room = np.zeros((len(totals), len(shares))), shares * self._size.sum()
        for unit in units[np.lexsort((-self._size[units], rarest[units]))].tolist():
            own = slice(counts.indptr[unit], counts.indptr[unit + 1])
            strata, count = counts.indices[own], counts.data[own]
            weight = count / totals[strata] ** 2
            crowding = (weight @ load[strata] + weight @ count / 2) / shares
            crowding[room < min(0.5, room.max())] = np.inf
            part[unit] = chosen = crowding.argmin()
            load[strata, chosen] += count
            room[chosen] -= self._size[unit]


def _classes(targets: Targets, columns: Array) -> Array:
    """A number for the class of each known label; all 0 where the target is a measurement."""
    values = targets.values[targets.known]
    label = _numbers(values)
    if targets.values.shape[1] > 1:
        distinct = np.unique(columns * (label.max(initial=0) + 1) + label)
        are_classes = len(distinct) <= 2 * targets.values.shape[1]
    else:
        are_classes = label.max(initial=0) < _MAX_CLASSES or isinstance(values[0], str)
        are_classes &= values.dtype.kind != "f" or bool((values == values.round()).all())
    return label if are_classes else np.zeros_like(label)


def _numbers(values: Array) -> Array:
    keys = values.astype(str) if values.dtype == object else values
    return np.unique(keys, return_inverse=True)[1]


def group_numbers(groups: Any, n_rows: int) -> Array:
    given = read_targets(groups)
    if given.values.shape != (n_rows, 1) or not given.known.all():
        raise InputError(f"groups needs one value for each of {n_rows} rows, with none missing.")
    return _numbers(given.values[:, 0])


def hold_whole_tasks(groups: Array, row_task: Array) -> bool:
    """Whether no task has rows in two groups. Both are numbers, one a row."""
    return len(np.unique(np.c_[row_task, groups], axis=0)) == len(np.unique(row_task))
