"""Sums, resolved into the training data that the rows themselves would have given."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from polytask._data.labels import Coding
from polytask._data.moments import Moments
from polytask._data.problem import Problem, RowProblem
from polytask._data.schema import Schema
from polytask._data.training import TrainingData, _require_labels, _select_tasks, task_ids
from polytask._data.views import resolve_columns, resolve_views
from polytask._data.weights import class_factors
from polytask._numerics.batched import apply, row_dots
from polytask._numerics.design import Design
from polytask._summary.blocks import Blocks, Key, by_owner, keep_keys, merge, reweigh, stack
from polytask._summary.sums import Sums
from polytask._typing import Array


@dataclass(frozen=True, eq=False)
class SummaryProblem(Problem):
    """A problem known only by its moments."""

    sums: Sums
    labeled: Blocks  # With class weights.
    keys: list[Key]  # One a task.
    scale: Array
    fit_intercept: bool

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.keys), self.sums.n_features

    @property
    def task_weight(self) -> Array:
        return np.broadcast_to(self.moments.weight, len(self.keys)).copy()

    @property
    def spread(self) -> float:
        return float(np.mean(np.einsum("bii->b", self.moments.xx) / self.moments.weight))

    @property
    def is_tall(self) -> bool:
        return True

    @cached_property
    def moments(self) -> Moments:
        return self._scaled(_task_moments(self.labeled, self.keys, self.sums.n_features))

    def agreement_moments(self, which: str) -> Moments:
        sums, keys = self.sums, [(owner, None) for owner, _ in self.keys]
        if which == "unlabeled":
            return self._scaled(stack(sums.unlabeled, keys, sums.n_features))
        if not sums.unlabeled and not sums.by_class:
            return self.moments
        if not sums.is_long:
            keys = [(0, None)] * len(keys)
        return self._scaled(stack(_all_rows(sums), keys, sums.n_features))

    def _scaled(self, moments: Moments) -> Moments:
        scale = self.scale
        if (scale != 1).any():
            xx = moments.xx / np.outer(scale, scale)
            moments = replace(moments, x_mean=moments.x_mean / scale, xx=xx, xy=moments.xy / scale)
        return moments if self.fit_intercept else moments.about_zero()


def summarized_training_data(
    sums: Sums,
    *,
    classify: bool,
    fit_intercept: bool,
    standardize: bool,
    scale: Array | None = None,
    coding: Coding | None = None,
    feature_names: Any = None,
    views: Any = None,
    covariates: Any = None,
    keep_one_class: bool = False,
    shift: bool = True,
    class_weight: Any = None,
    pos_label: Any = None,
) -> TrainingData:
    """What `read_training_data` is to rows."""
    columns = sums.columns.with_feature_names(feature_names)
    view_positions = resolve_views(views, columns)
    if not sums.n_rows:
        raise ValueError("Every sample weight is zero, which leaves no row to fit.")
    labeled, owners, targets = sums.all_classes(), sums.owners, sums.labels.as_targets()
    block_of = by_owner(labeled)
    _require_labels(
        owners if sums.is_long else targets.names,
        np.array([owner in block_of for owner in owners.tolist()]),
    )
    coding = coding or sums.labels.coding(classify=classify, pos_label=pos_label)
    tasks = task_ids(owners if sums.is_long else None, targets, coding)
    keys = _task_keys(sums, coding, tasks)
    if class_weight is not None:
        labeled = _with_class_weights(sums, coding, class_weight)

    totals, positive_shares = _totals_and_means(labeled, keys)
    _require_labels(tasks, totals > 0)
    one_class = np.zeros(len(tasks))
    if classify and not keep_one_class:
        one_class = totals * ((positive_shares > 0).astype(float) - (positive_shares < 1))

    if scale is None:
        scale = _standard_deviations(sums) if standardize else np.ones(sums.n_features)
    solved = [key for key, constant in zip(keys, one_class, strict=True) if not constant]
    problem = (
        SummaryProblem(sums, labeled, solved, scale, fit_intercept)
        if solved
        else _stand_in(sums.n_features, fit_intercept)
    )
    shifts = np.zeros((1, sums.n_features))
    schema = Schema(columns, coding, tasks, view_positions)
    covariates = resolve_columns("covariates", covariates, columns)
    return TrainingData(problem, schema, covariates, scale, shifts, one_class)


def _task_keys(sums: Sums, coding: Coding, tasks: Array) -> list[Key]:
    """Where each task's target is: its positive label, or its value."""
    if coding.classes is not None:
        return [(0, label) for label in coding.classes.tolist()]
    owners = tasks.tolist() if sums.is_long else range(len(tasks))
    if coding.pairs is None:
        return [(owner, None) for owner in owners]
    return list(zip(owners, np.broadcast_to(coding.pairs[:, 1], len(tasks)).tolist(), strict=True))


def error_measure(sums: Sums, coding: Coding, tasks: Array) -> Callable[[Array, Array], float]:
    """The mean squared error of (coef, intercept) on these rows, averaged over their tasks."""
    moments = _task_moments(sums.all_classes(), _task_keys(sums, coding, tasks), sums.n_features)
    weight = np.broadcast_to(moments.weight, len(tasks))
    present = weight > 0

    def error(coef: Array, intercept: Array) -> float:
        about_mean = moments.yy + row_dots(apply(coef, moments.xx) - 2 * moments.xy, coef)
        bias = moments.intercept(coef) - intercept
        errors = np.maximum(about_mean[present], 0.0) / weight[present] + bias[present] ** 2
        return float(errors.mean()) if present.any() else np.nan

    return error


def _stand_in(n_features: int, fit_intercept: bool) -> Problem:
    """For when every task has one class: the same as rows in memory get."""
    no_rows = Design(np.zeros((0, n_features)), np.array([0, 0]), 1)
    nothing = RowProblem(no_rows, np.zeros((0, 1)), np.zeros((0, 1)), np.zeros(0), fit_intercept)
    return _select_tasks(nothing, np.array([False]))


def _task_moments(blocks: Blocks, keys: list[Key], n_features: int) -> Moments:
    moments = stack(blocks, keys, n_features)
    if keys[0][1] is None:
        return moments
    # Classes are summed as 0 and 1, and fitted as −1 and +1.
    return replace(moments, y_mean=2 * moments.y_mean - 1, xy=2 * moments.xy, yy=4 * moments.yy)


def _totals_and_means(blocks: Blocks, keys: list[Key]) -> tuple[Array, Array]:
    """Each key's total weight and mean target, without gathering Gram matrices."""
    totals = {owner: block.moments.weight[0] for owner, block in by_owner(blocks).items()}
    means = {k: m for b in blocks for k, m in zip(b.keys, b.moments.y_mean, strict=True)}
    return (
        np.array([totals.get(owner, 0.0) for owner, _ in keys]),
        np.array([means.get(key, 0.0) for key in keys]),
    )


def _all_rows(sums: Sums) -> Blocks:
    """Labelled or not. Columns of y have the same rows, so there the first stands for all."""
    parts = [*sums.labeled.values(), sums.unlabeled]
    if not sums.is_long:
        parts = [keep_keys(part, lambda key: key == (0, None)) for part in parts]
    return reduce(merge, parts)


def _standard_deviations(sums: Sums) -> Array:
    first, *others = (block.select([]).moments for block in _all_rows(sums))
    pooled = sum(others, first)
    variances = pooled.xx[0].diagonal() / pooled.weight
    return np.sqrt(np.where(variances > 0, variances, 1.0))


def _with_class_weights(sums: Sums, coding: Coding, class_weight: Any) -> Blocks:
    if not sums.by_class:
        raise ValueError(
            "class_weight needs each class's own sums, and this summary pools the classes. "
            "Make it, and all that was added to it, with Summary.from_data(..., by_class=True)."
        )
    # One row for each label, weighing as much as all its rows do, gets the factor that they would.
    targets, owners = sums.labels.as_targets(), sums.owners.tolist()
    labels = np.broadcast_to(targets.values, (len(targets.values), len(owners))).T.tolist()
    weight_of = {
        (owner, label): block.moments.weight[0]
        for label, blocks in sums.labeled.items()
        for owner, block in by_owner(blocks).items()
    }
    keys = [[(owner, label) for label in own] for owner, own in zip(owners, labels, strict=True)]
    weights = np.array([[weight_of.get(key, 0.0) for key in own] for own in keys]).T * targets.known
    y, weights = np.broadcast_arrays(coding.encode(targets), weights)
    design = Design(np.zeros((len(y), 1)), np.array([0, len(y)]), y.shape[1])
    factors = class_factors(class_weight, coding, design, y, weights)
    factor_of = {keys[j][i]: factors[i, j] for i, j in np.argwhere(weights[:, : len(keys)])}
    weighed = (
        reweigh(blocks, {owner: factor_of[owner, label] for owner in by_owner(blocks)})
        for label, blocks in sums.labeled.items()
    )
    return reduce(merge, weighed)
