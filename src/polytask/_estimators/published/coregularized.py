"""What coMVL and CSL-MVMT share: all but the penalty."""

from dataclasses import dataclass, replace
from typing import Any

from polytask._data.problem import AGREEMENT_ROWS
from polytask._data.training import TrainingData
from polytask._estimators.options import SiteOptions
from polytask._estimators.penalized import ridge_anchor
from polytask._estimators.protocol import Multiples, Prepared, Strengths
from polytask._estimators.published.agreement import Coregularized
from polytask._numerics.loop import Result
from polytask._parameters import check_choice, check_number


@dataclass(kw_only=True, eq=False, repr=False)
class CoregularizedEstimator(SiteOptions):
    beta: float | None = None
    gamma: float | None = None
    views: Any = None
    agreement_rows: str = "all"

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("beta", self.beta, optional=True)
        check_number("gamma", self.gamma, zero=True, optional=True)
        check_choice("agreement_rows", self.agreement_rows, AGREEMENT_ROWS)

    def _precompute(self, data: TrainingData) -> Coregularized:
        return Coregularized(data, self.agreement_rows)

    def _strengths(self, prepared: Prepared, multiples: Multiples) -> Strengths:
        n_views = len(prepared.data.views)
        # A view holds 1/V of a row's squared length, and has about V others to agree with.
        return {
            "beta": self._strength(
                "beta", ridge_anchor(prepared.data.problem) / n_views, multiples
            ),
            "gamma": self._strength("gamma", 0.1 / n_views, multiples),
        }

    def _describe(self, data: TrainingData, strengths: Strengths, result: Result) -> None:
        mean = replace(result.solution, coef=result.solution.coef / len(data.views))
        super()._describe(data, strengths, replace(result, solution=mean))
