"""What a default file keeps of a model's curvature, and made-up rows that stand in for the rest.

The made-up rows have each level's count and weight, the columns' pooled covariance, and each
column's share of variance within blocks. So the posterior is about as wide as the real one.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any

import numpy as np

from polytask._data.rarity import coarse, looks_rare
from polytask._latent.roots import ModelMatrix, Roots, from_rows, model_matrix
from polytask._latent.sample import chunks
from polytask._state import FEWEST_ROWS, record
from polytask._typing import Array

# Without further groupings, a block has at most this many made-up rows, plus four a column.
_MOST_ROWS = 200


@record("HierarchicalPooledSums", "weights", "joint", "root", "mean", "spread", "within", "repeats")
@dataclass(frozen=True, eq=False)
class PooledSums:
    weights: Array  # For each block, roughly the mean weight of its rows in the curvature.
    joint: Array  # The columns whose covariances are kept. The others count as independent.
    root: Array  # Of those covariances.
    mean: Array  # This and the rest are for all p columns.
    spread: Array
    within: Array  # The share of the variance that is within blocks.
    repeats: int  # As in `Roots`.

    def stand_in(self, model: Any) -> tuple[Roots, Array]:
        """The made-up rows' roots, and the point about which each block's rows lie."""
        p, random = len(self.mean), np.random.RandomState(0)
        counts, *others = model.counts
        counts = counts[: len(self.weights)]
        sizes = counts if others else counts.clip(max=_MOST_ROWS + 4 * p)
        levels = [np.repeat(np.arange(len(sizes)), sizes)]
        levels += [random.permutation(np.repeat(np.arange(len(own)), own)) for own in others]
        weights = (self.weights * counts / sizes.clip(1))[levels[0]]
        terms = [(term.columns, term.n_levels) for term in model.prior.terms]
        # A block's centre varies the less, the more rows it has.
        between = np.sqrt((1 - self.within) * np.sqrt(counts.mean() / counts.clip(1))[:, None])
        centres = self.mean + self._draw(model, 0 * sizes, random) * between
        inside = np.sqrt(self.within * widening(sizes))

        def parts() -> Iterator[ModelMatrix]:
            for chunk in chunks(len(weights), p):
                own = [each[chunk] for each in levels]
                rows = centres[own[0]] + self._draw(model, own[0], random) * inside
                yield model_matrix(rows, own, len(sizes), terms).weighted(weights[chunk])

        roots = from_rows(parts(), p, len(model.prior.covariance))
        return replace(roots, repeats=self.repeats), centres

    def _draw(self, model: Any, blocks: Array, random: np.random.RandomState) -> Array:
        """Rows with the pooled covariance, whose mean in each of the sorted blocks is zero."""
        rows = random.standard_normal((len(blocks), len(self.mean)))
        if len(rows) > rows.shape[1]:
            rows = np.linalg.qr(rows)[0]
        _, firsts, at, sizes = np.unique(blocks, True, True, True)
        rows -= (np.add.reduceat(rows, firsts) / sizes[:, None])[at]
        rows *= np.sqrt((sizes[:, None] - 1) / np.add.reduceat(rows**2, firsts).clip(1e-100))[at]
        drawn = rows * self.spread
        for columns in model.units.level_columns:  # They still sum to 1.
            shares, own = np.sqrt(model.units.centre[columns - 1]), rows[:, columns]
            factors = shares / model.units.scale[columns - 1]
            drawn[:, columns] = (own - np.outer(own @ shares, shares)) * factors
        drawn[:, self.joint] = rows[:, self.joint] @ self.root
        return drawn


def widening(counts: Array) -> float:
    """From the rows' variance about their blocks' own means to that about the true ones."""
    return counts.sum() / max(counts.sum() - np.count_nonzero(counts), 1)


def pool(model: Any, is_wide: bool) -> PooledSums:
    """Of a model that has its real roots."""
    roots, matrix = model.roots, model.roots.matrix
    sums = roots.block_sums(matrix[:, :1] * matrix)
    counts, weights = model.counts[0][: len(sums)], sums[:, 0].clip(1e-300)
    n, seen, total = counts.sum(), int(np.count_nonzero(counts)), weights.sum()
    mean, squares = sums.sum(axis=0) / total, np.einsum("ij,ij->j", matrix, matrix) / total
    variances = (squares - mean**2).clip(1e-300)
    inside = squares - (1 / weights) @ sums**2 / total
    for columns in model.units.level_columns:
        inside[columns] = variances[columns] * inside[columns].sum() / variances[columns].sum()
    within = inside / variances * (inside > 1e-9 * variances)
    within = coarse(within, 16 if seen >= FEWEST_ROWS else 1).clip(max=1)
    n = counts.max() if is_wide else n  # The tasks have the same rows.
    joint = _joint_columns(model, n, seen, within == 0)
    covariance = matrix[:, joint].T @ matrix[:, joint] / total - np.outer(mean[joint], mean[joint])
    values, vectors = np.linalg.eigh(covariance)
    is_real = values > 1e-10 * values.max(initial=0)
    if 2 * is_real.sum() < len(joint):  # Few distinct rows, which it spans.
        joint, root = joint[:0], covariance[:0, :0]
    else:
        root = disturbed(np.sqrt(values * is_real)[:, None] * vectors.T, n)
        # Else all intervals would move with the disturbance of a lone column.
        root *= np.sqrt(coarse(values.sum(), 8) / ((root**2).sum() + 1e-300))
    mean = np.append(1.0, (mean * np.isin(np.arange(len(mean)), joint))[1:])
    spread = np.append(0.0, coarse(np.sqrt(variances[1:])))
    weights = coarse(weights / counts.clip(1), 4)
    weights[counts == 0] = np.median(weights[counts > 0])
    return PooledSums(weights, joint, root, mean, spread, within, roots.repeats)


def _joint_columns(model: Any, n_rows: int, n_blocks: int, is_of_blocks: Array) -> Array:
    """Not a rare column, whose covariances are its rows, nor so many that they span the rows."""
    units, is_joint = model.units, np.arange(len(is_of_blocks)) > 0
    is_joint[1:] = ~looks_rare(units.centre, units.scale**2, n_rows, filled=0.9)
    is_joint[1:] &= ~np.isin(units.features, units.rare)
    if n_blocks < FEWEST_ROWS * np.sum(is_joint & is_of_blocks):
        is_joint &= ~is_of_blocks
    for columns in units.level_columns:  # The other levels' covariances add up to the rare one's.
        is_joint[columns] = is_joint[columns].all()
    return np.flatnonzero(is_joint & (n_rows >= FEWEST_ROWS * is_joint.sum()))


def disturbed(root: Array, n_rows: int) -> Array:
    """By more than a row's part, since few rows may set a sum of columns: a reference level, say.

    The seed needs the exact sums, so the file cannot give it back.
    """
    size = min(2 / np.sqrt(n_rows), 0.3 / np.sqrt(max(len(root), 1)))
    random = np.random.default_rng(int.from_bytes(sha256(root.tobytes()).digest()))
    root = root + size * random.standard_normal(root.shape) @ root
    return np.linalg.qr(root, mode="r") / np.sqrt(1 + len(root) * size**2)
