from dataclasses import dataclass

from polytask.penalties._norms import TASKS, TRACE
from polytask.penalties._two_parts import TwoParts


@dataclass(kw_only=True, eq=False, repr=False)
class RobustLowRank(TwoParts):
    """U = P + Q; α‖P‖_* + γ Σ_t ‖q_t‖₂: a few common directions, and outlying tasks.

    This is MALSAR's RMTL.
    The fitted model has P in `shared_coef_` and Q in `outlier_coef_`.

    Parameters
    ----------
    alpha, gamma : float > 0, optional
        Infinity removes that part. None sets a strength from the data.
    """

    _SHARED = TRACE
    _OUTLIER = TASKS
