"""Rows in one form, however they were ordered, repeated or weighted.

Where a problem has many minimisers, the solver's path decides among them, and that path runs
through the rows. A weight of 2 then equals a repeated row only if the solver sees no difference.
"""

from dataclasses import replace

import numpy as np

from polytask._data.rows import Rows


def canonical(rows: Rows) -> Rows:
    """Sorted within each group, with equal rows merged into one that has their total weight."""
    design, random = rows.design, np.random.default_rng(0)
    keys = design.matrix @ random.random(design.n_features)
    groups = np.repeat(np.arange(design.n_groups), design.sizes)
    labels = np.unique(np.c_[groups, rows.y], axis=0, return_inverse=True)[1].ravel()
    order = np.lexsort((keys, labels))
    keys, labels, lengths = keys[order], labels[order], np.sqrt(design.squared_norms[order])
    # Equal rows are now neighbours, with keys that differ by rounding at most.
    at = np.flatnonzero((np.diff(labels) == 0) & (np.diff(keys) <= 1e-9 * lengths[1:]))
    differences = (design.matrix[order[at]] != design.matrix[order[at + 1]]).sum(axis=1)
    firsts = np.delete(np.arange(len(order)), at[differences == 0] + 1)
    kept = order[firsts]
    design = replace(
        design, matrix=design.matrix[kept], starts=np.searchsorted(firsts, design.starts)
    )
    weights = np.add.reduceat(rows.weights[order], firsts)
    return replace(rows, design=design, weights=weights, y=rows.y[kept])
