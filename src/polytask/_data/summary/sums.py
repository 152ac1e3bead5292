"""All that is kept of some rows, and how two such records merge."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from polytask._data.rarity import looks_rare
from polytask._data.summary.blocks import Blocks, keep_keys, merge
from polytask._data.summary.labels import Labels
from polytask._data.table import Columns
from polytask._errors import InputError
from polytask._parameters import counted
from polytask._state import FEWEST_ROWS, record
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
    def sites(self) -> Array:
        """The sorted ids of the task column."""
        ids = sorted({self.site_of(owner) for block in self.blocks for owner, _ in block.keys})
        return np.array(ids, dtype=object if ids and isinstance(ids[0], str) else None)

    def owners_of(self, sites: Array | None) -> list[Any]:
        k, ids = len(self.labels.names), [None] if sites is None else sites.tolist()
        return [owner_of(site, column, k) for site in ids for column in range(k)]

    def site_of(self, owner: Any) -> Any:
        if not self.is_long:
            return None
        return owner[0] if len(self.labels.names) > 1 else owner

    def renamed(self, owner: Callable[[Any], Any], labels: Mapping[Any, Any]) -> "Sums":
        def rename(blocks: Blocks) -> Blocks:
            keys = ([(owner(o), labels.get(label, label)) for o, label in b.keys] for b in blocks)
            return tuple(replace(b, keys=tuple(own)) for b, own in zip(blocks, keys, strict=True))

        labeled = {labels.get(label, label): rename(own) for label, own in self.labeled.items()}
        return replace(self, labeled=labeled, unlabeled=rename(self.unlabeled))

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
            raise InputError(
                f"task_column={task_column!r}, but the summary was made with {made_with!r}."
            )

    def __add__(self, other: "Sums") -> "Sums":
        if self.columns != other.columns:
            raise InputError(
                "Summaries need the same columns of X, in the same order, and the same "
                f"task_column; {column_difference(self.columns, other.columns)}."
            )
        labels, by_class = self.labels + other.labels, self.by_class and other.by_class
        sides = [self, other]
        if len({isinstance(s.site_of(b.keys[0][0]), str) for s in sides for b in s.blocks[:1]}) > 1:
            sides = [side.renamed(_with_text_id, {}) for side in sides]
        left, right = (
            side.labeled if by_class else {None: _for_labels(side, labels)} for side in sides
        )
        labeled = {key: merge(left.get(key, ()), right.get(key, ())) for key in left | right}
        unlabeled = merge(*(side.unlabeled for side in sides))
        return Sums(self.columns, labels, self.n_rows + other.n_rows, by_class, labeled, unlabeled)

    def too_close(self) -> Iterator[str]:
        """Each way in which these sums come close to single rows."""
        blocks, names, few = self.blocks, self.columns.feature_names, "fewer than five rows"
        total = sum(block.moments.weight[0] for block in blocks)
        for block in blocks:
            own, site = block.moments, self.site_of(block.keys[0][0])
            where, weight = "" if site is None else f" of task {site!r}", own.weight[0]
            n = block.n_rows if block.n_rows > 0 else round(weight * self.n_rows / total)
            if n < FEWEST_ROWS:
                yield f"it has a sum over {few}{where}"
            if 2 * n < len(names):
                yield f"the sums{where} are over far fewer rows than features, and span those rows"
            means = np.append(own.x_mean, own.y_mean)
            variances = np.append(own.xx[0].diagonal(), own.yy) / weight
            for j in np.flatnonzero(looks_rare(means, variances, n, fewest=2)):
                what = repr(names[j]) if j < len(names) else "a value of y"
                yield f"{what} sets a single row{where} apart"
        if blocks:
            weights = np.array([block.moments.weight[0] for block in blocks]) / total
            means = np.vstack([block.moments.x_mean for block in blocks])
            squares = sum(block.moments.xx[0].diagonal() for block in blocks) / total
            variances = squares + weights @ (means - weights @ means) ** 2
            for name in names[looks_rare(weights @ means, variances, self.n_rows)]:
                yield f"{name!r} sets {few} apart"

    def __sizeof__(self) -> int:
        """Dask places and spills results by their size."""
        return sum(block.moments.xx.nbytes + block.moments.xy.nbytes for block in self.blocks)


def owner_of(site: Any, column: int, n_columns: int) -> Any:
    """Whose labels these are: a column of y's, a site's or, with several columns, the pair's."""
    if site is None:
        return column
    return site if n_columns == 1 else (site, column)


def _with_text_id(owner: Any) -> Any:
    """As in one table, 7 and "7" are one task."""
    return (str(owner[0]), owner[1]) if isinstance(owner, tuple) else str(owner)


def _for_labels(sums: Sums, labels: Labels) -> Blocks:
    """The labelled rows; without the targets of classes, once y has proved to be none."""
    if labels.seen is not None or sums.labels.seen is None:
        return sums.all_classes()
    return keep_keys(sums.all_classes(), lambda key: key[1] is None)


def column_difference(first: Columns, second: Columns) -> str:
    if first.count != second.count:
        return f"one has {counted(first.count, 'column')} and the other {second.count}"
    if first.kinds != second.kinds:
        return "a column holds dates or durations in only one"
    if first.names == second.names:
        return f"the task column is at {first.task_position} and at {second.task_position}"
    if first.names is None or second.names is None:
        return "only one has column names"
    pair = next((a, b) for a, b in zip(first.names, second.names, strict=True) if a != b)
    return "one has {!r} where the other has {!r}".format(*pair)


def require_room(n_blocks: int, n_features: int, max_bytes: int) -> None:
    needed = 8 * n_blocks * n_features**2
    if needed > max_bytes:
        raise InputError(
            f"X is too wide to summarise: {n_features} features need at least {n_blocks} x "
            f"{n_features} x {n_features} sums, {needed / 2**30:.3g} GiB, and there is memory for "
            f"{max_bytes / 2**30:.3g} GiB. Use fewer features, or fit on rows in memory, where "
            "wide and sparse data need no such sums."
        )
