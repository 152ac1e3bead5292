"""Rows in memory, turned into sums: the work that is done once for each partition."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from polytask._data.containers import is_plain
from polytask._data.labels import Coding, read_targets
from polytask._data.moments import Moments, moments_of
from polytask._data.source import require_matching
from polytask._data.summary.blocks import Blocks, SumsBlock, merge
from polytask._data.summary.labels import read_labels
from polytask._data.summary.sums import MAX_BYTES, Sums, owner_of, require_room
from polytask._data.table import Table, group_rows, learn_table, read_task_ids
from polytask._data.weights import read_sample_weight
from polytask._errors import InputError
from polytask._parameters import named
from polytask._typing import Array

# Rows are summed this many at a time and then merged, which bounds rounding and memory.
_STRETCH_ROWS = 16_384


@dataclass(frozen=True)
class Recipe:
    """What to keep of the rows."""

    task_column: str | int | None
    classify: bool | None  # None leaves it to y's values.
    classes: Any = None
    by_class: bool = False
    max_bytes: int = MAX_BYTES


class Partition:
    """The arguments of `fit`, checked and indexed, ready to sum any subset of their rows."""

    def __init__(self, recipe: Recipe, X: Any, y: Any, sample_weight: Any) -> None:
        self.recipe, self._in_place = recipe, is_plain(X)
        # Copying a plain array would double a worker's memory. So it stands for its features, ids
        # and all, and only a sum that is not finite leads to a search for blanks.
        self._table = _read_numbers(X[:1] if self._in_place else X, recipe.task_column)
        if self._in_place:
            self._table = Table(self._table.columns, X, read_task_ids(X, recipe.task_column))
        targets = read_targets(y)
        require_matching(self._table, targets)
        self._weight = read_sample_weight(sample_weight, len(targets.values))
        if self._in_place and not self._weight.all():  # No sum will show a fault in these rows.
            _read_numbers(X[self._weight == 0], recipe.task_column)
        self.order, starts, ids = group_rows(self._table.task_ids, self._weight)
        self._ids = None if ids is None else ids.tolist()
        # From here on, a row is a position in `order`.
        self.group = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        targets = targets.select(self.order)
        self.known = targets.known
        self._labels, self.codes = read_labels(
            targets, classify=recipe.classify, classes=recipe.classes
        )
        self._numbers = np.zeros(self.known.shape)
        if self._labels.is_text:  # It may prove to be booleans that Dask has spelt out.
            self._numbers[self.known] = targets.values[self.known] == "True"
        else:
            np.copyto(self._numbers, Coding(wide=True).encode(targets), where=self.known)
        self._n_blocks = 0

    def sums(self, chosen: Array | None = None) -> Sums:
        """Of all rows, or of those where `chosen` is true."""
        chosen = np.ones(len(self.order), dtype=bool) if chosen is None else chosen
        labeled = {
            label: self._blocks(member & chosen[:, None], with_labels=True)
            for label, member in self._members().items()
        }
        unlabeled = self._blocks(~self.known & chosen[:, None], with_labels=False)
        columns, by_class = self._table.columns, self.recipe.by_class
        return Sums(columns, self._labels, int(chosen.sum()), by_class, labeled, unlabeled)

    def _members(self) -> dict[Any, Array]:
        """For each key of `Sums.labeled`, which rows count for which column of y."""
        if not self.recipe.by_class:
            return {None: self.known}
        assert self.codes is not None
        members: dict[Any, Array] = defaultdict(lambda: np.zeros_like(self.known))
        for j, column in enumerate(self._labels.seen or ()):
            for code, label in enumerate(column):
                members[label][:, j] = self.codes[:, j] == code
        return members

    def _blocks(self, member: Array, with_labels: bool) -> Blocks:
        """Rows that count for every column are summed once, the others once for each pattern."""
        common = member.all(axis=1)
        partial = np.flatnonzero(member.any(axis=1) & ~common)
        alike = defaultdict(list)
        for j, pattern in enumerate(member[partial].T):
            if pattern.any():
                alike[np.packbits(pattern).tobytes()].append(j)
        columns = self._table.columns
        self._n_blocks += max(len(alike), 1) * len(np.unique(self.group[member.any(axis=1)]))
        require_room(self._n_blocks, len(columns.feature_positions), self.recipe.max_bytes)
        own: Blocks = ()
        for js in alike.values():
            own += self._sum_rows(partial[member[partial, js[0]]], js, with_labels)
        every_column = list(range(member.shape[1]))
        return merge(self._sum_rows(np.flatnonzero(common), every_column, with_labels), own)

    def _sum_rows(self, rows: Array, js: list[int], with_labels: bool) -> Blocks:
        """One block for each group among the rows, with the targets of y's columns `js`."""
        seen = self._labels.seen if with_labels else None
        classes = [(j, code) for j in js for code in range(len(seen[j]))] if seen else []
        keys = [(j, None) for j in js] + [(j, seen[j][code]) for j, code in classes if seen]
        by_group: dict[int, Moments] = {}
        for start in range(0, len(rows), _STRETCH_ROWS):
            stretch = rows[start : start + _STRETCH_ROWS]
            starts = np.flatnonzero(np.diff(self.group[stretch], prepend=-1, append=-1))
            moments, k = self._moments(stretch, starts, js, classes), len(keys)
            for i, group in enumerate(self.group[stretch[starts[:-1]]].tolist()):
                own = moments.select(slice(i * k, (i + 1) * k), slice(i, i + 1))
                by_group[group] = by_group[group] + own if group in by_group else own
        sites, k = self._ids or [None], len(self._labels.names)
        counts = np.bincount(self.group[rows]).tolist()
        return tuple(
            SumsBlock(tuple((owner_of(sites[g], j, k), label) for j, label in keys), own, counts[g])
            for g, own in by_group.items()
        )

    def _moments(
        self, rows: Array, starts: Array, js: list[int], classes: list[tuple[int, int]]
    ) -> Moments:
        y = self._numbers[rows][:, js]
        if classes and self.codes is not None:
            columns, codes = np.transpose(classes)
            y = np.hstack([y, self.codes[rows][:, columns] == codes])
        in_x, matrix = self.order[rows], self._table.features
        skipped = self._table.columns.task_position if self._in_place else None
        with np.errstate(invalid="ignore", over="ignore"):
            moments = moments_of(matrix, in_x, starts, self._weight[in_x], y, skipped)
        if not np.isfinite(moments.variances).all():
            if self._in_place:
                _read_numbers(matrix[in_x], self.recipe.task_column)
            raise InputError("The squares of X overflowed. Rescale X.")
        return moments


def _read_numbers(X: Any, task_column: str | int | None) -> Table:
    table = learn_table(X, task_column)
    columns, faulty = table.columns, list(table.columns.levels)
    reason = "text, and no part knows all categories. Give each category a column of 0 and 1"
    if not faulty and table.blanks is not None:
        faulty = columns.sources[np.unique(table.blanks.indices)].tolist()
        reason = "blanks (NaN), and no part knows the mean to put there. Fill them"
    if faulty:
        raise InputError(
            f"Summaries and Dask input are summed part by part. In "
            f"{named('column', columns.column_names[faulty])}, X has {reason} first, or fit on "
            "rows in memory."
        )
    return replace(table, columns=replace(columns, means=None, rare=()))
