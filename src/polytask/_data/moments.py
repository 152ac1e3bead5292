"""Mergeable sums over rows: all that the squared loss needs to know of them."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from polytask._data.scaling import shift_features
from polytask._numerics.batched import apply, row_dots
from polytask._numerics.design import Design, dense, with_data
from polytask._state import record
from polytask._typing import Array, Matrix

# Dense rows are centred and multiplied this many at a time, so that they stay in the cache.
_BUFFER_ROWS = 1024
# So are sparse rows that are fuller than this, or that need fewer multiplications than that.
_DENSE_SHARE, _SMALL_PRODUCT = 0.1, 10**7
# Groups of no more cells are multiplied together, since a loop would cost more than they do.
_SMALL_GROUP = 1024


@record("Moments", "weight", "x_mean", "xx", "y_mean", "xy", "yy", "x_rest", "y_rest")
@dataclass(frozen=True, eq=False)
class Moments:
    """Weighted means, and products about them, of T tasks.

    Arrays about x alone have B entries: 1 if all tasks weigh the same rows alike, else T.
    """

    weight: Array  # B
    x_mean: Array  # B x d
    xx: Array  # B x d x d
    y_mean: Array  # T
    xy: Array  # T x d
    yy: Array  # T
    # The means' rounding errors. Without them, merging would blur a small spread around a
    # large mean.
    x_rest: Array | float = 0.0
    y_rest: Array | float = 0.0

    def __add__(self, other: "Moments") -> "Moments":
        # Products about each part's own mean, plus the spread of the means: nothing cancels.
        weight = self.weight + other.weight
        share = np.divide(other.weight, weight, out=np.zeros_like(weight), where=weight > 0)
        between = self.weight * share
        dx, x_mean, x_rest = _merge_means(
            self.x_mean, self.x_rest, other.x_mean, other.x_rest, share[:, None]
        )
        dy, y_mean, y_rest = _merge_means(
            self.y_mean, self.y_rest, other.y_mean, other.y_rest, share
        )
        xx = self.xx + other.xx + between[:, None, None] * dx[:, :, None] * dx[:, None, :]
        xy = self.xy + other.xy + (between * dy)[:, None] * dx
        yy = self.yy + other.yy + between * dy**2
        return Moments(weight, x_mean, xx, y_mean, xy, yy, x_rest, y_rest)

    def about_zero(self) -> "Moments":
        """Raw products and zero means, for a model without intercepts."""
        weighted = self.weight[:, None] * self.x_mean
        return Moments(
            self.weight,
            np.zeros_like(self.x_mean),
            self.xx + weighted[:, :, None] * self.x_mean[:, None, :],
            np.zeros_like(self.y_mean),
            self.xy + self.y_mean[:, None] * weighted,
            self.yy + self.weight * self.y_mean**2,
        )

    def select(self, tasks: Array | slice, blocks: Array | slice = slice(None)) -> "Moments":
        x_rest = np.broadcast_to(self.x_rest, self.x_mean.shape)[blocks]
        y_rest = np.broadcast_to(self.y_rest, self.y_mean.shape)[tasks]
        of_x = self.weight[blocks], self.x_mean[blocks], self.xx[blocks]
        return Moments(*of_x, self.y_mean[tasks], self.xy[tasks], self.yy[tasks], x_rest, y_rest)

    def intercept(self, coef: Array) -> Array:
        """The best intercepts for these coefficients."""
        return self.y_mean - row_dots(self.x_mean, coef)

    @property
    def task_weight(self) -> Array:
        return np.broadcast_to(self.weight, len(self.yy)).copy()

    @property
    def variances(self) -> Array:
        """Of each feature within a task, averaged over the tasks."""
        return np.mean(np.einsum("bii->bi", self.xx) / self.weight[:, None], axis=0)

    def gram_dot(self, coef: Array) -> Array:
        return apply(coef, self.xx)


def moments_of(
    matrix: Matrix, rows: Array, starts: Array, weight: Array, y: Array, skipped: int | None = None
) -> Moments:
    """Of the groups `rows[starts[g]:starts[g + 1]]` of a matrix, each with y's columns as tasks.

    `weight`, which is positive, and y have an entry for each of `rows`. No other row is read. A
    dense matrix may have any numeric type, and a `skipped` column that is no feature.
    """
    groups = Design(y, starts, y.shape[1])
    totals = groups.group_sums(weight)
    shares = weight[:, None] / groups.by_row(totals)
    # The second pass corrects the first one's rounding, so that a constant y becomes exactly 0.
    y_mean = groups.task_sums(shares * y)
    y_mean += groups.task_sums(shares * (y - groups.by_row(y_mean)))
    y = y - groups.by_row(y_mean)
    y_rest = groups.task_sums(shares * y)
    roots = np.sqrt(weight)
    targets = roots[:, None] * (y - groups.by_row(y_rest))

    n_groups, d = groups.n_groups, matrix.shape[1] - (skipped is not None)
    origins, means = np.zeros((2, n_groups, d))
    xx, xy = np.zeros((n_groups, d, d)), np.zeros((n_groups, y.shape[1], d))
    is_dense = isinstance(matrix, np.ndarray) or matrix.nnz > _DENSE_SHARE * matrix.shape[0] * d
    sizes = np.diff(starts)
    is_small = (sizes * d <= _SMALL_GROUP) & isinstance(matrix, np.ndarray)
    for size in np.unique(sizes[is_small & (sizes > 0)]):
        alike = np.flatnonzero(sizes == size)
        for some in np.array_split(alike, -(-len(alike) // _BUFFER_ROWS)):
            at = starts[some, None] + np.arange(size)
            found = _stacked_products(matrix[rows[at]], skipped, roots[at], targets[at])
            origins[some], means[some], xx[some], xy[some] = found
    for g in np.flatnonzero(~is_small & (sizes > 0)).tolist():
        start, stop = starts[g : g + 2].tolist()
        own = rows[start:stop], roots[start:stop], targets[start:stop], xx[g], xy[g]
        if is_dense or (stop - start) * d * d < _SMALL_PRODUCT:
            origins[g], means[g] = _dense_products(matrix, skipped, *own)
        else:
            origins[g], means[g] = _sparse_products(matrix, *own)
    x_mean, x_rest = _exact_sum(origins, means)
    yy = groups.task_sums(targets**2)
    return Moments(totals, x_mean, xx, y_mean, xy.reshape(-1, d), yy, x_rest, y_rest)


def _dense_products(
    matrix: Matrix, skipped: int | None, rows: Array, roots: Array, y: Array, xx: Array, xy: Array
) -> tuple[Array, Array]:
    """Add one group's products to xx and xy; return an origin, and the mean about that.

    The origin is a row, so that a constant feature becomes exactly zero.
    """
    starts, weights = range(0, len(rows), _BUFFER_ROWS), roots**2
    means = np.empty((len(starts), len(xx)))
    for start, mean in zip(starts, means, strict=True):
        part = slice(start, start + _BUFFER_ROWS)
        block = np.asarray(dense(matrix[rows[part]]), float)
        block = block if skipped is None else np.delete(block, skipped, axis=1)
        if not start:
            origin = block[weights[part].argmax()].copy()
        block -= origin
        mean[:] = weights[part] @ block / weights[part].sum()
        block -= mean
        block *= roots[part, None]
        xx += block.T @ block
        xy += y[part].T @ block
    if len(means) == 1:
        return origin, means[0]
    # Each part was centred on its own mean, which leaves the spread of those means to add.
    weights = np.add.reduceat(weights, starts)
    mean = weights @ means / weights.sum()
    between = np.sqrt(weights)[:, None] * (means - mean)
    xx += between.T @ between
    xy += np.add.reduceat(roots[:, None] * y, starts).T @ (means - mean)
    return origin, mean


def _stacked_products(
    cells: Array, skipped: int | None, roots: Array, y: Array
) -> tuple[Array, Array, Array, Array]:
    """The origins, means, xx and xy of groups of one size, which lie along the first axis."""
    blocks = np.asarray(cells if skipped is None else np.delete(cells, skipped, axis=2), float)
    weights = roots[:, None] ** 2
    origins = blocks[np.arange(len(blocks)), roots.argmax(axis=1)]
    blocks -= origins[:, None]
    means = weights @ blocks / weights.sum(axis=2, keepdims=True)
    blocks = (blocks - means) * roots[..., None]
    return origins, means[:, 0], blocks.mT @ blocks, y.mT @ blocks


def _sparse_products(
    matrix: Matrix, rows: Array, roots: Array, targets: Array, xx: Array, xy: Array
) -> tuple[Array, Array]:
    """As for dense rows. Once shifted, no feature has a mean above its spread: little cancels."""
    design, origin = shift_features(Design(matrix[rows], np.array([0, len(rows)]), 1), roots**2)
    own: sparse.csr_array = design.matrix
    weighted = with_data(own, own.data * np.repeat(roots, np.diff(own.indptr))).T
    total = roots @ roots
    mean = weighted @ roots / total
    xx += (weighted @ weighted.T).toarray() - np.outer(total * mean, mean)
    xy += (weighted @ targets).T
    return origin[0], mean


def _merge_means(
    first: Array, first_rest: Array | float, second: Array, second_rest: Array | float, share: Array
) -> tuple[Array, Array, Array]:
    """Their difference; then the mean in which the second has this share, and its error."""
    difference = (second - first) + (second_rest - first_rest)
    # A step from the heavier one is the shorter, and so rounds less.
    later = share > 0.5
    step = np.where(later, second_rest - (1 - share) * difference, first_rest + share * difference)
    return difference, *_exact_sum(np.where(later, second, first), step)


def _exact_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded sum, and its rounding error (Knuth's two-sum)."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)
