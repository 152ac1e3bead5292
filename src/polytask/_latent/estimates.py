"""What a fit keeps for the report of its effects, and the contrasts that are reported."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from polytask._latent.model import MixedModel
from polytask._latent.pooled import disturbed
from polytask._latent.standardization import Standardization
from polytask._numerics.batched import row_dots
from polytask._state import record
from polytask._typing import Array

# A contrast is unknown if its cosine with an unknown direction is above this.
_LEANING = 1e-5
_LEAST_FREEDOM = 0.5


@record("HierarchicalEstimates", "columns", "mean", "covariance", "freedom", "unknown", "slopes")
@dataclass(frozen=True, eq=False)
class Estimates:
    """Unshrunk coefficients of m of the model's columns, in units of y less its centre."""

    columns: Array
    mean: Array
    covariance: Array
    freedom: Array  # Each column's degrees of freedom; NaN for one that is held fixed.
    # Orthonormal rows: the directions that the data cannot tell, or that very few rows set. The
    # mean and the covariance have no part along them.
    unknown: Array
    # For Satterthwaite's degrees of freedom: the covariance's derivatives by the variance
    # parameters, whitened so that their squares add up to half its sampling variance.
    slopes: Array | None = None

    def of(self, contrasts: Any) -> Array:
        """3 x contrasts: estimates, standard errors and degrees of freedom, or NaN for all."""
        rows = contrasts[:, self.columns].toarray()
        variances, parts = row_dots(rows @ self.covariance, rows), rows**2 * self.variances
        if self.slopes is None:
            inverse = parts @ np.nan_to_num(1 / self.freedom) / (parts.sum(axis=1) + 1e-300)
        else:
            moves = np.einsum("sij,ij->si", rows @ self.slopes, rows)
            inverse = np.sum((moves / variances.clip(1e-300)) ** 2, axis=0)
        sizes = np.linalg.norm(rows, axis=1)
        is_known = np.linalg.norm(rows @ self.unknown.T, axis=1) <= _LEANING * sizes
        is_known &= np.count_nonzero(rows, axis=1) == (contrasts != 0).sum(axis=1)
        is_known &= variances > 1e-20 * sizes**2 * self.variances.max()
        is_known &= inverse * _LEAST_FREEDOM < 1
        found = rows @ self.mean, np.sqrt(variances.clip(0)), 1 / inverse.clip(1e-12)
        return np.where(is_known, found, np.nan)

    @property
    def variances(self) -> Array:
        return self.covariance.diagonal() * np.isfinite(self.freedom)

    def joint(self, contrasts: Any) -> tuple[float, int, float]:
        """Wald's F for those contrasts that are known, with its two degrees of freedom.

        The second are Fai and Cornelius's, from independent contrasts, as in lmerTest.
        """
        contrasts = contrasts[np.isfinite(self.of(contrasts)[0])]
        rows = contrasts[:, self.columns].toarray()
        axes = np.linalg.eigh(rows @ self.covariance @ rows.T)[1]
        found = self.of(sparse.csr_array(axes.T @ contrasts))
        estimates, errors, freedom = found[:, np.isfinite(found[0])]
        if not len(freedom):
            return np.nan, 0, np.nan
        below = freedom.min()
        if below > 2:
            below = 2 + 1 / np.mean(1 / (freedom - 2))
        return float(np.mean((estimates / errors) ** 2)), len(freedom), float(below)


@record(
    "HierarchicalEffects",
    *("population", "these_tasks", "between", "components", "counts", "shows_rows"),
    "task_errors",
)
@dataclass(frozen=True, eq=False)
class Effects:
    population: Estimates
    these_tasks: Estimates  # Of the model without the task's slopes.
    between: Array  # The task's Σ, in units of y.
    components: Array  # As `Uncertainty.variance_components` gives them.
    counts: dict[str, float]
    shows_rows: bool  # Whether the inverse of the covariance could be solved for a row.
    # In a default file, tasks by reported terms: rounded standard errors, or NaN.
    task_errors: Array | None = None

    def without_data(self, model: MixedModel, intercept: Any) -> "Effects":
        """Then the covariances between features are disturbed, which no reported term needs."""
        if not self.shows_rows:
            return self
        units, columns = model.units, self.population.columns
        owners = np.arange(units.n_features)
        edges = units.n_features - np.cumsum([0, *units.basis.widths[::-1]])[::-1]
        sources = [*units.basis.pairs, *([curve.feature] for curve in units.basis.curves)]
        derived = [*np.arange(*edges[:2])[:, None], *map(np.arange, edges[1:], edges[2:])]
        for joined in (*units.level_sets, *map(np.append, sources, derived)):
            owners[np.isin(owners, owners[joined])] = owners[joined[0]]
        owners = np.append(-1, owners[units.features])[columns]
        is_kept, forth = np.equal.outer(owners, owners), np.eye(len(columns))
        forth[0] = in_columns(units, intercept).toarray()[0, columns]
        back = np.linalg.inv(forth)

        def hidden(own: Estimates) -> Estimates:
            values, vectors = np.linalg.eigh(own.covariance)
            root = (
                disturbed((vectors * values.clip(0) ** 0.5).T, int(self.counts["rows"])) @ forth.T
            )
            covariance = np.where(is_kept, forth @ own.covariance @ forth.T, root.T @ root)
            own = replace(own, covariance=back @ covariance @ back.T)
            if own.slopes is None:
                return own
            return replace(own, slopes=back @ (forth @ own.slopes @ forth.T * is_kept) @ back.T)

        population, these = hidden(self.population), hidden(self.these_tasks)
        return replace(self, population=population, these_tasks=these, shows_rows=False)


def treatment_contrasts(
    units: Standardization, references: Sequence[int] = (), averaged: bool = False
) -> tuple[Any, Array]:
    """The reported terms, as weights of the user's intercept and features; and the products' pairs.

    Each text feature stands against its level among `references`, or else its first. A feature in
    an interaction has its effect at the other's reference or zero, or `averaged` over its levels.
    """
    pairs = units.basis.pairs
    d = units.n_features - sum(units.basis.widths)
    base, at, shown = np.zeros(d), np.full(d, -1), np.arange(d)
    for levels in units.level_sets:
        at[levels] = reference = next((j for j in references if j in levels), levels[0])
        base[levels] = 1 / len(levels) if averaged else levels == reference
        shown[reference] = levels[0]  # Its products pass to the first level, which had none.
    text, own, bases = np.flatnonzero(at >= 0), np.arange(d + 1), np.flatnonzero(base)
    places = np.r_[own, text + 1, 0 * bases], np.r_[own, at[text] + 1, bases + 1]
    values = np.r_[np.ones(d + 1), -np.ones(len(text)), base[bases]]
    weights = sparse.csr_array((values, places), (d + 1, d + 1))
    if len(pairs):
        (u, v), (i, j) = pairs.T, shown[pairs].T
        by_u, by_v = (weights[:, side + 1].toarray() for side in (u, v))
        of_features = by_u * base[v] + by_v * base[u]
        of_features[0] /= 2
        by_u, by_v = (  # A product that names a reference level keeps it.
            steps[1:] + (at == own[:d])[:, None] * (own[:d, None] == side)
            for steps, side in ((by_u, u), (by_v, v))
        )
        products = (by_u[i] * by_v[j] + by_v[i] * by_u[j]) / (1 + (i == j))[:, None]
        weights = sparse.block_array([[weights, of_features], [None, products]], format="csr")
    weights.resize(weights.shape[0], units.n_features + 1)
    return weights, shown[pairs]


def in_columns(units: Standardization, weights: Any) -> Any:
    """Weights of the user's intercept and features, as weights of the model's columns."""
    own = np.arange(len(units.features) + 1)
    places = np.r_[0 * own, units.features + 1], np.r_[own, own[1:]]
    values = np.r_[1, -units.centre / units.scale, 1 / units.scale]
    return weights @ sparse.csr_array((values, places), (units.n_features + 1, len(own)))


def quadratic(rows: Any, covariance: Array) -> Array:
    """The variances of sparse rows, from a covariance of the first columns or its diagonal."""
    rows = rows[:, : len(covariance)]
    if covariance.ndim == 1:
        return rows.power(2) @ covariance
    return (rows * (rows @ covariance)).sum(axis=1)
