"""Mergeable sums over rows: all that the squared loss needs to know of them."""

from dataclasses import dataclass

import numpy as np

from polytask._numerics.batched import row_dots
from polytask._state import record
from polytask._typing import Array


@record("Moments", "weight", "x_mean", "xx", "y_mean", "xy", "yy")
@dataclass(frozen=True, eq=False)
class Moments:
    """Weighted means, and products about them, of T tasks.

    Arrays about x alone have B entries: 1 if all tasks weigh the same rows alike, else T.
    """

    weight: Array  # B
    x_mean: Array  # B x d
    xx: Array  # B x d x d
    y_mean: Array  # T
    xy: Array  # T x d
    yy: Array  # T

    def __add__(self, other: "Moments") -> "Moments":
        # Products about each part's own mean, plus the spread of the means: nothing cancels.
        weight = self.weight + other.weight
        share = np.divide(other.weight, weight, out=np.zeros_like(weight), where=weight > 0)
        between = self.weight * share
        dx, dy = other.x_mean - self.x_mean, other.y_mean - self.y_mean
        return Moments(
            weight,
            self.x_mean + share[:, None] * dx,
            self.xx + other.xx + between[:, None, None] * dx[:, :, None] * dx[:, None, :],
            self.y_mean + share * dy,
            self.xy + other.xy + (between * dy)[:, None] * dx,
            self.yy + other.yy + between * dy**2,
        )

    def about_zero(self) -> "Moments":
        """Raw products and zero means, for a model without intercepts."""
        weighted = self.weight[:, None] * self.x_mean
        return Moments(
            self.weight,
            np.zeros_like(self.x_mean),
            self.xx + weighted[:, :, None] * self.x_mean[:, None, :],
            np.zeros_like(self.y_mean),
            self.xy + self.y_mean[:, None] * weighted,
            self.yy + self.weight * self.y_mean**2,
        )

    def intercept(self, coef: Array) -> Array:
        """The best intercepts for these coefficients."""
        return self.y_mean - row_dots(self.x_mean, coef)
