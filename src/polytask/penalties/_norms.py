"""The norms that penalties are made of. Each acts on a T x d array."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from polytask._numerics.spectrum import Spectrum, shrinkage
from polytask._typing import Array


@dataclass(frozen=True)
class Norm:
    value: Callable[[Array], float]
    prox: Callable[[Array, float], Array]  # argmin_V threshold · ‖V‖ + ½‖V − coef‖²
    dual: Callable[[Array], float]

    def largest_useful(self, slope: Array) -> float:
        """The least strength at which the model is zero; 1 if it is zero at every strength."""
        return float(self.dual(slope)) or 1.0

    def feasible_scale(self, slope: Array, strength: float) -> float:
        """The largest factor up to 1 that brings the slope into the dual ball of this radius."""
        size = float(self.dual(slope))
        return 1.0 if size <= strength else strength / size


def feature_lengths(coef: Array) -> Array:
    return np.sqrt(np.einsum("tj,tj->j", coef, coef))


def _shrink_spectrum(coef: Array, threshold: float) -> Array:
    spectrum = Spectrum(coef)
    return spectrum.rescaled(shrinkage(spectrum.values, threshold))


# ‖U‖₁
ENTRIES = Norm(
    value=lambda coef: np.abs(coef).sum(),
    prox=lambda coef, threshold: coef - np.clip(coef, -threshold, threshold),
    dual=lambda slope: np.abs(slope).max(),
)
# The sum over features of their ℓ2 norms across tasks.
FEATURES = Norm(
    value=lambda coef: feature_lengths(coef).sum(),
    prox=lambda coef, threshold: coef * shrinkage(feature_lengths(coef), threshold),
    dual=lambda slope: feature_lengths(slope).max(),
)
# The sum over tasks of their ℓ2 norms.
TASKS = Norm(
    value=lambda coef: feature_lengths(coef.T).sum(),
    prox=lambda coef, threshold: coef * shrinkage(feature_lengths(coef.T), threshold)[:, None],
    dual=lambda slope: feature_lengths(slope.T).max(),
)
# The sum of the singular values.
TRACE = Norm(
    value=lambda coef: Spectrum(coef).precise_values().sum(),
    prox=_shrink_spectrum,
    dual=lambda slope: Spectrum(slope).values[0],
)
