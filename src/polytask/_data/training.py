"""The one road from rows or sums to a problem, and what it takes to name the solution."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from polytask._data.labels import Coding, Targets
from polytask._data.pooling import Pooling, learn_pooling
from polytask._data.problem import Problem, RowProblem
from polytask._data.schema import Schema
from polytask._data.source import Source
from polytask._data.views import resolve_columns, resolve_views
from polytask._data.weights import class_factors
from polytask._numerics.batched import row_dots
from polytask._numerics.design import Design
from polytask._parameters import listed, named, plural
from polytask._typing import Array


@dataclass(frozen=True, eq=False)
class TrainingData:
    """The problem's features are `(X − origin) / scale`, and its tasks are `tasks[solved]`."""

    problem: Problem
    schema: Schema
    scale: Array  # d
    origin: Array  # 1 x d, or one row a solved task
    one_class: Array  # T: 0 for a solved task, else its total weight, signed as its only class
    rows: Array | None  # For rows in memory: the position in X of each row of the problem.
    n_rows: int  # Of X, those of weight 0 included.
    pooling: Pooling | None = None
    # With pooling: the data that default strengths come from, which lacks the extra rows.
    unpooled: "TrainingData | None" = None

    @property
    def tasks(self) -> Array:
        return self.schema.tasks

    @property
    def views(self) -> dict[Any, Array]:
        return self.schema.views

    @property
    def covariates(self) -> Array:
        return self.problem.covariates

    @property
    def shifts(self) -> Array:
        """The origin, in the problem's units."""
        return self.origin / self.scale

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
        return self.for_all_tasks(self._unscaled(coef))

    def user_intercept(self, coef: Array, intercept: Array) -> Array:
        # From the coefficients as the user gets them, and rounded once: the origin may be huge.
        at = np.flatnonzero(self.origin.any(axis=0))
        if not len(at):
            return self.for_all_tasks(intercept.astype(np.float64))
        offsets = row_dots(self.origin[:, at].astype(np.longdouble), self._unscaled(coef)[:, at])
        return self.for_all_tasks((intercept - offsets).astype(np.float64))

    def _unscaled(self, coef: Array) -> Array:
        # Rotations leave rounding errors on blank features, which would then count as selected.
        largest = np.abs(coef).max(axis=0)
        dust = (largest > 0) & (largest < 1e-10 * largest.max())
        if dust.any():
            coef = np.where(dust & self.problem.blank_features(), 0.0, coef)
        return coef / self.scale


def training_data(
    source: Source,
    *,
    classify: bool,
    fit_intercept: bool,
    standardize: bool = False,
    feature_names: Any = None,
    views: Any = None,
    covariates: Any = None,
    class_weight: Any = None,
    pos_label: Any = None,
    sort_classes: bool | None = None,
    task_weight: str = "equal",
    pool_intercepts: bool | float = False,
    keep_one_class: bool = False,
    shift: bool = True,
    coding: Coding | None = None,
    scale: Array | None = None,
    pooling: Pooling | None = None,
) -> TrainingData:
    """The last three are an earlier fit's, to use in place of the data's own."""
    columns = source.columns.with_feature_names(feature_names)
    covariates = resolve_columns("covariates", covariates, columns)
    views = resolve_views(views, columns, optional=covariates)
    options = {
        "fit_intercept": fit_intercept,
        "is_long": source.ids is not None,
        "covariates": covariates,
        "rows_count_alike": task_weight == "rows",
    }
    if pool_intercepts and not (options["is_long"] and fit_intercept):
        raise ValueError("pool_intercepts needs a task_column and fit_intercept=True.")
    if source.is_empty:
        raise ValueError("Every sample weight is zero, which leaves no row to fit.")
    _require_labels(source.targets.names, source.has_label)
    coding = coding or _coding(source, classify, pos_label, sort_classes)
    schema = Schema(columns, coding, task_ids(source.ids, source.targets, coding), views)

    totals = source.totals(coding)
    factors = None if class_weight is None else class_factors(class_weight, coding, totals)
    one_class = _one_class(schema, totals if factors is None else totals * factors)
    if scale is None:
        scale = source.deviations() if standardize else np.ones(len(columns.feature_positions))

    def without(constant: Array) -> TrainingData:
        keep = constant == 0
        if keep.any():
            shifts = shift and fit_intercept
            problem, origin = source.problem(coding, factors, keep, scale, shifts, **options)
        else:
            problem, origin = _stand_in(len(scale), fit_intercept), np.zeros((1, len(scale)))
        return TrainingData(problem, schema, scale, origin, constant, *source.positions(keep))

    is_one_sided = (one_class > 0).all() or (one_class < 0).all()
    if pooling is None and (not pool_intercepts or is_one_sided):
        return without(0 * one_class if keep_one_class else one_class)
    data = without(0 * one_class)
    pooling = pooling or learn_pooling(pool_intercepts, data.problem, data.origin, scale, classify)
    problem = replace(data.problem, extra=pooling.rows(data.origin, scale, classify))
    unpooled: TrainingData | None = data
    if one_class.any():  # If all have one class, only the extra rows give a scale for defaults.
        unpooled = None if one_class.all() else without(one_class)
    return replace(data, problem=problem, pooling=pooling, unpooled=unpooled)


def task_ids(long_tasks: Array | None, targets: Targets, coding: Coding) -> Array:
    if long_tasks is None:
        return targets.names if coding.classes is None else coding.classes
    if coding.classes is not None:
        raise ValueError(
            "With task_column each task is one binary problem, but y has the classes "
            f"{listed(coding.classes)}. Mark an unknown label with NaN or None."
        )
    return long_tasks


def _coding(source: Source, classify: bool, pos_label: Any, sort_classes: bool | None) -> Coding:
    if sort_classes and pos_label not in (None, 0, 1):
        # scikit-learn's cross_val_predict renumbers the labels behind pos_label's back. It asks
        # only for scores or probabilities, and in sorted order those do not depend on pos_label.
        plain = source.coding(classify, None)
        if plain.pairs is not None and plain.pairs.dtype == int and (plain.pairs == [0, 1]).all():
            return plain
    return source.coding(classify, pos_label)


def _one_class(schema: Schema, totals: Array) -> Array:
    """`TrainingData.one_class`, from the weight in the loss by owner and kind of label."""
    weight = np.broadcast_to(totals.sum(axis=1), len(schema.tasks))
    _require_labels(schema.tasks, weight > 0)
    if schema.coding.classes is not None:
        has_positive = totals[0] > 0
        has_negative = has_positive.sum() > has_positive
    else:  # For regression these are one column, which makes no task constant.
        has_negative, has_positive = totals[:, 0] > 0, totals[:, -1] > 0
    return weight * (has_positive.astype(float) - has_negative)


def _require_labels(tasks: Array, has_label: Array) -> None:
    if not has_label.all():
        lacking = tasks[~has_label]
        has, its = plural(len(lacking), "has", "have"), plural(len(lacking), "its", "their")
        raise ValueError(
            f"{named('Task', lacking)} {has} no label: in all {its} rows, y is unknown (NaN) or "
            "has no weight."
        )


def _stand_in(n_features: int, fit_intercept: bool) -> Problem:
    """One task without any signal, so that no model needs a case for having none."""
    blank, y = Design(np.zeros((2, n_features)), np.array([0, 2]), 1), np.array([[-1.0], [1.0]])
    return RowProblem(blank, y, np.ones((2, 1)), np.ones(2), fit_intercept=fit_intercept)
