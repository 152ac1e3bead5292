"""Walking down trees."""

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
    """The arguments are the fields of `Trees`."""
    for first in range(0, X.shape[0], _BLOCK):
        for tree in range(len(roots)):
            for row in range(first, min(first + _BLOCK, X.shape[0])):
                node = roots[tree]
                while node >= 0:
                    x, start, stop = X[row, columns[node]], sets[node, 0], sets[node, 1]
                    if start == stop:
                        right = x > thresholds[node]
                    else:
                        word = start + (int(x) >> 5)
                        right = not (x >= 0 and word < stop and words[word] >> (int(x) & 31) & 1)
                    node = children[node, int(right)]
                for j in range(values.shape[1]):
                    out[row, outputs[tree] + j] += values[~node, j]
