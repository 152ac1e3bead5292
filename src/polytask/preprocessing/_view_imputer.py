"""The transformer that fills a view that a row lacks."""

from dataclasses import dataclass
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from polytask._data.imputation import Imputation, is_blank
from polytask._data.table import Table, read_table
from polytask._data.views import resolve_views
from polytask._parameters import check_flag
from polytask._state import stored
from polytask._typing import Array, Matrix
from polytask.preprocessing._frames import joined, like


@stored(
    "views_",
    "n_features_in_",
    optional=("feature_names_in_",),
    task_position="_task_position",
    imputation="_imputation",
)
@dataclass(kw_only=True, eq=False, repr=False)
class ViewImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fill a view that a row lacks from the row's other views, and other blanks with the mean.

    Each view is reduced to a few principal components: at most 100, and one for every five rows. A
    missing view's components are predicted from those of the present views by ridge regression,
    with strengths chosen by generalised cross-validation. Labels are not used.

    Parameters
    ----------
    views : list of widths, dict from view name to columns, "prefix" or None
        As for the estimators. A view is missing from a row where all its columns are NaN.
    task_column : str or int, optional
        A column of task ids, which passes through unchanged.
    empty_is_missing : bool, default=False
        Whether a view is also missing where it has no value other than 0. That is how a sparse
        matrix usually leaves one out.

    Attributes
    ----------
    views_ : dict
        The positions of each view's features, not counting the task column.
    """

    views: Any
    task_column: str | int | None = None
    empty_is_missing: bool = False

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn how the views predict each other.

        Parameters
        ----------
        X : array, sparse matrix or frame
            Its rows may lack views too.
        y : ignored
        """
        check_flag("empty_is_missing", self.empty_is_missing)
        table = read_table(X, self.task_column, allow_nan=True)
        views = resolve_views(self.views, table.columns)
        present = self._present(table.features, views)
        self._imputation = Imputation.learn(table.features, list(views.values()), present)
        validate_data(self, X, skip_check_array=True)
        self.views_, self._task_position = views, table.columns.task_position
        return self

    def transform(self, X: Any) -> Any:
        """X with nothing missing, in the same kind of container.

        Parameters
        ----------
        X : array, sparse matrix or frame
            With the columns that `fit` saw.
        """
        check_is_fitted(self)
        if len(getattr(X, "shape", ())) == 2:  # Report wrong columns before wrong values in them.
            validate_data(self, X, reset=False, skip_check_array=True)
        table = read_table(X, self._task_position, allow_nan=True)
        validate_data(self, X, reset=False, skip_check_array=True)
        present = self._present(table.features, self.views_)
        return _like(X, table, self._imputation.fill(table.features, present, mark=True))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _present(self, features: Matrix, views: dict[Any, Array]) -> Array:
        """Whether each row has each view."""
        columns = []
        for view in views.values():
            own = features[:, view]
            empty = (own != 0).sum(axis=1) if self.empty_is_missing else len(view)
            columns.append(is_blank(own).sum(axis=1) < empty)
        return np.column_stack(columns)


def _like(X: Any, table: Table, features: Matrix) -> Any:
    """The features in X's kind of container, with X's task column."""
    at, ids = table.columns.task_position, table.task_ids
    if nw.dependencies.is_into_dataframe(X):
        return like(X, joined(features, ids, at, list(X.columns)))
    if sparse.issparse(features):
        return like(X, joined(features, ids, at, None))
    return features if at is None else joined(features, ids, at, range(table.columns.count)).values
