"""Rows in one form, however they were ordered, repeated or weighted.

Where a problem has many minimisers, the solver's path decides among them, and that path runs
through the rows. A weight of 2 then equals a repeated row only if the solver sees no difference.
"""

from dataclasses import replace

import numpy as np

from polytask._numerics.design import Design
from polytask._typing import Array


def merge_repeats(design: Design, y: Array, weight: Array) -> tuple[Design, Array, Array]:
    """Sorted within each group, with equal rows merged into one that has their total weight.

    It comes before any sum over the rows, whose rounding would otherwise tell the forms apart.
    """
    random, matrix = np.random.default_rng(0), design.matrix
    labels = np.c_[np.nan_to_num(y), np.isnan(y)]
    keys = matrix @ random.random(design.n_features) + labels @ random.random(labels.shape[1])
    groups = design.row_groups
    order = np.lexsort((keys, groups))
    sizes = np.sqrt(design.squared_norms) + np.abs(labels).sum(axis=1)
    # Equal rows are now neighbours, with keys that differ by rounding at most.
    at = np.flatnonzero((np.diff(groups) == 0) & (np.diff(keys[order]) <= 1e-9 * sizes[order[1:]]))
    one, other = order[at], order[at + 1]
    differences = sum((part[one] != part[other]).sum(axis=1) for part in (matrix, labels))
    firsts = np.delete(np.arange(len(order)), at[differences == 0] + 1)
    kept = order[firsts]
    design = replace(design, matrix=matrix[kept], starts=np.searchsorted(firsts, design.starts))
    return design, y[kept], np.add.reduceat(weight[order], firsts)
