"""Filling a view that a row lacks, by ridge regression on the row's other views."""

import weakref
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, sparse

from polytask._data.copies import first_copies
from polytask._data.encoding import fill_blanks
from polytask._errors import InputError
from polytask._numerics.design import dense
from polytask._state import FEWEST_ROWS, record
from polytask._typing import Array, Matrix

# Components: the most for one view, and for all views together.
_VIEW_COMPONENTS, _ALL_COMPONENTS = 100, 600
# Filled views are dense. In a sparse matrix, this many values take 3 GB.
_MAX_FILLED = 250_000_000
# What a degree of freedom costs in generalised cross-validation. At 1, a few rows that nearly
# repeat others would make a fit through every row look best.
_DF_COST = 1.4


@record("ViewComponents", "mean", "scale", "axes")
@dataclass(frozen=True, eq=False)
class ViewComponents:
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


@record("Imputation", "views", "components", "products", "counts", "df_cost")
@dataclass(frozen=True, eq=False)
class Imputation:
    """`present` says whether each row has each view, and a blank is NaN."""

    views: list[Array]
    components: list[ViewComponents]
    products: list[Array]  # Of all views' components, over the rows that have each view.
    counts: Array  # Of the rows that have both of two views.
    df_cost: float = _DF_COST

    @classmethod
    def learn(
        cls, features: Matrix, views: list[Array], present: Array, most: int = _VIEW_COMPONENTS
    ) -> "Imputation":
        nothing = np.zeros(len(present))
        first = first_copies(fill_blanks(features, np.zeros(features.shape[1])), nothing, nothing)
        if first is not None:
            features, present = features[np.unique(first)], present[np.unique(first)]
        count = min(most, max(_ALL_COMPONENTS // len(views), 5))
        components = [
            _principal_components(features[:, view][rows], count if len(views) > 1 else 0)
            for view, rows in zip(views, present.T, strict=True)
        ]
        found = cls(views, components, [], present.T @ present.astype(int))
        # Each view's regression is learnt on the rows that have it. Any other view that such a row
        # lacks stands at its mean, so that no row is lost.
        scores, _ = found._scores(found._without_blanks(features), present)
        found.products.extend(own.T @ own for own in (scores[rows] for rows in present.T))
        return found

    def fill(self, features: Matrix, present: Array) -> Matrix:
        features, incomplete = self._without_blanks(features), np.flatnonzero(~present.all(axis=1))
        count = int((~present).sum(axis=0) @ [len(view) for view in self.views])
        if sparse.issparse(features) and count > _MAX_FILLED:
            raise InputError(
                f"Filling the missing views would add {count:,} values to a sparse matrix, and the "
                f"limit is {_MAX_FILLED:,}. Drop rare features first, or take fewer rows at a time."
            )
        scores, owner = self._scores(features[incomplete], present[incomplete])
        for number in np.flatnonzero(~present.all(axis=0)).tolist():
            lacking = ~present[incomplete, number]
            rows = incomplete[lacking]
            predicted = self._predict(number, scores[lacking], present[rows], owner)
            values = self.components[number].features(predicted)
            features = _put(features, rows, self.views[number], values)
        return features

    def _without_blanks(self, features: Matrix) -> Matrix:
        means = np.zeros(features.shape[1])
        for view, components in zip(self.views, self.components, strict=True):
            means[view] = components.mean
        return fill_blanks(features, means)

    def _scores(self, features: Matrix, present: Array) -> tuple[Array, Array]:
        """All views' components, 0 where a view is missing, and the view of each column."""
        parts = [
            components.scores(features[:, view]) * rows[:, None]
            for view, components, rows in zip(self.views, self.components, present.T, strict=True)
        ]
        return np.hstack(parts), np.repeat(np.arange(len(parts)), [p.shape[1] for p in parts])

    def _predict(self, view: int, scores: Array, present: Array, owner: Array) -> Array:
        """The components of a view, in rows that lack it."""
        products, target = self.products[view], owner == view
        predicted = np.zeros((len(scores), target.sum()))
        by_pair = np.vstack([own[owner == number] for number, own in enumerate(self.products)])
        covariance = by_pair / np.maximum(self.counts, 1)[np.ix_(owner, owner)]
        patterns, pattern_of = np.unique(present, axis=0, return_inverse=True)
        for number, pattern in enumerate(patterns):
            known, rows = pattern[owner], pattern_of.ravel() == number
            coef = _ridge(products, known, target, self.counts[view, view], self.df_cost)
            # Views that were seldom present together have each learnt to predict alone, and their
            # sum would overshoot. The covariances of pairs of views say by how much.
            useful = np.maximum((coef * covariance[np.ix_(known, target)]).sum(axis=0), 0.0)
            spread = (coef * (covariance[np.ix_(known, known)] @ coef)).sum(axis=0)
            coef *= np.divide(useful, spread, out=np.ones_like(useful), where=spread > useful)
            predicted[rows] = scores[np.ix_(rows, known)] @ coef
        return predicted


def is_blank(X: Matrix) -> Matrix:
    if isinstance(X, np.ndarray):
        return np.isnan(X)
    return sparse.csr_array((np.isnan(X.data), X.indices, X.indptr), shape=X.shape)


def is_common(X: Matrix) -> Array:
    """For each column, whether enough rows differ from its usual value, which need not be 0."""
    counts = (X != 0).sum(axis=0)
    full = np.flatnonzero(counts > X.shape[0] / 2)
    values = dense(X[:, full])
    # A value that all but four rows have is the median of any nine.
    usual = np.median(values[: 2 * FEWEST_ROWS - 1], axis=0) if len(full) else 0.0
    counts[full] = (values != usual).sum(axis=0)
    return counts >= FEWEST_ROWS


def _principal_components(X: Matrix, count: int) -> ViewComponents:
    """Of the rows that have the view, by subspace iteration, which keeps sparse rows sparse."""
    n, d = X.shape
    n_known = np.maximum(n - is_blank(X).sum(axis=0), 1)
    mean = fill_blanks(X, np.zeros(d)).sum(axis=0) / n_known
    X = fill_blanks(X, mean)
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
        return ViewComponents(mean, scale, np.zeros((d, 0)))

    def scores(axes: Array) -> Array:
        directions = axes / units[:, None]
        return X @ directions - offset @ directions

    basis = np.random.default_rng(0).normal(size=(d, min(count + 10, d)))
    for _ in range(4):
        basis = linalg.qr(X.T @ scores(basis) / units[:, None], mode="economic")[0]
    reduced = scores(basis)
    sizes, rotation = np.linalg.eigh(reduced.T @ reduced)
    leading = np.flatnonzero(sizes > 1e-10 * sizes[-1])[::-1][:count]
    return ViewComponents(mean, scale, basis @ rotation[:, leading])


def _ridge(products: Array, known: Array, target: Array, n_rows: int, df_cost: float) -> Array:
    """The coefficients of the target columns on the known ones, from all columns' products.

    Leading components are far better predicted than the last, so each gets its own strength.
    """
    sizes, axes = np.linalg.eigh(products[np.ix_(known, known)])
    sizes, pulls = np.maximum(sizes, 0.0), axes.T @ products[np.ix_(known, target)]
    strengths = max(n_rows, 1) * np.logspace(3, -6, 46)[:, None]
    explained = (sizes + 2 * strengths) / (sizes + strengths) ** 2 @ pulls**2
    freedom = n_rows - 1 - df_cost * (sizes / (sizes + strengths)).sum(axis=1, keepdims=True)
    errors = (np.diag(products)[target] - explained) / np.maximum(freedom, 1) ** 2
    best = np.where(freedom >= 1, errors, np.inf).argmin(axis=0)
    return axes @ (pulls / (sizes[:, None] + strengths[best, 0]))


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


# A pipeline hands on nothing but the filled X, whose values do not show which were filled, and an
# array takes no attribute. So that is kept beside it, for as long as the object lives.
_FILLED: dict[int, tuple[list[Array], Array]] = {}


def mark_filled(X: Any, views: list[Array], present: Array) -> None:
    if not present.all():
        _FILLED[id(X)] = views, present
        weakref.finalize(X, _FILLED.pop, id(X), None)


def was_filled(X: Any, features: Array) -> Any:
    """For each row, whether `ViewImputer` has just filled all these features."""
    views, present = _FILLED.get(id(X), ([], None))
    holding = [number for number, view in enumerate(views) if np.isin(view, features).any()]
    return False if present is None or not holding else ~present[:, holding].any(axis=1)
