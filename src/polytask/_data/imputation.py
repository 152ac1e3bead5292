"""Filling a view that a row lacks, by ridge regression on the row's other views.

What is learnt is saved with a model, so it must not give back a training row. The axes are far
fewer than the rows. None is mere noise, rests on a few rows or touches a column that few rows set.
There is one matrix of products, since the difference of two could be a single row's.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, sparse

from polytask._data.copies import first_copies
from polytask._data.encoding import fill_blanks
from polytask._data.rarity import coarse, looks_rare, set_by_few
from polytask._errors import InputError
from polytask._numerics.design import dense, with_data
from polytask._state import FEWEST_ROWS, record
from polytask._typing import Array, Matrix

# Components: the most for one view, and for all views together.
_VIEW_COMPONENTS, _ALL_COMPONENTS = 100, 600
_ROWS_A_COMPONENT = 5
# At a leverage of 1 on a view's axes, a row would lie in their span.
_MOST_LEVERAGE = 0.4
# Filled views are dense. In a sparse matrix, this many values take 3 GB.
_MAX_FILLED = 250_000_000
# What a degree of freedom costs in generalised cross-validation. At 1, a few rows that nearly
# repeat others would make a fit through every row look best.
_DF_COST = 1.4
# A pipeline hands on nothing but the filled values, so they say that they are estimates: in their
# last 24 bits, which moves them by less than 4e-9 of their size.
_MARK, _MARK_BITS = 0x5EB1C7, 2**24 - 1


@record("ViewComponents", "mean", "scale", "axes")
@dataclass(frozen=True, eq=False)
class ViewComponents:
    """A view's leading principal components, scaled so that the view's total variance is 1."""

    mean: Array
    scale: Array  # 0 for a feature that few rows set.
    axes: Array  # d x k, orthonormal.

    def scores(self, X: Matrix) -> Array:
        directions = self.axes / np.where(self.scale > 0, self.scale, np.inf)[:, None]
        if isinstance(X, np.ndarray):
            return (X - self.mean) @ directions
        return X @ directions - self.mean @ directions

    def features(self, scores: Array) -> Array:
        return self.mean + scores @ (self.axes.T * self.scale)

    def judged(self, variances: Array, n: int) -> tuple["ViewComponents", Array]:
        """By their moments: without the columns that few rows set, and which axes may stay."""
        parts = (self.axes * self.scale[:, None]) ** 2 * variances / (variances.sum() or 1.0)
        has_units = len(np.unique(self.scale)) > 2  # Then its columns share the variance equally.
        spread = self.scale**2 / np.count_nonzero(self.scale) if has_units else parts.sum(axis=1)
        squares = spread + self.mean**2 + 1e-300
        rows = n * self.mean**2 / squares  # From 1 to the number that are not 0, if of one sign.
        rare = (rows > 0.99 * has_units) & (rows < FEWEST_ROWS - 0.01)
        # Measurements about zero have such means by chance.
        rare &= not (has_units and np.mean(self.mean < 0) > 0.2)
        rare |= looks_rare(self.mean, spread if has_units else self.mean - self.mean**2, n)
        # How many rows' worth of its columns an axis holds. One row must be under half of it.
        is_shared = has_units | ((rows / squares) @ (parts * self.axes**2) > 2)
        kept = is_shared & (np.arange(len(variances)) < n // _ROWS_A_COMPONENT)
        mean, axes = np.where(rare, coarse(self.mean), self.mean), _rounded(self.axes)
        return ViewComponents(mean, self.scale * ~rare, axes * ~rare[:, None]), kept


@record("Imputation", "views", "components", "products", "counts", "df_cost")
@dataclass(frozen=True, eq=False)
class Imputation:
    """`present` says whether each row has each view, and a blank is NaN."""

    views: list[Array]
    components: list[ViewComponents]
    products: list[Array]  # Of all views' components: one, or over the rows that have each view.
    counts: Array  # Of the rows behind the products of two views.
    df_cost: float = _DF_COST

    @classmethod
    def learn(
        cls, features: Matrix, views: list[Array], present: Array, most: int = _VIEW_COMPONENTS
    ) -> "Imputation":
        nothing, sizes = np.zeros(len(present)), present.sum(axis=0)
        first = first_copies(fill_blanks(features, np.zeros(features.shape[1])), nothing, nothing)
        if first is not None:
            features, present = features[np.unique(first)], present[np.unique(first)]
        count = min(most, max(_ALL_COMPONENTS // len(views), 5))
        components = [
            _principal_components(features[:, view][rows], count if len(views) > 1 else 0)
            for view, rows in zip(views, present.T, strict=True)
        ]
        # Two views that few rows have together would show those rows.
        pairs = present.T @ present.astype(int)
        used = ~(present @ (pairs < FEWEST_ROWS) & present).any(axis=1)
        features, present = features[used], present[used]
        found = cls(views, components, [], present.T @ present.astype(int))
        scores = found._scores(found._without_blanks(features), present)
        scores *= _row_weights((scores**2).sum(axis=1))[:, None]
        # A first regression for each view, on the rows that have it, completes the others. Any
        # other view that such a row lacks stands at its mean, so that no row is lost.
        found.products.extend(own.T @ own for own in (scores[rows] for rows in present.T))
        found, kept = found.without_noise()
        scores, n = scores[:, kept], len(scores)
        variances = (scores**2).sum(axis=0) / np.maximum(present.sum(axis=0), 1)[found.owner]
        scores = found.completed(scores, present)
        products = scores.T @ scores
        # Predicted components lack the variance of their errors.
        np.fill_diagonal(products, np.maximum(products.diagonal(), n * variances))
        counts = np.where(np.diag(sizes < FEWEST_ROWS), pairs, max(n, FEWEST_ROWS))
        return replace(found, products=[products], counts=counts)

    def __polytask_without_data__(self) -> dict[str, object]:
        if any(0 < count < FEWEST_ROWS for count in self.counts.diagonal()):
            raise InputError(
                "Fewer than five training rows have one of the views, so its means would give "
                "them away. Fit without that view, or save with `keep_data=True`."
            )
        if len(self.products) < len(self.views):
            return {}
        # Formats 1 and 2 kept all axes. This is as near to `learn` as one gets without the rows.
        owner, n, variances = self.owner, self.counts.diagonal(), self.covariance.diagonal()
        judged = [own.judged(variances[owner == v], n[v]) for v, own in enumerate(self.components)]
        clean = replace(self, components=[own for own, _ in judged])
        clean, _ = clean.only(np.concatenate([kept for _, kept in judged])).without_noise()
        counts = self.counts[np.ix_(clean.owner, clean.owner)]
        products = [clean.covariance * counts * (counts >= FEWEST_ROWS)]
        return vars(replace(clean, products=products, counts=np.full_like(self.counts, n.max())))

    def without_noise(self) -> tuple["Imputation", Array]:
        """With only the components that go with one of another view. Also which those are."""
        owner, covariance = self.owner, self.covariance
        variances, counts = covariance.diagonal(), self.counts[np.ix_(owner, owner)]
        is_pair = (owner != owner[:, None]) & (counts >= FEWEST_ROWS)
        evidence = is_pair * counts * covariance**2 / (np.outer(variances, variances) + 1e-300)
        # By chance, about one in fifty passes.
        kept = evidence.max(axis=1, initial=0) > 5 + 2 * np.log(np.maximum(is_pair.sum(axis=1), 1))
        return self.only(kept), kept

    def only(self, kept: Array) -> "Imputation":
        components = [
            replace(own, axes=own.axes[:, kept[self.owner == number]])
            for number, own in enumerate(self.components)
        ]
        products = [own[np.ix_(kept, kept)] for own in self.products]
        return replace(self, components=components, products=products)

    @property
    def owner(self) -> Array:
        """Each component's view."""
        return np.repeat(np.arange(len(self.views)), [own.axes.shape[1] for own in self.components])

    @property
    def covariance(self) -> Array:
        """Each pair of components over the rows that have both."""
        owner, views = self.owner, range(len(self.views))
        by_pair = np.vstack([self._products(view)[owner == view] for view in views])
        return by_pair / np.maximum(self.counts, 1)[np.ix_(owner, owner)]

    def _products(self, view: int) -> Array:
        return self.products[view % len(self.products)]

    def fill(self, features: Matrix, present: Array, *, mark: bool = False) -> Matrix:
        features, incomplete = self._without_blanks(features), np.flatnonzero(~present.all(axis=1))
        count = int((~present).sum(axis=0) @ [len(view) for view in self.views])
        if sparse.issparse(features) and count > _MAX_FILLED:
            raise InputError(
                f"Filling the missing views would add {count:,} values to a sparse matrix, and the "
                f"limit is {_MAX_FILLED:,}. Drop rare features first, or take fewer rows at a time."
            )
        scores = self._scores(features[incomplete], present[incomplete])
        scores = self.completed(scores, present[incomplete])
        for number in np.flatnonzero(~present.all(axis=0)).tolist():
            lacking, own = ~present[incomplete, number], self.components[number]
            values = own.features(scores[np.ix_(lacking, self.owner == number)])
            if mark:  # A constant feature must stay one.
                bits, free = values.view(np.int64), (own.scale > 0) & (values != 0)
                bits[free] = bits[free] & ~_MARK_BITS | _MARK
            features = _put(features, incomplete[lacking], self.views[number], values)
        return features

    def _without_blanks(self, features: Matrix) -> Matrix:
        means = np.zeros(features.shape[1])
        for view, components in zip(self.views, self.components, strict=True):
            means[view] = components.mean
        return fill_blanks(features, means)

    def _scores(self, features: Matrix, present: Array) -> Array:
        """All views' components, 0 where a view is missing."""
        parts = [
            components.scores(features[:, view]) * rows[:, None]
            for view, components, rows in zip(self.views, self.components, present.T, strict=True)
        ]
        return np.hstack(parts)

    def completed(self, scores: Array, present: Array) -> Array:
        """With the components of the missing views predicted."""
        owner, covariance, scores = self.owner, self.covariance, scores.copy()
        patterns, pattern_of = np.unique(present, axis=0, return_inverse=True)
        for number, view in np.argwhere(~patterns):
            known, target, rows = (
                patterns[number, owner],
                owner == view,
                pattern_of.ravel() == number,
            )
            coef = _ridge(
                self._products(view), known, target, self.counts[view, view], self.df_cost
            )
            # Views that were seldom present together have each learnt to predict alone, and their
            # sum would overshoot. The covariances of pairs of views say by how much.
            useful = np.maximum((coef * covariance[np.ix_(known, target)]).sum(axis=0), 0.0)
            spread = (coef * (covariance[np.ix_(known, known)] @ coef)).sum(axis=0)
            coef *= np.divide(useful, spread, out=np.ones_like(useful), where=spread > useful)
            scores[np.ix_(rows, target)] = scores[np.ix_(rows, known)] @ coef
        return scores


def is_blank(X: Matrix) -> Matrix:
    if isinstance(X, np.ndarray):
        return np.isnan(X)
    return sparse.csr_array((np.isnan(X.data), X.indices, X.indptr), shape=X.shape)


def filled_views(X: Matrix, views: list[Array]) -> Array:
    """n x views: whether `fill` has marked the view. Among many values, one may by chance."""
    values = X if isinstance(X, np.ndarray) else X.data
    marked = values.view(np.int64) & _MARK_BITS == _MARK
    marked = marked if values is X else with_data(X, marked)
    by_chance = ((len(view) > 10) + len(view) // 1000 for view in views)
    pairs = zip(views, by_chance, strict=True)
    return np.column_stack([marked[:, view].sum(axis=1) > most for view, most in pairs])


def safe_means(X: Matrix, means: Array) -> tuple[Array, Array]:
    """Rounded in the columns that few rows set, whose cells they would give away. Also those."""
    if not X.shape[0]:
        return means, np.zeros(0, dtype=int)
    (rare, usual), means = set_by_few(X), means.copy()
    means[rare] = usual + coarse(means[rare] - usual)
    return means, rare


def _rounded(axes: Array) -> Array:
    """To far below their sampling error. All digits of a sum of 0/1 rows could tell its terms."""
    steps = 16 * np.sqrt(max(len(axes), 1))
    return np.round(axes * steps) / steps


def _row_weights(squares: Array) -> Array:
    """Factors that cut the longest rows down to the length of the fifth."""
    limit = np.sort(squares)[-FEWEST_ROWS:][:1]
    return np.sqrt(np.divide(limit, squares, out=np.ones(len(squares)), where=squares > limit))


def _principal_components(X: Matrix, count: int) -> ViewComponents:
    """Of the rows that have the view, by subspace iteration, which keeps sparse rows sparse."""
    n, d = X.shape
    mostly_zero = 2 * (X != 0).sum() < n * d
    X = X if mostly_zero else dense(X)
    n_known = np.maximum(n - is_blank(X).sum(axis=0), 1)
    mean, rare = safe_means(X, fill_blanks(X, np.zeros(d)).sum(axis=0) / n_known)
    X, offset, scale = fill_blanks(X, mean), mean, np.zeros(d)
    if isinstance(X, np.ndarray):
        X, offset = X - mean, np.zeros(d)
    variances = (X**2).sum(axis=0) / max(n, 1) - offset**2
    used = (variances > 1e-24 * mean**2 + 1e-14 * offset**2) & (n_known >= 2 * FEWEST_ROWS - 1)
    used[rare] = False
    count = min(count, int(used.sum()), n // _ROWS_A_COMPONENT)
    if count <= 0:
        return ViewComponents(mean, scale, np.zeros((d, 0)))
    X, offset, variances = X[:, used], offset[used], variances[used]
    # Measurements may have any units. In counts and the like, rare features must stay small.
    units = np.ones(len(offset)) if mostly_zero else np.sqrt(variances)
    scale[used] = units * np.sqrt((variances / units**2).sum())
    weight = _row_weights(X**2 @ units**-2 - 2 * (X @ offset) + offset @ offset)

    def centred(values: Array) -> Array:
        return values - weight**2 @ values / (weight @ weight)

    basis = np.random.default_rng(0).normal(size=(len(units), min(count + 10, len(units))))
    for _ in range(4):
        pulls = X.T @ (weight[:, None] ** 2 * centred(X @ (basis / units[:, None])))
        basis = linalg.qr(pulls / units[:, None], mode="economic")[0]
    scores = weight[:, None] * centred(X @ (basis / units[:, None]))
    by_row, sizes, rotation = np.linalg.svd(scores, full_matrices=False)
    kept: list[int] = []
    leverage = np.zeros(n)
    for number in np.flatnonzero(sizes > 1e-5 * sizes[0]).tolist():
        if len(kept) < count and (leverage + by_row[:, number] ** 2).max() <= _MOST_LEVERAGE:
            kept.append(number)
            leverage += by_row[:, number] ** 2
    axes = np.zeros((d, len(kept)))
    axes[used] = np.linalg.qr(_rounded(basis @ rotation[kept].T))[0]
    return ViewComponents(mean, scale, axes)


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
