"""From what `read` gives to the numeric columns that a model was fitted to."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin

from polytask._dataset import Dataset
from polytask._parameters import listed
from polytask._typing import Array
from polytask.io._assemble import sparse_frame
from polytask.io._layout import Layout
from polytask.io._limits import check_shape
from polytask.io._names import Names, loose_key, tidy


@dataclass(kw_only=True, eq=False, repr=False)
class Encoder(TransformerMixin, BaseEstimator):
    """Finds the model's columns by name, and gives each category a column of 0 and 1.

    It learns no number from the rows: a category that a training fold lacks is a column of zeros
    there, which no model uses. Empty cells stay NaN, for a `Filler`.
    """

    layout: Layout
    levels: dict[str, list[str]]  # Of each text feature.
    tasks: list[Any]
    keeps_sparse: bool

    @classmethod
    def for_data(cls, data: Any, *, keeps_sparse: bool) -> Self:
        layout, X = data._layout, data.X
        text = set(layout.categorical)
        levels = {n: sorted(set(X[n].dropna())) for n in layout.features if n in text}
        tasks = [] if layout.task is None else np.unique(_last_column(X)).tolist()
        return cls(layout=layout, levels=levels, tasks=tasks, keeps_sparse=keeps_sparse)

    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True

    @property
    def columns(self) -> dict[str, list[str]]:
        """The names of the columns that each feature becomes."""
        return {
            name: [f"{name}={level}" for level in self.levels[name]]
            if name in self.levels
            else [name]
            for name in self.layout.features
        }

    def transform(self, X: Any) -> Any:
        """X is a frame, matched by name; an array, by position; or a `Dataset` from `read`."""
        if isinstance(X, Dataset):
            X = self._by_name(X)
        if hasattr(X, "columns"):
            matrix, ids = self._from_frame(X if isinstance(X, pd.DataFrame) else X.to_pandas())
        else:
            matrix, ids = self._from_matrix(X)
        if self.keeps_sparse:
            matrix = sparse.csr_array(matrix)
        elif sparse.issparse(matrix):
            check_shape(*matrix.shape, dense=True)
            matrix = matrix.toarray()
        names = [column for columns in self.columns.values() for column in columns]
        tasks = None if ids is None else np.array(respelt(ids, self.tasks), dtype=object)
        if tasks is not None and (unseen := set(tasks).difference(self.tasks)):
            raise ValueError(
                f"{self.layout.task!r} has task ids unseen in the training data: "
                f"{listed(sorted(unseen, key=str))}. The known tasks are {listed(self.tasks)}."
            )
        if tasks is not None and not isinstance(self.tasks[0], str):
            tasks = tasks.astype(np.int64)
        return joined(matrix, names, self.layout.task, tasks)

    def _by_name(self, data: Any) -> Any:
        names = getattr(data, "feature_names", None)
        if not sparse.issparse(data.X) or names is None or tuple(names) == self.layout.features:
            return data.X
        if self.layout.open_ended:
            position = {name: j for j, name in enumerate(names)}
            padded = sparse.hstack([data.X, sparse.csr_array((data.X.shape[0], 1))], format="csr")
            return padded[:, [position.get(name, -1) for name in self.layout.features]]
        return sparse_frame(data.X, [*names, *filter(None, [data._layout.task])])

    def _from_frame(self, X: pd.DataFrame) -> tuple[Any, Array | None]:
        X = X.set_axis([tidy(str(name)) for name in X.columns], axis=1)
        index = Names(X.columns)
        wanted = [*self.layout.features, *filter(None, [self.layout.task])]
        found = {name: index.find(name) for name in wanted}
        if absent := [name for name, own in found.items() if own is None]:
            raise ValueError(f"X lacks the model's columns {listed(absent)}.")
        ids = None if self.layout.task is None else X[found[self.layout.task]].to_numpy()
        if not self.levels:
            return numeric_matrix(X[[found[name] for name in self.layout.features]]), ids
        check_shape(len(X), sum(map(len, self.levels.values())), dense=True)
        blocks = [
            _one_hot(X[found[name]], self.levels[name])
            if name in self.levels
            else numeric_matrix(X[[found[name]]])
            for name in self.layout.features
        ]
        return _side_by_side(blocks), ids

    def _from_matrix(self, X: Any) -> tuple[Any, Array | None]:
        names = [*self.layout.features, *filter(None, [self.layout.task])]
        X = sparse.csr_array(X, dtype=float, copy=True) if sparse.issparse(X) else np.asarray(X)
        if (
            sparse.issparse(X)
            and self.layout.open_ended
            and names[0] == "x1"
            and not self.layout.unused
        ):
            X.resize(X.shape[0], len(names))  # A LIBSVM file ends at its own last feature.
        if X.ndim != 2 or X.shape[1] != len(names):
            raise ValueError(
                f"X has the shape {X.shape} and no column names, but the model reads {len(names)} "
                "columns. To match them by name, pass the whole Dataset that `read` returns."
            )
        if not sparse.issparse(X):
            return self._from_frame(pd.DataFrame(X, columns=names))
        return (
            self._from_frame(sparse_frame(X, names)) if self.levels else split(X, self.layout.task)
        )


def respelt(values: Any, known: list[Any]) -> list[Any]:
    """Each value as `known` spells it, where only case, spacing or a number's form differs."""
    exact = set(known)
    loose: dict[str, list[Any]] = {}
    for value in known:
        loose.setdefault(loose_key(str(value)), []).append(value)

    def spelling(value: Any) -> Any:
        matches = [] if value in exact else loose.get(loose_key(str(value)), [])
        return matches[0] if len(matches) == 1 else value

    listing = [None if pd.isna(value) else value for value in values.tolist()]
    spelt = {value: spelling(value) for value in set(listing) - {None}}
    return [spelt.get(value) for value in listing]


def _one_hot(column: pd.Series, levels: list[str]) -> Array:
    codes = pd.Index(levels, dtype=object).get_indexer(respelt(column, levels))
    indicators = (codes[:, None] == np.arange(len(levels))).astype(float)
    indicators[column.isna().to_numpy()] = np.nan
    return indicators


def _side_by_side(blocks: list[Any]) -> Any:
    if not any(map(sparse.issparse, blocks)):
        return np.hstack(blocks)
    return sparse.hstack([sparse.csc_array(block) for block in blocks], format="csr")


def numeric_matrix(frame: pd.DataFrame) -> Any:
    """Dense, unless a column is sparse."""
    if not any(isinstance(dtype, pd.SparseDtype) for dtype in frame.dtypes):
        return frame.to_numpy(dtype=float, na_value=np.nan)
    return sparse.csr_array(frame.astype(pd.SparseDtype(float, 0.0)).sparse.to_coo())


def _last_column(X: Any) -> Array:
    if sparse.issparse(X):
        return X[:, [-1]].toarray().ravel().astype(np.int64)
    return X.iloc[:, -1].to_numpy()


def split(X: Any, task: str | None) -> tuple[Any, Array | None]:
    """The features and the task ids of what `joined` returns."""
    ids = None if task is None else _last_column(X)
    if sparse.issparse(X):
        return (X if task is None else X[:, :-1]), ids
    return numeric_matrix(X if task is None else X.iloc[:, :-1]), ids


def joined(matrix: Any, names: Any, task: str | None, ids: Array | None) -> Any:
    """The features, then any task column: CSR if sparse, but a frame if the ids are text."""
    if not sparse.issparse(matrix):
        frame = pd.DataFrame(matrix, columns=names, copy=False)
    elif ids is None:
        return matrix
    elif ids.dtype.kind == "i":
        return sparse.hstack([matrix, sparse.csr_array(ids[:, None])], format="csr")
    else:
        frame = sparse_frame(matrix, list(names))
    return frame if ids is None else pd.concat([frame, pd.Series(ids, name=task)], axis=1)
