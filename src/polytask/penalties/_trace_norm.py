from dataclasses import dataclass
from typing import ClassVar

from polytask.penalties._base import NORM_GRID, NORM_SHARE, BuiltIn, Context, Grid, Values
from polytask.penalties._elastic import ElasticNorm
from polytask.penalties._function import PenaltyFunction
from polytask.penalties._norms import TRACE


@dataclass(kw_only=True, eq=False, repr=False)
class TraceNorm(BuiltIn):
    """The tasks mix a few common directions.

    With U the coefficients, a row for each feature and a column u_t for each task, it is::

        alpha ‖U‖_*

    where the trace norm ‖U‖_* is the sum of the singular values.

    Parameters
    ----------
    alpha : float > 0, optional
        Larger values give U a lower rank. None sets it from the data.
    """

    alpha: float | None = None

    _GRID: ClassVar[Grid] = {"alpha": NORM_GRID}

    def strengths(self, context: Context, multiples: Values) -> Values:
        default = NORM_SHARE * TRACE.largest_useful(context.slope)
        return {"alpha": self._strength("alpha", default, multiples)}

    def bind(self, context: Context) -> PenaltyFunction:
        return ElasticNorm(TRACE, self._given()["alpha"])
