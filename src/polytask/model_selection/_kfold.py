"""Sharing rows out among folds, so that each gets its share of every task and class."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_consistent_length, check_random_state

from polytask._data.labels import Targets, read_targets
from polytask._data.table import read_task_ids
from polytask._parameters import check_count, check_flag, counted
from polytask._typing import Array
from polytask.metrics._outcome import require_in_memory

Split = tuple[Array, Array]

NEVER_HELD_OUT = -1

# A single numeric target with more distinct values than this is not treated as classes.
_MAX_CLASSES = 50


class TaskKFold(BaseCrossValidator):
    """Shuffled folds that each get their share of every task and class.

    Every task keeps a labelled row in every training set, so the only row of a task is never held
    out. Nor is a row without a label, unless its group is: the rows of one group stay together.

    Parameters
    ----------
    n_splits : int, default=5
        The number of folds.
    task_column : str or int, optional
        In the long layout, the column of X with the task ids. `MultiTaskSearchCV` fills it in.
    random_state : int, RandomState or None, default=0
        Shuffles the rows.
    stratify : bool, default=True
        Whether each fold gets its share of every class, and not only of every task. In the long
        layout a small task's held-out rows then have the prevalence of its training rows, which
        flatters an intercept for each task. So use False there, unless the score only ranks the
        rows within each task, as "auc" does.
    """

    __metadata_request__split: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(
        self,
        n_splits: int = 5,
        *,
        task_column: str | int | None = None,
        random_state: Any = 0,
        stratify: bool = True,
    ) -> None:
        self.n_splits = n_splits
        self.task_column = task_column
        self.random_state = random_state
        self.stratify = stratify

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        """Yield the positions of the training and the held-out rows of each fold.

        Parameters
        ----------
        X : array, sparse matrix or frame
            Only its length and its task column are read.
        y : array or frame, optional
            NaN or None marks a label as unknown.
        groups : array of shape (n,), optional
            Rows with the same value stay in one fold.
        """
        require_in_memory("TaskKFold.split", X, y, groups)
        check_consistent_length(X, y)
        targets = read_targets(np.zeros(np.shape(X)[0]) if y is None else y)
        ids = None if self.task_column is None else read_task_ids(X, self.task_column)
        yield from task_folds(self, targets, ids, groups)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """The number of folds.

        Parameters
        ----------
        X, y, groups
            Not used; scikit-learn passes them.
        """
        return self.n_splits


def task_folds(cv: TaskKFold, targets: Targets, task_ids: Array | None, groups: Any) -> list[Split]:
    n_splits, n_rows = cv.n_splits, len(targets.values)
    check_count("n_splits", n_splits)
    check_flag("stratify", cv.stratify)
    if n_splits < 2:
        raise ValueError("Cross-validation needs at least 2 folds.")
    if n_splits > n_rows:
        # scikit-learn's checks look for "n_samples=".
        raise ValueError(f"Cannot make {n_splits} folds of so few rows (n_samples={n_rows}).")
    strata = Strata(targets, task_ids, groups, cv.stratify)
    part = strata.partition(np.ones(n_splits), check_random_state(cv.random_state))
    for fold in range(n_splits):
        part[strata.units_to_keep(part == fold)] = NEVER_HELD_OUT
    free = np.flatnonzero(part != NEVER_HELD_OUT)
    if len(free) < n_splits:
        raise ValueError(too_few_units(f"{n_splits} folds", len(free), groups))
    # A fold that those moves emptied takes a unit from the fullest, which strands no task.
    for fold in np.setdiff1d(np.arange(n_splits), part):
        part[np.argmax(part == np.bincount(part[free]).argmax())] = fold
    by_row = part[strata.unit_of_row]
    return [(np.flatnonzero(by_row != i), np.flatnonzero(by_row == i)) for i in range(n_splits)]


def too_few_units(wanted: str, available: int, groups: Any) -> str:
    units = counted(available, "labelled row" if groups is None else "labelled group")
    hint = (
        " If each task is one group, leave the groups out. Or, to test on new tasks, give a search "
        "a model with unseen='mean', or give compare holdout='tasks'."
    )
    return (
        f"Cannot make {wanted}: only {units} can be held out while every "
        f"task keeps a label to train on.{'' if groups is None else hint}"
    )


class Strata:
    """The units that move together (groups, or else rows), and the labels in each."""

    def __init__(
        self, targets: Targets, task_ids: Array | None, groups: Any, by_class: bool
    ) -> None:
        n_rows, n_columns = targets.values.shape
        if task_ids is not None and len(task_ids) != n_rows:
            raise ValueError(f"X and y have different numbers of rows: {len(task_ids)}, {n_rows}.")
        self.unit_of_row = np.arange(n_rows) if groups is None else group_numbers(groups, n_rows)
        rows, columns = np.nonzero(targets.known)
        self._unit = self.unit_of_row[rows]
        self._task = columns if task_ids is None else _numbers(task_ids)[rows]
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
        raise ValueError(f"groups needs one value for each of {n_rows} rows, with none missing.")
    return _numbers(given.values[:, 0])
