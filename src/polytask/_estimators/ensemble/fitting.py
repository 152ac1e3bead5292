"""From the rows and the fitted linear member to all members and their blend."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from polytask._estimators.ensemble import linear as own_models
from polytask._estimators.ensemble.blend import Blend, Blender, residuals
from polytask._estimators.ensemble.boosting import fit_boosted_trees
from polytask._estimators.ensemble.intervals import ErrorQuantiles, error_quantiles
from polytask._estimators.ensemble.linear import LinearFit
from polytask._estimators.ensemble.members import (
    flexible_members,
    has_a_chance,
    is_like_text,
    papers_models,
    trees_are_far_behind,
)
from polytask._estimators.ensemble.rows import Examples, Learnt, link
from polytask._numerics.jobs import run_jobs
from polytask._typing import Array

_FOR_NEW_TASKS = "new_task_trees"  # It has no share in the blend for known tasks.
_N_FOLDS = 5


@dataclass(frozen=True, eq=False)
class EnsembleFit:
    members: dict[str, Any]  # The first is the linear one.
    # These two are for known tasks and then, if that is another matter, for unseen ones.
    blends: list[Blend]
    errors: list[ErrorQuantiles]  # For classes: how far the blend moves the linear log odds.
    scores: Array  # Held out, by row of X.
    explained: dict[str, float]
    importance: Array  # By feature.


def fit_ensemble(
    linear: LinearFit,
    class_factors: Array | None,
    new_model: Callable[[str], Any],
    n_jobs: int | None,
    seed: int,
) -> EnsembleFit:
    """`new_model` makes AGILE or cASO."""
    rows, at, folds = _labelled_rows(linear, seed)
    examples, by_task = _examples(linear, rows, at, folds, seed)
    learnt = _fit_members(linear, rows, examples, by_task, new_model, n_jobs)
    means = _held_out(examples, learnt)
    by_class = None
    if class_factors is not None:
        by_class = linear.source.labels(linear.data.schema.coding, class_factors)[1][at]

    cases = [(examples, means)]
    if by_task:
        own = {linear.name: by_task.inputs.linear}
        if _FOR_NEW_TASKS in learnt:
            own[_FOR_NEW_TASKS] = learnt[_FOR_NEW_TASKS].held_out
        cases.append((by_task, own))
    blenders = [Blender(*case, by_class) for case in cases]
    blends, held_out = [own.fit() for own in blenders], blenders[0].unflattered()
    errors = []
    if examples.loss != "logistic":
        errors.append(error_quantiles(linear, rows, examples, held_out, False))
        if by_task:
            errors.append(error_quantiles(linear, rows, by_task, blenders[1].unflattered(), True))

    scores = np.full((linear.data.n_rows, held_out.shape[1]), np.nan)
    scores[rows] = np.where((examples.weight > 0) & (examples.n_folds > 1), held_out, np.nan)
    means["ensemble"] = own_models.means_of(held_out, examples.loss, examples.exclusive)
    if examples.loss == "logistic" and linear.name == "hierarchical":
        moves = link("logistic", means["ensemble"]) - link("logistic", examples.inputs.linear)
        errors.append(ErrorQuantiles.learn(np.where(examples.weight > 0, moves, np.nan)))
    members = {name: own.member for name, own in learnt.items()}
    importance = _importance(learnt, blends[0])
    return EnsembleFit(members, blends, errors, scores, _explained(examples, means), importance)


def _labelled_rows(linear: LinearFit, seed: int) -> tuple[Array, Array, Array]:
    """Their places in X and in the source, and their folds."""
    source, data = linear.source, linear.data
    at = source.in_order_of_x(np.arange(len(source.targets.known), dtype=float))
    rows = np.flatnonzero(source.in_order_of_x(source.targets.known.sum(axis=1)) > 0)
    at = at[rows].astype(int)
    folds = source.folds(data.schema.coding, _N_FOLDS, seed)[at]
    # The rows that other models must keep, such as a task's only one, can be held out here too.
    units = at if source.row_sites is None else source.row_sites[at]
    units = units if data.groups is None else data.groups[rows]
    return rows, at, np.where(folds < 0, units % max(folds.max() + 1, 1), folds)


def _examples(
    linear: LinearFit, rows: Array, at: Array, folds: Array, seed: int
) -> tuple[Examples, Examples | None]:
    """With rows held out and, if the linear member can tell, with whole tasks held out."""
    coding, scale = linear.data.schema.coding, linear.source.deviations()
    inputs, in_new_tasks = own_models.held_out_inputs(linear, rows, folds)
    y, weight = (own[at] for own in linear.source.labels(coding, None))
    if coding.labels is None:
        y, loss = np.nan_to_num(y), getattr(linear.model, "loss", "squared")
    else:
        y, loss = 1.0 * (y > 0), "logistic"
    is_dense = isinstance(inputs.features, np.ndarray)
    centre = inputs.features.mean(axis=0) if is_dense else 0 * scale
    weight, exclusive = weight / weight[weight > 0].mean(), coding.classes is not None
    examples = Examples(inputs, y, weight, folds, loss, exclusive, centre, scale, seed).completed()
    return examples, None if in_new_tasks is None else examples.in_new_tasks(*in_new_tasks)


def _fit_members(
    linear: LinearFit,
    rows: Array,
    examples: Examples,
    by_task: Examples | None,
    new_model: Callable[[str], Any],
    n_jobs: int | None,
) -> dict[str, Learnt]:
    def of_our_own(model: Any, held_out: Array) -> Learnt:
        units = examples.scale, examples.link_units
        return Learnt(model, held_out, own_models.importance_of(model, linear.table, *units))

    data, has_tasks = linear.data, by_task is not None
    views = [*data.views.values()]
    if len(rest := np.setdiff1d(data.covariates, np.concatenate(views))):
        views.append(rest)
    groups = None if data.groups is None else data.groups[rows]
    fits = flexible_members(examples, views, groups, has_tasks)
    if by_task and "corrected" in fits:  # The other trees have learnt to know the tasks.
        fits[_FOR_NEW_TASKS] = partial(fit_boosted_trees, by_task, "linear")
    is_text = is_like_text(examples)
    slow = fits.pop("separate_trees", None) if is_text else None
    learnt = {linear.name: of_our_own(linear.model, examples.inputs.linear)}
    learnt |= zip(fits, run_jobs(operator.call, [*zip(fits.values())], n_jobs), strict=True)
    if is_text and trees_are_far_behind(_explained(examples, _held_out(examples, learnt))):
        return learnt
    if slow:
        learnt["separate_trees"] = slow()

    n_shrunk = len(examples.scale) - len(data.covariates)
    for name in papers_models(examples, len(data.tasks), n_shrunk, has_tasks):
        if has_a_chance(name, _explained(examples, _held_out(examples, learnt))):
            own_models.fit_quietly(model := new_model(name), linear.source)
            learnt[name] = of_our_own(model, own_models.held_out_means(model, rows))
    return learnt


def _held_out(examples: Examples, learnt: dict[str, Learnt]) -> dict[str, Array]:
    """The means of the members for known tasks."""
    names = (name for name in learnt if name != _FOR_NEW_TASKS)
    return {name: examples.filled(learnt[name].held_out) for name in names}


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
