"""Trees as plain arrays, whichever library grew them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from polytask._numerics.design import dense
from polytask._state import record
from polytask._typing import Array, Matrix

FEWEST_IN_A_LEAF = 3  # A leaf's value is saved, and must be no single row's.
_CELLS_AT_ONCE = 2**22


@record("Trees", "roots", "outputs", "columns", "thresholds", "children", "sets", "words", "values")
@dataclass(frozen=True, eq=False)
class Trees:
    """Their sum. A node is a position among the splits or, as ~position, among the leaves."""

    roots: Array
    outputs: Array  # By tree, the first column of the scores to which its values belong.
    # By split. Columns count the features, and then the groupings.
    columns: Array
    thresholds: Array  # A row above it goes to the second child.
    children: Array
    # By split of a grouping: a range of `words`, whose bits are the levels of the first child.
    sets: Array
    words: Array
    values: Array  # By leaf, for one column of the scores or for all.

    def __post_init__(self) -> None:
        """The kernel checks no index, and a file may be damaged."""
        n, nodes = len(self.columns), np.append(self.roots, self.children)
        positions = self.outputs, self.columns, self.sets
        is_sound = (
            all(own.dtype.kind == "i" for own in (nodes, self.words, *positions))
            and all(own.min(initial=0) >= 0 for own in positions)
            and (self.roots.ndim, self.columns.ndim, self.words.ndim, self.values.ndim)
            == (1, 1, 1, 2)
            and self.children.shape == self.sets.shape == (n, 2)
            and (self.thresholds.shape, self.outputs.shape) == ((n,), self.roots.shape)
            and ((nodes >= -len(self.values)) & (nodes < n)).all()
            and ((self.children < 0) | (self.children > np.arange(n)[:, None])).all()
            and (self.sets <= len(self.words)).all()
        )
        if not is_sound:
            raise ValueError("its trees are damaged")

    def predict(self, features: Matrix, levels: Sequence[Array] = ()) -> Array:
        from polytask._estimators.ensemble.tree_kernel import add_leaves

        n_rows, d = features.shape
        used, columns = np.unique(self.columns, return_inverse=True)
        out = np.zeros((n_rows, int(self.outputs.max(initial=0)) + self.values.shape[1]))
        splits = columns, self.thresholds, self.children, self.sets, self.words
        step = max(_CELLS_AT_ONCE // (len(used) + 1), 1)
        for rows in (slice(start, start + step) for start in range(0, n_rows, step)):
            parts = [dense(features[rows][:, used[used < d]])]
            X = np.column_stack(parts + [levels[j - d][rows] for j in used[used >= d]])
            X = np.ascontiguousarray(X, float)
            add_leaves(X, self.roots, self.outputs, *splits, self.values, out[rows])
        return out

    def unstandardized(self, centre: Array, scale: Array) -> "Trees":
        at = np.minimum(self.columns, len(scale) - 1)  # A grouping's threshold is not read.
        return replace(self, thresholds=self.thresholds * scale[at] + centre[at])


def constant(value: float) -> Trees:
    none, pairs = np.zeros(0, dtype=int), np.zeros((0, 2), dtype=int)
    by_split = none, np.zeros(0), pairs, pairs
    return Trees(np.array([-1]), np.array([0]), *by_split, none, np.array([[value]]))


def mean_of(parts: Sequence[Sequence[Trees]]) -> Trees:
    """For each block of columns of the scores in turn, the mean of its parts."""
    flat = [(j, len(own), trees) for j, own in enumerate(parts) for trees in own]
    sizes = [(len(t.columns), len(t.values), len(t.words)) for _, _, t in flat]
    fields = []
    for (j, count, t), before in zip(flat, np.cumsum(sizes, axis=0) - sizes, strict=True):
        roots, children = (shifted(nodes, *before[:2]) for nodes in (t.roots, t.children))
        splits = t.columns, t.thresholds, children, t.sets + before[2], t.words
        fields.append((roots, t.outputs + j * t.values.shape[1], *splits, t.values / count))
    return Trees(*map(np.concatenate, zip(*fields, strict=True)))


def shifted(nodes: Array, splits: Array, leaves: Array) -> Array:
    """Nodes, once so many splits and leaves stand before them."""
    return np.where(nodes >= 0, nodes + splits, nodes - leaves)
