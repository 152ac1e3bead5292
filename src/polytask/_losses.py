"""The four losses. A loss sees scores and targets, never features.

The dual variable of a row is its residual r = −ℓ′(f): y − f for the squared loss, and for the
others y times a number from 0 to `limit`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import entr, expit

from polytask._typing import Array

# How kernels tell the losses apart.
SQUARED, HINGE, SQUARED_HINGE, LOGISTIC = range(4)


@dataclass(frozen=True)
class Loss:
    code: int
    value: Callable[[Array, Array], Array]  # ℓ(f, y)
    residual: Callable[[Array, Array], Array]  # −ℓ′(f, y)
    dual_value: Callable[[Array, Array], Array]  # −ℓ*(−r, y)
    best_constant: Callable[[Array], Array]  # The score of least loss, given the mean of y.
    limit: float


LOSSES = {
    "hinge": Loss(
        HINGE,
        value=lambda f, y: np.maximum(1 - y * f, 0.0),
        residual=lambda f, y: y * (y * f <= 1),
        dual_value=lambda r, y: r * y,
        best_constant=np.sign,
        limit=1.0,
    ),
    "squared_hinge": Loss(
        SQUARED_HINGE,
        value=lambda f, y: np.maximum(1 - y * f, 0.0) ** 2,
        residual=lambda f, y: 2 * y * np.maximum(1 - y * f, 0.0),
        dual_value=lambda r, y: r * y - r**2 / 4,
        best_constant=lambda mean: mean,
        limit=np.inf,
    ),
    "logistic": Loss(
        LOGISTIC,
        value=lambda f, y: np.logaddexp(0.0, -y * f),
        residual=lambda f, y: y * expit(-y * f),
        dual_value=lambda r, y: entr(r * y) + entr(1 - r * y),
        best_constant=lambda mean: 2 * np.arctanh(mean),
        limit=1.0,
    ),
    "squared": Loss(
        SQUARED,
        value=lambda f, y: (y - f) ** 2 / 2,
        residual=lambda f, y: y - f,
        dual_value=lambda r, y: r * y - r**2 / 2,
        best_constant=lambda mean: mean,
        limit=np.inf,
    ),
}
