"""Cross-validation folds for many tasks."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_consistent_length, check_random_state

from polytask._data.labels import Targets, read_targets
from polytask._data.table import read_task_ids
from polytask._parameters import check_count
from polytask._typing import Array
from polytask.metrics._outcome import require_in_memory
from polytask.model_selection._partition import NEVER_HELD_OUT, Strata

Split = tuple[Array, Array]


class TaskKFold(BaseCrossValidator):
    """Shuffled folds that each get their share of every task and class.

    Every task keeps a labelled row in every training set, so the only row of a task is never held
    out. Nor is a row without a label, unless its group is: the rows of one group stay together.

    Parameters
    ----------
    n_splits : int, default=5
    task_column : str or int, optional
        In the long layout, the column of X with the task ids. `MultiTaskSearchCV` fills it in.
    random_state : int, RandomState or None, default=0
    """

    __metadata_request__split: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(
        self, n_splits: int = 5, *, task_column: str | int | None = None, random_state: Any = 0
    ) -> None:
        self.n_splits = n_splits
        self.task_column = task_column
        self.random_state = random_state

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        """Yield the positions of the training and the held-out rows of each fold."""
        require_in_memory("TaskKFold.split", X, y, groups)
        check_consistent_length(X, y)
        targets = read_targets(np.zeros(np.shape(X)[0]) if y is None else y)
        ids = None if self.task_column is None else read_task_ids(X, self.task_column)
        yield from self._splits(targets, ids, groups)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """The number of folds."""
        return self.n_splits

    def _splits(self, targets: Targets, task_ids: Array | None, groups: Any) -> list[Split]:
        check_count("n_splits", self.n_splits)
        if self.n_splits < 2:
            raise ValueError("Cross-validation needs at least 2 folds.")
        if self.n_splits > len(targets.values):
            raise ValueError(
                f"Cannot make {self.n_splits} folds of n_samples={len(targets.values)} rows."
            )
        strata = Strata(targets, task_ids, groups)
        part = strata.partition(np.ones(self.n_splits), check_random_state(self.random_state))
        for fold in range(self.n_splits):
            part[strata.units_to_keep(part == fold)] = NEVER_HELD_OUT
        free = np.flatnonzero(part != NEVER_HELD_OUT)
        if len(free) < self.n_splits:
            raise ValueError(too_few_units(f"{self.n_splits} folds", len(free), groups))
        # A fold that those moves emptied takes a unit from the fullest, which strands no task.
        for fold in np.setdiff1d(np.arange(self.n_splits), part):
            part[np.argmax(part == np.bincount(part[free]).argmax())] = fold
        by_row = part[strata.unit_of_row]
        return [
            (np.flatnonzero(by_row != fold), np.flatnonzero(by_row == fold))
            for fold in range(self.n_splits)
        ]


def too_few_units(wanted: str, available: int, groups: Any) -> str:
    units = "rows" if groups is None else "groups"
    hint = "" if groups is None else " If each task is one group, leave the groups out."
    return (
        f"Cannot make {wanted}: only {available} labelled {units} can be held out while every "
        f"task keeps a label to train on.{hint}"
    )
