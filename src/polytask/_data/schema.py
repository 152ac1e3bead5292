"""What a model knows of its columns, tasks, classes and views."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from polytask._data.labels import Coding
from polytask._data.table import Columns
from polytask._numerics.caching import cached_property
from polytask._typing import Array


@dataclass(frozen=True, eq=False)
class Schema:
    """Made once from the training data; read by prediction, metrics, plots, reports and saving."""

    columns: Columns
    coding: Coding
    # In the wide layout, y's column names or the classes. In the long one, the sorted ids or, with
    # several targets or classes, the pairs of an id and a target, site after site.
    tasks: Array
    views: dict[Any, Array]  # From each view's name to its positions among the features.

    @property
    def is_long(self) -> bool:
        return self.columns.task_position is not None

    @property
    def has_pairs(self) -> bool:
        return self.is_long and (self.coding.wide or self.coding.classes is not None)

    @cached_property
    def sites(self) -> Array | None:
        """The sorted ids of the task column."""
        if not self.has_pairs:
            return self.tasks if self.is_long else None
        return _ids([site for site, _ in self.tasks[:: len(self.targets)]])

    @cached_property
    def targets(self) -> Array:
        """What the columns of the scores stand for: y's columns, or the classes."""
        if not self.has_pairs:
            return np.arange(1) if self.is_long else self.tasks
        return _ids([target for site, target in self.tasks if site == self.tasks[0][0]])


def task_pairs(sites: Array, targets: Array) -> Array:
    return np.fromiter(product(sites.tolist(), targets.tolist()), dtype=object)


def _ids(values: list[Any]) -> Array:
    return np.array(values, dtype=object if any(isinstance(v, str) for v in values) else None)
