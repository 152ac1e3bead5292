"""Our own models as members: fitting them to rows that are read once, and their means."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_expit, softmax
from sklearn.base import is_classifier

from polytask._data.imputation import filled_views
from polytask._data.missing_views import absent_views, fill_missing_views
from polytask._data.source import RowSource
from polytask._data.table import Table
from polytask._data.training import TrainingData
from polytask._estimators.ensemble.limits import Limits
from polytask._estimators.ensemble.rows import Inputs, inverse_link
from polytask._estimators.hierarchical_results import HierarchicalResults
from polytask._estimators.protocol import steps_of
from polytask._latent.kernel_form.missing import moderation
from polytask._typing import Array

LEVEL = 0.8  # Of the intervals whose widths are compared.
_ROWS_TO_SHUFFLE = 200


@dataclass(frozen=True, eq=False)
class LinearFit:
    """The member that the others build on, and the rows as it has read them."""

    name: str
    model: Any
    source: RowSource
    table: Table
    data: TrainingData
    result: Any


def source_of(model: Any, *given: Any) -> RowSource:
    """From the arguments of `fit`."""
    return model._source(*given)  # noqa: SLF001


def fit_linear(name: str, model: Any, source: RowSource, X: Any) -> LinearFit:
    data, result = fit_quietly(model, source)
    return LinearFit(name, model, source, read(model, X), data, result)


def fit_quietly(model: Any, source: RowSource) -> tuple[TrainingData, Any]:
    """Without the warnings, which the ensemble gives once it knows which members matter."""
    steps_of(model).check()
    return model._fit_source(source)  # noqa: SLF001


def _is_exclusive(model: Any) -> bool:
    return steps_of(model).schema().coding.classes is not None


def _engine_rows(model: Any, table: Table, sites: Array | None = None) -> Any:
    return model._engine_rows(table, sites)  # noqa: SLF001


def means_of(scores: Array, loss: str, exclusive: bool) -> Array:
    """From predictions, or from log odds."""
    if loss != "logistic":
        return scores
    return softmax(scores, axis=1) if exclusive else inverse_link(loss, scores)


def _own_means(model: Any, scores: Array) -> Array:
    exclusive = _is_exclusive(model)
    if exclusive and isinstance(model, HierarchicalResults):  # Each class stands against the rest.
        scores = log_expit(scores)
    return means_of(scores, "logistic" if is_classifier(model) else "squared", exclusive)


def read(model: Any, X: Any) -> Table:
    """With any missing views filled, which ViewRidge alone has no need of."""
    table = steps_of(model).read(X)
    is_filled = isinstance(model, HierarchicalResults)
    return table if is_filled else fill_missing_views(table, model.views_)


def certainty(model: Any, table: Table) -> Any:
    """1 / √(1 + πv / 8), where v is the variance that a row's missing views add, by ViewRidge."""
    if (parts := getattr(model, "_parts", None)) is None:
        return 1.0
    views = parts.views[:-1]
    absent = absent_views(table.blanks, table.columns, views, table.features.shape[0])
    absent |= filled_views(table.features, views)
    return moderation(parts.covariance, absent, _is_exclusive(model))


def predicted_means(model: Any, X: Any, limits: Limits) -> Array:
    steps = steps_of(model)
    return _own_means(model, steps.new_rows(limits.applied_to(steps.read(X))).scores())


def held_out_means(model: Any, rows: Array) -> Array:
    """Of ViewRidge or a tuned model. NaN where a row was never held out."""
    scores = getattr(model, "loo_scores_" if hasattr(model, "loo_scores_") else "oof_scores_")
    scores = scores.reshape(len(scores), -1)[rows]
    return _own_means(model, np.where(steps_of(model).flipped(), -scores, scores))


def new_inputs(model: Any, X: Any, table: Table, limits: Limits) -> Inputs:
    n_rows, table = table.features.shape[0], limits.applied_to(table)
    if not isinstance(model, HierarchicalResults):
        means = predicted_means(model, X, limits)
        return Inputs(table.features, [], means, means, np.zeros((n_rows, 1)))
    _, levels, offset, _ = _engine_rows(model, table)
    own = table_means(model, table, levels[0])
    if table.task_ids is None:
        return Inputs(table.features, levels[1:], own, own, offset[:, None])
    shared = table_means(model, table, np.full(n_rows, -1))
    return Inputs(table.features, levels, own, shared, offset[:, None])


def held_out_inputs(
    linear: LinearFit, rows: Array, folds: Array
) -> tuple[Inputs, tuple[Array, Array] | None]:
    """For these rows of X. Also, if the model can tell, means and folds with whole tasks out."""
    model, table = linear.model, linear.table
    features = table.features if len(rows) == table.features.shape[0] else table.features[rows]
    if not isinstance(model, HierarchicalResults):
        means = held_out_means(model, rows)
        return Inputs(features, [], means, means, np.zeros((len(rows), 1))), None
    from polytask._estimators.hierarchical_held_out import HeldOutScores  # It loads Numba.

    scores = HeldOutScores(model, linear.data, linear.result)

    def by_fold(folds: Array) -> list[Array]:
        in_x = np.full(table.features.shape[0], -1)
        in_x[rows] = folds
        if not folds.any():  # Nothing can be held out.
            return [np.full((len(rows), len(linear.data.schema.targets)), np.nan)] * 2
        return [_own_means(model, own[folds, rows]) for own in scores.by_fold(in_x)]

    _, levels, offset, _ = _engine_rows(model, table)
    levels, offset = [own[rows] for own in levels], offset[rows, None]
    own, shared = by_fold(folds)
    if table.task_ids is None:
        return Inputs(features, levels[1:], own, own, offset), None
    by_size = np.argsort(-np.bincount(levels[0]), kind="stable")
    tasks = np.argsort(by_size)[levels[0]] % (folds.max() + 1)
    in_new_tasks = (by_fold(tasks)[0], tasks) if tasks.any() else (shared, folds)
    return Inputs(features, levels, own, shared, offset), in_new_tasks


def table_means(model: Any, table: Table, sites: Array | None = None) -> Array:
    """Of a hierarchical model."""
    return _own_means(model, model._table_scores(table, sites))  # noqa: SLF001


def interval_widths(model: Any, table: Table, rows: Any, in_new_tasks: bool = False) -> Any:
    """How uncertain each row is beside the others: a hierarchical model knows, and no other."""
    if not isinstance(model, HierarchicalResults):
        return 1.0
    sites = np.full(table.features.shape[0], -1) if in_new_tasks else None
    features, levels, offset, is_wide = _engine_rows(model, table, sites)
    own = features[rows], [each[rows] for each in levels], offset[rows], is_wide
    parts = model._uncertainties(LEVEL)  # noqa: SLF001
    ends = np.hstack([each.intervals(*own, LEVEL) for _, each in parts])
    return np.maximum(np.ptp(ends, axis=-1) + (model.loss == "poisson"), 1e-300)


def importance_of(model: Any, table: Table, deviations: Array, units: Array) -> Array:
    """By feature, the variance that it gives to the scores."""
    d, by_task = len(deviations), np.tile(units, len(model.coef_) // len(units))[:, None]
    if not getattr(model, "curves", None):
        slopes = model.coef_[:, :d] * getattr(model, "calibration_", np.ones((1, 1)))[0].mean()
        return ((slopes / by_task) ** 2).mean(axis=0) * len(units) * deviations**2
    # A curve's coefficient is only its average slope, so its feature is shuffled.
    random = np.random.default_rng(0)
    features, levels, offset, is_wide = _engine_rows(model, table)
    rows, others = random.choice(len(offset), (2, _ROWS_TO_SHUFFLE))
    X = np.tile(features[rows], (d + 1, 1, 1))
    X[np.arange(d), :, np.arange(d)] = features[others].T
    own = X.reshape(-1, d), [np.tile(each[rows], d + 1) for each in levels], is_wide
    parts = model._models  # noqa: SLF001
    scores = np.hstack([each.scores(*own)[0] * each.units.y_scale for each in parts])
    scores = scores.reshape(d + 1, len(rows), -1) / units
    return ((scores[:-1] - scores[-1]) ** 2).mean(axis=1).sum(axis=1) / 2
