"""Effects without the shrinkage that prediction has: one more solve, under flat priors."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from polytask._data.rarity import set_by_few
from polytask._latent import kernels
from polytask._latent.blanks import Filled
from polytask._latent.estimates import Effects, Estimates
from polytask._latent.likelihood import Deviance
from polytask._latent.model import MixedModel
from polytask._latent.model_data import ModelData
from polytask._latent.posterior import Posterior
from polytask._latent.prior import PINNED, Prior, diagonal
from polytask._latent.roots import ModelMatrix
from polytask._latent.sample import LabeledRows, chunks
from polytask._latent.sandwich import Sandwich
from polytask._latent.satterthwaite import covariance_slopes
from polytask._latent.search import VarianceSearch
from polytask._latent.terms import Specification, Terms
from polytask._latent.uncertainty import Uncertainty
from polytask._latent.updating import update
from polytask._numerics.design import dense
from polytask._numerics.loop import Settings
from polytask._state import FEWEST_ROWS
from polytask._typing import Array

_MOST_COLUMNS, _EVENTS_A_COLUMN = 500, 2
# With fewer tasks and no slopes, single rows tell the errors better than tasks do.
_MANY_TASKS = 30
# With more levels, exact degrees of freedom would cost more than the fit, and move no interval.
_MOST_LEVELS = 1000
# The precision of a flat column where classes can be separated, and the variance that shows it.
_SAFEGUARD, _UNBOUNDED = 1e-6, 1e3


class _Plan(NamedTuple):
    prior: Prior
    columns: Array  # Those that are reported.
    unknown: Array  # Rows of p: directions.


def from_rows(
    fitted: Any,
    rows: LabeledRows,
    is_complete: Array,
    filled: Filled | None,
    wanted: Specification,
    settings: Settings,
) -> Effects | None:
    """From the raw target, in the `filled` rows or else the complete ones.

    `fitted` is what `fitting.fit` made of `rows`.
    None leaves them to `from_posterior`, which gives the same when they are first asked for.
    """
    model, family = fitted.state, fitted.state.family
    if model.prior.flat.sum() == 1 and _n_named(model) > _MOST_COLUMNS:
        return None  # Only the intercept could be reported.
    counts, is_whole = _counts(model, rows, is_complete), is_complete.all()
    rows = rows if is_whole else rows.take(is_complete)
    if filled:
        counts, rows = counts | {"filled rows": filled.n_filled}, filled.rows
    if np.any(model.task_scale != 1):
        y = (rows.y - model.task_shift[rows.tasks]) / model.task_scale[rows.tasks]
        rows = replace(rows, y=y)
    room = rows.count - FEWEST_ROWS
    if not family.has_scale:
        events = rows.counts @ rows.y[:, 0].clip(0)
        fewer = min(events, rows.count - events) if family.is_binary else events
        room = min(room, fewer / _EVENTS_A_COLUMN)
    rare = _rare(model, filled.given if filled else rows)
    is_auto, is_same = model.is_regularized, is_whole and not model.noise
    is_exact = family.has_scale and not is_auto and sum(rows.n_levels) < _MOST_LEVELS
    is_plain = family.has_scale and is_same and not (is_auto or wanted.learns_noise or len(rare[0]))
    if is_plain and not is_exact and (model.prior.flat | model.aliased).all():
        return None
    plan = _plan(model, None if is_whole else rows, rare, room)
    if rows.count <= plan.prior.flat.sum():
        return replace(from_posterior(model, is_known=False), counts=counts)
    is_fitted = is_same and (plan.prior.flat == model.prior.flat).all()
    is_robust = wanted.learns_noise if family.has_scale else is_auto
    is_robust &= rows.y.shape[1] == 1 and not rows.from_sums
    likelihood, own, posterior = fitted.likelihood, model, fitted.posterior
    if not is_same or not (is_auto or is_fitted):
        varying, views = [term.columns for term in model.terms], wanted.views[model.units.features]
        by_column = np.append(-1, views), plan.prior.flat, plan.prior.precision == PINNED
        terms = Terms(model.units, model.groupings, varying, *by_column, model.site_level)
        data = ModelData(rows, terms, family, settings.tol / 100, rows.y)
        likelihood, own = data.likelihood, replace(model, units=data.units, total_weight=rows.count)
    if is_auto or is_fitted:
        variance = model.noise_variance * (model.units.y_scale / own.units.y_scale) ** 2
        own = replace(own, prior=plan.prior)
        if is_auto:
            own, posterior = _solved(own, likelihood)
            if not family.has_scale and posterior.mean.diagonal[own.prior.flat].min() > _UNBOUNDED:
                plan = _plan(model, None if is_whole else rows, rare, 0)  # All rows are separated.
                own, posterior = _solved(replace(own, prior=plan.prior), likelihood)
            own = replace(own, noise_variance=variance) if is_same else own
        elif family.has_scale:
            own = replace(own, curvature=posterior.roots)
        else:  # glmer's estimates are kept, but their prior is flat again.
            posterior = Posterior(own.roots, own.prior)
        spread = model
    else:  # As lme4 would fit them: these variances depend on the rows, and on the shrinkage.
        learns_noise = wanted.learns_noise and not family.has_scale
        search = VarianceSearch(data, replace(wanted, learns_noise=learns_noise), settings)
        best = search.plain(search.first())
        found, prior = best.deviance, search.prior(best)
        own = replace(_at(own, found), prior=prior, size=best.variances.family.size)
        spread, variance, posterior = own, own.noise_variance, Posterior(own.roots, prior)
    components = Uncertainty(spread, fitted.posterior if is_auto else posterior).components()
    if family.has_scale and not is_same:  # The fit's is clipped, or has what the blanks hide.
        components[-1, 2] = own.noise_variance * own.units.y_scale**2
    n_tasks, has_slopes = rows.all_levels[0], len(model.random_effects()[0]) > 1

    def estimates(own: MixedModel, posterior: Posterior, is_population: bool) -> Estimates:
        if is_robust:
            by_task = n_tasks >= _MANY_TASKS or (n_tasks > 1 and wanted.varying[0].any())
            own = replace(own, noise_variance=variance)
            sandwich = Sandwich(own, posterior, rows, plan.columns, by_task and is_population)
            return _estimates(model, own, posterior, plan, sandwich, by_task and is_population)
        found = _estimates(model, own, posterior, plan)
        if is_population and is_exact:
            is_diagonal = wanted.covariance == "diagonal"
            slopes = covariance_slopes(own, likelihood, plan.columns, is_diagonal)
            return replace(found, slopes=slopes if slopes is None else _known(found, slopes))
        return found

    these = population = estimates(own, posterior, True)
    if has_slopes:
        simple, posterior = _solved(_without_slopes(own), likelihood)
        these = estimates(replace(simple, noise_variance=own.noise_variance), posterior, False)
    elif is_robust and n_tasks > 1:
        these = estimates(own, posterior, False)
    few_differ = len(rare[0]) or 0 < counts["rows"] - rows.count < FEWEST_ROWS
    shows_rows = (few_differ and not is_robust) or rows.count < FEWEST_ROWS * len(plan.columns)
    return Effects(population, these, _between(spread), components, counts, bool(shows_rows))


def from_posterior(model: MixedModel, is_known: bool = True) -> Effects:
    """From the model alone, and so from the rows as prediction sees them."""
    units, n = model.units, model.total_weight
    is_binary = np.isclose(units.scale**2, units.centre * (1 - units.centre))
    few = np.flatnonzero(is_binary & (n * (0.5 - abs(units.centre - 0.5)) < FEWEST_ROWS - 0.5))
    plan = _plan(model, None, (few, units.centre[few].round()), n - FEWEST_ROWS)
    both = _both(model, model, plan)
    both = [own if is_known else replace(own, unknown=np.eye(len(own.mean))) for own in both]
    shows_rows = bool(len(few) or n < FEWEST_ROWS * len(plan.columns))
    components = Uncertainty(model).components()
    return Effects(both[0], both[1], _between(model), components, {"rows": n}, shows_rows)


def _both(model: MixedModel, own: MixedModel, plan: _Plan) -> list[Estimates]:
    """For the population and for these tasks, from the posterior of `own`."""
    own, posterior = flattened(own, plan.prior)
    found = _estimates(model, own, posterior, plan)
    if len(own.random_effects()[0]) < 2:
        return [found, found]
    simple, roots, prior = _without_slopes(own), own.roots, own.prior
    posterior = Posterior(roots, simple.prior)
    if roots.repeats == 1:  # Tasks that share their rows have the same estimate either way.
        # At the mode, the products of the rows with y are the Hessian times the coefficients.
        p, k, border = len(prior.flat), len(prior.covariance), roots.border
        rows = ModelMatrix(roots.matrix[:, :p].copy(), roots.starts, border and border.rows())
        scores, between = rows.times(own.mean, own.departures), prior.covariance
        on_shared = rows.sums(scores) + prior.times(own.mean)
        on_shared += border.times(own.mean) if border else 0.0
        on_blocks = kernels.task_sums(scores, rows.dense, rows.starts)[:, :k]
        if between.ndim == 1:
            is_free = between > 1e-12 * between.max(initial=0.0)
            on_blocks += own.departures / np.where(is_free, between, np.inf)
        else:
            on_blocks += own.departures @ np.linalg.pinv(between, 1e-12, hermitian=True)
        simple = replace(simple, mean=posterior.solve(on_shared, on_blocks)[0])
    return [found, _estimates(model, simple, posterior, plan)]


def updated(
    effects: Effects,
    old: MixedModel,
    new: MixedModel,
    rows: LabeledRows,
    is_complete: Array,
    places: list[Array],
) -> Effects:
    """The new posterior's, with the old rows' part in them replaced by what was recorded."""
    recorded, counts = effects.population, dict(effects.counts)
    for name, count in _counts(old, rows, is_complete).items():
        if name in counts:
            counts[name] += count
    if not is_complete.all():
        new = update(old, rows.take(is_complete), places) if is_complete.any() else old
    columns, none = recorded.columns, np.zeros((0, len(old.prior.flat)))
    posteriors = (_both(old, m, _Plan(prior_of(recorded, m), columns, none)) for m in (old, new))
    population, these = map(_combined, (recorded, effects.these_tasks), *posteriors)
    effects = replace(effects, task_errors=None)
    return replace(effects, population=population, these_tasks=these, counts=counts)


def _combined(recorded: Estimates, before: Estimates, after: Estimates) -> Estimates:
    inverse = np.linalg.pinv(_known(recorded, before.covariance), 1e-13, hermitian=True)
    gain = _known(recorded, after.covariance) @ inverse
    mean = after.mean + gain @ (recorded.mean - before.mean)
    covariance = after.covariance + gain @ (recorded.covariance - before.covariance) @ gain.T
    gained = after.freedom.clip(max=1e12) / before.freedom.clip(max=1e12)
    freedom = recorded.freedom * np.fmax(gained, 1.0)
    mean = mean - mean @ recorded.unknown.T @ recorded.unknown
    found = replace(recorded, mean=mean, covariance=_known(recorded, covariance))
    return replace(found, freedom=freedom, slopes=None)


def prior_of(estimates: Estimates, model: MixedModel) -> Prior:
    """The flat prior under which they were found."""
    free, pinned = np.zeros((2, len(model.prior.flat)), dtype=bool)
    free[estimates.columns], pinned[estimates.columns] = True, np.isnan(estimates.freedom)
    return _flat_prior(model, free & _is_named(model), pinned)


def flattened(model: MixedModel, prior: Prior) -> tuple[MixedModel, Posterior]:
    """One Newton step from the mode, as the pull of the shrinkage is taken away."""
    posterior, pull = Posterior(model.roots, prior), np.zeros(len(model.mean))
    at = np.flatnonzero(prior.flat & ~model.prior.flat)
    pull[at] = model.prior.precision[at] * model.mean[at]
    move, duals = posterior.solve(pull, 0 * model.departures[: len(model.roots.starts) - 1])
    departures = model.departures + prior.spread(duals)
    return replace(model, prior=prior, mean=model.mean + move, departures=departures), posterior


def _counts(model: MixedModel, rows: LabeledRows, is_complete: Array) -> dict[str, float]:
    counts = {
        "rows": rows.count,
        "complete rows": float(rows.counts @ is_complete * rows.y.shape[1]),
    }
    if not model.family.has_scale:
        counts["events"] = float(rows.counts @ rows.y[:, 0].clip(0))
    return counts


def _plan(
    model: MixedModel, rows: LabeledRows | None, rare: tuple[Array, Array], room: float
) -> _Plan:
    """All features are freed if there is `room` for so many, and otherwise only the covariates."""
    units, named, p = model.units, _is_named(model), len(model.prior.flat)
    free = named.copy()
    if _n_named(model) > min(room, _MOST_COLUMNS):
        free = model.prior.flat | model.aliased
    pinned, scale, directions = model.aliased, np.append(0, units.scale), []
    for levels in filter(lambda levels: free[levels].all(), units.level_columns):
        # Raising all levels alike moves only the intercept, so the first can stay where it is.
        pinned[levels[0]] = True
        directions.append(np.bincount(levels, scale[levels], p))
    for j, usual in zip(*(own[free[rare[0] + 1]] for own in rare), strict=True):
        ends = [units.centre[j] - usual, units.scale[j]]
        directions.append(np.bincount([0, j + 1], ends, p))
    at = np.flatnonzero(free & ~pinned)
    parts: Any = [model.roots.matrix]
    if rows is not None:
        parts = (units.rows(rows.features(own)) for own in chunks(len(rows.y), p))
    gram = np.zeros((len(at), len(at)))
    for part in parts:
        gram += part[:, at].T @ part[:, at]
    norms = np.sqrt(gram.diagonal().clip(1e-300))
    values, vectors = np.linalg.eigh(gram / norms / norms[:, None])
    null = np.zeros((int(np.sum(values < 1e-11)), p))
    null[:, at] = vectors.T[: len(null)] / norms
    if len(null):  # Among columns that depend on each other, some are held where they are.
        pinned[at[1 + linalg.qr(null[:, at[1:]], pivoting=True)[2][: len(null)]]] = True
    columns = np.flatnonzero(free | (~named & (np.sum(~named) <= _MOST_COLUMNS)))
    return _Plan(_flat_prior(model, free, pinned), columns, np.vstack([*directions, null]))


def _is_named(model: MixedModel) -> Array:
    """The columns that are no curve's."""
    units = model.units
    return np.append(True, units.features < units.n_features - sum(units.basis.widths[1:]))


def _n_named(model: MixedModel) -> int:
    return int(_is_named(model).sum()) - len(model.units.level_sets)


def _flat_prior(model: MixedModel, free: Array, pinned: Array) -> Prior:
    precision = np.where(free, 0.0 if model.family.has_scale else _SAFEGUARD, model.prior.precision)
    return replace(model.prior, precision=np.where(pinned, PINNED, precision), flat=free & ~pinned)


def _rare(model: MixedModel, rows: LabeledRows) -> tuple[Array, Array]:
    """The positions among the model's features that very few rows set, and their usual values."""
    matrix = replace(model.units.basis, curves=()).expand(rows.features(slice(None)))
    if rows.from_sums or not len(rows.y):
        return np.zeros(0, dtype=int), np.zeros(0)
    features, usual = set_by_few(matrix)
    places = model.units.by_feature(np.arange(len(model.prior.flat)))[features + 1].astype(int)
    is_rare = places > 0
    if (rows.counts != 1).any():
        is_rare &= rows.counts @ (abs(dense(matrix[:, features]) - usual) > 0) < FEWEST_ROWS
    return places[is_rare] - 1, usual[is_rare]


def _solved(model: MixedModel, likelihood: Any) -> tuple[MixedModel, Posterior]:
    """With the mode and the curvature under its prior."""
    found = likelihood.evaluate(model.prior, np.zeros(len(model.prior.flat)), model.family)
    return _at(model, found), found.posterior


def _at(model: MixedModel, found: Deviance) -> MixedModel:
    model = replace(model, mean=found.shared, departures=found.departures)
    return replace(model, curvature=found.posterior.roots, noise_variance=found.noise_variance)


def _without_slopes(model: MixedModel) -> MixedModel:
    prior, at = model.prior, model.groupings.index(0)
    covariance = np.zeros_like(prior.covariances[at])
    covariance.flat[0] = diagonal(prior.covariances[at])[0]
    if not at:
        return replace(model, prior=replace(prior, covariance=covariance))
    terms = list(prior.terms)
    terms[at - 1] = replace(terms[at - 1], covariance=covariance)
    return replace(model, prior=replace(prior, terms=tuple(terms)))


def _between(model: MixedModel) -> Array:
    return model.random_effects()[0] * model.noise_variance * model.units.y_scale**2


def _estimates(
    model: MixedModel,
    own: MixedModel,
    posterior: Posterior,
    plan: _Plan,
    sandwich: Sandwich | None = None,
    by_task: bool = False,
) -> Estimates:
    """`own` is the `model` without shrinkage, and may have other units of y."""
    columns, units = plan.columns, own.units
    picks = np.equal.outer(columns, range(len(own.prior.flat))) * 1.0
    covariance, unknown = posterior.mean.times(picks)[:, columns], plan.unknown[:, columns]
    if not own.family.has_scale:
        values, vectors = np.linalg.eigh(covariance)
        unknown = np.vstack([unknown, vectors.T[values > _UNBOUNDED]])
    freedom = Uncertainty(own, posterior).freedom(columns)
    mean, covariance = own.mean[columns], own.noise_variance * covariance
    if sandwich:
        mean, covariance = mean - sandwich.bias, sandwich.covariance
        # What the model makes up for is worth a further task, unless it rests on the same few.
        of_clusters = sandwich.freedom + (by_task & ~own.site_level[columns])
        freedom = np.minimum(of_clusters / sandwich.share.clip(1e-6) ** 2, freedom)
    is_held = own.aliased[columns]
    mean = units.y_scale * mean  # A held column may be held elsewhere than at 0.
    mean[0] += units.y_centre - model.units.y_centre
    unknown = linalg.orth(unknown.T / np.linalg.norm(unknown, axis=1).clip(1e-300), 1e-8).T
    freedom = np.where(is_held, np.nan, freedom.clip(1e-9))
    found = Estimates(columns, mean - mean @ unknown.T @ unknown, covariance, freedom, unknown)
    covariance = units.y_scale**2 * covariance * np.outer(~is_held, ~is_held)
    return replace(found, covariance=_known(found, covariance))


def _known(estimates: Estimates, covariances: Array) -> Array:
    projection = np.eye(len(estimates.mean)) - estimates.unknown.T @ estimates.unknown
    return projection @ covariances @ projection
