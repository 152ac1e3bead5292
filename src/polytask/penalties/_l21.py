from dataclasses import dataclass

from polytask.penalties._elastic import Elastic
from polytask.penalties._norms import FEATURES


@dataclass(kw_only=True, eq=False, repr=False)
class L21(Elastic):
    """All tasks use the same few features.

    With U the coefficients, a row for each feature and a column u_t for each task, it is::

        alpha · l1_ratio · Σ_j ‖row j of U‖ + ½ alpha (1 − l1_ratio) ‖U‖²

    where ‖·‖ is the root of the sum of squares. With the squared loss and shared rows it is scikit-
    learn's `MultiTaskLasso`, or its `MultiTaskElasticNet` for an `l1_ratio` below 1.

    Parameters
    ----------
    alpha : float > 0, optional
        Larger values keep fewer features. None sets it from the data.
    l1_ratio : float from 0 to 1, default=1.0
        Below 1, correlated features tend to be kept together.
    """

    _NORM = FEATURES
