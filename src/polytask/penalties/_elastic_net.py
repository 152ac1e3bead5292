from dataclasses import dataclass

from polytask.penalties._elastic import Elastic
from polytask.penalties._norms import ENTRIES


@dataclass(kw_only=True, eq=False, repr=False)
class ElasticNet(Elastic):
    """Each task selects a few features of its own.

    With U the coefficients, a row for each feature and a column u_t for each task, it is::

        alpha · l1_ratio · ‖U‖₁ + ½ alpha (1 − l1_ratio) ‖U‖²

    where ‖U‖₁ sums the entries' absolute values, and ‖U‖² their squares. With the squared loss it
    is scikit-learn's `ElasticNet`, task by task.

    Parameters
    ----------
    alpha : float > 0, optional
        Larger values keep fewer features. None sets it from the data.
    l1_ratio : float from 0 to 1, default=0.5
        1 gives the lasso, and 0 `Ridge`.
    """

    l1_ratio: float = 0.5

    _NORM = ENTRIES
