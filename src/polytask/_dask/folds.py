"""The sums of every fold of a cross-validation, from one pass."""

from functools import partial
from typing import Any

import numpy as np
from pandas.util import hash_array

from polytask._dask.sums import Subsets, summarize_subsets
from polytask._data.labels import read_targets
from polytask._summary.reading import Partition, Recipe
from polytask._typing import Array


def summarize_folds(
    recipe: Recipe, X: Any, y: Any, sample_weight: Any, groups: Any, n_splits: int, seed: int
) -> Subsets:
    """The sums of each fold's held-out rows, then those of the rows that are never held out."""
    return summarize_subsets(recipe, partial(_by_fold, n_splits, seed), X, y, sample_weight, groups)


def _by_fold(n_splits: int, seed: int, partition: Partition, number: int, groups: Any) -> Subsets:
    if groups is None:
        fold = _dealt(partition, n_splits, np.random.default_rng([seed, number]))
    else:
        fold = _hashed(groups, n_splits, seed)[partition.order]
    return tuple(partition.sums(fold == i) for i in range(n_splits + 1))


def _dealt(partition: Partition, n_splits: int, rng: np.random.Generator) -> Array:
    """Shuffled labelled rows go to the folds in turn, task by task and class by class."""
    rows = rng.permutation(np.flatnonzero(partition.known.any(axis=1)))
    keys = [] if partition.codes is None else [*partition.codes[rows].T]
    rows = rows[np.lexsort([*keys, partition.group[rows]])]
    fold = np.full(len(partition.order), n_splits)
    fold[rows] = (np.arange(len(rows)) + rng.integers(n_splits)) % n_splits
    return fold


def _hashed(groups: Any, n_splits: int, seed: int) -> Array:
    """A group's fold follows from its id alone, so all partitions agree on it."""
    given = read_targets(groups) if np.ndim(groups) else None
    if given is None or given.values.shape[1] != 1 or not given.known.all():
        raise ValueError("groups needs one value for each row, with none missing.")
    ids = given.values[:, 0]
    hashes = hash_array(ids.astype(float if ids.dtype.kind in "biuf" else object))
    return hash_array(hashes ^ np.uint64(seed)) % n_splits
