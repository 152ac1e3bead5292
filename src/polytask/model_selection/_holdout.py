"""One data set of a comparison, and its random splits into training and test rows."""

import math
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.utils import check_consistent_length

from polytask._data.containers import take_rows
from polytask._data.copies import first_copies
from polytask._data.dataset import Dataset
from polytask._data.folds import NEVER_HELD_OUT, Strata, group_numbers
from polytask._data.labels import learn_coding, read_targets
from polytask._data.table import learn_table, read_task_ids
from polytask._errors import InputError
from polytask._numerics.jobs import Shared
from polytask._parameters import check_choice, check_number, counted
from polytask._state import FEWEST_ROWS
from polytask._typing import Array
from polytask.metrics._outcome import require_in_memory, truth_of
from polytask.metrics._truth import Truth
from polytask.model_selection._kfold import too_few_units

# The roles of rows in a split.
LABELED, UNLABELED, VALIDATION, TEST = range(4)


class Holdout(Shared):
    """`cv`, `train_size` and `holdout` are those of `compare`."""

    def __init__(
        self, data: Dataset, task_column: Any, cv: Any, train_size: float, holdout: str
    ) -> None:
        check_choice("holdout", holdout, ("rows", "tasks"))
        self.X, self.y, groups = data.X, data.y, data.groups
        self.task_column, self.by_task = task_column, holdout == "tasks"
        self.targets = read_targets(self.y)
        self.has_label = self.targets.known.sum(axis=1) > 0
        self.groups = None if groups is None else group_numbers(groups, len(self.has_label))
        self._shares = _shares(cv, train_size, int(self.has_label.sum()))
        self._ids = read_task_ids(self.X, task_column)
        if self.by_task:
            if self._ids is None:
                raise InputError("holdout='tasks' needs the long layout: give a task_column.")
            self.groups = _whole_tasks(self._ids, self.groups)
        elif self.groups is None:
            self.groups = self._copies()

    @property
    def n_tasks(self) -> int:
        """The columns of y, times the distinct ids. Classes do not count."""
        n_sites = 1 if self._ids is None else len(np.unique(self._ids))
        return self.targets.values.shape[1] * n_sites

    def truth(self, classify: bool) -> Truth:
        coding = learn_coding(self.targets, classify=classify)
        return truth_of(self.targets, coding, self._ids, None, None)

    def draw(self, seed: int) -> Array:
        """Every row's role."""
        rng = np.random.RandomState(seed)
        if self.by_task:
            return self._draw_tasks(rng)
        strata = Strata(self.targets, self._ids, self.groups, by_class=True)
        wanted = np.flatnonzero(self._shares)
        part = strata.partition(self._shares[wanted], rng)
        roles = np.where(part == NEVER_HELD_OUT, LABELED, wanted[part])
        roles[strata.units_to_keep(roles != LABELED)] = LABELED
        if not np.isin(wanted[wanted != UNLABELED], roles).all():
            raise InputError(too_few_units("the split", (roles != LABELED).sum(), self.groups))
        return roles[strata.unit_of_row].astype(np.int8)

    def _copies(self) -> Array | None:
        """A row's copy in training would give its label away."""
        try:
            features = learn_table(self.X, self.task_column).features
        except (TypeError, ValueError):  # Such as texts, which a pipeline's first step reads.
            return None
        labels = pd.factorize(self.targets.values.ravel())[0].reshape(len(self.has_label), -1)
        sites = np.zeros(len(labels)) if self._ids is None else pd.factorize(self._ids)[0]
        first = first_copies(features, labels, sites)
        return None if first is None else pd.factorize(first)[0]

    def _draw_tasks(self, rng: np.random.RandomState) -> Array:
        assert self.groups is not None
        units, shares = rng.permutation(np.unique(self.groups[self.has_label])), self._shares
        if shares[UNLABELED]:
            raise InputError("With holdout='tasks', the unlabelled share in cv must be 0.")
        sizes = np.where(shares > 0, np.maximum((shares * len(units)).round(), 1), 0).astype(int)
        sizes[LABELED] += len(units) - sizes.sum()
        if sizes[LABELED] < 2:
            raise InputError(
                f"holdout='tasks' leaves {counted(max(sizes[LABELED], 0), 'task')} to train on, "
                "and needs at least 2. Tasks that share a group count as one."
            )
        roles = np.full(self.groups.max() + 1, LABELED, dtype=np.int8)
        roles[units] = np.repeat(np.arange(len(shares)), sizes)
        return roles[self.groups]


def with_labeled_tasks(data: Dataset, task_column: Any) -> Dataset:
    """A site without any label can be neither learnt nor tested."""
    require_in_memory("compare", data.X, data.y, data.groups)
    check_consistent_length(data.X, data.y)
    ids, has_label = read_task_ids(data.X, task_column), read_targets(data.y).known.sum(axis=1) > 0
    if ids is None or (is_kept := pd.Index(ids).isin(ids[has_label])).all() or not is_kept.any():
        return data
    X, y, groups = (take_rows(v, np.flatnonzero(is_kept)) for v in (data.X, data.y, data.groups))
    return replace(data, X=X, y=y, groups=groups)


def small_tasks(truth: Truth) -> list[Any]:
    """The tasks, or classes, with so few rows that a result of theirs is close to one row's."""
    rows = truth.task[truth.positive] if truth.exclusive else truth.task
    return truth.tasks[np.bincount(rows, minlength=len(truth.tasks)) < FEWEST_ROWS].tolist()


def _shares(cv: Any, train_size: float, n_labeled: int) -> Array:
    """Each role's share of the labelled rows."""
    is_count = isinstance(train_size, Integral)
    check_number("train_size", train_size, at_most=math.inf if is_count else 0.999)
    if isinstance(cv, Integral):
        if is_count and train_size >= n_labeled:
            raise InputError(f"train_size={train_size} leaves none of {n_labeled} rows to test.")
        train = train_size / n_labeled if is_count else train_size
        return np.array([train, 0.0, 0.0, 1 - train])
    if not isinstance(cv, list | tuple) or len(cv) != 4:
        raise InputError(
            "cv must be a number of folds, or the shares of labelled, unlabelled, validation and "
            f"test rows, such as (0.3, 0.3, 0.2, 0.2); got {cv!r}."
        )
    for name, share in zip(("labelled", "unlabelled", "validation", "test"), cv, strict=True):
        check_number(f"The {name} share in cv", share, zero=name == "unlabelled")
    if not math.isclose(sum(cv), 1):
        raise InputError(f"The shares in cv must sum to 1; got {cv!r}.")
    return np.array(cv)


def _whole_tasks(ids: Array, groups: Array | None) -> Array:
    """A number for each row, the same within a task and within tasks that a group joins."""
    task = np.unique(ids, return_inverse=True)[1]
    if groups is None:
        return task
    group = task.max() + 1 + groups
    links = sparse.coo_array((np.ones(len(task)), (task, group)), shape=(group.max() + 1,) * 2)
    return connected_components(links, directed=False)[1][task]
