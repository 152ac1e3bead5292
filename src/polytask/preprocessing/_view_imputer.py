"""Filling a view that a row lacks, by ridge regression on the row's other views."""

from dataclasses import dataclass
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from scipy import linalg, sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from polytask._data.table import Table, read_table
from polytask._data.views import resolve_views
from polytask._parameters import check_flag
from polytask._state import record, stored
from polytask._typing import Array, Matrix
from polytask.preprocessing._frames import joined, like

# Components: the most for one view, and for all views together.
_VIEW_COMPONENTS, _ALL_COMPONENTS = 100, 600
# Filled views are dense. In a sparse matrix, this many values take 3 GB.
_MAX_FILLED = 250_000_000


@record("ViewComponents", "mean", "scale", "axes")
@dataclass(frozen=True, eq=False)
class _Components:
    """A view's leading principal components, scaled so that the view's total variance is 1."""

    mean: Array
    scale: Array  # 0 for a constant feature.
    axes: Array  # d x k, orthonormal.

    def scores(self, X: Matrix) -> Array:
        directions = self.axes / np.where(self.scale > 0, self.scale, np.inf)[:, None]
        if isinstance(X, np.ndarray):
            return (X - self.mean) @ directions
        return X @ directions - self.mean @ directions

    def features(self, scores: Array) -> Array:
        return self.mean + scores @ (self.axes.T * self.scale)


@stored(
    "views_",
    "n_features_in_",
    optional=("feature_names_in_",),
    task_position="_task_position",
    components="_components",
    products="_products",
    counts="_counts",
)
@dataclass(kw_only=True, eq=False, repr=False)
class ViewImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fill a view that a row lacks from the row's other views, and other blanks with the mean.

    Each view is reduced to at most 100 principal components. A missing view's components are
    predicted from those of the present views by ridge regression, with strengths chosen by
    generalised cross-validation. Labels are not used, and the fitted imputer holds no rows.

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
        count = min(_VIEW_COMPONENTS, max(_ALL_COMPONENTS // len(views), 5))
        present = self._present(table.features, views)
        self._components = [
            _principal_components(table.features[:, view][rows], count if len(views) > 1 else 0)
            for view, rows in zip(views.values(), present.T, strict=True)
        ]
        validate_data(self, X, skip_check_array=True)
        self.views_, self._task_position = views, table.columns.task_position

        # Each view's regression is learnt on the rows that have it. Any other view that such a row
        # lacks stands at its mean, so that no row is lost.
        scores, _ = self._scores(self._without_blanks(table.features), present)
        self._products = [own.T @ own for own in (scores[rows] for rows in present.T)]
        self._counts = present.T @ present.astype(int)  # Of the rows that have both of two views.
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
        present, views = self._present(table.features, self.views_), list(self.views_.values())
        features = self._without_blanks(table.features)
        incomplete = np.flatnonzero(~present.all(axis=1))
        if sparse.issparse(features):
            _require_room(int((~present).sum(axis=0) @ [len(view) for view in views]))
        if len(incomplete):
            scores, owner = self._scores(features[incomplete], present[incomplete])
            for number, view in enumerate(views):
                lacking = ~present[incomplete, number]
                rows = incomplete[lacking]
                predicted = self._predict(number, scores[lacking], present[rows], owner)
                features = _put(features, rows, view, self._components[number].features(predicted))
        return _like(X, table, features)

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
            columns.append(_blanks(own).sum(axis=1) < empty)
        return np.column_stack(columns)

    def _without_blanks(self, features: Matrix) -> Matrix:
        means = np.empty(features.shape[1])
        for view, components in zip(self.views_.values(), self._components, strict=True):
            means[view] = components.mean
        return _fill_blanks(features, means)

    def _scores(self, features: Matrix, present: Array) -> tuple[Array, Array]:
        """All views' components, 0 where a view is missing, and the view of each column."""
        parts = [
            components.scores(features[:, view]) * rows[:, None]
            for view, components, rows in zip(
                self.views_.values(), self._components, present.T, strict=True
            )
        ]
        return np.hstack(parts), np.repeat(np.arange(len(parts)), [p.shape[1] for p in parts])

    def _predict(self, view: int, scores: Array, present: Array, owner: Array) -> Array:
        """The components of a view, in rows that lack it."""
        products, target = self._products[view], owner == view
        predicted = np.zeros((len(scores), target.sum()))
        by_pair = np.vstack([own[owner == number] for number, own in enumerate(self._products)])
        covariance = by_pair / np.maximum(self._counts, 1)[np.ix_(owner, owner)]
        patterns, pattern_of = np.unique(present, axis=0, return_inverse=True)
        for number, pattern in enumerate(patterns):
            known, rows = pattern[owner], pattern_of.ravel() == number
            coef = _ridge(products, known, target, self._counts[view, view])
            # Views that were seldom present together have each learnt to predict alone, and their
            # sum would overshoot. The covariances of pairs of views say by how much.
            useful = np.maximum((coef * covariance[np.ix_(known, target)]).sum(axis=0), 0.0)
            spread = (coef * (covariance[np.ix_(known, known)] @ coef)).sum(axis=0)
            coef *= np.divide(useful, spread, out=np.ones_like(useful), where=spread > useful)
            predicted[rows] = scores[np.ix_(rows, known)] @ coef
        return predicted


def _blanks(X: Matrix) -> Matrix:
    if isinstance(X, np.ndarray):
        return np.isnan(X)
    return sparse.csr_array((np.isnan(X.data), X.indices, X.indptr), shape=X.shape)


def _fill_blanks(X: Matrix, values: Array) -> Matrix:
    """A copy, with a value for each column."""
    if isinstance(X, np.ndarray):
        return np.where(np.isnan(X), values, X)
    X = X.copy()
    blank = np.isnan(X.data)
    X.data[blank] = values[X.indices[blank]]
    return X


def _principal_components(X: Matrix, count: int) -> _Components:
    """Of the rows that have the view, by subspace iteration, which keeps sparse rows sparse."""
    n, d = X.shape
    n_known = np.maximum(n - _blanks(X).sum(axis=0), 1)
    mean = _fill_blanks(X, np.zeros(d)).sum(axis=0) / n_known
    X = _fill_blanks(X, mean)
    mostly_zero = 2 * (X != 0).sum() < n * d
    offset = mean
    if isinstance(X, np.ndarray) or not mostly_zero:
        X, offset = X - mean, np.zeros(d)
    variances = (X**2).sum(axis=0) / max(n, 1) - offset**2
    varies = variances > 1e-24 * mean**2 + 1e-14 * offset**2
    # Measurements may have any units. In counts and the like, rare features must stay small.
    units = np.where(varies, 1.0 if mostly_zero else np.sqrt(np.abs(variances)), np.inf)
    scale = np.where(varies, units, 0.0) * np.sqrt((variances / units**2).sum())
    count = min(count, int(varies.sum()), n - 1)
    if count <= 0:
        return _Components(mean, scale, np.zeros((d, 0)))

    def scores(axes: Array) -> Array:
        directions = axes / units[:, None]
        return X @ directions - offset @ directions

    basis = np.random.default_rng(0).normal(size=(d, min(count + 10, d)))
    for _ in range(4):
        basis = linalg.qr(X.T @ scores(basis) / units[:, None], mode="economic")[0]
    reduced = scores(basis)
    sizes, rotation = np.linalg.eigh(reduced.T @ reduced)
    leading = np.flatnonzero(sizes > 1e-10 * sizes[-1])[::-1][:count]
    return _Components(mean, scale, basis @ rotation[:, leading])


def _ridge(products: Array, known: Array, target: Array, n_rows: int) -> Array:
    """The coefficients of the target columns on the known ones, from all columns' products.

    Leading components are far better predicted than the last, so each gets its own strength.
    """
    sizes, axes = np.linalg.eigh(products[np.ix_(known, known)])
    sizes, pulls = np.maximum(sizes, 0.0), axes.T @ products[np.ix_(known, target)]
    strengths = max(n_rows, 1) * np.logspace(3, -6, 46)[:, None]
    explained = (sizes + 2 * strengths) / (sizes + strengths) ** 2 @ pulls**2
    freedom = n_rows - 1 - (sizes / (sizes + strengths)).sum(axis=1, keepdims=True)
    errors = (np.diag(products)[target] - explained) / np.maximum(freedom, 1) ** 2
    # Generalised cross-validation is 0 / 0 for a fit that passes through every row.
    best = np.where(freedom >= 1, errors, np.inf).argmin(axis=0)
    return axes @ (pulls / (sizes[:, None] + strengths[best, 0]))


def _require_room(count: int) -> None:
    if count > _MAX_FILLED:
        raise ValueError(
            f"Filling the missing views would add {count:,} values to a sparse matrix, and the "
            f"limit is {_MAX_FILLED:,}. Drop rare features first, as RareTermFilter does, or "
            "transform fewer rows at a time."
        )


def _put(X: Matrix, rows: Array, columns: Array, values: Array) -> Matrix:
    """X with these values at all crossings of the rows and columns. It may write to X."""
    if isinstance(X, np.ndarray):
        X[np.ix_(rows, columns)] = values
        return X
    chosen = np.zeros(X.shape[0], dtype=bool)
    chosen[rows] = True
    X.data[np.repeat(chosen, np.diff(X.indptr)) & np.isin(X.indices, columns)] = 0.0
    starts = np.concatenate([[0], np.cumsum(chosen)]) * len(columns)
    # The narrowest indices that serve, since some estimators take no others.
    kind = sparse.get_index_dtype(maxval=max(values.size, X.shape[1]))
    indices = np.tile(columns.astype(kind), len(rows))
    filled = sparse.csr_array((values.ravel(), indices, starts.astype(kind)), shape=X.shape)
    return X + filled.sorted_indices()


def _like(X: Any, table: Table, features: Matrix) -> Any:
    """The features in X's kind of container, with X's task column."""
    at, ids = table.columns.task_position, table.task_ids
    if nw.dependencies.is_into_dataframe(X):
        return like(X, joined(features, ids, at, list(X.columns)))
    if sparse.issparse(features):
        return like(X, joined(features, ids, at, None))
    return features if at is None else joined(features, ids, at, range(table.columns.count)).values
