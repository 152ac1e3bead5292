"""The norms that penalties are made of. Each acts on a T x d array."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from polytask._numerics.batched import row_dots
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


def _task_lengths(coef: Array) -> Array:
    return np.sqrt(row_dots(coef, coef))


def _shrink_spectrum(coef: Array, threshold: float) -> Array:
    spectrum = Spectrum(coef)
    return spectrum.rescaled(shrinkage(spectrum.values, threshold))


def _clip_peaks(coef: Array, threshold: float) -> Array:
    """Cap each feature at the level that cuts off `threshold` in total."""
    sizes, result = np.abs(coef), np.zeros_like(coef)
    kept = sizes.sum(axis=0) > threshold
    sums = np.sort(sizes[:, kept], axis=0)[::-1].cumsum(axis=0)
    # Supposing that the k largest are cut gives a level that is too low, except for the true k.
    level = ((sums - threshold) / np.arange(1, len(coef) + 1)[:, None]).max(axis=0)
    result[:, kept] = np.clip(coef[:, kept], -level, level)
    return result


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
# The sum over features of their largest magnitudes across tasks.
FEATURE_PEAKS = Norm(
    value=lambda coef: np.abs(coef).max(axis=0).sum(),
    prox=_clip_peaks,
    dual=lambda slope: np.abs(slope).sum(axis=0).max(),
)
# The sum over tasks of their ℓ2 norms.
TASKS = Norm(
    value=lambda coef: _task_lengths(coef).sum(),
    prox=lambda coef, threshold: coef * shrinkage(_task_lengths(coef), threshold)[:, None],
    dual=lambda slope: _task_lengths(slope).max(),
)
# The sum of the singular values.
TRACE = Norm(
    value=lambda coef: Spectrum(coef).precise_values().sum(),
    prox=_shrink_spectrum,
    dual=lambda slope: Spectrum(slope).values[0],
)
