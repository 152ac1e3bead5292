"""Filters of tasks and rows. They change y, which a scikit-learn transformer cannot."""

from typing import Any

import numpy as np
from sklearn.utils import check_consistent_length

from polytask._data.containers import take_rows
from polytask._data.dataset import Dataset
from polytask._data.labels import Targets, learn_coding, read_targets
from polytask._data.table import read_task_ids
from polytask._errors import InputError
from polytask._parameters import check_count
from polytask._typing import Array
from polytask.preprocessing._frames import keep_columns


def drop_rare_tasks(
    data: Dataset, *, min_positives: int | None = None, min_labels: int = 1, pos_label: Any = None
) -> Dataset:
    """The data set without the tasks that have too few labels, or too few positive ones.

    A wide y loses those columns, and the long layout loses those tasks' rows. A multi-class
    target, where each class is a task, loses the rows of the rare classes.

    Parameters
    ----------
    data : Dataset
        It is not changed. The views, task column, groups and ids of the result fit what is left.
    min_positives : int, optional
        The fewest positive labels that a task may have. For classification only.
    min_labels : int, default=1
        The fewest known labels that a task may have.
    pos_label : label, optional
        The positive one of two classes; by default as for the estimators.
    """
    check_count("min_positives", min_positives, optional=True)
    check_count("min_labels", min_labels)
    targets = _targets(data)
    counted = [(targets.known, min_labels)]
    if min_positives is not None:
        counted.append((_positives(targets, pos_label), min_positives))

    if data.task_column is not None:
        if counted[-1][0].shape[1] > 1:
            raise InputError("With task_column, y must be one column of numbers or of two classes.")
        ids: Any = read_task_ids(data.X, data.task_column)
        task = np.unique(ids, return_inverse=True)[1]
        enough = [np.bincount(task, marks[:, 0]) >= least for marks, least in counted]
        return _keep_rows(data, _require_any(np.all(enough, axis=0), "task")[task])
    enough = list(np.broadcast_arrays(*(marks.sum(axis=0) >= least for marks, least in counted)))
    keep = _require_any(np.all(enough, axis=0), "task")
    if targets.values.shape[1] > 1:
        y = keep_columns(data.y, keep)
        return Dataset(data.X, y, data.views, data.task_column, data.groups, data.ids)
    return _keep_rows(data, ~counted[-1][0][:, ~keep].any(axis=1))


def drop_rows_without_positive(data: Dataset, *, pos_label: Any = None) -> Dataset:
    """The data set without the rows that are positive for no task, such as pages with no topic.

    Parameters
    ----------
    data : Dataset
        It is not changed. The views, task column, groups and ids of the result fit what is left.
    pos_label : label, optional
        The positive one of two classes; by default as for the estimators.
    """
    return _keep_rows(data, _positives(_targets(data), pos_label).any(axis=1))


def drop_unlabeled_rows(data: Dataset) -> Dataset:
    """The data set without the rows whose labels are all unknown.

    Parameters
    ----------
    data : Dataset
        It is not changed. The views, task column, groups and ids of the result fit what is left.
    """
    return _keep_rows(data, _targets(data).known.any(axis=1))


def _targets(data: Dataset) -> Targets:
    targets = read_targets(data.y)
    check_consistent_length(data.X, targets.values)
    return targets


def _positives(targets: Targets, pos_label: Any) -> Array:
    _require_any(targets.known, "row")
    return learn_coding(targets, classify=True, pos_label=pos_label).encode(targets) > 0


def _keep_rows(data: Dataset, keep: Any) -> Dataset:
    rows = np.flatnonzero(_require_any(keep, "row"))
    X, y, groups, ids = (take_rows(part, rows) for part in (data.X, data.y, data.groups, data.ids))
    return Dataset(X, y, data.views, data.task_column, groups, ids)


def _require_any(keep: Array, what: str) -> Array:
    if not keep.any():
        raise InputError(f"No {what} has enough labels to pass this filter.")
    return keep
