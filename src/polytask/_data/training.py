"""The one road from rows or sums to a problem, and what it takes to name the solution."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from polytask._data.concealment import Concealment
from polytask._data.labels import Coding, Targets
from polytask._data.pooling import Pooling, learn_pooling
from polytask._data.problem import Problem, RowProblem
from polytask._data.rarity import coarse
from polytask._data.schema import Schema, task_pairs
from polytask._data.source import Source
from polytask._data.views import resolve_columns, resolve_views
from polytask._data.weights import class_factors
from polytask._errors import InputError
from polytask._numerics.batched import row_dots
from polytask._numerics.design import Design
from polytask._parameters import named, plural
from polytask._typing import Array


@dataclass(frozen=True, eq=False)
class TrainingData:
    """The problem has `(X − origin) / scale`, `y / target_scale`, and the tasks `tasks[solved]`."""

    problem: Problem
    schema: Schema
    scale: Array  # d
    origin: Array  # 1 x d, or one row a solved task
    one_class: Array  # T: the total weight of a task left out for its one class, signed as that
    unlabeled: Array  # T: whether a task is left out since it has no label
    rows: Array | None  # For rows in memory: the position in X of each row of the problem.
    n_rows: int  # Of X, those of weight 0 included.
    groups: Array | None  # For each row of X, the number of a group that is held out together.
    blanks: Any  # These two are as in `Table`, in the order of X.
    aside: dict[int, Array]
    standardize: bool | str
    target_scale: Array  # One entry a solved task, or one for all.
    class_factors: Array | None  # By owner and kind of label; see `Source`.
    pooling: Pooling | None = None
    # With pooling: the data that default strengths come from, which lacks the extra rows.
    unpooled: "TrainingData | None" = None
    concealment: Concealment | None = None  # For all T tasks, if the model is to apply it.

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
        return (self.one_class == 0) & ~self.unlabeled

    def for_all_tasks(self, values: Array) -> Array:
        """Values by solved task, with zeros for one class, and its target's mean for no label."""
        if self.solved.all():
            return values
        complete = np.zeros((len(self.tasks), *values.shape[1:]), dtype=values.dtype)
        if self.solved.any():
            complete[self.solved] = values
        if self.solved.any() and self.unlabeled.any():
            targets = np.arange(len(self.tasks)) % len(self.schema.targets)
            for target in np.intersect1d(targets[self.unlabeled], targets[self.solved]):
                own = targets == target
                complete[own & self.unlabeled] = complete[own & self.solved].mean(axis=0)
        return complete

    def user_coef(self, coef: Array) -> Array:
        return self.for_all_tasks(self._unscaled(coef))

    def user_intercept(self, coef: Array, intercept: Array) -> Array:
        # From the coefficients as the user gets them, and rounded once: the origin may be huge.
        at, intercept = np.flatnonzero(self.origin.any(axis=0)), intercept * self.target_scale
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
        return coef / self.scale * self.target_scale[:, None]


def training_data(
    source: Source,
    *,
    classify: bool,
    fit_intercept: bool,
    standardize: bool | str | None = False,
    feature_names: Any = None,
    views: Any = None,
    covariates: Any = None,
    class_weight: Any = None,
    pos_label: Any = None,
    task_weight: str | None = "equal",
    pool_intercepts: bool | float | None = False,
    keep_one_class: bool = False,
    shift: bool = True,
    is_fold: bool = False,
    stores_scale: bool = False,
    coding: Coding | None = None,
    scale: Array | None = None,
    target_scale: float | None = None,
    pooling: Pooling | None = None,
) -> TrainingData:
    """The last four are an earlier fit's, to use in place of the data's own.

    In a fold, a whole site may lack labels.
    """
    is_long = source.ids is not None
    columns = source.columns.with_feature_names(feature_names)
    covariates = resolve_columns("covariates", covariates, columns)
    views = resolve_views(views, columns, optional=covariates)
    options = {
        "fit_intercept": fit_intercept,
        "is_long": is_long,
        "covariates": covariates,
        "weight_unit": source.weight_unit,
        "rows_count_alike": task_weight == "rows" or (task_weight is None and is_long),
    }
    if pool_intercepts is None:
        pool_intercepts = is_long and fit_intercept
    if pool_intercepts and not (is_long and fit_intercept):
        raise InputError("pool_intercepts needs a task_column and fit_intercept=True.")
    if source.is_empty:
        raise InputError("Every sample weight is zero, which leaves no row to fit.")
    _require_labels(source.targets.names, source.has_label)
    coding = coding or _coding(source, classify, pos_label)
    schema = Schema(columns, coding, task_ids(source.ids, source.targets, coding), views)

    totals = source.totals(coding)
    factors = class_factors(class_weight, coding, totals)
    one_class, unlabeled = _left_out(schema, totals if factors is None else totals * factors)
    k, standardize = len(schema.targets), standardize or False
    if not is_fold:
        owners = schema.tasks if schema.sites is None else schema.sites
        _require_labels(owners, ~unlabeled.reshape(len(owners), -1).all(axis=1))
    if scale is None:
        scale = np.ones(len(columns.feature_names))
        scale = source.deviations() if standardize in (True, "both") else scale
        if stores_scale:
            scale = np.where(np.isin(np.arange(len(scale)), columns.rare), coarse(scale), scale)

    def without(constant: Array) -> TrainingData:
        keep = (constant == 0) & ~unlabeled
        if keep.any():
            shifts, target_of = shift and fit_intercept, np.flatnonzero(keep) % k
            own = options | {"target_of": target_of if schema.has_pairs else None}
            problem, origin = source.problem(coding, factors, keep, scale, shifts, **own)
        else:
            problem, origin = _stand_in(len(scale), fit_intercept), np.zeros((1, len(scale)))
        divisors = np.ones(1)
        if standardize in ("targets", "both") and not classify:
            divisors = _target_deviations(problem)
            divisors[:] = target_scale or divisors
            problem = problem.with_targets_divided(divisors)
        rows, n_rows = source.positions(keep)
        return TrainingData(
            problem=problem,
            schema=schema,
            scale=scale,
            origin=origin,
            one_class=constant,
            unlabeled=unlabeled,
            rows=rows,
            n_rows=n_rows,
            groups=source.groups,
            blanks=source.blanks,
            aside=source.aside,
            standardize=standardize,
            target_scale=divisors,
            class_factors=factors,
            concealment=source.concealment and source.concealment.for_tasks(len(schema.tasks)),
        )

    if pooling is None and not pool_intercepts:
        return without(0 * one_class if keep_one_class else one_class)
    # Pooling can keep a task of one class only if some site shows the other.
    signs = np.ma.masked_array(np.sign(one_class), unlabeled).reshape(-1, k)
    constant = one_class * np.tile(np.abs(signs.mean(axis=0).filled(0)) == 1, len(signs))
    if pooling is None and ((constant != 0) | unlabeled).all():
        return without(one_class)
    data = without(constant if pooling is None else 0 * one_class)
    problem, origin = data.problem, data.origin
    pooling = pooling or learn_pooling(pool_intercepts, problem, origin, scale, classify, k)
    problem = replace(problem, extra=pooling.rows(problem, origin, scale, classify))
    unpooled: TrainingData | None = data
    if (one_class != data.one_class).any():
        # If all have one class, only the extra rows give a scale for the strengths.
        unpooled = None if ((one_class != 0) | unlabeled).all() else without(one_class)
    return replace(data, problem=problem, pooling=pooling, unpooled=unpooled)


def task_ids(sites: Array | None, targets: Targets, coding: Coding) -> Array:
    names = targets.names if coding.classes is None else coding.classes
    if sites is None:
        return names
    return sites if len(names) == 1 else task_pairs(sites, names)


def _coding(source: Source, classify: bool, pos_label: Any) -> Coding:
    if pos_label not in (None, 0, 1):
        # scikit-learn's cross_val_predict renumbers the labels behind pos_label's back. It asks
        # only for scores or probabilities, and in sorted order those do not depend on pos_label.
        plain = source.coding(classify, None)
        if plain.pairs is not None and plain.pairs.dtype == int and (plain.pairs == [0, 1]).all():
            return plain
    return source.coding(classify, pos_label)


def _left_out(schema: Schema, totals: Array) -> tuple[Array, Array]:
    """`one_class` and `unlabeled`, from the weight in the loss by owner and kind of label."""
    weight = totals.sum(axis=1)
    if schema.coding.classes is not None:
        weight, shown = np.repeat(weight, totals.shape[1]), totals > 0
        has_positive = shown.ravel()
        has_negative = (shown.sum(axis=1, keepdims=True) > shown).ravel()
    else:  # For regression these are one column, which makes no task constant.
        has_negative, has_positive = totals[:, 0] > 0, totals[:, -1] > 0
    return weight * (has_positive.astype(float) - has_negative), weight == 0


def _target_deviations(problem: Problem) -> Array:
    """For each task, the standard deviation of its target over all sites; 1 for a constant one."""
    observed, at = problem.observed, problem.task_targets
    n, means = observed.task_weight, observed.y_mean
    total = np.bincount(at, n)[at]
    _, first, own = np.unique(at, return_index=True, return_inverse=True)
    means = means - means[first[own]]  # A constant target then has a variance of exactly 0.
    between = n * (means - np.bincount(at, n * means)[at] / total) ** 2
    variances = np.bincount(at, observed.yy + between)[at] / total
    return np.sqrt(np.where(variances > 0, variances, 1.0))


def _require_labels(tasks: Array, has_label: Any) -> None:
    if not has_label.all():
        lacking = tasks[~has_label]
        has, its = plural(len(lacking), "has", "have"), plural(len(lacking), "its", "their")
        raise InputError(
            f"{named('Task', lacking)} {has} no label: in all {its} rows, y is unknown (NaN) or "
            "has no weight."
        )


def _stand_in(n_features: int, fit_intercept: bool) -> Problem:
    """One task without any signal, so that no model needs a case for having none."""
    blank, y = Design(np.zeros((2, n_features)), np.array([0, 2]), 1), np.array([[-1.0], [1.0]])
    return RowProblem(blank, y, np.ones((2, 1)), np.ones(2), fit_intercept=fit_intercept)
