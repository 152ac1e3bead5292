"""TF-IDF weights for term counts that come in views."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from polytask._data.containers import as_table
from polytask._data.table import read_table
from polytask._data.views import resolve_views
from polytask._errors import InputError
from polytask._state import stored
from polytask.preprocessing._frames import joined, like


@stored("idf_", "views_", "n_features_in_", optional=("feature_names_in_",))
@dataclass(kw_only=True, eq=False, repr=False)
class ViewTfidf(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Weigh term counts by TF-IDF, and scale each view of a row to length 1.

    Each view gets what scikit-learn's `TfidfTransformer` gives it, so that a long text does not
    drown a short one. NaN stays NaN. The result is a frame, or a sparse matrix if X is one.

    Parameters
    ----------
    views : list of widths, dict from view name to columns, or "prefix", optional
        The groups of features. By default all features are one view.
    task_column : str or int, optional
        The column that says which task a row belongs to. It passes through.

    Attributes
    ----------
    idf_ : array
        Each feature's weight: 1 + log((1 + rows) / (1 + rows in which it occurs)).
    views_ : dict
        From each view's name to its positions among the features.
    """

    views: Any = None
    task_column: str | int | None = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the weights from the counts of the training rows. y is ignored."""
        table = read_table(X, self.task_column, allow_nan=True)
        counts = _counts(table.features)
        self.views_ = resolve_views(self.views, table.columns)
        validate_data(self, as_table(X), skip_check_array=True)
        n_documents = np.bincount(counts.indices[counts.data > 0], minlength=counts.shape[1])
        self.idf_ = np.log((1 + counts.shape[0]) / (1 + n_documents)) + 1
        return self

    def transform(self, X: Any) -> Any:
        """Weigh counts, in the columns that `fit` saw."""
        check_is_fitted(self)
        validate_data(self, as_table(X), reset=False, skip_check_array=True)
        table = read_table(X, self.task_column, allow_nan=True)
        matrix, ids, position = _counts(table.features), table.task_ids, table.columns.task_position
        matrix.data *= self.idf_[matrix.indices]
        view_of = np.zeros(len(self.idf_), dtype=np.intp)
        for number, members in enumerate(self.views_.values()):
            view_of[members] = number
        rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
        parts = rows * len(self.views_) + view_of[matrix.indices]
        lengths = np.sqrt(np.bincount(parts, np.nan_to_num(matrix.data) ** 2))
        matrix.data /= np.where(lengths > 0, lengths, 1.0)[parts]
        if sparse.issparse(X):
            return like(X, joined(matrix, ids, position, None))
        weighed = matrix if sparse.issparse(table.features) else matrix.toarray()
        return like(X, joined(weighed, ids, position, table.columns.column_names))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = []
        return tags


def _counts(features: Any) -> Any:
    counts = sparse.csr_array(features, copy=True)
    if (counts.data < 0).any():
        raise InputError("Negative values in data: TF-IDF is for counts.")
    return counts
