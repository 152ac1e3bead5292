from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from polytask._typing import Array
from polytask.penalties._base import Context, Grid
from polytask.penalties._function import PenaltyFunction
from polytask.penalties._norms import ENTRIES, FEATURE_PEAKS, shrink_peaks_and_entries
from polytask.penalties._two_parts import SHARED_GRID, TwoNorms, TwoParts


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
        Larger values keep fewer features in P. Infinity removes that part. None sets it from the
        data.
    gamma : float > 0, optional
        Larger values keep fewer entries in Q. Infinity removes that part. None sets it from the
        data.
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
