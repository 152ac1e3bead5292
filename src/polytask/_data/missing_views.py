"""Rows that lack a whole view, for the models that have no way of their own with them.

The mean would do badly. In training, the model would learn to lean on weaker views in every row.
Afterwards, it would lose all that it had left to that view.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from polytask._data.imputation import Imputation
from polytask._data.rarity import zero_but
from polytask._data.table import Columns, Table, count_blanks
from polytask._data.views import resolve_columns, resolve_views
from polytask._data.weights import read_sample_weight
from polytask._errors import InputError
from polytask._state import FEWEST_ROWS
from polytask._typing import Array, Matrix

# Fewer than ViewImputer's, since every tuned model with views learns and saves them.
_MOST_COMPONENTS = 30


def learn_missing_views(
    table: Table, options: Mapping[str, Any], weight: Any, always: bool
) -> Table:
    """Unless `always`, only if training rows lack a view: it can take longer than one solve."""
    if table.blanks is None and not always:
        return table
    columns = table.columns.with_feature_names(options.get("feature_names"))
    covariates = resolve_columns("covariates", options.get("covariates"), columns)
    views = resolve_views(options.get("views"), columns, optional=covariates)
    rows = read_sample_weight(weight, table.features.shape[0]) > 0
    present = _present(table, views)[rows]
    if len(views) < 2 or not rows.any() or (present.all() and not always):
        return table
    if len(present) >= FEWEST_ROWS:
        # A view that a handful of rows have teaches nothing, and its means would give them away.
        is_used = np.ones(table.features.shape[1], dtype=bool)
        for view, has in zip(views.values(), present.T, strict=True):
            if has.sum() < FEWEST_ROWS:
                is_used[view] = has[:] = False
        if not is_used.all():
            columns = replace(columns, means=np.where(is_used, columns.means, 0.0))  # type: ignore[arg-type]
            table = replace(table, features=zero_but(table.features, is_used))
    features = with_blanks(table.features, table.blanks, columns)[rows]
    imputation = Imputation.learn(features, [*views.values()], present, _MOST_COMPONENTS)
    return fill_missing_views(
        replace(table, columns=replace(columns, imputation=imputation)), views
    )


def fill_missing_views(table: Table, views: dict[Any, Array]) -> Table:
    if table.blanks is None:
        return table
    present, imputation = _present(table, views), table.columns.imputation
    if (present.all(axis=1) | ~present.any(axis=1)).all():  # With no view, the mean is right.
        return table
    if imputation is None:
        raise InputError(
            "Some rows lack a whole view, which a fit to sums, or to complete rows with all "
            "strengths given, cannot estimate. Fit on rows with a strength at None, or put a "
            "ViewImputer first."
        )
    return replace(table, features=imputation.fill(table.features, present))


def absent_views(blanks: Any, columns: Columns, views: Collection[Array], n_rows: int) -> Array:
    """n x views: whether all of a view's columns are blank. With one view, none can stand in."""
    if blanks is None or len(views) == 1:
        return np.zeros((n_rows, len(views)), dtype=bool)
    counts = (count_blanks(blanks, columns, view) for view in views)
    return np.column_stack([blank == max(width, 1) for blank, width in counts])


def with_blanks(features: Matrix, blanks: Any, columns: Columns) -> Matrix:
    """With NaN again where a blank was filled."""
    sources = columns.sources.searchsorted(columns.feature_positions)
    return features if blanks is None else features + blanks[:, sources] * np.nan


def _present(table: Table, views: dict[Any, Array]) -> Array:
    return ~absent_views(table.blanks, table.columns, views.values(), table.features.shape[0])
