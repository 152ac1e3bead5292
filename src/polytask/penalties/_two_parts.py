"""Coefficients as a shared part plus an outlying part, each under a norm of its own."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from polytask._errors import InputError
from polytask._parameters import check_number
from polytask._typing import Array
from polytask.penalties._base import NORM_SHARE, BuiltIn, Context, Grid, Values
from polytask.penalties._function import PenaltyFunction
from polytask.penalties._norms import ENTRIES, FEATURES, TASKS, TRACE, Norm

SHARED_GRID = (50.0, 20.0, 10.0, 4.5, 2.0, 0.6, 0.15, 0.025, 0.003)


@dataclass(frozen=True, eq=False)
class TwoNorms(PenaltyFunction):
    """α · shared(P) + γ · outlier(Q). An infinite strength keeps its part at zero."""

    shared: Norm
    outlier: Norm
    alpha: float
    gamma: float

    n_parts: ClassVar[int] = 2

    def split(self, parts: Array) -> Array:
        """The stack of P and Q, from what the penalty acts on."""
        if parts.ndim != 3:
            raise InputError("This penalty acts on its two parts, as an array of shape (2, T, d).")
        return parts

    def terms(self, parts: Array) -> dict[str, float]:
        parts = self.split(parts)
        shared, outlier = self.shared.value(parts[0]), self.outlier.value(parts[1])
        return {
            "shared": float(shared and self.alpha * shared),
            "outlier": float(outlier and self.gamma * outlier),
        }

    def prox(self, parts: Array, step: float) -> Array:
        parts = self.split(parts)
        shared = self.shared.prox(parts[0], step * self.alpha)
        return np.stack([shared, self.outlier.prox(parts[1], step * self.gamma)])

    def conjugate(self, slope: Array) -> tuple[float, float]:
        shared = self.shared.feasible_scale(slope, self.alpha)
        return min(shared, self.outlier.feasible_scale(slope, self.gamma)), 0.0


@dataclass(kw_only=True, eq=False, repr=False)
class TwoParts(BuiltIn):
    alpha: float | None = None
    gamma: float | None = None

    _SHARED: ClassVar[Norm]
    _OUTLIER: ClassVar[Norm]
    _GRID: ClassVar[Grid] = {"gamma": (3.0, 1.3, 0.9, 0.55), "alpha": SHARED_GRID}

    def check(self) -> None:
        check_number("alpha", self.alpha, infinite=True, optional=True)
        check_number("gamma", self.gamma, infinite=True, optional=True)

    def strengths(self, context: Context, multiples: Values) -> Values:
        alpha_max = self._SHARED.largest_useful(context.slope)
        alpha = self._strength("alpha", NORM_SHARE * alpha_max, multiples)
        # Both parts are in use only in a narrow range of γ/α, so γ follows α.
        share = alpha / alpha_max if math.isfinite(alpha) else NORM_SHARE
        gamma = share * self._OUTLIER.largest_useful(context.slope)
        return {"alpha": alpha, "gamma": self._strength("gamma", gamma, multiples)}

    def bind(self, context: Context) -> PenaltyFunction:
        return TwoNorms(self._SHARED, self._OUTLIER, **self._given())


@dataclass(kw_only=True, eq=False, repr=False)
class RobustFeatures(TwoParts):
    """Most tasks use the same few features, and a few outlying tasks do not.

    With U the coefficients, a row for each feature and a column u_t for each task, it is::

        alpha Σ_j ‖row j of P‖ + gamma Σ_t ‖column t of Q‖

    for the best split U = P + Q, where ‖·‖ is the Euclidean length. This is rMTFL (Gong, Ye and
    Zhang, 2012). The fitted model has P in `shared_coef_` and Q in `outlier_coef_`.

    Parameters
    ----------
    alpha : float > 0, optional
        Larger values keep fewer features in P. Infinity removes that part. None tunes it.
    gamma : float > 0, optional
        Larger values keep fewer tasks in Q. Infinity removes that part. None tunes it.
    """

    _SHARED = FEATURES
    _OUTLIER = TASKS


@dataclass(kw_only=True, eq=False, repr=False)
class RobustLowRank(TwoParts):
    """Most tasks mix a few common directions, and a few outlying tasks do not.

    With U the coefficients, a row for each feature and a column u_t for each task, it is::

        alpha ‖P‖_* + gamma Σ_t ‖column t of Q‖

    for the best split U = P + Q, where ‖P‖_* is the sum of the singular values and ‖·‖ the
    Euclidean length. This is MALSAR's RMTL. The fitted model has P in `shared_coef_` and Q in
    `outlier_coef_`.

    Parameters
    ----------
    alpha : float > 0, optional
        Larger values give P a lower rank. Infinity removes that part. None tunes it.
    gamma : float > 0, optional
        Larger values keep fewer tasks in Q. Infinity removes that part. None tunes it.
    """

    _SHARED = TRACE
    _OUTLIER = TASKS


def shrink_peaks_and_entries(coef: Array, total: float, each: float) -> Array:
    """The prox of the infimal convolution of `total` · ℓ∞ and `each` · ℓ1, feature by feature.

    It lowers the magnitudes towards one level, by `total` in all and by `each` at most.
    """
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


# The sum over features of their largest magnitudes across tasks.
FEATURE_PEAKS = Norm(
    value=lambda coef: np.abs(coef).max(axis=0).sum(),
    prox=lambda coef, threshold: shrink_peaks_and_entries(coef, threshold, np.inf),
    dual=lambda slope: np.abs(slope).sum(axis=0).max(),
)


@dataclass(kw_only=True, eq=False, repr=False)
class Dirty(TwoParts):
    """Some features are shared, and others serve a single task: the dirty model.

    With U the coefficients, a row for each feature and a column u_t for each task, it is::

        alpha Σ_j max_t |P_jt| + gamma Σ_jt |Q_jt|

    for the best split U = P + Q. With T tasks, both parts can be in use only for a `gamma` between
    alpha / T and alpha. The fitted model has P in `shared_coef_` and Q in `outlier_coef_`.

    Parameters
    ----------
    alpha : float > 0, optional
        Larger values keep fewer features in P. Infinity removes that part. None tunes it.
    gamma : float > 0, optional
        Larger values keep fewer entries in Q. Infinity removes that part. None tunes it.
    """

    _SHARED = FEATURE_PEAKS
    _OUTLIER = ENTRIES
    _GRID: ClassVar[Grid] = {"gamma": (1.8, 0.9, 0.6, 0.35), "alpha": SHARED_GRID}

    def bind(self, context: Context) -> PenaltyFunction:
        return _BestSplit(self._SHARED, self._OUTLIER, **self._given())


class _BestSplit(TwoNorms):
    """The same penalty as a function of U alone, since its best split has a closed form.

    A solver then spends no iterations on trading between P and Q.
    """

    n_parts: ClassVar[int] = 1

    def split(self, parts: Array) -> Array:
        # Raising a feature's peak costs α, and saves γ for each entry that is above it.
        n_tasks = len(parts)
        n_above = np.count_nonzero(self.gamma * np.arange(1, n_tasks + 1) <= self.alpha)
        peaks = np.sort(np.abs(parts), axis=0)[-1 - n_above] if n_above < n_tasks else 0.0
        shared = np.clip(parts, -peaks, peaks)
        return np.stack([shared, parts - shared])

    def prox(self, parts: Array, step: float) -> Array:
        return shrink_peaks_and_entries(parts, step * self.alpha, step * self.gamma)
