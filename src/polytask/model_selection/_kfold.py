"""The folds of a search, as a splitter for scikit-learn."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_consistent_length, check_random_state

from polytask._data.folds import Strata
from polytask._data.labels import Targets, read_targets
from polytask._data.table import read_task_ids
from polytask._errors import InputError
from polytask._parameters import check_count, check_flag, counted
from polytask._typing import Array
from polytask.metrics._outcome import require_in_memory

Split = tuple[Array, Array]


class TaskKFold(BaseCrossValidator):
    """Shuffled folds that each get their share of every task or class.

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
        Whether each fold gets its share of every class. In the long layout it never does, since a
        small task's training rows would then give away how many of its held-out rows are positive.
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
        raise InputError("Cross-validation needs at least 2 folds.")
    if n_splits > n_rows:
        # scikit-learn's checks look for "n_samples=".
        raise InputError(f"Cannot make {n_splits} folds of so few rows (n_samples={n_rows}).")
    strata = Strata(targets, task_ids, groups, cv.stratify)
    by_row = strata.folds(n_splits, check_random_state(cv.random_state))
    if by_row.max() + 1 < n_splits:
        raise InputError(too_few_units(f"{n_splits} folds", by_row.max() + 1, groups))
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
