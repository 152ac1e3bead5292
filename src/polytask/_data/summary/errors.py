"""A linear model's squared error, from sums over the rows that it is judged on."""

from collections.abc import Callable
from typing import Any

import numpy as np

from polytask._data.schema import Schema
from polytask._data.summary.reading import Recipe
from polytask._data.summary.source import task_keys, task_moments
from polytask._data.summary.summary import read_sums
from polytask._data.summary.sums import Sums, column_difference
from polytask._errors import InputError
from polytask._numerics.batched import row_dots
from polytask._parameters import counted
from polytask._typing import Array


def error_measure(
    sums: Sums, schema: Schema, sites: Array | None = None, scoring: str = "mse"
) -> Callable[[Array, Array], float]:
    """The "mse", "nmse" or "r2_pooled" of (coef, intercept) on these rows.

    `sites` are those that the coefficients are for, if not the schema's.
    """
    owners = sums.owners_of(schema.sites if sites is None else sites)
    moments = task_moments(sums.all_classes(), task_keys(owners, schema.coding), sums)
    # Arrays get a column for each error that is averaged: a task's, or a target's at all sites.
    shape = -1, len(schema.targets if scoring == "r2_pooled" else moments.yy)
    weight, means = moments.task_weight.reshape(shape), moments.y_mean.reshape(shape)
    divisor = weight.sum(axis=0)
    if scoring != "mse":
        between = means - np.average(means, axis=0, weights=weight + (divisor == 0))
        divisor = (moments.yy.reshape(shape) + weight * between**2).sum(axis=0)
    # The mean of a constant target is off by rounding, which is no variance.
    defined = divisor > (scoring != "mse") * 1e-28 * (weight * means**2).sum(axis=0)

    def measure(coef: Array, intercept: Array) -> float:
        about_mean = moments.yy + row_dots(moments.gram_dot(coef) - 2 * moments.xy, coef)
        bias = moments.intercept(coef) - intercept
        squares = np.maximum(about_mean, 0.0) + moments.task_weight * bias**2
        errors = squares.reshape(shape).sum(axis=0)[defined] / divisor[defined]
        error = float(errors.mean()) if defined.any() else np.nan
        return 1 - error if scoring == "r2_pooled" else error

    return measure


def sums_to_score(schema: Schema, X: Any, y: Any, sample_weight: Any) -> Sums:
    """Of rows in memory or Dask's, with the columns and labels that a model knows."""
    classify = schema.coding.labels is not None
    sums = read_sums(Recipe(schema.columns.task_position, classify), X, y, sample_weight)
    if sums.columns != schema.columns:
        difference = column_difference(sums.columns, schema.columns)
        raise InputError(f"X must have the columns that fit saw; {difference}.")
    targets, expected = sums.labels.as_targets(), len(schema.targets) if schema.coding.wide else 1
    if len(targets.names) != expected:
        columns = counted(len(targets.names), "column")
        raise InputError(f"y has {columns}, but the model predicts {expected}.")
    names = targets.in_order_of(schema.targets).names if schema.coding.wide else targets.names
    if names.tolist() != targets.names.tolist():
        return sums_to_score(schema, X, y[names.tolist()], sample_weight)
    schema.coding.encode(targets)  # It refuses labels that the model does not know.
    return sums
