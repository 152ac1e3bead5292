"""The four losses. A loss sees scores and targets, never features.

The dual variable of a row is its residual r = −ℓ′(f): y − f for the squared loss, and for the
others y times a number of at least 0.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import entr, expit, xlog1py

from polytask._typing import Array


@dataclass(frozen=True)
class Loss:
    value: Callable[[Array, Array], Array]  # ℓ(f, y), never negative
    residual: Callable[[Array, Array], Array]  # −ℓ′(f, y)
    dual_value: Callable[[Array, Array], Array]  # −ℓ*(−r, y)
    domain: tuple[float, float]  # Of r · sign(y).
    curvature: Callable[[Array], Array]  # ℓ″, from the residual.
    max_curvature: float  # Infinite for a loss with a kink.
    link: Callable[[Array], Array]  # The score of least loss, given the mean of y.
    # Whether `dual_value` is an entropy. Otherwise it is r y − r² / (2 · max_curvature).
    has_entropy: bool = False

    @property
    def is_squared(self) -> bool:
        return self.domain[0] == -math.inf

    @property
    def is_smooth(self) -> bool:
        return math.isfinite(self.max_curvature)

    def into_domain(self, residuals: Array, y: Array) -> Array:
        signs = np.where(y < 0, -1.0, 1.0)
        return signs * np.clip(signs * residuals, *self.domain)

    def largest_change(self, value: float, distance: float, weight: float) -> float:
        """Of a weighted sum of losses, when the scores move by a weighted Euclidean distance."""
        if not self.is_smooth:
            return distance * math.sqrt(weight) * self.domain[1]
        # A smooth function that is never negative has a small slope where it is small.
        stretched = distance * math.sqrt(self.max_curvature)
        return stretched * math.sqrt(2 * value) + stretched**2 / 2


def _entropy(p: Array) -> Array:
    """Through the smaller of p and 1 − p, whose digits the other would lose."""
    small = np.minimum(p, 1 - p)
    return entr(small) - xlog1py(1 - small, -small)


LOSSES = {
    "hinge": Loss(
        value=lambda f, y: np.maximum(1 - y * f, 0.0),
        residual=lambda f, y: y * (y * f <= 1),
        dual_value=lambda r, y: r * y,
        domain=(0.0, 1.0),
        curvature=np.zeros_like,
        max_curvature=math.inf,
        link=np.sign,
    ),
    "squared_hinge": Loss(
        value=lambda f, y: np.maximum(1 - y * f, 0.0) ** 2,
        residual=lambda f, y: 2 * y * np.maximum(1 - y * f, 0.0),
        dual_value=lambda r, y: r * y - r**2 / 4,
        domain=(0.0, math.inf),
        curvature=lambda r: 2.0 * (r != 0),
        max_curvature=2.0,
        link=lambda mean: mean,
    ),
    "logistic": Loss(
        value=lambda f, y: np.logaddexp(0.0, -y * f),
        residual=lambda f, y: y * expit(-y * f),
        dual_value=lambda r, y: _entropy(r * y),
        domain=(0.0, 1.0),
        curvature=lambda r: np.abs(r) * (1 - np.abs(r)),
        max_curvature=0.25,
        link=lambda mean: 2 * np.arctanh(mean),
        has_entropy=True,
    ),
    "squared": Loss(
        value=lambda f, y: (y - f) ** 2 / 2,
        residual=lambda f, y: y - f,
        dual_value=lambda r, y: r * y - r**2 / 2,
        domain=(-math.inf, math.inf),
        curvature=np.ones_like,
        max_curvature=1.0,
        link=lambda mean: mean,
    ),
}
