"""How far rounding can move a loss, Σ_t scale_t · (task t's weighted mean loss).

A score is a sum of products x_j u_j. Its error is proportional to the sum of their magnitudes,
however much of that cancels. A loss computed from residuals loses digits in proportion to that
sum, and one computed from a Gram matrix to its square.

The constants are several times the errors that occur, and not the worst case of every operation.
"""

import math
from dataclasses import dataclass

import numpy as np

from polytask._data.moments import Moments
from polytask._data.rows import Rows
from polytask._numerics.batched import row_dots
from polytask._numerics.caching import cached_property
from polytask._typing import Array

EPS = float(np.finfo(float).eps)
_STORAGE_ERROR = EPS / 2 + 2 * float(np.finfo(np.longdouble).eps)  # Of a long double, as a double.


@dataclass(frozen=True, eq=False)
class Rounding:
    """Sizes are root mean squares: T for y, and 1 x d or T x d for the features."""

    x_sizes: Array
    y_sizes: Array
    x_spreads: Array  # Sizes about the mean, where it was subtracted before multiplying.
    y_spreads: Array
    shifts: Array  # What was subtracted from the user's features.
    scale: Array | float
    unit: float  # The relative error of a sum over the rows.

    @classmethod
    def of_moments(cls, moments: Moments, shifts: Array, scale: Array | float) -> "Rounding":
        weight = np.where(moments.weight > 0, moments.weight, 1.0)
        x_spreads = np.sqrt(np.abs(np.einsum("bii->bi", moments.xx)) / weight[:, None])
        y_spreads = np.sqrt(moments.yy / weight)
        sizes = np.hypot(x_spreads, moments.x_mean), np.hypot(y_spreads, moments.y_mean)
        return cls(*sizes, x_spreads, y_spreads, shifts, scale, _unit(float(weight.max())))

    @classmethod
    def of_rows(cls, rows: Rows, shifts: Array, scale: Array | float) -> "Rounding":
        x_sizes = np.sqrt(rows.mean_squares)
        y_sizes = np.sqrt(rows.task_means(rows.y**2))
        unit = _unit(float(rows.design.sizes.max()))
        return cls(x_sizes, y_sizes, x_sizes, y_sizes, shifts, scale, unit)

    @cached_property
    def negligible(self) -> float:
        """The squared loss of a fit that is exact to thirteen digits of y."""
        return 1e-26 * (self._norm(self.y_sizes) ** 2 or 1.0)

    def in_scores(self, coef: Array) -> float:
        """The error of the residuals, as the root of Σ_t scale_t · their mean square."""
        return self.unit * self._norm(_magnitude(coef, self.x_sizes) + self.y_sizes)

    def in_intercepts(self, coef: Array, intercept: Array) -> Array:
        """What each intercept loses when it is stored in the user's units."""
        offsets = _magnitude(coef, self.shifts) if self.shifts.any() else 0
        return _STORAGE_ERROR * (np.abs(intercept) + offsets)

    def from_residuals(self, coef: Array, intercept: Array, loss: float) -> float:
        """The error of a squared loss that is summed from residuals, at the best intercepts."""
        error = self.in_scores(coef)
        moved = error + self._norm(self.in_intercepts(coef, intercept))
        return error * math.sqrt(2 * max(loss, 0.0)) + moved**2 / 2

    def from_gram(self, coef: Array, intercept: Array, loss: float) -> float:
        """The same for one that comes from products of the features, or of the rows."""
        magnitude = self._norm(_magnitude(coef, self.x_spreads) + self.y_spreads)
        cancelled = self.unit * magnitude**2 / 2
        return cancelled + self.from_residuals(coef, intercept, loss + cancelled)

    def widened(self, slope: Array, coef: Array) -> Array:
        """A slope that comes from a Gram matrix, moved away from zero by its error.

        A bound taken from it also holds where the optimum is far from `coef`.
        """
        if not coef.any():  # No product has entered it.
            return slope
        magnitude = self.scale * (_magnitude(coef, self.x_spreads) + self.y_spreads)
        return slope + np.copysign(self.unit / 2 * magnitude[:, None] * self.x_spreads, slope)

    def _norm(self, by_task: Array) -> float:
        return math.sqrt(float((self.scale * by_task) @ by_task))


def _magnitude(coef: Array, sizes: Array) -> Array:
    coef, sizes = np.abs(coef, dtype=float), np.abs(sizes)
    return coef @ sizes[0] if len(sizes) == 1 else row_dots(coef, sizes)


def _unit(n_rows: float) -> float:
    """Errors add up like a random walk. Weights may stand for any number of rows, hence the cap."""
    return EPS * (2 + math.sqrt(min(n_rows, 1e6)) / 8)
