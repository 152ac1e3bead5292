"""Walking down trees."""

import numpy as np

from polytask._numerics.jit import kernel
from polytask._typing import Array

_BLOCK = 128  # Rows that stay in the cache while every tree reads them.


@kernel
def add_leaves(
    X: Array,
    roots: Array,
    outputs: Array,
    columns: Array,
    thresholds: Array,
    children: Array,
    sets: Array,
    words: Array,
    values: Array,
    out: Array,
) -> None:
    """The arguments are the fields of `Trees`.

    The rows of a block take each step together, so that none waits for its own last comparison.
    """
    nodes, active = np.empty(_BLOCK, np.int64), np.empty(_BLOCK, np.int64)
    for first in range(0, X.shape[0], _BLOCK):
        size = min(_BLOCK, X.shape[0] - first)
        for tree in range(len(roots)):
            for i in range(size):
                nodes[i], active[i] = roots[tree], i
            n_active = size if roots[tree] >= 0 else 0
            while n_active:
                n_left = 0
                for place in range(n_active):
                    row = np.uint64(active[place])
                    node = np.uint64(nodes[row])
                    x = X[np.uint64(first) + row, np.uint64(columns[node])]
                    right = x > thresholds[node]
                    if sets[node, 0] != sets[node, 1]:
                        is_known = 0 <= x < 32 * (sets[node, 1] - sets[node, 0])
                        word = sets[node, 0] + (int(x) >> 5)
                        right = not (is_known and words[word] >> (int(x) & 31) & 1)
                    nodes[row], active[np.uint64(n_left)] = children[node, np.uint64(right)], row
                    n_left += nodes[row] >= 0
                n_active = n_left
            for i in range(size):
                for j in range(values.shape[1]):
                    out[first + i, outputs[tree] + j] += values[~nodes[i], j]
