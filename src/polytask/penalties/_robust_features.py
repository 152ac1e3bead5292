from dataclasses import dataclass

from polytask.penalties._norms import FEATURES, TASKS
from polytask.penalties._two_parts import TwoParts


@dataclass(kw_only=True, eq=False, repr=False)
class RobustFeatures(TwoParts):
    """U = P + Q; α Σ_j ‖row j of P‖₂ + γ Σ_t ‖q_t‖₂: shared features, and outlying tasks.

    This is rMTFL (Gong, Ye and Zhang, 2012).
    The fitted model has P in `shared_coef_` and Q in `outlier_coef_`.

    Parameters
    ----------
    alpha, gamma : float > 0, optional
        Infinity removes that part. None sets a strength from the data.
    """

    _SHARED = FEATURES
    _OUTLIER = TASKS
