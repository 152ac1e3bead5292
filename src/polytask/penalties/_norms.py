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


def shrink_peaks_and_entries(coef: Array, total: float, each: float) -> Array:
    """Lower each feature's magnitudes towards one level, by `total` in all and `each` at most."""
    sizes, each = np.abs(coef), min(each, total)
    capped = np.flatnonzero(np.minimum(sizes, each).sum(axis=0) > total)
    # As the level falls, the amount cut grows linearly between knots where an entry starts to be
    # cut, or has lost all that it may.
    knots = np.hstack([sizes.T[capped], sizes.T[capped] - each])
    order = np.argsort(-knots, axis=1)
    knots = np.take_along_axis(knots, order, axis=1)
    rates = np.where(order[:, :-1] < len(coef), 1, -1).cumsum(axis=1)
    cuts = (rates * -np.diff(knots, axis=1)).cumsum(axis=1)
    piece = np.arange(len(capped)), (cuts[:, :-1] < total).sum(axis=1)
    level = np.zeros(coef.shape[1])
    level[capped] = knots[:, 1:][piece] + (cuts[piece] - total) / rates[piece]
    return np.copysign(np.maximum(np.minimum(sizes, level), sizes - each), coef) + 0.0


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
    prox=lambda coef, threshold: shrink_peaks_and_entries(coef, threshold, np.inf),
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
