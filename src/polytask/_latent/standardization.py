"""Between the user's features and the model's columns: an intercept, then standardised features."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from polytask._data.rarity import coarse, rare_amounts, set_by_few
from polytask._latent.basis import Basis
from polytask._latent.prior import diagonal
from polytask._numerics.design import dense
from polytask._state import record
from polytask._typing import Array, Matrix


@record(
    "HierarchicalUnits",
    *("n_features", "features", "centre", "scale", "y_centre", "y_scale", "level_sets", "basis"),
    "rare",
)
@dataclass(frozen=True, eq=False)
class Standardization:
    n_features: int
    features: Array  # p − 1 positions, the varying ones first. Constant features are left out.
    centre: Array  # p − 1
    scale: Array  # p − 1
    y_centre: float = 0.0
    y_scale: float = 1.0
    level_sets: tuple[Array, ...] = ()  # Features whose columns sum to the intercept's.
    basis: Basis = field(default_factory=Basis)  # Its columns count as features.
    rare: tuple[int, ...] = ()  # The features that few rows set. Sums and format 2 cannot tell.

    def rows(self, matrix: Matrix) -> Array:
        matrix = self.basis.expand(matrix)
        in_place = np.array_equal(self.features, np.arange(self.n_features))
        chosen = matrix if in_place else matrix[:, self.features]
        # NumPy is slow on short rows, so it gets several at a time as one.
        n, p, several = chosen.shape[0], len(self.features) + 1, 256 // (len(self.features) + 1) + 1
        joined = np.zeros((-(-n // several), several * p))
        rows = joined.reshape(-1, p)[:n]
        rows[:, 1:] = dense(chosen)
        joined -= np.tile(np.append(-1.0, self.centre), several)
        joined /= np.tile(np.append(1.0, self.scale), several)
        return rows

    def for_user(self, coef: Array) -> Array:
        """Coefficients of the first columns (last axis), as an intercept and slopes of features.

        The map is linear: it leaves out the centre of y.
        """
        if not coef.shape[-1]:
            return coef
        count = coef.shape[-1] - 1
        slopes = coef[..., 1:] / self.scale[:count]
        intercept = coef[..., 0] - slopes @ self.centre[:count]
        return self.y_scale * np.concatenate([intercept[..., None], slopes], axis=-1)

    def by_feature(self, values: Array, fill: float = 0.0) -> Array:
        """Values of the first columns (last axis), as those of the intercept and all d features."""
        placed = np.full((*values.shape[:-1], self.n_features + 1), fill)
        placed[..., np.append(0, self.features + 1)[: values.shape[-1]]] = values
        return placed

    def select(self, chosen: Array) -> "Standardization":
        """With these positions among `features`, in this order."""
        features, centre, scale = self.features[chosen], self.centre[chosen], self.scale[chosen]
        return replace(self, features=features, centre=centre, scale=scale)

    def with_rare(self, matrix: Matrix) -> "Standardization":
        """From the training rows. An exact centre or scale would tell a rare amount."""
        rare = set_by_few(matrix)[0]
        amounts, usual = rare_amounts(matrix[:, rare])
        at = np.isin(self.features, rare[amounts])
        centre, scale = self.centre.copy(), np.where(at, coarse(self.scale), self.scale)
        centre[at] = usual[np.searchsorted(rare[amounts], self.features[at])]
        return replace(self, centre=centre, scale=scale, rare=tuple(rare.tolist()))

    def with_levels(self, level_sets: list[Array]) -> "Standardization":
        """With those text features that have a column for every level."""
        inside = [np.isin(self.features, levels) for levels in level_sets]
        whole = [self.features[at] for at in inside if abs(self.centre[at].sum() - 1) < 1e-9]
        return replace(self, level_sets=tuple(whole))

    @property
    def level_columns(self) -> list[Array]:
        places = np.zeros(self.n_features, dtype=int)
        places[self.features] = np.arange(1, len(self.features) + 1)
        return [places[levels] for levels in self.level_sets]

    def null_root(self, covariance: Array) -> Matrix:
        """H, where HᵀH is the part of a prior covariance that moves no score, in the user's units.

        Adding a number to all levels of a text feature, and taking it from the intercept, changes
        nothing, so there the posterior is the prior. Without that part, a level's error is that
        of its difference from an average of the levels. `covariance` is that of the first
        columns, or its diagonal.
        """
        size, scale = len(covariance), np.append(0, self.scale)
        varies = np.pad(diagonal(covariance), (0, len(scale))) > 0
        sets = [columns for columns in self.level_columns if varies[columns].all()]
        if not sets:
            return np.zeros((0, size))
        owners, at = np.repeat(np.arange(len(sets)), list(map(len, sets))), np.concatenate(sets)
        moves = sparse.csr_array((np.ones(len(at)), (owners, at)), (len(sets), size))
        for_user = self.y_scale * sparse.hstack([-np.ones((len(sets), 1)), moves[:, 1:]]).tocsr()
        if covariance.ndim == 1:
            precision = np.bincount(owners, scale[at] ** 2 / covariance[at])
            return sparse.diags_array(precision**-0.5) @ for_user
        directions = moves.toarray() * scale[:size]
        precision = directions @ np.linalg.solve(covariance + np.diag(~varies[:size]), directions.T)
        return np.linalg.solve(np.linalg.cholesky(precision), for_user.toarray())
