"""Random effects from which the rows of a small level cannot be worked out.

A level's effects are Σ times a sum of its rows, each times its residual. So one row's give that
row, and those of a few can be solved for them wherever there are more effects than rows. For
discrete columns, see `_data/concealment.py`.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from polytask._data.concealment import NOT_HIDDEN, Concealment, from_rows, from_sums
from polytask._data.rarity import FEWEST_SETTING, LIST_LENGTH, coarse
from polytask._latent.model import MixedModel
from polytask._latent.pooled import PooledSums, pool
from polytask._latent.prior import diagonal, spread
from polytask._latent.roots import Roots
from polytask._latent.sample import LabeledRows
from polytask._latent.terms import Specification
from polytask._numerics.design import dense
from polytask._state import FEWEST_ROWS
from polytask._typing import Array, Matrix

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


def private_features(
    rows: LabeledRows, known: Matrix, usual: Array, wanted: Specification
) -> Array:
    """Those along which the typical task would list what these rows have, taken as one task."""
    features = np.flatnonzero(~wanted.covariates)
    n_rows = rows.level_counts((0,))[0].sum(keepdims=True)
    found = _concealment(rows, known, usual, features, 0 * rows.levels[0], n_rows)
    is_kept = ~np.isin(range(len(wanted.covariates)), features[found.hidden_rows[0] != NOT_HIDDEN])
    for levels in wanted.level_sets:  # A text feature's levels stay together.
        is_kept[levels] = is_kept[levels].any()
    return np.flatnonzero(~is_kept)


def concealments(
    model: MixedModel, rows: LabeledRows, known: Matrix, usual: Array
) -> list[Concealment]:
    """For each term, by level and by its column. `known` is the rows' matrix, with its blanks."""
    found, by_column = [], np.append(len(usual), model.units.features)
    for grouping, term, counts in zip(model.groupings, model.terms, model.counts, strict=True):
        features, levels = by_column[term.columns], rows.levels[grouping]
        if term.n_levels == rows.n_levels[grouping]:
            found.append(_concealment(rows, known, usual, features, levels, counts))
        else:  # The tasks share their rows.
            found.append(Concealment.none(term.n_levels, len(features)))
    return found


def _concealment(
    rows: LabeledRows, known: Matrix, usual: Array, features: Array, levels: Array, counts: Array
) -> Concealment:
    """Positions past the matrix, as of the intercept or a curve, are never hidden."""
    d = len(usual)
    usual = np.append(usual, np.nan)[features.clip(max=d)]
    is_open = features < d if rows.from_sums else ~np.isnan(usual)
    if is_open.sum() < LIST_LENGTH:  # Spares most tables a copy.
        return Concealment.none(len(counts), len(features))
    at = features.clip(max=d - 1)
    if rows.from_sums:
        return from_sums(counts, *_sums(rows, at, levels, len(counts)), is_open)
    return from_rows(known[:, at], usual, rows.index, levels, counts)


def _sums(
    rows: LabeledRows, features: Array, tasks: Array, n_tasks: int
) -> tuple[Array, Array, Array]:
    """Each task's weight, means and centred products."""
    X = dense(rows.features(slice(None)))[:, features]
    members = sparse.csr_array((rows.counts, (tasks, range(len(X)))), (n_tasks, len(X)))
    weights = members.sum(axis=1)
    means = members @ X / weights.clip(1e-300)[:, None]
    roots = (X - means[tasks]) * np.sqrt(rows.counts)[:, None]
    return weights, means, np.array([own.T @ own for own in np.split(roots, members.indptr[1:-1])])


def concealed(
    model: MixedModel, found: list[Concealment], old: MixedModel | None = None
) -> MixedModel:
    """With the hidden slopes at 0, or as they were in the `old` model, and then `blurred`."""
    mean, departures = model.mean.copy(), model.departures.copy()
    every = departures, *model.prior.effects(mean)
    before = (old.departures, *old.prior.effects(old.mean)) if old else [0.0] * len(every)
    for term, effects, own, base in zip(model.terms, every, found, before, strict=True):
        if not (is_hidden := own.hidden_rows != NOT_HIDDEN).any():
            continue
        lost = np.where(is_hidden, effects - base, 0.0)
        effects -= lost
        # At the mode, μ determines the sum of all levels' effects, and so that of the hidden ones.
        # Where few rows set those, μ forgets them, and the other levels keep their coefficients.
        others = (~is_hidden).sum(axis=0)
        is_thin = own.hidden_rows.clip(0).sum(axis=0) < FEWEST_SETTING
        pull = others + model.prior.precision[term.columns] * diagonal(term.covariance)
        shift = lost.sum(axis=0) * (is_thin & (others > 0)) / pull.clip(1)
        mean[term.columns] -= shift
        effects += shift * ~is_hidden
    is_rounded = [own.is_rounded for own in found]
    if model.is_rounded:  # From before an update.
        is_rounded = list(map(np.logical_or, is_rounded, model.is_rounded))
    return blurred(replace(model, mean=mean, departures=departures, is_rounded=tuple(is_rounded)))


def blurred(model: MixedModel) -> MixedModel:
    """A small level's effects are rounded, and a level of one row has no slopes of its own."""
    mean, departures = model.mean.copy(), model.departures.copy()
    every = departures, *model.prior.effects(mean)
    for at, (term, effects, counts) in enumerate(
        zip(model.terms, every, model.counts, strict=True)
    ):
        k = len(term.columns)
        is_small = small_levels(counts, k) | (model.is_rounded[at] if model.is_rounded else False)
        if not is_small.any():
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
        step = _STEP * model.noise_variance**0.5
        _blur(effects, term.covariance, counts, is_small, roots, step)
    return replace(model, mean=mean, departures=departures)


def _blur(
    effects: Array, covariance: Array, counts: Array, is_small: Array, roots: Roots, step: float
) -> None:
    variances, squares = diagonal(covariance).clip(1e-100), roots.block_sums(roots.matrix**2)
    total = effects[is_small].sum(axis=0)
    steps = step / np.sqrt(1 / variances + coarse(squares[is_small, :1]))
    effects[is_small] = np.rint(effects[is_small] / steps) * steps
    # Any slopes that are left are those that Σ expects of such an intercept.
    expected = spread(covariance, np.eye(1, len(variances))) / variances[0]
    is_plain = (counts == 1) | (
        small_levels(counts, len(variances)) & (counts * _MANY_EFFECTS <= len(variances))
    )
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
