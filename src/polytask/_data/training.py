"""The arguments of `fit`, resolved into a problem and what it takes to name its solution."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from polytask._data.labels import Coding, Targets, learn_coding, read_targets
from polytask._data.problem import Problem, RowProblem
from polytask._data.scaling import scale_features, shift_features, standard_deviations
from polytask._data.schema import Schema
from polytask._data.table import Table, read_table
from polytask._data.views import resolve_columns, resolve_views
from polytask._data.weights import class_factors, read_sample_weight
from polytask._numerics.batched import row_dots
from polytask._numerics.design import Design
from polytask._parameters import listed
from polytask._typing import Array


@dataclass(frozen=True, eq=False)
class TrainingData:
    """The problem's features are `X / scale − shifts`, and its tasks are `tasks[solved]`."""

    problem: Problem
    schema: Schema
    covariates: Array  # Sorted positions among the features; often empty.
    scale: Array  # d
    shifts: Array  # 1 x d, or one row a solved task
    one_class: Array  # T: 0 for a solved task, else its total weight, signed as its only class
    rows: Array | None = None  # For rows in memory: the position in X of each row of the problem.
    n_rows: int = 0  # Of X, those of weight 0 included.

    @property
    def tasks(self) -> Array:
        return self.schema.tasks

    @property
    def views(self) -> dict[Any, Array]:
        return self.schema.views

    @property
    def solved(self) -> Array:
        return self.one_class == 0

    def for_all_tasks(self, values: Array) -> Array:
        """Values by solved task, with zeros for the others."""
        if self.solved.all():
            return values
        complete = np.zeros((len(self.tasks), *values.shape[1:]), dtype=values.dtype)
        if self.solved.any():
            complete[self.solved] = values
        return complete

    def user_coef(self, coef: Array) -> Array:
        # Rotations leave rounding errors on blank features, which would then count as selected.
        largest = np.abs(coef).max(axis=0)
        dust = (largest > 0) & (largest < 1e-10 * largest.max())
        if dust.any():
            coef = np.where(dust & self.problem.blank_features(), 0.0, coef)
        return self.for_all_tasks(coef / self.scale)

    def user_intercept(self, coef: Array, intercept: Array) -> Array:
        return self.for_all_tasks(intercept - row_dots(self.shifts, coef))


def read_training_data(
    X: Any,
    y: Any,
    sample_weight: Any,
    *,
    classify: bool,
    task_column: str | int | None,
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
    threads: int = 1,
) -> TrainingData:
    """A given `scale` or `coding` is used in place of the data's own."""
    table, targets = read_table(X, task_column), read_targets(y)
    require_matching(table, targets)
    columns = table.columns.with_feature_names(feature_names)
    view_positions = resolve_views(views, columns)
    row_weight = read_sample_weight(sample_weight, len(targets.values))
    if not row_weight.any():
        raise ValueError("Every sample weight is zero, which leaves no row to fit.")

    order, starts, tasks = group_rows(table.task_ids, row_weight)
    in_place = len(order) == len(row_weight) and (np.diff(order) > 0).all()
    matrix = table.features if in_place else table.features[order]
    targets, row_weight = targets.select(order), row_weight[order]
    _require_labels(targets.names, targets.known.sum(axis=0) > 0)
    coding = coding or learn_coding(targets, classify=classify, pos_label=pos_label)
    tasks = task_ids(tasks, targets, coding)
    numbers = coding.encode(targets)
    design = Design(matrix, starts, numbers.shape[1], threads)

    weights = np.where(np.isnan(numbers), 0.0, row_weight[:, None])
    if class_weight is not None:
        weights = weights * class_factors(class_weight, coding, design, numbers, weights)
    totals = design.task_sums(weights)
    _require_labels(tasks, totals > 0)
    one_class = np.zeros(len(tasks))
    if classify and not keep_one_class:
        has_negative, has_positive = (
            design.task_sums(weights * side) > 0 for side in (numbers < 0, numbers > 0)
        )
        one_class = totals * (has_positive.astype(float) - has_negative)

    if scale is None and standardize:
        scale = standard_deviations(design, row_weight)
    if scale is not None:
        design = scale_features(design, scale)
    problem = _select_tasks(
        RowProblem(design, numbers, weights, row_weight, fit_intercept), one_class == 0
    )
    shifts = np.zeros((1, design.n_features))
    if fit_intercept and shift:
        shifted, shifts = shift_features(problem.design, problem.row_weight)
        problem = replace(problem, design=shifted)
    scale = np.ones(design.n_features) if scale is None else scale
    schema = Schema(columns, coding, tasks, view_positions)
    covariates = resolve_columns("covariates", covariates, columns)
    if len(starts) > 2:
        order = order[np.repeat(one_class == 0, np.diff(starts))]
    n_rows = table.features.shape[0]
    return TrainingData(problem, schema, covariates, scale, shifts, one_class, order, n_rows)


def require_matching(table: Table, targets: Targets) -> None:
    n_rows, (n_labels, n_columns) = table.features.shape[0], targets.values.shape
    if n_rows != n_labels:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {n_rows} and {n_labels} rows."
        )
    if table.task_ids is not None and n_columns > 1:
        raise ValueError(
            f"With task_column each row has one task, so y needs one column, not {n_columns}."
        )


def group_rows(ids: Array | None, row_weight: Array) -> tuple[Array, Array, Array | None]:
    """The rows of positive weight in order of task, where each task starts, and the sorted ids."""
    rows = np.flatnonzero(row_weight)
    if ids is None:
        return rows, np.array([0, len(rows)]), None
    # Text sorts far faster at a fixed width than as objects.
    keys = ids[rows].astype(str) if ids.dtype == object else ids[rows]
    tasks, positions, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    starts = np.concatenate([[0], np.cumsum(sizes)])
    return rows[np.argsort(positions, kind="stable")], starts, tasks.astype(ids.dtype)


def task_ids(long_tasks: Array | None, targets: Targets, coding: Coding) -> Array:
    if long_tasks is None:
        return targets.names if coding.classes is None else coding.classes
    if coding.classes is not None:
        raise ValueError(
            "With task_column each task is one binary problem, but y has the classes "
            f"{listed(coding.classes)}. Mark an unknown label with NaN or None."
        )
    return long_tasks


def _require_labels(tasks: Array, has_label: Array) -> None:
    if not has_label.all():
        raise ValueError(
            f"Task {listed(tasks[~has_label])} has no label: in all its rows, y is unknown (NaN) "
            "or has no weight."
        )


def _select_tasks(problem: RowProblem, keep: Array) -> RowProblem:
    design = problem.design
    if keep.all():
        return problem
    if not keep.any():
        # One task without any signal stands in, so that no model needs a case for having none.
        blank = Design(np.zeros((2, design.n_features)), np.array([0, 2]), 1)
        return RowProblem(
            blank, np.array([[-1.0], [1.0]]), np.ones((2, 1)), np.ones(2), problem.fit_intercept
        )
    if design.n_groups == 1:
        design = replace(design, group_tasks=int(keep.sum()))
        y, weights = (np.compress(keep, a, axis=1) for a in (problem.y, problem.loss_weights))
        return replace(problem, design=design, y=y, loss_weights=weights)
    rows = np.repeat(keep, design.sizes)
    starts = np.concatenate([[0], np.cumsum(design.sizes[keep])])
    design = replace(design, matrix=design.matrix[rows], starts=starts)
    y, weights, row_weight = problem.y[rows], problem.loss_weights[rows], problem.row_weight[rows]
    return RowProblem(design, y, weights, row_weight, problem.fit_intercept)
