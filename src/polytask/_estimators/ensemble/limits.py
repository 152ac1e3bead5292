"""How far the ensemble follows a skewed feature beyond its training range.

A few rows set such a feature's slope, and a new row can lie many ranges away. No held-out error
has judged the line out there, and one such row could outweigh all others.
"""

from dataclasses import dataclass, replace

import numpy as np

from polytask._data.rarity import coarse, set_by_few
from polytask._data.table import Table
from polytask._numerics.design import dense
from polytask._state import record
from polytask._typing import Array, Matrix


@record("FeatureLimits", "features", "signs", "ends")
@dataclass(frozen=True, eq=False)
class Limits:
    features: Array
    signs: Array  # 1 for a tail of high values, and −1 for one of low values.
    ends: Array  # Of the values times the signs. They are round, so as to tell no row's value.

    def applied_to(self, table: Table) -> Table:
        if not len(self.features):
            return table
        X = np.array(dense(table.features), dtype=float)
        X[:, self.features] = self.signs * np.minimum(self.signs * X[:, self.features], self.ends)
        return replace(table, features=X)


def learn_limits(X: Matrix) -> Limits:
    """A tail that is twice as long as the other side may grow by half to all of the range."""
    if not isinstance(X, np.ndarray):
        return Limits(*np.zeros((3, 0)))
    low, mean, high = X.min(axis=0), X.mean(axis=0), X.max(axis=0)
    signs = 1.0 * (high - mean > 2 * (mean - low)) - (mean - low > 2 * (high - mean))
    at = np.setdiff1d(np.flatnonzero(signs * (high - low)), set_by_few(X)[0])
    half, end = (high - low)[at] / 2, np.where(signs > 0, high, -low)[at]
    step = coarse(half, whole=np.floor)
    return Limits(at, signs[at], np.ceil((end + half) / step) * step)
