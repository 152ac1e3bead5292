"""What the command learns about features from training rows alone."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin

from polytask._state import stored
from polytask._typing import Array
from polytask.io._encoder import joined, split


@stored("means_", optional=("idf_",))
@dataclass(kw_only=True, eq=False, repr=False)
class Filler(TransformerMixin, BaseEstimator):
    """Fills an `Encoder`'s empty cells with training means, and may then weigh counts by TF-IDF.

    scikit-learn's own transformers would not pass the task column through a sparse matrix, and
    their fitted state is not promised to open in a later release.
    """

    task: str | None = None
    tfidf_views: Array | None = None  # Each feature's view. Each view's rows get length 1.

    def fit(self, X: Any, y: Any = None) -> Self:
        matrix = split(X, self.task)[0]
        n_rows, width = matrix.shape
        if sparse.issparse(matrix):
            empty = np.isnan(matrix.data)
            sums = np.bincount(matrix.indices, np.where(empty, 0.0, matrix.data), width)
            counts = n_rows - np.bincount(matrix.indices[empty], minlength=width)
        else:
            sums, counts = np.nansum(matrix, axis=0), (~np.isnan(matrix)).sum(axis=0)
        self.means_ = sums / np.maximum(counts, 1)
        if self.tfidf_views is not None:
            n_documents = np.bincount(matrix.indices[matrix.data > 0], minlength=width)
            self.idf_ = np.log((1 + n_rows) / (1 + n_documents)) + 1
        return self

    def transform(self, X: Any) -> Any:
        matrix, ids = split(X, self.task)
        if sparse.issparse(matrix):
            values = np.where(np.isnan(matrix.data), self.means_[matrix.indices], matrix.data)
            matrix = sparse.csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)
        else:
            matrix = np.where(np.isnan(matrix), self.means_, matrix)
        if self.tfidf_views is not None:
            self._weigh(matrix, self.tfidf_views)
        names = getattr(X, "columns", ())[: matrix.shape[1]]
        return joined(matrix, names, self.task, ids)

    def _weigh(self, matrix: Any, views: Array) -> None:
        if (matrix.data < 0).any():
            raise ValueError("--tfidf is for counts, but a feature is negative.")
        matrix.data *= self.idf_[matrix.indices]
        rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
        parts = rows * (views.max() + 1) + views[matrix.indices]
        lengths = np.sqrt(np.bincount(parts, matrix.data**2))
        matrix.data /= np.where(lengths > 0, lengths, 1.0)[parts]
