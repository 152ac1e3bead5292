"""One pass over Dask partitions that leaves only their sums. Importing it imports Dask."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import dask

from polytask._data.dask.partitions import BOOLEANS, count_rows, map_partitions, read_columns
from polytask._data.summary.reading import Partition, Recipe
from polytask._data.summary.sums import Sums, require_room
from polytask._errors import InputError

# A merge holds its two inputs and their sum, and a worker holds several results and a partition.
_WORKER_MEMORY_SHARE = 8
_OTHERS = "y", "sample_weight", "groups"

# The sums of each of some subsets of the rows; empty where there were no rows.
Subsets = tuple[Sums, ...]
# From a partition, its number and its groups.
SumSubsets = Callable[[Partition, int, Any], Subsets]


def summarize(
    recipe: Recipe, subsets: SumSubsets, X: Any, y: Any, weight: Any, groups: Any = None
) -> Subsets:
    """Add up `subsets` over all partitions."""
    n_features = len(read_columns(X, recipe.task_column).feature_positions)
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    recipe = replace(recipe, max_bytes=min([recipe.max_bytes, *_worker_allowances()]))
    require_room(1, n_features, recipe.max_bytes)
    others = dict(zip(_OTHERS, (y, weight, groups), strict=True))
    # Dask would take a dataclass apart as an argument; it leaves a partial whole.
    level = map_partitions(partial(_read, recipe, subsets), X, others)
    # A fixed tree rounds alike whichever worker does what, and however often it has to.
    while len(level) > 1:
        pairs = [level[i : i + 2] for i in range(0, len(level), 2)]
        level = [dask.delayed(_merge)(recipe.max_bytes, *pair) for pair in pairs]
    total = level[0].compute()
    if not total:
        raise InputError("X has no rows.")
    return _with_booleans(total)


def _with_booleans(total: Subsets) -> Subsets:
    labels = total[0].labels
    if not labels.is_text or not {*chain(*labels.seen or ())} <= BOOLEANS.keys():
        return total
    seen = tuple(tuple(map(BOOLEANS.get, column)) for column in labels.seen or ())
    labels = replace(labels, seen=seen, dtype="bool")
    return tuple(
        replace(own.renamed(lambda owner: owner, BOOLEANS), labels=labels) for own in total
    )


def _worker_allowances() -> list[int]:
    client = getattr(dask.base.get_scheduler(), "__self__", None)
    if not hasattr(client, "scheduler_info"):
        return []
    workers = client.scheduler_info()["workers"].values()  # type: ignore[union-attr]
    return [w["memory_limit"] // _WORKER_MEMORY_SHARE for w in workers if w["memory_limit"]]


def _read(recipe: Recipe, subsets: SumSubsets, number: int, X: Any, *others: Any) -> Subsets:
    for name, values in zip(_OTHERS, others, strict=True):
        if getattr(values, "shape", ()) and count_rows(values) != count_rows(X):
            raise InputError(
                f"Partition {number} has {count_rows(X)} rows of X but {count_rows(values)} of "
                f"{name}. Take both from one frame, or partition them alike."
            )
    y, weight, groups = others
    return subsets(Partition(recipe, X, y, weight), number, groups) if count_rows(X) else ()


def _merge(max_bytes: int, left: Subsets, right: Subsets = ()) -> Subsets:
    if not left or not right:
        return left or right
    total = tuple(mine + theirs for mine, theirs in zip(left, right, strict=True))
    require_room(sum(len(sums.blocks) for sums in total), total[0].n_features, max_bytes)
    return total
