"""From a table with text and blanks to the numbers that a model takes."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from polytask._data.containers import as_table, by_name, column_at, column_names, is_sparse
from polytask._data.spelling import respelt_ids
from polytask._data.table import Columns, describe_columns, learn_table, read_like
from polytask._errors import InputError
from polytask._parameters import check_flag
from polytask._state import stored
from polytask._typing import Array
from polytask.preprocessing._frames import joined, like

MAX_INDICATORS = 200_000_000  # Rows times categories, unless the table is sparse.


@stored(
    *("categories_", "means_", "tasks_", "n_features_in_"),
    optional=("feature_names_in_", "kinds"),
    kinds="_kinds",
)
@dataclass(kw_only=True, eq=False, repr=False)
class TableEncoder(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Turn a table into numbers as polytask's estimators do, for use with other steps.

    A text column `sex` becomes `sex=f` and `sex=m`, in its place. A later step may list `sex` in
    `views`, `covariates` or `varying` for all of these. Dates and durations become days. A blank
    gets the training mean, which for text is each category's share of the rows. A category that
    was not in training counts as a blank.

    `transform` finds a frame's columns by name, in any order, and ignores further columns. Names,
    categories and task ids are matched exactly or, failing that, whatever their letter case and
    spacing; the id "007" then finds the task 7. Other input is matched by position.

    The result is a frame of the library that X came from, or of pandas for a dense array. Sparse
    columns and sparse matrices stay sparse.

    Parameters
    ----------
    task_column : str or int, optional
        The column that says which task a row belongs to. It passes through under its name.
    fill : bool, default=True
        False leaves blanks as NaN, for a later step such as `ViewImputer`.

    Attributes
    ----------
    categories_ : dict from column name to list of str
        In sorted order or, for a category column, in its own order.
    means_ : array
        The training mean of each column of the result, apart from the task column.
    tasks_ : array or None
        The task ids of the training rows.
    """

    task_column: str | int | None = None
    fill: bool = True

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the categories and the means. y is ignored."""
        check_flag("fill", self.fill)
        table = _named_table(X)
        learnt = learn_table(table, self.task_column)
        validate_data(self, table, skip_check_array=True)
        columns, ids = learnt.columns, learnt.task_ids
        self.categories_ = {columns.column_names[j]: [*own] for j, own in columns.levels.items()}
        self.means_: Any = columns.means
        self._kinds = columns.kinds
        self.tasks_: Any = None if ids is None else np.unique(ids)
        return self

    def transform(self, X: Any) -> Any:
        """Encode and fill a table."""
        check_is_fitted(self)
        table, columns = _named_table(X), self._columns()
        if hasattr(self, "feature_names_in_") and column_names(table):
            table = by_name(table, self.feature_names_in_)
        if table.shape[1] != columns.count:
            raise InputError(
                f"X has {table.shape[1]} features, but TableEncoder is expecting {columns.count} "
                "features as input."
            )
        if not is_sparse(table):
            _require_room(table.shape[0], self.categories_)
        matrix = read_like(table, columns, stay_dense=True).features
        ids, position = None, columns.task_position
        if position is not None:
            ids = respelt_ids(column_at(table, position).to_numpy(), self.tasks_)
            position = int(np.searchsorted(columns.feature_positions, position))
        names = None if sparse.issparse(X) else self.get_feature_names_out()
        return like(X, joined(matrix.copy(), ids, position, names))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the columns that `transform` returns."""
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        return replace(self._columns(), names=tuple(names), task_position=None).feature_names

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _columns(self) -> Columns:
        names = OneToOneFeatureMixin.get_feature_names_out(self).tolist()
        levels = {names.index(name): tuple(own) for name, own in self.categories_.items()}
        return replace(
            describe_columns(len(names), tuple(names), self.task_column),
            kinds=getattr(self, "_kinds", dict.fromkeys(levels, "old_text")),
            levels=levels,
            means=self.means_ if self.fill else np.full(len(self.means_), np.nan),
        )


def _named_table(X: Any) -> Any:
    """A frame's labels are names even where they are numbers, such as years."""
    table = as_table(X)
    names = column_names(table) or (map(str, X.columns) if isinstance(X, pd.DataFrame) else None)
    return table if names is None else table.set_axis(list(names), axis=1)


def _require_room(n_rows: int, categories: dict[str, list[str]]) -> None:
    if n_rows * sum(map(len, categories.values())) > MAX_INDICATORS:
        name = max(categories, key=lambda name: len(categories[name]))
        raise InputError(
            f"{name!r} has {len(categories[name]):,} categories. In {n_rows:,} rows their 0/1 "
            f"columns would pass the limit of {MAX_INDICATORS:,} cells. Drop it, or merge some."
        )
