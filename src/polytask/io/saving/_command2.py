"""The first step of the pipelines that the command saved in formats 1 and 2."""

from dataclasses import dataclass
from typing import Any, Self

from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin

from polytask._data.containers import as_frame, as_matrix, as_table, by_name, has_names
from polytask._data.dataset import Dataset
from polytask._state import record
from polytask.io.readers._layout import Layout


@record("FileEncoder", "layout", "encoder", "sparse")
@dataclass(eq=False, repr=False)
class LayoutStep(TransformerMixin, BaseEstimator):
    """A `TableEncoder` that also took a whole `Dataset`, and LIBSVM files of any width."""

    layout: Layout
    encoder: Any
    sparse: bool  # Whether the later steps were fitted to a sparse matrix.

    def fit(self, X: Any, y: Any = None) -> Self:
        self.encoder.fit(self._table(X))
        return self

    def transform(self, X: Any) -> Any:
        table = self.encoder.transform(self._table(X))
        if self.sparse and has_names(table) and all(t.kind in "iuf" for t in table.dtypes):
            return sparse.csr_array(as_matrix(table))
        return table

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self.encoder, "categories_")

    def _table(self, X: Any) -> Any:
        layout, given = self.layout, getattr(X, "layout", None)
        names = [*layout.features, *filter(None, [layout.task])]
        is_whole_libsvm = layout.open_ended and names[0] == "x1" and not layout.unused
        table = as_table(X.X if isinstance(X, Dataset) else X)
        if sparse.issparse(table) and isinstance(given, Layout):
            table = as_frame(table, [*given.features, *filter(None, [given.task])])
            table = table.reindex(columns=names, fill_value=0.0) if layout.open_ended else table
        elif sparse.issparse(table) and is_whole_libsvm:
            table = table.copy()
            table.resize(table.shape[0], len(names))
        return by_name(table, names) if has_names(table) else table
