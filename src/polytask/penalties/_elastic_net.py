from dataclasses import dataclass

from polytask.penalties._elastic import Elastic
from polytask.penalties._norms import ENTRIES


@dataclass(kw_only=True, eq=False, repr=False)
class ElasticNet(Elastic):
    """αr‖U‖₁ + ½α(1 − r)‖U‖²: each task selects features of its own.

    With the squared loss it is scikit-learn's `ElasticNet`, task by task.

    Parameters
    ----------
    alpha : float > 0, optional
        None sets it from the data.
    l1_ratio : float from 0 to 1, default=0.5
        r; 1 gives the lasso.
    """

    l1_ratio: float = 0.5

    _NORM = ENTRIES
