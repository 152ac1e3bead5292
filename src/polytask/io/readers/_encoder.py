"""From what `read` gives to the numeric columns that a model was fitted to."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from polytask._data.dataset import Dataset
from polytask._data.spelling import respelt_ids
from polytask._errors import InputError
from polytask._parameters import counted, listed
from polytask._state import stored
from polytask._typing import Array
from polytask.io.readers._layout import Layout
from polytask.io.readers._limits import check_shape
from polytask.preprocessing import TableEncoder
from polytask.preprocessing._columns import by_name, has_names
from polytask.preprocessing._frames import (
    as_matrix,
    as_table,
    is_sparse,
    joined,
    sparse_frame,
    split_task,
)


@stored("encoder_", "sparse_")
@dataclass(eq=False, repr=False)
class FileEncoder(TransformerMixin, BaseEstimator):
    """A `TableEncoder` for files: the first step of the models that `polytask fit` saves.

    It keeps the roles of the files' columns with the model, finds the features of sparse files by
    name, and gives the later steps the same kind of matrix whatever the format of a new file.
    It leaves blanks as NaN and learns no number, so it may stand outside a search.

    Parameters
    ----------
    layout : Layout
        That of the training data, from `read`.
    sparse : bool, default=False
        Give a sparse result even if the training data are dense.

    Attributes
    ----------
    encoder_ : TableEncoder
        It holds the categories and the task ids.
    sparse_ : bool
        Whether the result is sparse: a CSR array or, if task ids are text, a frame.
    """

    layout: Layout
    _: KW_ONLY
    sparse: bool = False

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the categories and the task ids.

        Parameters
        ----------
        X : Dataset or frame
            What `read` returned, or its X.
        y : ignored
            Accepted so that it can stand in a pipeline.
        """
        table = self._table(X)
        self.sparse_ = self.sparse or is_sparse(table)
        if self._text:  # As categories, they are not suspected of being ids or numbers.
            table = table.astype(dict.fromkeys(self._text, "category"))
        self.encoder_ = TableEncoder(task_column=self._task_position, fill=False).fit(table)
        return self

    def transform(self, X: Any) -> Any:
        """The features and then any task column.

        Parameters
        ----------
        X : `Dataset` from `read`, frame, array or sparse matrix
            The first two are matched by name, and the others by position.
        """
        check_is_fitted(self)
        encoded = self.encoder_.transform(self._table(X))
        position = self._task_position and encoded.shape[1] - 1
        features, ids = split_task(encoded, position)
        matrix = as_matrix(features)
        if self.sparse_:
            matrix = sparse.csr_array(matrix)
        elif not isinstance(matrix, np.ndarray):
            check_shape(*matrix.shape, dense=True)
            matrix = matrix.toarray()
        tasks = self.encoder_.tasks_
        if ids is not None and tasks is not None:
            ids = respelt_ids(ids, tasks)
        if not self.sparse_ or (tasks is not None and tasks.dtype == object):
            return joined(matrix, ids, position, self.get_feature_names_out())
        if ids is not None and ids.dtype == object:
            words = listed({task: None for task in ids.tolist() if isinstance(task, str)})
            raise InputError(
                f"The model's tasks are numbers, but {self.layout.task!r} has {words}."
            )
        return joined(matrix, ids, position, None)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the columns that `transform` returns.

        Parameters
        ----------
        input_features : ignored
            The layout has the names.
        """
        return self.encoder_.get_feature_names_out(self._names)

    @property
    def _names(self) -> list[str]:
        return [*self.layout.features, *filter(None, [self.layout.task])]

    @property
    def _task_position(self) -> int | None:
        return None if self.layout.task is None else len(self.layout.features)

    @property
    def _text(self) -> list[str]:
        text = set(self.layout.categorical)
        return [name for name in self.layout.features if name in text]

    def _table(self, X: Any) -> Any:
        """The layout's columns, in its order: a frame, or CSR if all of them are numbers."""
        table, names = as_table(self._by_name(X) if isinstance(X, Dataset) else X), self._names
        if has_names(table):
            return by_name(table, names)
        if sparse.issparse(table) and self._is_whole_libsvm:
            table.resize(table.shape[0], len(names))  # Such a file ends at its own last feature.
        if table.shape[1] != len(names):
            raise InputError(
                f"X has the shape {table.shape} and no column names, but the model reads "
                f"{counted(len(names), 'column')}. To match them by name, pass the whole Dataset "
                "that polytask.io.read returns."
            )
        if not sparse.issparse(table):
            return table.set_axis(names, axis=1)
        return sparse_frame(table, names) if self._text else table

    @property
    def _is_whole_libsvm(self) -> bool:
        return self.layout.open_ended and self._names[0] == "x1" and not self.layout.unused

    def _by_name(self, data: Any) -> Any:
        names = getattr(data, "feature_names", None)
        if not sparse.issparse(data.X) or names is None or tuple(names) == self.layout.features:
            return data.X
        if self.layout.open_ended:
            position = {name: j for j, name in enumerate(names)}
            padded = sparse.hstack([data.X, sparse.csr_array((data.X.shape[0], 1))], format="csr")
            return padded[:, [position.get(name, -1) for name in self.layout.features]]
        return sparse_frame(data.X, [*names, *filter(None, [data.layout.task])])
