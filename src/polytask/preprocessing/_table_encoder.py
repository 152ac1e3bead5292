"""From a table with text and blanks to the numbers that a model takes."""

import warnings
from collections import Counter
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from polytask._data.spelling import distinct, respelt, respelt_ids
from polytask._parameters import check_flag, listed
from polytask._state import stored
from polytask._text import NUMBER, tidy
from polytask._typing import Array, Matrix
from polytask.preprocessing._columns import (
    by_name,
    find_task,
    has_names,
    learn_columns,
    require_width,
)
from polytask.preprocessing._frames import as_matrix, as_table, joined, like, split_task

MAX_INDICATORS = 200_000_000  # Rows times categories, unless the table is sparse.
_FEW_CATEGORIES = 20  # So few are never taken for ids.
_TIMES = ("date", "datetime", "datetime64", "period", "time", "timedelta", "timedelta64")


@stored("categories_", "means_", "tasks_", "n_features_in_", optional=("feature_names_in_",))
@dataclass(kw_only=True, eq=False, repr=False)
class TableEncoder(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Turn text and category columns into 0/1 columns, and fill blanks with the training mean.

    A text column `sex` becomes `sex=f` and `sex=m`, in its place. A later step may list `sex` in
    `views`, `covariates` or `varying` for all of these. A category that was not in training is 0
    in all of them, and a blank gets each category's share of the training rows.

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
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : array of str
        Their names, if X was a frame.
    """

    task_column: str | int | None = None
    fill: bool = True

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the categories and the means.

        Parameters
        ----------
        X : frame, array or sparse matrix
            The training rows.
        y : ignored
            Accepted so that it can stand in a pipeline.
        """
        check_flag("fill", self.fill)
        table = _named_table(X)
        learn_columns(self, table)
        features, ids = split_task(self._in_order(table), find_task(self))
        self.tasks_ = None if ids is None else _tasks(ids)
        self.categories_ = {
            name: _categories(features[name])
            for name in _not_numeric(features)
            if _is_text(features[name])
        }
        uses = Counter(self.get_feature_names_out() if self.categories_ else ())
        if repeated := [name for name, count in uses.items() if count > 1]:
            raise ValueError(f"Two columns would be named {listed(repeated)}. Rename one of them.")
        self.means_ = _means(self._encoded(features))
        return self

    def transform(self, X: Any) -> Any:
        """Encode and fill a table.

        Parameters
        ----------
        X : frame, array or sparse matrix
            With the columns that `fit` saw; in a frame, in any order.
        """
        check_is_fitted(self)
        position = find_task(self)
        features, ids = split_task(self._in_order(_named_table(X)), position)
        matrix = self._encoded(features)
        if self.fill:
            matrix = _filled(matrix, self.means_)
        if ids is not None and self.tasks_ is not None:
            ids = respelt_ids(ids, self.tasks_)
            position = sum(map(len, self._outputs()[:position]))
        names = None if sparse.issparse(X) else self.get_feature_names_out()
        return like(X, joined(matrix, ids, position, names))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the columns that `transform` returns.

        Parameters
        ----------
        input_features : list of str, optional
            Names for the columns of X, if it had none.
        """
        return np.array([n for names in self._outputs(input_features) for n in names], dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _inputs(self, given: Any = None) -> Array:
        return OneToOneFeatureMixin.get_feature_names_out(self, given)

    def _outputs(self, given: Any = None) -> list[list[str]]:
        """The names that each column of X turns into."""
        return [
            [f"{name}={level}" for level in self.categories_[own]]
            if own in self.categories_
            else [name]
            for own, name in zip(self._inputs(), self._inputs(given), strict=True)
        ]

    def _in_order(self, table: Any) -> Any:
        """The training columns, in their order and under their names."""
        if has_names(table) and hasattr(self, "feature_names_in_"):
            return by_name(table, self._inputs())
        require_width(self, table)
        if not sparse.issparse(table):
            return table.set_axis(self._inputs(), axis=1)
        if getattr(self, "categories_", None):
            raise ValueError(f"A sparse matrix cannot hold the text of {listed(self.categories_)}.")
        return table

    def _encoded(self, features: Any) -> Matrix:
        """Numbers, with NaN for blanks."""
        if sparse.issparse(features):
            return _finite(features, None)
        numeric = features.drop(columns=list(self.categories_))
        for name in _not_numeric(numeric):
            numeric[name] = _numbers(numeric[name])
        matrix = _finite(as_matrix(numeric), numeric.columns)
        if not self.categories_:
            return matrix
        is_sparse = sparse.issparse(matrix)
        if not is_sparse:
            _require_room(len(features), self.categories_)
        blocks = [_indicators(features[n], levels) for n, levels in self.categories_.items()]
        widths = [1] * numeric.shape[1] + [block.shape[1] for block in blocks]
        sources = features.columns.get_indexer([*numeric.columns, *self.categories_])
        order = np.argsort(np.repeat(sources, widths), kind="stable")
        if is_sparse:
            return sparse.hstack([matrix, *blocks], format="csr")[:, order].sorted_indices()
        return np.hstack([matrix, *(block.toarray() for block in blocks)])[:, order]


def _named_table(X: Any) -> Any:
    """A frame's labels are names even where they are numbers, such as years."""
    if isinstance(X, pd.DataFrame) and not has_names(X):
        X = X.set_axis([str(label) for label in X.columns], axis=1)
    return as_table(X)


def _not_numeric(features: Any) -> list[str]:
    if sparse.issparse(features):
        return []
    return [name for name, dtype in features.dtypes.items() if dtype.kind not in "biuf"]


def _is_text(column: pd.Series) -> bool:
    return infer_dtype(column.dropna()) in ("string", "categorical", "empty")


def _tasks(ids: Array) -> Array | None:
    """None for ids that are neither all text nor all numbers, which the model will refuse."""
    found = distinct(ids)[1]
    if infer_dtype(found) == "string":
        return np.array(sorted(found), dtype=object)
    return np.sort(found) if infer_dtype(found) in ("integer", "floating") else None


def _categories(column: pd.Series) -> list[str]:
    if isinstance(column.dtype, pd.CategoricalDtype):
        used = column.cat.remove_unused_categories().cat.categories
        return [*filter(None, dict.fromkeys(tidy(str(value)) for value in used))]
    levels = sorted({tidy(value) for value in distinct(column)[1]})
    words = [level for level in levels if not NUMBER.fullmatch(level)]
    fault = ""
    if len(levels) - len(words) > max(len(words), _FEW_CATEGORIES / 2):
        fault = "holds numbers written as text" + f", among them {listed(words, 3)}" * bool(words)
    elif len(levels) > max(_FEW_CATEGORIES, column.count() / 2):
        fault = "looks like ids"
    if fault:
        message = (
            f"Column {column.name!r} {fault}, and each of its values becomes a category. Convert "
            "or drop it or, if that is right, give it the dtype 'category'."
        )
        warnings.warn(message, UserWarning, stacklevel=4)
    return levels


def _numbers(column: pd.Series) -> Array:
    if infer_dtype(column) in _TIMES:
        raise ValueError(
            f"Column {column.name!r} holds dates or times. Drop it, or turn it into numbers."
        )
    cells = column.to_numpy(dtype=object, na_value=np.nan, copy=True)
    for row, cell in enumerate(cells):
        if isinstance(cell, str) and not NUMBER.fullmatch(cell.strip()):
            if cell.strip():
                raise ValueError(f"{column.name!r} is a column of numbers, but has {cell[:60]!r}.")
            cells[row] = np.nan
    return cells.astype(float)


def _finite(matrix: Matrix, names: Any) -> Matrix:
    if not isinstance(matrix, np.ndarray):
        faulty = np.unique(matrix.indices[np.isinf(matrix.data)])
    else:
        faulty = np.flatnonzero(np.isinf(matrix).any(axis=0))
    if len(faulty):
        raise ValueError(
            f"X contains infinity in column {listed(faulty if names is None else names[faulty])}."
        )
    return matrix


def _require_room(n_rows: int, categories: dict[str, list[str]]) -> None:
    if n_rows * sum(map(len, categories.values())) > MAX_INDICATORS:
        name = max(categories, key=lambda name: len(categories[name]))
        raise ValueError(
            f"{name!r} has {len(categories[name]):,} categories. In {n_rows:,} rows their 0/1 "
            f"columns would pass the limit of {MAX_INDICATORS:,} cells. Drop it, or merge some."
        )


def _indicators(column: pd.Series, levels: list[str]) -> Any:
    spelt = respelt(column, levels)
    codes = pd.Index(levels, dtype=object).get_indexer(pd.Index(spelt, dtype=object))
    known, blank = np.flatnonzero(codes >= 0), np.flatnonzero(pd.isna(spelt))
    rows = np.concatenate([known, np.repeat(blank, len(levels))])
    columns = np.concatenate([codes[known], np.tile(np.arange(len(levels)), len(blank))])
    values = np.where(np.arange(len(rows)) < len(known), 1.0, np.nan)
    return sparse.csr_array((values, (rows, columns)), shape=(len(column), len(levels)))


def _means(matrix: Matrix) -> Array:
    """0 for a column that is blank in every row."""
    n_rows, width = matrix.shape
    if not isinstance(matrix, np.ndarray):
        blank = np.isnan(matrix.data)
        sums = np.bincount(matrix.indices, np.where(blank, 0.0, matrix.data), width)
        counts = n_rows - np.bincount(matrix.indices[blank], minlength=width)
    else:
        sums, counts = np.nansum(matrix, axis=0), (~np.isnan(matrix)).sum(axis=0)
    return sums / np.maximum(counts, 1)


def _filled(matrix: Matrix, means: Array) -> Matrix:
    if isinstance(matrix, np.ndarray):
        return np.where(np.isnan(matrix), means, matrix)
    values = np.where(np.isnan(matrix.data), means[matrix.indices], matrix.data)
    return sparse.csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)
