"""All that is kept of some rows, and how two such records merge."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from polytask._data.summary.blocks import Blocks, keep_keys, merge
from polytask._data.summary.labels import Labels
from polytask._data.table import Columns
from polytask._parameters import counted, listed
from polytask._state import record
from polytask._typing import Array

# Of Gram matrices. A solver needs several times as much again.
MAX_BYTES = 2**31


@record("Sums", "columns", "labels", "n_rows", "by_class", "labeled", "unlabeled")
@dataclass(frozen=True, eq=False)
class Sums:
    """For each task, a row is in exactly one of the blocks."""

    columns: Columns
    labels: Labels
    n_rows: int
    by_class: bool
    labeled: dict[Any, Blocks]  # By label or, if not `by_class`, all under None.
    unlabeled: Blocks

    @property
    def is_long(self) -> bool:
        return self.columns.task_position is not None

    @property
    def n_features(self) -> int:
        return self.columns.count - self.is_long

    @property
    def blocks(self) -> Blocks:
        return sum(self.labeled.values(), self.unlabeled)

    @property
    def owners(self) -> Array:
        """Sorted task ids, or the positions of y's columns."""
        if not self.is_long:
            return np.arange(len(self.labels.names))
        ids = sorted({owner for block in self.blocks for owner, _ in block.keys})
        return np.array(ids, dtype=object if ids and isinstance(ids[0], str) else None)

    def all_classes(self) -> Blocks:
        """The labelled rows."""
        return reduce(merge, self.labeled.values(), ())

    def with_labels_of(self, owners: Collection[Any]) -> "Sums":
        """Without the labelled rows of other owners."""
        labeled = {
            label: keep_keys(blocks, lambda key: key[0] in owners)
            for label, blocks in self.labeled.items()
        }
        return replace(self, labeled=labeled)

    def require_task_column(self, task_column: str | int | None) -> None:
        """None agrees with any."""
        at, names = self.columns.task_position, self.columns.names
        spellings = [] if at is None else [names[at] if names else at, at, at - self.columns.count]
        if task_column is not None and task_column not in spellings:
            made_with = spellings[0] if spellings else None
            raise ValueError(
                f"task_column={task_column!r}, but the summary was made with {made_with!r}."
            )

    def __add__(self, other: "Sums") -> "Sums":
        self._require_alike(other)
        labels, by_class = self.labels + other.labels, self.by_class and other.by_class
        left, right = (
            side.labeled if by_class else {None: _for_labels(side, labels)}
            for side in (self, other)
        )
        labeled = {key: merge(left.get(key, ()), right.get(key, ())) for key in left | right}
        unlabeled = merge(self.unlabeled, other.unlabeled)
        return Sums(self.columns, labels, self.n_rows + other.n_rows, by_class, labeled, unlabeled)

    def __sizeof__(self) -> int:
        """Dask places and spills results by their size."""
        return sum(block.moments.xx.nbytes + block.moments.xy.nbytes for block in self.blocks)

    def _require_alike(self, other: "Sums") -> None:
        mine, theirs = self.columns, other.columns
        if mine != theirs:
            raise ValueError(
                "Summaries need the same columns of X, in the same order, and the same "
                f"task_column; {column_difference(mine, theirs)}."
            )
        ids = [blocks[0].keys[0][0] for blocks in (self.blocks, other.blocks) if blocks]
        if len({isinstance(task, str) for task in ids}) > 1:
            raise ValueError(
                f"Task ids must be all strings or all whole numbers; got {listed(ids)}."
            )


def _for_labels(sums: Sums, labels: Labels) -> Blocks:
    """The labelled rows; without the targets of classes, once y has proved to be none."""
    if labels.seen is not None or sums.labels.seen is None:
        return sums.all_classes()
    return keep_keys(sums.all_classes(), lambda key: key[1] is None)


def column_difference(first: Columns, second: Columns) -> str:
    if first.count != second.count:
        return f"one has {counted(first.count, 'column')} and the other {second.count}"
    if first.names == second.names:
        return f"the task column is at {first.task_position} and at {second.task_position}"
    if first.names is None or second.names is None:
        return "only one has column names"
    pair = next((a, b) for a, b in zip(first.names, second.names, strict=True) if a != b)
    return "one has {!r} where the other has {!r}".format(*pair)


def require_room(n_blocks: int, n_features: int, max_bytes: int) -> None:
    needed = 8 * n_blocks * n_features**2
    if needed > max_bytes:
        raise ValueError(
            f"X is too wide to summarise: {n_features} features need at least {n_blocks} x "
            f"{n_features} x {n_features} sums, {needed / 2**30:.3g} GiB, and there is memory for "
            f"{max_bytes / 2**30:.3g} GiB. Use fewer features, or fit on rows in memory, where "
            "wide and sparse data need no such sums."
        )
