from dataclasses import dataclass

from polytask.penalties._norms import TASKS, TRACE
from polytask.penalties._two_parts import TwoParts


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
        Larger values give P a lower rank. Infinity removes that part. None sets it from the data.
    gamma : float > 0, optional
        Larger values keep fewer tasks in Q. Infinity removes that part. None sets it from the data.
    """

    _SHARED = TRACE
    _OUTLIER = TASKS
