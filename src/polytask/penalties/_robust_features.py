from dataclasses import dataclass

from polytask.penalties._norms import FEATURES, TASKS
from polytask.penalties._two_parts import TwoParts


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
        Larger values keep fewer features in P. Infinity removes that part. None sets it from the
        data.
    gamma : float > 0, optional
        Larger values keep fewer tasks in Q. Infinity removes that part. None sets it from the data.
    """

    _SHARED = FEATURES
    _OUTLIER = TASKS
