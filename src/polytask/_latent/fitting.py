"""From labelled rows to a fitted model."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from polytask._latent.basis import Basis
from polytask._latent.criterion import Optimum
from polytask._latent.held_out import SeenRows
from polytask._latent.limits import require_size
from polytask._latent.model import MixedModel
from polytask._latent.model_data import ModelData
from polytask._latent.sample import LabeledRows, Sample
from polytask._latent.search import VarianceSearch
from polytask._latent.terms import Specification, Terms, arrange
from polytask._numerics.loop import Result, Settings
from polytask._typing import Array

# A further grouping gets the slopes whose score statistic is above this, up to that many.
_SLOPE_EVIDENCE, _MOST_SLOPES = 3.0, 5
# No slope is added that would take the sparse columns past this, since they cost its cube.
_AFFORDABLE = 800
# Targets whose standard deviations differ by more than this factor are taken to be in other units.
_OTHER_UNITS = 3.0
# With this many rows for each random slope, slopes can do no harm. Nor can those that move the
# leave-one-out error by less than this share, as their prior does where there are none.
_FEW_EFFECTS, _TOLERATED = 30, 0.005


class _Fit(NamedTuple):
    data: ModelData
    search: VarianceSearch
    best: Optimum  # Under covariance="auto" it is still rough.


@dataclass(frozen=True, eq=False)
class Fitted(Result):
    """Its `state` is the model."""

    rows: tuple[SeenRows, ...] = ()  # For each model.
    likelihood: Any = None  # These two are at the variances that were found.
    posterior: Any = None


def fit(
    rows: LabeledRows,
    dropped: Array,
    basis: Basis,
    wanted: Specification,
    settings: Settings,
    is_wide: bool,
    n_models: int,
) -> Fitted:
    """The `dropped` features count as constant."""
    family, matrix, d = wanted.family, rows.matrix, len(wanted.views)
    family.check(rows.y)
    used = np.arange(d)
    if not isinstance(matrix, np.ndarray):
        used = np.append(np.unique(matrix.indices), used[matrix.shape[1] :])
    used = np.setdiff1d(used, dropped) if len(dropped) else used
    n_rows = len(rows.y)
    if family.has_scale:  # However many rows a block has, they are compressed to a few.
        n_varying = wanted.varying[0, used].sum() + 1
        n_rows = min(n_rows, max(rows.n_levels[0] * n_varying + len(used), *rows.n_levels))
    require_size(n_rows, len(used), family, n_models)
    target_scale, target_shift = np.ones(1), np.zeros(1)
    if is_wide and wanted.learns_noise and family.has_scale and (pair := _target_units(rows)):
        target_scale, target_shift = pair
        rows = replace(rows, y=(rows.y - target_shift[rows.tasks]) / target_scale[rows.tasks])
    # In a list, so that the search can free it.
    data, search, *rough = _best_fit(Sample(rows, basis, used), wanted, settings)
    best = search.polish(rough.pop()) if wanted.covariance == "auto" else rough[0]
    found, result, units = best.deviance, best.result, data.units
    model = MixedModel(
        family.loss,
        units,
        search.prior(best),
        found.posterior.roots.for_storage(len(data.terms.flat)),
        found.shared,
        found.departures,
        found.noise_variance,
        rows.count,
        int(rows.all_levels[0]),
        data.terms.site_level,
        wanted.covariance == "auto",
        data.terms.groupings,
        best.variances.family.size,
        data.noise,
        target_scale,
        target_shift,
        averages_unseen=True,
        counts=rows.level_counts(data.terms.groupings),
    )
    # The deviance in the user's units, in which it is lme4's criterion.
    integrated = found.posterior.prior.flat
    shift = 2 * (rows.count - integrated.sum()) * np.log(units.y_scale)
    shift += 2 * np.log(units.scale[integrated[1:]]).sum()
    shift -= family.has_scale * rows.y.shape[1] * (data.rows.counts @ np.log(data.weights))
    history = result.history | {n: result.history[n] + shift for n in ("objective", "deviance")}
    objective, n_iter = float(result.objective + shift), max(search.n_iter, 1)
    seen = replace(data.rows, y=(data.y - units.y_centre) / units.y_scale, weights=data.weights)
    seen = SeenRows(**vars(seen), terms=data.terms, wanted=wanted)
    result = replace(result, objective=objective, n_iter=n_iter, history=history)
    own: dict[str, Any] = vars(result) | {"state": model, "rows": (seen,)}
    return Fitted(**own, likelihood=data.likelihood, posterior=found.posterior)


def _best_fit(sample: Sample, wanted: Specification, settings: Settings) -> _Fit:
    """Odd noise can pass for varying slopes, so those of shrunk features must earn their place.

    The fit without them comes first, and finds the outliers before any slope can absorb one.
    """
    rows, terms, varying = sample.rows, arrange(sample, wanted), wanted.varying.copy()
    varying[0] &= wanted.covariates
    n_tasks, shrunk = rows.all_levels[0], (wanted.varying[0] & ~varying[0])[sample.units.features]
    n_slopes = np.sum(shrunk & sample.within) * n_tasks * (n_tasks > 1)
    is_open = wanted.covariance == "auto" and wanted.learns_noise and wanted.family.has_scale
    if not is_open or rows.from_sums or n_slopes * _FEW_EFFECTS < rows.count:
        return _fit(sample, wanted, settings, rows.y, terms)
    simple = _fit(sample, replace(wanted, varying=varying), settings, rows.y)
    y = simple.data.in_given_order(simple.data.y)
    free = _fit(sample, wanted, settings, y, terms)
    simple_loss, free_loss = (
        rows.weights * ((y - own.data.left_out(own.best.deviance)) ** 2).sum(axis=1)
        for own in (simple, free)
    )
    gain = simple_loss - free_loss
    error = np.sqrt(rows.counts @ gain**2)  # The gain is flattered, since Σ has seen every row.
    needed = 2 * error if simple.data.noise else error - _TOLERATED * rows.counts @ simple_loss
    return free if rows.counts @ gain > needed else simple


def _fit(
    sample: Sample, wanted: Specification, settings: Settings, y: Array, terms: Terms | None = None
) -> _Fit:
    terms = terms or arrange(sample, wanted)
    data = ModelData(sample.rows, terms, wanted.family, settings.tol / 100, y)
    search = VarianceSearch(data, wanted, settings)
    if found := search.by_newton():
        return _Fit(data, search, found)
    first = [search.first()]  # In a list, so that the search can free it.
    if (varying := _with_slopes(data, first[0], wanted)) is not None:
        wanted = replace(wanted, varying=varying, candidates=0 * wanted.candidates)
        return _fit(sample, wanted, settings, data.in_given_order(data.y))
    finish = search.auto if wanted.covariance == "auto" else search.plain
    return _Fit(data, search, finish(first.pop()))


def _target_units(rows: LabeledRows) -> tuple[Array, Array] | None:
    """The scales and shifts that give all columns of y one spread, if their units differ."""
    tasks, y = rows.tasks.ravel(), rows.y.ravel()
    counts = np.repeat(rows.counts * rows.weights, rows.y.shape[1])
    totals = np.bincount(tasks, counts)
    means = np.bincount(tasks, counts * y) / totals
    deviations = np.sqrt(np.bincount(tasks, counts * (y - means[tasks]) ** 2) / totals)
    varies = deviations > 1e-12 * np.abs(means)
    telling = deviations[varies & (totals >= 5)]  # Fewer rows differ that much by chance.
    if not len(telling) or telling.max() < _OTHER_UNITS * telling.min():
        return None
    scale = np.where(varies, deviations / np.exp(np.log(telling).mean()), 1.0)
    # About a common point, so that each column keeps an intercept of its own to estimate.
    return scale, np.average(means, weights=varies / scale**2) * (1 - scale)


def _with_slopes(data: ModelData, first: Optimum, wanted: Specification) -> Array | None:
    """`wanted.varying` with the slopes that the data ask for, if there are any."""
    varying, features, n_levels = wanted.varying.copy(), data.units.features, data.rows.all_levels
    sizes = np.zeros(len(n_levels))
    sizes[[*data.terms.groupings]] = [len(columns) for columns in data.terms.varying]
    sizes *= n_levels
    for grouping in np.flatnonzero(wanted.candidates.any(axis=1) & (n_levels > 1)).tolist():
        evidence = data.slope_evidence(first.deviance, first.variances.family, grouping)[1:]
        evidence *= wanted.candidates[grouping, features]
        for column in np.argsort(-evidence)[:_MOST_SLOPES]:
            more = sizes + n_levels * (np.arange(len(sizes)) == grouping)
            is_affordable = more.sum() - more.max() <= max(_AFFORDABLE, sizes.sum() - sizes.max())
            if evidence[column] > _SLOPE_EVIDENCE and is_affordable:
                varying[grouping, features[column]], sizes = True, more
    return varying if (varying != wanted.varying).any() else None
