from dataclasses import dataclass
from typing import ClassVar

from polytask.penalties._base import Penalty
from polytask.penalties._elastic import ElasticNorm
from polytask.penalties._norms import TRACE
from polytask.penalties._recipe import NORM_GRID, NORM_SHARE, Context, Grid, PenaltyRecipe, Values


@dataclass(kw_only=True, eq=False, repr=False)
class TraceNorm(PenaltyRecipe):
    """α‖U‖_*, the sum of the singular values: the tasks mix a few common directions.

    Parameters
    ----------
    alpha : float > 0, optional
        Larger values give a lower rank. None sets it from the data.
    """

    alpha: float | None = None

    _GRID: ClassVar[Grid] = {"alpha": NORM_GRID}

    def _strengths(self, context: Context, multiples: Values) -> Values:
        default = NORM_SHARE * TRACE.largest_useful(context.slope)
        return {"alpha": self._strength("alpha", default, multiples)}

    def _build(self, context: Context, strengths: Values) -> Penalty:
        return ElasticNorm(TRACE, strengths["alpha"])
