"""The record that readers and generators return, and that `compare` takes."""

from dataclasses import dataclass
from typing import Any

from polytask._data.containers import join_views


@dataclass(frozen=True, eq=False)
class Dataset:
    """Features and targets, with what a model needs to know about their layout.

    Parameters
    ----------
    X : array, sparse matrix or frame
        The features, and in the long layout the task column. A dict or list of frames, one a view,
        is joined on the index into one frame, whose columns are pairs of a view and a name.
    y : array or frame
        The targets. NaN or None means unknown.
    views : list, dict or "prefix", optional
        As the estimators' `views`.
    task_column : str or int, optional
        As the estimators' `task_column`.
    groups : array, optional
        Rows with one value stay on one side of every split.
    ids : array or frame, optional
        What identifies each row. Never a feature.
    """

    X: Any
    y: Any
    views: Any = None
    task_column: str | int | None = None
    groups: Any = None
    ids: Any = None

    def __post_init__(self) -> None:
        X, y, groups, ids = join_views(self.X, self.y, self.groups, self.ids)
        vars(self).update(X=X, y=y, groups=groups, ids=ids)
