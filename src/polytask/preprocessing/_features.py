"""Filters of features, as transformers and as functions of a `Dataset`."""

import inspect
from abc import ABCMeta, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from polytask._data.containers import as_table
from polytask._data.dataset import Dataset
from polytask._data.table import Columns, read_table
from polytask._data.views import resolve_views
from polytask._errors import InputError
from polytask._parameters import check_count, check_flag
from polytask._state import stored
from polytask._typing import Array, Matrix
from polytask.preprocessing._frames import keep_columns, zero_columns

_OPTIONS = """
task_column : str or int, optional
    The column that says which task a row belongs to. It always stays.
views : list of widths, dict from view name to columns, or "prefix", optional
    The groups of features, which are used only to give `views_`.
drop : bool, default=True
    False fills the filtered columns with zeros instead. Then no column moves, so a later step
    of a `Pipeline` can give its views and task column by position.

Attributes
----------
support_ : boolean array
    Whether each column of X stays.
task_column_ : str, int or None
    The `task_column` to give an estimator that takes the transformed X.
views_ : list, dict, "prefix" or None
    Likewise its `views`. An emptied view is left out.
"""


@stored(
    "support_",
    "task_column_",
    "views_",
    "n_features_in_",
    optional=("feature_names_in_",),
    task_position="_task_position",
)
@dataclass(kw_only=True, eq=False, repr=False)
class _FeatureFilter(OneToOneFeatureMixin, TransformerMixin, BaseEstimator, metaclass=ABCMeta):
    task_column: str | int | None = None
    views: Any = None
    drop: bool = True

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.__doc__ = inspect.cleandoc(cls.__doc__ or "") + _OPTIONS

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the features to keep. y is ignored."""
        check_flag("drop", self.drop)
        table = read_table(X, self.task_column)
        views = resolve_views(self.views, table.columns)
        support = np.ones(table.columns.count, dtype=bool)
        support[table.columns.feature_positions] = passed = self._passes(table.features)
        if not passed.any():
            raise InputError(
                f"{self!r} keeps no feature of X, which has {table.features.shape[0]} sample(s) "
                f"and {len(passed)} feature(s)."
            )
        validate_data(self, X, skip_check_array=True)
        self.support_, self._task_position = support, table.columns.task_position
        self.task_column_, self.views_ = self.task_column, self.views
        if self.drop:
            self._follow(table.columns, views)
        return self

    def transform(self, X: Any) -> Any:
        """X without the filtered features, in the same kind of container."""
        check_is_fitted(self)
        validate_data(self, as_table(X), reset=False, skip_check_array=True)
        read_table(X, self._task_position)
        return keep_columns(X, self.support_) if self.drop else zero_columns(X, self.support_)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the columns that `transform` returns."""
        names = super().get_feature_names_out(input_features)
        return names[self.support_] if self.drop else names

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @abstractmethod
    def _passes(self, features: Matrix) -> Array:
        """Whether each feature stays."""

    def _follow(self, columns: Columns, views: dict[Any, Array]) -> None:
        """Restate the task column and the views for the narrower X."""
        new_position = np.cumsum(self.support_) - 1
        if columns.task_position is not None and not isinstance(self.task_column, str):
            self.task_column_ = int(new_position[columns.task_position])
        if self.views is None or isinstance(self.views, str):
            return
        label = np.array(columns.names, dtype=object) if columns.names else new_position
        in_x = {view: columns.feature_positions[positions] for view, positions in views.items()}
        left = {view: label[old[self.support_[old]]].tolist() for view, old in in_x.items()}
        left = {view: kept for view, kept in left.items() if kept}
        self.views_ = left if isinstance(self.views, Mapping) else [len(v) for v in left.values()]


@dataclass(kw_only=True, eq=False, repr=False)
class RareTermFilter(_FeatureFilter):
    """Remove the features that are non-zero in fewer than `min_rows` rows.

    Parameters
    ----------
    min_rows : int, default=5
        The fewest rows in which a feature must be non-zero to stay.
    """

    min_rows: int = 5

    def _passes(self, features: Matrix) -> Array:
        check_count("min_rows", self.min_rows)
        return (features != 0).sum(axis=0) >= self.min_rows


@dataclass(kw_only=True, eq=False, repr=False)
class ConstantFeatureFilter(_FeatureFilter):
    """Remove the features that have one value in all rows.

    Parameters
    ----------
    """

    def _passes(self, features: Matrix) -> Array:
        low, high = features.min(axis=0), features.max(axis=0)
        return (low != high) if not sparse.issparse(low) else (high - low).toarray().ravel() != 0


def drop_rare_terms(data: Dataset, *, min_rows: int = 5) -> Dataset:
    """The data set without the features that are non-zero in fewer than `min_rows` rows.

    Parameters
    ----------
    data : Dataset
        It is not changed. The views, task column, groups and ids of the result fit what is left.
    min_rows : int, default=5
        The fewest rows in which a feature must be non-zero to stay.
    """
    return _apply(RareTermFilter(min_rows=min_rows), data)


def drop_constant_features(data: Dataset) -> Dataset:
    """The data set without the features that have one value in all rows.

    Parameters
    ----------
    data : Dataset
        It is not changed. The views, task column, groups and ids of the result fit what is left.
    """
    return _apply(ConstantFeatureFilter(), data)


def _apply(step: _FeatureFilter, data: Dataset) -> Dataset:
    X = step.set_params(task_column=data.task_column, views=data.views).fit_transform(data.X)
    return Dataset(X, data.y, step.views_, step.task_column_, data.groups, data.ids)
