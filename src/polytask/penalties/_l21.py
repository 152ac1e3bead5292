from dataclasses import dataclass

from polytask.penalties._elastic import Elastic
from polytask.penalties._norms import FEATURES


@dataclass(kw_only=True, eq=False, repr=False)
class L21(Elastic):
    """αr Σ_j ‖row j of U‖₂ + ½α(1 − r)‖U‖²: all tasks use the same few features.

    With the squared loss and shared rows it is scikit-learn's `MultiTaskLasso`, or its
    `MultiTaskElasticNet` for r below 1.

    Parameters
    ----------
    alpha : float > 0, optional
        Larger values keep fewer features. None sets it from the data.
    l1_ratio : float from 0 to 1, default=1.0
        r; below 1, correlated features tend to be kept together.
    """

    _NORM = FEATURES
