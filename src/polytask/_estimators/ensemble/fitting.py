"""From the rows and the fitted linear member to all members and their blend."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from polytask._data.source import RowSource
from polytask._data.table import Table
from polytask._data.training import TrainingData
from polytask._estimators.ensemble import linear as own_models
from polytask._estimators.ensemble.blend import Blend, Blender, ErrorQuantiles, residuals
from polytask._estimators.ensemble.boosting import fit_boosted_trees
from polytask._estimators.ensemble.members import flexible_members, has_a_chance, papers_models
from polytask._estimators.ensemble.rows import Examples, Learnt
from polytask._numerics.jobs import run_jobs
from polytask._typing import Array

FOR_NEW_TASKS = "new_task_trees"  # It has no share in the blend for known tasks.
_N_FOLDS = 5
_ROWS_FOR_QUANTILES = 20_000


@dataclass(frozen=True, eq=False)
class EnsembleFit:
    members: dict[str, Any]  # The first is the linear one.
    # These two are for known tasks and then, if that is another matter, for unseen ones.
    blends: list[Blend]
    errors: list[ErrorQuantiles]
    scores: Array  # Held out, by row of X.
    explained: dict[str, float]
    importance: Array  # By feature.


def fit_ensemble(
    name: str,
    linear: Any,
    fit: tuple[TrainingData, Any],
    source: RowSource,
    table: Table,
    class_factors: Array | None,
    new_model: Callable[[str], Any],
    n_jobs: int | None,
    seed: int,
) -> EnsembleFit:
    """`fit` is what the linear member's fit returned, and `new_model` makes AGILE or cASO."""
    data = fit[0]
    coding, deviations = data.schema.coding, source.deviations()
    rows, at, folds = _labelled_rows(source, data, seed)
    inputs, in_new_tasks = own_models.held_out_inputs(linear, fit, table, rows, folds)
    y, weight = (own[at] for own in source.labels(coding, None))
    loss = getattr(linear, "loss", "squared") if coding.labels is None else "logistic"
    y = np.nan_to_num(y) if coding.labels is None else 1.0 * (y > 0)
    is_dense = isinstance(inputs.features, np.ndarray)
    centre = inputs.features.mean(axis=0) if is_dense else 0 * deviations
    kind = loss, coding.classes is not None
    weight = weight / weight[weight > 0].mean()
    by_class = weight if class_factors is None else source.labels(coding, class_factors)[1][at]
    examples = Examples(inputs, y, weight, folds, *kind, centre, deviations, seed).completed()

    def of_our_own(model: Any, held_out: Array) -> Learnt:
        importance = own_models.importance_of(model, table, deviations, examples.link_units)
        return Learnt(model, examples.filled(held_out), importance)

    views = [*data.views.values()]
    if len(rest := np.setdiff1d(data.covariates, np.concatenate(views))):
        views.append(rest)
    groups = None if data.groups is None else data.groups[rows]
    by_task = None if in_new_tasks is None else examples.in_new_tasks(*in_new_tasks)
    fits = flexible_members(examples, views, groups, by_task is not None)
    if by_task and "corrected" in fits:  # The other trees have learnt to know the tasks.
        fits[FOR_NEW_TASKS] = partial(fit_boosted_trees, by_task, "linear")
    learnt = {name: of_our_own(linear, examples.inputs.linear)}
    learnt |= zip(fits, run_jobs(_call, [*zip(fits.values())], n_jobs), strict=True)
    means = {key: examples.filled(own.held_out) for key, own in learnt.items()}
    of_new_tasks = {FOR_NEW_TASKS: means.pop(FOR_NEW_TASKS)} if FOR_NEW_TASKS in means else {}
    shape = len(data.tasks), len(deviations) - len(data.covariates), by_task is not None
    for paper in papers_models(examples, *shape):
        if has_a_chance(paper, _explained(examples, means)):
            own_models.fit_quietly(model := new_model(paper), source)
            learnt[paper] = of_our_own(model, own_models.held_out_means(model, rows))
            means[paper] = learnt[paper].held_out

    blender, errors = Blender(examples, means, by_class), []
    blends, held_out = [blender.fit()], blender.unflattered()
    if loss != "logistic":
        case = "rows" if groups is None else "groups"
        errors.append(_error_quantiles(linear, table, rows, examples, held_out, case))
    if by_task:
        blender = Blender(by_task, {name: by_task.inputs.linear} | of_new_tasks, by_class)
        blends.append(blender.fit())
    if by_task and errors:
        errors.append(
            _error_quantiles(linear, table, rows, by_task, blender.unflattered(), "tasks")
        )
    scores = np.full((data.n_rows, y.shape[1]), np.nan)
    scores[rows] = np.where((weight > 0) & (examples.n_folds > 1), held_out, np.nan)
    explained = _explained(examples, means | {"ensemble": own_models.means_of(held_out, *kind)})
    members = {key: own.member for key, own in learnt.items()}
    importance = _importance(learnt, blends[0])
    return EnsembleFit(members, blends, errors, scores, explained, importance)


def _error_quantiles(
    linear: Any, table: Table, rows: Array, examples: Examples, means: Array, case: str
) -> ErrorQuantiles:
    """Of these held-out means, for new "rows" of known tasks, new "groups", or new "tasks"."""
    some = np.random.default_rng(examples.seed).permutation(len(rows))[:_ROWS_FOR_QUANTILES]
    widths = own_models.interval_widths(linear, table, rows[some], case == "tasks")
    y, factors = np.where(examples.weight > 0, examples.y, np.nan), np.ones(1)
    if examples.inputs.levels and case == "rows" and examples.loss == "squared":
        # A fold leaves a small task far fewer rows, and so larger errors than new rows will have.
        # The hierarchical member's own intervals show by how much, within what its fit gains.
        on_folds = np.abs(y - examples.inputs.linear)[some] / widths
        fitted = np.abs(y - own_models.table_means(linear, table)[rows])[some] / widths
        by_folds, by_fit = np.nanquantile([on_folds, fitted], own_models.LEVEL, axis=1)
        factors = np.nan_to_num(np.clip(0.5, by_fit, by_folds) / (by_folds + 1e-300), nan=1.0)
    errors = (y - means)[some] / widths
    if case == "tasks":
        factors = _for_few_tasks(errors, examples.inputs.levels[0][some])
    return ErrorQuantiles.learn(errors * factors)


def _for_few_tasks(errors: Array, tasks: Array) -> Array:
    """Student's quantile over the normal one: errors that go by task are as few as the tasks.

    The degrees of freedom are Satterthwaite's, for Kish's effective number of tasks.
    """
    by_task = pd.DataFrame(errors).groupby(tasks)
    sizes, total = by_task.count().to_numpy(), np.nansum(errors**2, axis=0) + 1e-300
    between = np.nansum(sizes * by_task.mean().to_numpy() ** 2, axis=0) / total
    n_tasks = sizes.sum(axis=0) ** 2 / np.maximum((sizes**2).sum(axis=0), 1)
    return stdtrit(np.maximum(n_tasks - 1, 2) / (between**2 + 1e-9), 0.95) / ndtri(0.95)


def _call(fit: Callable[[], Learnt]) -> Learnt:
    return fit()


def _labelled_rows(source: RowSource, data: TrainingData, seed: int) -> tuple[Array, Array, Array]:
    """Their places in X and in the source, and their folds."""
    at = source.in_order_of_x(np.arange(len(source.targets.known), dtype=float))
    rows = np.flatnonzero(source.in_order_of_x(source.targets.known.sum(axis=1)) > 0)
    at = at[rows].astype(int)
    folds = source.folds(data.schema.coding, _N_FOLDS, seed)[at]
    # The rows that other models must keep, such as a task's only one, can be held out here too.
    units = at if source.row_sites is None else source.row_sites[at]
    units = units if data.groups is None else data.groups[rows]
    return rows, at, np.where(folds < 0, units % max(folds.max() + 1, 1), folds)


def _explained(examples: Examples, means: dict[str, Array]) -> dict[str, float]:
    stack = np.stack([*means.values(), examples.means + 0 * examples.y], axis=-1)
    *errors, total = (residuals(examples, stack) ** 2).sum(axis=(0, 1)).tolist()
    return {key: 1 - own / total if total else 0.0 for key, own in zip(means, errors, strict=True)}


def _importance(learnt: dict[str, Learnt], blend: Blend) -> Array:
    of_linear = next(iter(learnt.values())).importance
    total = np.zeros_like(of_linear)
    for name, weight in blend.weights.items():
        own = learnt[name].importance + learnt[name].builds_on_linear * of_linear
        total += weight * own / (own.sum() or 1.0)
    return total / (total.sum() or 1.0)
