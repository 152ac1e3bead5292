"""From a fitted model and further rows to a new model."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from polytask._data.concealment import NOT_HIDDEN, Concealment
from polytask._data.rarity import coarse
from polytask._latent.families import Derivatives, Family, Gaussian
from polytask._latent.laplace import Laplace
from polytask._latent.model import MixedModel
from polytask._latent.pooled import PooledSums
from polytask._latent.roots import Border, ModelMatrix, model_matrix
from polytask._latent.sample import LabeledRows
from polytask._latent.small_levels import blurred, concealed, concealments, with_counts
from polytask._typing import Array

_COMMON = 0.2  # The share of all rows that set a column. A level may well lack a rarer one.


def update(model: MixedModel, new: LabeledRows, places: list[Array]) -> MixedModel:
    """Update the posterior mode, with the stored roots as pseudo-observations.

    For each grouping, `places` has the positions of the model's levels among those of `new`.
    """
    model.family.check(new.y)
    model, pooled = with_counts(model), model.curvature
    if isinstance(pooled, PooledSums):
        # Against made-up means, a known block's new rows would seem to tell what they cannot.
        alike = replace(pooled, within=np.ones(len(pooled.within)))
        model = replace(model, curvature=alike.stand_in(model)[0])
    model, old_blocks = _with_levels(model, places, new.n_levels)
    prior, units, border = model.prior, model.units, model.roots.border
    n_blocks = len(model.departures)
    new = new.take(np.argsort(new.levels[model.groupings[0]], kind="stable"))
    levels = [new.levels[g] for g in model.groupings]
    terms = [(term.columns, term.n_levels) for term in prior.terms]
    rows = model_matrix(units.rows(new.features(slice(None))), levels, n_blocks, terms)
    scores, weights = rows.times(model.mean, model.departures) + new.offset, new.weights
    y = new.y[:, 0]
    if model.family.has_scale:
        scale, shift = (
            np.broadcast_to(own, new.n_levels[0])[new.levels[0]]
            for own in (model.task_scale, model.task_shift)
        )
        y = ((y - shift) / scale - units.y_centre) / units.y_scale
    if noise := model.noise:
        means = units.y_centre + units.y_scale * scores
        variances = noise.variance(new.levels[0], means).clip(noise.floor)
        # No level is known so badly as an unseen one, so these bounds spare every real effect.
        between = sum(term.variances(rows.dense) for term in model.terms)
        bounds = noise.limit * np.sqrt(model.noise_variance * (variances / weights + between))
        y = y.clip(scores - bounds, scores + bounds)
        y += noise.shift * np.sqrt(variances) * noise.scale / units.y_scale
        weights = weights / variances
    old_rows = model.roots.by_row()[0]
    blocks = np.append(old_blocks, levels[0])
    order = np.argsort(blocks, kind="stable")

    def after_old(values: Array, fill: float) -> Array:
        return np.append(np.full(len(old_rows), fill), values)[order]

    both = ModelMatrix(
        np.vstack([old_rows, rows.dense])[order],
        np.append(0, np.cumsum(np.bincount(blocks, minlength=n_blocks))),
        border and sparse.vstack([border.rows(), rows.sparse], "csr")[order],
    )
    y, scores = after_old(y, 0.0), after_old(scores, 0.0)
    weights = after_old(new.counts * weights, 1.0)
    likelihood = Laplace(both, y, weights, scores, 1e-16 * model.noise_variance, border)
    family = _WithPseudoObservations(model.family, order < len(old_rows))
    move, posterior, _ = likelihood.find_mode(prior, family, scores)
    roots = posterior.roots.for_storage(len(prior.precision))
    departures = model.departures + prior.spread(move.duals)
    counts = tuple(map(np.add, model.counts, new.level_counts(model.groupings)))
    old, model = model, replace(model, mean=model.mean + move.shared, departures=departures)
    model = replace(model, counts=counts, curvature=roots)
    model = (
        concealed(model, _concealments(old, new, counts), old) if old.is_rounded else blurred(model)
    )
    if isinstance(pooled, PooledSums):
        weights = coarse(roots.block_sums(roots.matrix[:, 0] ** 2) / counts[0].clip(1), 4)
        return replace(model, curvature=replace(pooled, weights=weights, repeats=1))
    return model


def _concealments(
    old: MixedModel, new: LabeledRows, totals: tuple[Array, ...]
) -> list[Concealment]:
    """A level's many earlier rows, which the file lacks, hide new ones along common columns."""
    units, usual = old.units, np.full(old.units.n_features, np.nan)
    is_bit = np.isclose(units.scale**2, units.centre * (1 - units.centre), rtol=0.5, atol=0)
    usual[units.features[is_bit]] = units.centre[is_bit].round()
    is_common = np.append(False, np.minimum(units.centre, 1 - units.centre) >= _COMMON)
    found = concealments(replace(old, counts=totals), new, new.matrix, usual[: new.matrix.shape[1]])
    for own, term, counts, is_rounded in zip(
        found, old.terms, old.counts, old.is_rounded, strict=True
    ):
        is_crowd = (counts >= len(term.columns)) & ~is_rounded
        # The mark lasts, so a level that grows row by row would never become a crowd.
        own.is_rounded[is_crowd | (own.sizes == 1)] = False
        own.hidden_rows[np.ix_(is_crowd, is_common[term.columns])] = NOT_HIDDEN
    return found


@dataclass(eq=False)
class _WithPseudoObservations(Family):
    family: Family
    is_old: Array

    def derivatives(self, scores: Array, y: Array) -> Derivatives:
        pairs = Gaussian().derivatives(scores, y), self.family.derivatives(scores, y)
        return Derivatives(*np.where(self.is_old, *pairs))


def _with_levels(
    model: MixedModel, places: list[Array], n_levels: list[int]
) -> tuple[MixedModel, Array]:
    """With room for new levels, and the new block of each row of its roots."""
    blocked, *others = model.groupings
    departures = np.zeros((n_levels[blocked], model.departures.shape[1]))
    departures[places[blocked]] = model.departures
    terms, moved, q = [], [], 0
    for grouping, term in zip(others, model.prior.terms, strict=True):
        k = len(term.columns)
        moved.append(q + k * places[grouping][:, None] + np.arange(k))
        terms.append(replace(term, n_levels=n_levels[grouping]))
        q += terms[-1].size
    roots, p = model.roots, len(model.prior.precision)
    mean = np.pad(model.mean[:p], (0, q))
    if old := roots.border:
        at = np.concatenate(moved, axis=None)
        values, columns, pointers = old.csr
        csr = values, at.astype(np.uint32)[columns], pointers
        border = Border(csr, np.zeros((q, p)), np.zeros((q, q)))
        border.cross[at], border.corner[np.ix_(at, at)] = old.cross, old.corner
        mean[p + at] = model.mean[p:]
        roots = replace(roots, border=border)
    prior = replace(model.prior, terms=tuple(terms))
    noise = model.noise and model.noise.for_tasks(places[0], n_levels[0])

    def placed(by_term: tuple[Array, ...]) -> tuple[Array, ...]:
        pairs = zip(model.groupings, by_term, strict=False)
        return tuple(np.bincount(places[g], own, n_levels[g]).astype(own.dtype) for g, own in pairs)

    model = replace(model, prior=prior, curvature=roots, mean=mean, departures=departures)
    model = replace(
        model, noise=noise, counts=placed(model.counts), is_rounded=placed(model.is_rounded)
    )
    return model, places[blocked][roots.by_row()[1]]
