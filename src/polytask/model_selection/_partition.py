"""Sharing rows out among parts, so that each part gets its share of every task and class."""

from typing import Any

import numpy as np
from scipy import sparse

from polytask._data.labels import Targets, read_targets
from polytask._typing import Array

NEVER_HELD_OUT = -1

# A single numeric target with more distinct values than this is not treated as classes.
_MAX_CLASSES = 50


class Strata:
    """The units that move together (groups, or else rows), and the labels in each."""

    def __init__(self, targets: Targets, task_ids: Array | None, groups: Any) -> None:
        n_rows, n_columns = targets.values.shape
        if task_ids is not None and len(task_ids) != n_rows:
            raise ValueError(f"X and y have different numbers of rows: {len(task_ids)}, {n_rows}.")
        self.unit_of_row = np.arange(n_rows) if groups is None else _group_numbers(groups, n_rows)
        rows, columns = np.nonzero(targets.known)
        self._unit = self.unit_of_row[rows]
        self._task = columns if task_ids is None else _numbers(task_ids)[rows]
        label = _classes(targets, columns)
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


def _group_numbers(groups: Any, n_rows: int) -> Array:
    given = read_targets(groups)
    if given.values.shape != (n_rows, 1) or not given.known.all():
        raise ValueError(f"groups needs one value for each of {n_rows} rows, with none missing.")
    return _numbers(given.values[:, 0])
