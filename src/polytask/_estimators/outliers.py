"""Which outlying parts of a model of two parts are large enough to be called outliers."""

from collections.abc import Iterable

import numpy as np

from polytask._data.training import TrainingData
from polytask._typing import Array

# Strengths that predict well leave most blocks a small outlying part, which makes up for the
# shrinkage of the shared one, or of the task's true outlier.
_SHARE_OF_TASK, _SHARE_OF_LONGEST = 0.1, 1 / 3


def outliers(data: TrainingData, coef: Array, outlier: Array, views: Iterable[Array]) -> Array:
    """T x V: whether a block's effects are long beside all of its task's, and its other blocks'.

    An effect is a coefficient times its feature's deviation, so that units play no part.
    """
    variances = data.problem.observed.variances * data.scale**2
    variances[data.covariates] = 0.0
    own = np.sqrt([outlier[:, view] ** 2 @ variances[view] for view in views])
    whole = np.sqrt(coef**2 @ variances)
    return (own > np.maximum(_SHARE_OF_TASK * whole, _SHARE_OF_LONGEST * own.max(axis=0))).T
