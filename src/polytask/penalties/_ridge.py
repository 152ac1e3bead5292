from dataclasses import dataclass
from typing import ClassVar

from polytask.penalties._base import RIDGE_GRID, BuiltIn, Context, Grid, Values
from polytask.penalties._elastic import ElasticNorm
from polytask.penalties._function import PenaltyFunction
from polytask.penalties._norms import ENTRIES


@dataclass(kw_only=True, eq=False, repr=False)
class Ridge(BuiltIn):
    """Independent ridge, logistic or SVM fits: the tasks share nothing.

    With U the coefficients, a row for each feature and a column u_t for each task, it is::

        ½ alpha ‖U‖²

    where ‖U‖² is the sum of the squared entries.

    Parameters
    ----------
    alpha : float > 0, optional
        Larger values give smaller coefficients. For a task of n rows, an SVM's C is 1 / (n ·
        alpha). None sets it from the data.
    """

    alpha: float | None = None

    _GRID: ClassVar[Grid] = {"alpha": RIDGE_GRID}

    def strengths(self, context: Context, multiples: Values) -> Values:
        return {"alpha": self._strength("alpha", context.ridge(), multiples)}

    def bind(self, context: Context) -> PenaltyFunction:
        return ElasticNorm(ENTRIES, weight=0.0, ridge=self._given()["alpha"])
