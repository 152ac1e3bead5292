"""What a model knows of its columns, tasks, classes and views."""

from dataclasses import dataclass
from typing import Any

from polytask._data.labels import Coding
from polytask._data.table import Columns
from polytask._typing import Array


@dataclass(frozen=True, eq=False)
class Schema:
    """Made once from the training data; read by prediction, metrics, plots, reports and saving."""

    columns: Columns
    coding: Coding
    tasks: Array  # Sorted ids in the long layout; else y's column names, or the classes.
    views: dict[Any, Array]  # From each view's name to its positions among the features.

    @property
    def is_long(self) -> bool:
        return self.columns.task_position is not None
