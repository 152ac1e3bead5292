"""Rows that lack a whole view, for the models that have no way of their own with them.

The mean would do badly: the model would learn to lean on weaker views in every row.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from polytask._data.imputation import Imputation
from polytask._data.table import Table, count_blanks
from polytask._data.views import resolve_columns, resolve_views
from polytask._data.weights import read_sample_weight
from polytask._typing import Array


def learn_missing_views(table: Table, options: Mapping[str, Any], sample_weight: Any) -> Table:
    """Only if training rows lack a view, since it takes time and enlarges the model."""
    if table.blanks is None:
        return table
    columns = table.columns.with_feature_names(options.get("feature_names"))
    covariates = resolve_columns("covariates", options.get("covariates"), columns)
    views = list(resolve_views(options.get("views"), columns, optional=covariates).values())
    present = _present(table, views)
    rows = read_sample_weight(sample_weight, len(present)) > 0
    if len(views) < 2 or present[rows].all():
        return table
    imputation = Imputation.learn(table.features[rows], views, present[rows])
    return fill_missing_views(replace(table, columns=replace(columns, imputation=imputation)))


def fill_missing_views(table: Table) -> Table:
    imputation = table.columns.imputation
    if imputation is None or table.blanks is None:
        return table
    present = _present(table, imputation.views)
    return (
        table
        if present.all()
        else replace(table, features=imputation.fill(table.features, present))
    )


def _present(table: Table, views: list[Array]) -> Array:
    counts = (count_blanks(table.blanks, table.columns, view) for view in views)
    return np.column_stack([blank < width for blank, width in counts])
