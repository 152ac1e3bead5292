"""The sums of every fold of a cross-validation, from one pass."""

import operator
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
from pandas.util import hash_array

from polytask._data.labels import read_targets
from polytask._data.summary.blocks import by_owner
from polytask._data.summary.reading import Partition, Recipe
from polytask._data.summary.sums import Sums
from polytask._errors import InputError
from polytask._typing import Array


class FoldSums:
    def __init__(
        self, recipe: Recipe, X: Any, y: Any, weight: Any, groups: Any, n_splits: int, seed: int
    ) -> None:
        from polytask._data.summary.partitioned import summarize

        subsets = summarize(recipe, partial(_by_fold, n_splits, seed), X, y, weight, groups)
        *self.held_out, self._kept = subsets
        labeled = [_labeled_owners(sums) for sums in subsets]
        for fold, sums in enumerate(self.held_out):
            # A task whose labels are all in one fold stays in training, and is not scored.
            stranded = labeled[fold].difference(*labeled[:fold], *labeled[fold + 1 :])
            if stranded:
                self._kept += replace(sums.with_labels_of(stranded), n_rows=0, unlabeled=())
                self.held_out[fold] = sums.with_labels_of(labeled[fold] - stranded)
        if any(labeled) and not any(map(_labeled_owners, self.held_out)):
            raise InputError(
                "No labelled row can be held out while every task keeps a label to train on. "
                "If each task is one group, leave the groups out."
            )

    def training(self, fold: int | None) -> Sums:
        """Of the rows outside a fold or, for None, of all rows."""
        others = (sums for i, sums in enumerate(self.held_out) if i != fold)
        return reduce(operator.add, others, self._kept)


def _labeled_owners(sums: Sums) -> set[Any]:
    return {owner for blocks in sums.labeled.values() for owner in by_owner(blocks)}


def _by_fold(
    n_splits: int, seed: int, partition: Partition, number: int, groups: Any
) -> tuple[Sums, ...]:
    """The sums of each fold's held-out rows, then those of the rows that are never held out."""
    if groups is None:
        fold = _dealt(partition, n_splits, np.random.default_rng([seed, number]))
    else:
        fold = _hashed(groups, n_splits, seed)[partition.order]
    return tuple(partition.sums(fold == i) for i in range(n_splits + 1))


def _dealt(partition: Partition, n_splits: int, rng: np.random.Generator) -> Array:
    """Shuffled labelled rows go to the folds in turn, task by task or else class by class.

    Balanced within a small site, the training rows would give away the held-out rows' classes.
    """
    rows = rng.permutation(np.flatnonzero(partition.known.any(axis=1)))
    codes = partition.codes if partition.recipe.task_column is None else None
    rows = rows[np.lexsort([partition.group[rows]] if codes is None else codes[rows].T)]
    fold = np.full(len(partition.order), n_splits)
    fold[rows] = (np.arange(len(rows)) + rng.integers(n_splits)) % n_splits
    return fold


def _hashed(groups: Any, n_splits: int, seed: int) -> Array:
    """A group's fold follows from its id alone, so all partitions agree on it."""
    given = read_targets(groups) if np.ndim(groups) else None
    if given is None or given.values.shape[1] != 1 or not given.known.all():
        raise InputError("groups needs one value for each row, with none missing.")
    ids = given.values[:, 0]
    hashes = hash_array(ids.astype(float if ids.dtype.kind in "biuf" else object))
    return hash_array(hashes ^ np.uint64(seed)) % n_splits
