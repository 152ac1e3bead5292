from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from polytask._errors import InputError
from polytask._numerics.spectrum import shrinkage
from polytask._parameters import check_number
from polytask._typing import Array
from polytask.penalties._base import Context, Penalty


@dataclass(kw_only=True, eq=False, repr=False)
class FeatureGroups(Penalty):
    """Groups of features enter the model whole, for all tasks.

    With U the coefficients, a row for each feature and a column u_t for each task, it is::

        alpha Σ_g √(number of features in g) ‖U's rows in group g‖

    where ‖·‖ is the root of the sum of squares. This is the group lasso across tasks.

    Parameters
    ----------
    alpha : float > 0, optional
        Larger values keep fewer groups. None tunes it.
    features : list of widths, dict from group name to columns, or "prefix"
        The groups, written like an estimator's `views`: every feature is in exactly one. Covariates
        are taken out of their groups, and a dict may leave them out.
    """

    alpha: Any = None
    features: Any

    def check(self) -> None:
        check_number("alpha", self.alpha, optional=True)

    def bind(self, context: Context) -> Penalty:
        return replace(self, features=context.feature_groups("features", self.features))

    def value(self, coef: Array) -> float:
        lengths, weights, _ = self._groups(coef)
        return float(weights @ lengths)

    def prox(self, coef: Array, step: float) -> Array:
        lengths, weights, group_of = self._groups(coef)
        return coef * shrinkage(lengths, step * weights)[group_of]

    def conjugate(self, slope: Array) -> tuple[float, float]:
        lengths, weights, _ = self._groups(slope)
        return 1 / max(float((lengths / weights).max()), 1.0), 0.0

    def _groups(self, coef: Array) -> tuple[Array, Array, Array]:
        """Each group's length and weight, and each feature's group."""
        if self.alpha is None:
            raise InputError("Outside a fit, FeatureGroups needs a value of alpha.")
        by_name = isinstance(self.features, Mapping)
        sizes = list(map(len, self.features.values())) if by_name else self.features
        group_of = np.repeat(np.arange(len(sizes)), sizes)
        if by_name:
            group_of[np.concatenate(list(self.features.values()))] = group_of.copy()
        lengths = np.sqrt(np.bincount(group_of, np.einsum("tj,tj->j", coef, coef)))
        return lengths, self.alpha * np.sqrt(sizes), group_of
