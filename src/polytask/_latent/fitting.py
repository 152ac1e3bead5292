"""From a problem to fitted models, and from those and further rows to new ones."""

from dataclasses import replace

import numpy as np

from polytask._data.problem import Problem, RowProblem
from polytask._latent import laplace
from polytask._latent.families import Derivatives, Family, Gaussian
from polytask._latent.model import MixedModel
from polytask._latent.sample import LabeledRows, Sample, labeled_rows, pseudo_rows
from polytask._latent.search import VarianceSearch
from polytask._latent.terms import Specification, arrange
from polytask._numerics.batched import row_dots
from polytask._numerics.loop import Result, Settings
from polytask._typing import Array


def fit(problem: Problem, wanted: Specification, by_class: bool, settings: Settings) -> Result:
    """The result's `state` is a list of models: one for each class if `by_class`, else just one."""
    if problem.rows is None:
        return _fit(Sample(pseudo_rows(problem.moments), wanted.family), wanted, settings)
    parts = _parts(problem.rows, wanted.family, by_class, share=wanted.family.has_scale)
    results = [_fit(Sample(rows, wanted.family), wanted, settings) for rows in parts]
    return replace(
        max(results, key=lambda result: result.relative_error),
        objective=sum(result.objective for result in results),
        n_iter=max(result.n_iter for result in results),
        state=[result.state[0] for result in results],
    )


def update(
    models: list[MixedModel], problem: RowProblem, old_places: Array, places: Array
) -> list[MixedModel]:
    """The last two give the positions, among all tasks, of the models' tasks and the problem's."""
    by_class = len(models) > 1
    if by_class:
        old_places = places = np.zeros(1, dtype=int)
    parts = _parts(problem, models[0].family, by_class, share=False)
    return [_update(m, rows, old_places, places) for m, rows in zip(models, parts, strict=True)]


def _parts(problem: RowProblem, family: Family, by_class: bool, share: bool) -> list[LabeledRows]:
    rows = labeled_rows(problem, family, share or by_class)
    family.check(rows.y)
    return [replace(rows, y=y[:, None]) for y in rows.y.T] if by_class else [rows]


def _fit(sample: Sample, wanted: Specification, settings: Settings) -> Result:
    columns, is_auto = arrange(sample, wanted), wanted.covariance == "auto"
    units = columns.units
    likelihood = sample.likelihood(units, columns.k, settings.tol / 100)
    search = VarianceSearch(likelihood, columns, wanted.family, settings)
    best = search.auto() if is_auto else search.plain(wanted.covariance)
    found, result = best.deviance, best.result
    model = MixedModel(
        wanted.family.loss,
        units,
        search.prior(best),
        found.posterior.roots.for_storage(len(found.mean)),
        found.mean,
        found.departures,
        found.noise_variance,
        sample.total_weight,
        sample.n_tasks,
        columns.site_level,
        is_auto,
    )
    # The deviance in the user's units, in which it is lme4's criterion.
    integrated = found.posterior.prior.flat
    shift = 2 * (sample.total_weight - integrated.sum()) * np.log(units.y_scale)
    shift += 2 * np.log(units.scale[integrated[1:]]).sum()
    history = result.history | {n: result.history[n] + shift for n in ("objective", "deviance")}
    objective, n_iter = float(result.objective + shift), max(search.n_iter, 1)
    return replace(result, objective=objective, n_iter=n_iter, history=history, state=[model])


def _update(model: MixedModel, new: LabeledRows, old_places: Array, places: Array) -> MixedModel:
    """Update the posterior mode, with the stored roots as pseudo-observations."""
    units, k = model.units, model.departures.shape[1]
    departures = np.zeros((max(old_places.max(), places.max()) + 1, k))
    departures[old_places] = model.departures
    rows, tasks = units.rows(new.matrix), np.repeat(places, np.diff(new.starts))
    scores = rows @ model.mean + row_dots(rows[:, :k], departures[tasks])
    old_rows, old_tasks = model.roots.by_row()
    tasks = np.append(old_places[old_tasks], tasks)
    order = np.argsort(tasks, kind="stable")
    is_old = order < len(old_rows)

    def after_old(values: Array, fill: float) -> Array:
        return np.append(np.full(len(old_rows), fill), values)[order]

    def derivatives(scores: Array, y: Array) -> Derivatives:
        pairs = Gaussian().derivatives(scores, y), model.family.derivatives(scores, y)
        return Derivatives(*np.where(is_old, *pairs))

    likelihood = laplace.Laplace(
        np.vstack([old_rows, rows])[order],
        np.append(0, np.cumsum(np.bincount(tasks, minlength=len(departures)))),
        after_old((new.y[:, 0] - units.y_centre) / units.y_scale, 0.0),
        after_old(new.weights, 1.0),
        derivatives,
        tol=1e-16 * model.noise_variance,
    )
    move, posterior, _ = likelihood.find_mode(model.prior, after_old(scores, 0.0))
    return replace(
        model,
        roots=posterior.roots.for_storage(len(model.mean)),
        mean=model.mean + move.mean,
        departures=departures + model.prior.spread(move.duals),
    )
