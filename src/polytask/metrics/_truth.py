"""Known labels as one flat list of entries, so that every layout is scored by the same sums."""

from dataclasses import dataclass, replace

import numpy as np

from polytask._data.labels import Coding, Targets
from polytask._data.training import task_ids
from polytask._numerics.caching import cached_property
from polytask._typing import Array


@dataclass(frozen=True, eq=False)
class Truth:
    """One entry for each known label of positive weight."""

    tasks: Array  # The ids.
    task: Array  # Each entry's position among them.
    y: Array  # ±1 for classes.
    weight: Array
    known: Array  # n x k: where the entries are.
    exclusive: bool  # Whether the columns are the classes of one target.
    is_long: bool  # Whether each column has a task for every site.

    @cached_property
    def task_weight(self) -> Array:
        return self.sums(1.0)

    @cached_property
    def positive(self) -> Array:
        return self.y > 0

    def sums(self, values: Array | float) -> Array:
        """The weighted sum over each task's entries."""
        return np.bincount(self.task, self.weight * values, len(self.tasks))

    def means(self, values: Array) -> Array:
        return ratio(self.sums(values), self.task_weight)

    def pooled(self, by_target: bool = False) -> "Truth":
        """The same entries as one task or, with `by_target`, one for each column of all sites."""
        count = self.known.shape[1] if by_target and self.is_long else 1
        return replace(self, tasks=np.arange(count), task=self.task % count)

    def of_rows(self, mask: Array) -> "Truth":
        kept, known = mask[np.nonzero(self.known)[0]], self.known & mask[:, None]
        task, y, weight = self.task[kept], self.y[kept], self.weight[kept]
        return replace(self, task=task, y=y, weight=weight, known=known)

    def decide(self, margins: Array) -> Array:
        """Whether each entry is predicted positive, from n x k scores less their thresholds."""
        if self.exclusive:
            return (margins.argmax(axis=1)[:, None] == np.arange(margins.shape[1]))[self.known]
        return margins[self.known] > 0


def read_truth(
    targets: Targets, coding: Coding, weight: Array, tasks: Array | None, row_task: Array | None
) -> Truth:
    """`row_task` gives each row's position in the sites `tasks`. Both are None if wide."""
    numbers = coding.encode(targets)
    known = ~np.isnan(numbers) & (weight > 0)[:, None]
    rows, columns = np.nonzero(known)
    return Truth(
        task_ids(tasks, targets, coding),
        columns if row_task is None else row_task[rows] * known.shape[1] + columns,
        numbers[known],
        weight[rows],
        known,
        coding.classes is not None,
        row_task is not None,
    )


@dataclass(frozen=True, eq=False)
class Ranking:
    """Entries by task and falling score. Each run of equal scores is one level."""

    order: Array
    level_of: Array  # For each entry in that order.
    task: Array  # By level, as is the score.
    score: Array

    @classmethod
    def of(cls, task: Array, scores: Array) -> "Ranking":
        order = np.argsort(-scores)
        # NumPy's stable sort of small integers takes linear time.
        small = task[order].astype(np.min_scalar_type(task.max(initial=0)))
        order = order[np.argsort(small, kind="stable")]
        task, scores = task[order], scores[order]
        first = np.ones(len(order), dtype=bool)
        first[1:] = (task[1:] != task[:-1]) | (scores[1:] != scores[:-1])
        return cls(order, np.cumsum(first) - 1, task[first], scores[first])

    @cached_property
    def starts(self) -> Array:
        """The first level of each task that has any."""
        return np.flatnonzero(np.diff(self.task, prepend=-1))

    def at_level(self, values: Array) -> Array:
        return np.bincount(self.level_of, values[self.order], len(self.task))

    def running(self, at_level: Array) -> Array:
        """The sum over a task's levels down to and including each."""
        total = np.cumsum(at_level)
        return total - self.spread((total - at_level)[self.starts])

    def spread(self, by_start: Array) -> Array:
        return np.repeat(by_start, np.diff(self.starts, append=len(self.task)))


def ratio(top: Array, bottom: Array) -> Array:
    """NaN where the divisor is 0."""
    return np.divide(top, bottom, out=np.full(np.shape(top), np.nan), where=bottom > 0)
