from dataclasses import dataclass

from polytask.penalties._norms import ENTRIES, FEATURE_PEAKS
from polytask.penalties._two_parts import TwoPartRecipe


@dataclass(kw_only=True, eq=False, repr=False)
class Dirty(TwoPartRecipe):
    """U = P + Q; α Σ_j ‖row j of P‖_∞ + γ‖Q‖₁: shared features, and a few for each task.

    This is the dirty model. Both parts can be in use only for γ between α / T and α.
    The fitted model has P in `shared_coef_` and Q in `outlier_coef_`.

    Parameters
    ----------
    alpha, gamma : float > 0, optional
        Infinity removes that part. None sets a strength from the data.
    """

    _SHARED = FEATURE_PEAKS
    _OUTLIER = ENTRIES
