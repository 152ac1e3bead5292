"""Random effects from which the rows of a small level cannot be worked out.

A level's effects are Σ times a sum of its rows, each times its residual. So one row's give that
row, and those of a few can be solved for them wherever there are more effects than rows.
"""

from dataclasses import replace

import numpy as np

from polytask._data.rarity import coarse
from polytask._latent.model import MixedModel
from polytask._latent.pooled import PooledSums, pool
from polytask._latent.prior import diagonal, spread
from polytask._latent.roots import Roots
from polytask._state import FEWEST_ROWS
from polytask._typing import Array

# In standard errors. Rounding to such steps adds half a percent to an effect's error variance.
_STEP = 0.25
# With this many effects a row, slopes gain little, and their signs alone spell out the rows.
_MANY_EFFECTS = 10
# A sum of more rows than this, each times an unknown residual, cannot be taken apart.
_CROWD = 40


def small_levels(counts: Array, n_effects: int) -> Array:
    return (counts > 0) & (counts < min(n_effects, FEWEST_ROWS))


def without_data(model: MixedModel, is_wide: bool) -> MixedModel:
    """As a default file holds it."""
    if isinstance(model.curvature, PooledSums):
        return model
    model = with_counts(model)
    return replace(model, curvature=pool(model, is_wide))


def with_counts(model: MixedModel) -> MixedModel:
    """A model of format 2 as today's fit leaves it, with counts that follow from its roots."""
    if model.counts:
        return model
    roots, k = model.roots, len(model.prior.covariance)
    weights, ranks = roots.block_sums(roots.matrix[:, 0] ** 2), np.diff(roots.starts)
    counts = np.rint(weights / weights.sum() * model.total_weight / roots.repeats).astype(int)
    # A root has no more rows than its block, and only the squared loss weighs all rows alike.
    is_few = small_levels(ranks, k) & (counts < FEWEST_ROWS * (1 if model.family.has_scale else 3))
    counts = np.where(is_few, ranks, np.maximum(ranks, counts))
    return blurred(replace(model, counts=(np.tile(counts, roots.repeats),)))


def blurred(model: MixedModel) -> MixedModel:
    """A small level's effects are rounded, and a level of one row has no slopes of its own."""
    mean, departures = model.mean.copy(), model.departures.copy()
    every = departures, *model.prior.effects(mean)
    for at, (term, effects, counts) in enumerate(
        zip(model.terms, every, model.counts, strict=True)
    ):
        k = len(term.columns)
        if not small_levels(counts, k).any():
            continue
        if at:  # The sparse terms have no roots by level.
            rows = np.kron(np.sqrt(counts)[:, None], np.eye(k))
            roots = Roots(rows, k * np.arange(len(counts) + 1))
        else:
            sizes = np.tile(np.diff(model.roots.starts), model.roots.repeats)
            rows = np.tile(
                model.roots.matrix[: model.roots.starts[-1], :k], (model.roots.repeats, 1)
            )
            roots = Roots(rows, np.append(0, np.cumsum(sizes)))
        _blur(effects, term.covariance, counts, roots, _STEP * model.noise_variance**0.5)
    return replace(model, mean=mean, departures=departures)


def _blur(effects: Array, covariance: Array, counts: Array, roots: Roots, step: float) -> None:
    variances, squares = diagonal(covariance).clip(1e-100), roots.block_sums(roots.matrix**2)
    is_small = small_levels(counts, len(variances))
    total = effects[is_small].sum(axis=0)
    steps = step / np.sqrt(1 / variances + coarse(squares[is_small, :1]))
    effects[is_small] = np.rint(effects[is_small] / steps) * steps
    # Any slopes that are left are those that Σ expects of such an intercept.
    expected = spread(covariance, np.eye(1, len(variances))) / variances[0]
    is_plain = (counts == 1) | (is_small & (counts * _MANY_EFFECTS <= len(variances)))
    effects[is_plain] = effects[is_plain, :1] * expected
    if counts[is_small].sum() > _CROWD:
        return
    # At the mode, μ determines the sum of all levels' effects, and so that of these few. The other
    # levels take up its slopes, as a slight change of their residuals would make them.
    is_large = (counts > 0) & ~is_small
    rows = roots.matrix * (is_large / np.sqrt(squares[:, 0].clip(1e-100)))[roots.by_row()[1], None]
    rows, lost = spread(covariance, rows), total - total[0] * expected[0]
    residuals = np.linalg.lstsq((rows / variances).T, lost / variances, rcond=1e-8)[0]
    most = step / np.sqrt(1 / variances + squares)
    effects += roots.block_sums(residuals[:, None] * rows).clip(-most, most)
