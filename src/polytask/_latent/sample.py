"""The labelled rows of one model, from rows or from sums, and the moments of their features."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from polytask._data.moments import Moments
from polytask._data.rarity import may_be_rare, some_rows
from polytask._latent import roots
from polytask._latent.basis import Basis
from polytask._latent.standardization import Standardization
from polytask._numerics.design import as_slice, dense
from polytask._state import FEWEST_ROWS
from polytask._typing import Array, Matrix

# A column is constant if its deviation is below this share of its mean, as for a total of shares.
_ROUNDING = 1e-14
# Rows are made dense this many cells at a time, so that tall data needs no copy.
_CHUNK_CELLS = 2**21


@dataclass(frozen=True, eq=False)
class LabeledRows:
    """In order of task, or one block of rows with a column of y for each task."""

    matrix: Matrix
    index: Array  # n: the rows of `matrix`.
    levels: list[Array]  # For each grouping, n positions among its levels. The task is first.
    n_levels: list[int]
    y: Array  # n x 1, or n x T
    counts: Array  # n: how many rows each stands for.
    weights: Array  # n: relative precisions.
    offset: Array  # n: a known part of the score.
    from_sums: bool = False  # Then only sums over a task's rows have a meaning.

    @property
    def all_levels(self) -> Array:
        """As `n_levels`, but with the tasks that share a block."""
        return np.array([self.n_levels[0] * self.y.shape[1], *self.n_levels[1:]])

    @property
    def count(self) -> float:
        return float(self.counts.sum() * self.y.shape[1])

    @property
    def tasks(self) -> Array:
        """Shaped as y is."""
        return self.levels[0][:, None] + np.arange(self.y.shape[1])

    def level_counts(self, groupings: tuple[int, ...]) -> tuple[Array, ...]:
        """For each of these groupings, about how many rows its levels have."""
        counts = self.counts if self.from_sums else self.counts.clip(1)
        totals = [np.bincount(self.levels[g], counts, self.n_levels[g]) for g in groupings]
        whole = [np.maximum(np.rint(own), own > 0).astype(int) for own in totals]
        if self.from_sums:
            # Unequal weights hide the count, but n distinct rows give n + 1 of these.
            least, total = np.bincount(self.levels[0], minlength=len(whole[0])) - 1, totals[0]
            is_hidden = ~np.isclose(total, whole[0]) & (total < 3 * FEWEST_ROWS)
            whole[0] = np.where(is_hidden & (total > 0) & (least < FEWEST_ROWS), least, whole[0])
        return tuple(np.tile(own, self.y.shape[1]) for own in whole)

    def take(self, rows: Array | slice) -> "LabeledRows":
        by_row = ("index", "y", "counts", "weights", "offset")
        taken = {name: getattr(self, name)[rows] for name in by_row}
        return replace(self, levels=[levels[rows] for levels in self.levels], **taken)

    def features(self, rows: slice | Array) -> Matrix:
        return self.matrix[as_slice(self.index[rows])]


def chunks(n_rows: int, width: int) -> Iterator[slice]:
    size = max(_CHUNK_CELLS // max(width, 1), 4 * width)
    return (slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size))


def pseudo_rows(moments: Moments) -> tuple[Array, Array, Array, Array]:
    """A few weighted rows for each block with exactly its moments: all that a Gaussian fit sees.

    These are their features, their blocks' starts, their y and their weights.
    """
    n_blocks, d = moments.x_mean.shape
    # Sums leave rounding errors in place of the zero spread of a constant.
    dust = moments.weight[:, None] * (_ROUNDING * moments.x_mean) ** 2
    varies = np.einsum("bii->bi", moments.xx) > dust
    grams = np.concatenate(
        [moments.xx * varies[:, None], moments.xy.reshape(n_blocks, -1, d).mT], 2
    )
    root, starts = roots.cholesky_rows(grams * varies[:, :, None])
    # Two more rows a block: one holds what X leaves of y, and one makes room to centre them all.
    root = np.insert(root, np.repeat(starts[1:], 2), 0.0, axis=0)
    starts = starts + 2 * np.arange(len(starts))
    sizes, ends = np.diff(starts)[:, None], starts[1:]
    unexplained = moments.yy.reshape(n_blocks, -1) - np.add.reduceat(root[:, d:] ** 2, starts[:-1])
    root[ends - 2, d:] = np.sqrt(np.maximum(unexplained, 0.0))
    # A Householder reflection keeps the products, and gives each column a sum of zero.
    sums, blocks = np.add.reduceat(root, starts[:-1]), np.repeat(np.arange(n_blocks), sizes[:, 0])
    root -= (sums / (sizes - np.sqrt(sizes)))[blocks]
    root[ends - 1] = sums / np.sqrt(sizes)
    weights = (moments.weight / sizes[:, 0])[blocks]
    means = np.hstack([moments.x_mean, moments.y_mean.reshape(n_blocks, -1)])
    rows = means[blocks] + root / np.sqrt(weights)[:, None]
    return rows[:, :d], starts, rows[:, d:], weights


class Sample:
    """`units` has the features that are not constant; `within` says which vary within a task."""

    def __init__(self, rows: LabeledRows, basis: Basis, used: Array) -> None:
        """The features that are not `used` count as constant."""
        self.rows, self._shares = rows, rows.counts * rows.weights / (rows.counts @ rows.weights)
        width, tasks = rows.matrix.shape[1] + sum(basis.widths), rows.levels[0]
        # About one of the rows, so that a constant has a deviation of exactly zero.
        origin = dense(basis.expand(rows.features(self._shares.argmax()[None]))[:, used])[0]
        (mean, squares), within = np.zeros((2, len(used))), np.zeros(len(used), dtype=bool)
        for chunk in chunks(len(tasks), len(used)):
            start = max(chunk.start - 1, 0)
            block = dense(basis.expand(rows.features(slice(start, chunk.stop)))[:, as_slice(used)])
            for some in (block[:64], block):  # The first rows mostly settle it.
                if not within.all():
                    is_inside = (np.diff(tasks[start:][: len(some)]) == 0).astype(np.float32)
                    within |= is_inside @ (some[1:] != some[:-1]) > 0
            block = np.subtract(block[chunk.start - start :], origin, order="F")  # For short rows.
            mean += self._shares[chunk] @ block
            squares += self._shares[chunk] @ np.square(block, out=block)
        deviations = np.zeros(width)
        deviations[used] = np.sqrt(np.maximum(squares - mean**2, 0.0))
        scale = basis.scales(deviations)[used]
        varies = (deviations[used] > _ROUNDING * np.abs(origin + mean)) & (scale > 0)
        self.units = Standardization(width, used, origin + mean, scale, basis=basis).select(varies)
        self.within = within[varies]
        some = basis.expand(rows.features(some_rows(len(tasks))))
        is_open = not isinstance(some, np.ndarray) or may_be_rare(some)[0][used[varies]].any()
        if is_open and not rows.from_sums:
            self.units = self.units.with_rare(basis.expand(rows.features(slice(None))))

    def correlations(self, chosen: Array, step: int = 1) -> Array:
        """Of these positions among `units.features`, in one of every `step` rows."""
        sample, shares = self.rows.take(slice(None, None, step)), self._shares[::step]
        units, gram = self.units.select(chosen), np.zeros((len(chosen), len(chosen)))
        for chunk in chunks(len(shares), self.units.n_features):
            rows = units.rows(sample.features(chunk))[:, 1:] * shares[chunk, None] ** 0.5
            gram += rows.T @ rows
        return gram / np.sqrt(np.outer(gram.diagonal(), gram.diagonal())).clip(1e-300)


def centre_and_scale(y: Array, weights: Array) -> tuple[float, float]:
    """A constant y has no scale of its own, so it takes that of its value."""
    centred, total = y - y[0, 0], weights.sum() * y.shape[1]
    mean = float((weights @ centred).sum() / total)
    centred -= mean
    variance = float((weights @ np.square(centred, out=centred)).sum() / total)
    centre, scale = float(y[0, 0]) + mean, variance**0.5
    return centre, scale if scale > _ROUNDING * abs(centre) else abs(centre) or 1.0
