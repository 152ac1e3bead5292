"""Between the user's features and the model's columns: an intercept, then standardised features."""

from dataclasses import dataclass, replace

import numpy as np

from polytask._state import record
from polytask._typing import Array, Matrix


@record("HierarchicalUnits", "n_features", "features", "centre", "scale", "y_centre", "y_scale")
@dataclass(frozen=True, eq=False)
class Units:
    n_features: int
    features: Array  # p − 1 positions, the varying ones first. Constant features are left out.
    centre: Array  # p − 1
    scale: Array  # p − 1
    y_centre: float = 0.0
    y_scale: float = 1.0

    def rows(self, matrix: Matrix, spare: int = 0) -> Array:
        """n x p, and that many further columns for the caller to fill."""
        p = len(self.features) + 1
        rows = np.empty((matrix.shape[0], p + spare))
        in_place = np.array_equal(self.features, np.arange(self.n_features))
        chosen = matrix if in_place else matrix[:, self.features]
        dense = chosen if isinstance(chosen, np.ndarray) else chosen.toarray()
        rows[:, 0] = 1.0
        np.subtract(dense, self.centre, out=rows[:, 1:p])
        rows[:, 1:p] /= self.scale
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

    def user_diagonal(self, covariance: Array) -> Array:
        """The variances after `for_user`, from a covariance matrix or from a diagonal one's."""
        if covariance.ndim == 2:
            return self.for_user(self.for_user(covariance).T).diagonal()
        count = len(covariance)
        factors = np.append(1.0, 1 / self.scale)[:count]
        variances = covariance * (self.y_scale * factors) ** 2
        variances[:1] = covariance @ self.user_intercept[:count] ** 2
        return variances

    @property
    def user_intercept(self) -> Array:
        """The weights of the columns' coefficients in the user's intercept."""
        return self.y_scale * np.append(1.0, -self.centre / self.scale)

    def by_feature(self, values: Array, fill: float = 0.0) -> Array:
        """Values of the first columns (last axis), as those of the intercept and all d features."""
        placed = np.full((*values.shape[:-1], self.n_features + 1), fill)
        placed[..., np.append(0, self.features + 1)[: values.shape[-1]]] = values
        return placed

    def select(self, chosen: Array) -> "Units":
        """With these positions among `features`, in this order."""
        features, centre, scale = self.features[chosen], self.centre[chosen], self.scale[chosen]
        return replace(self, features=features, centre=centre, scale=scale)
