"""What cASO, ASO and `MultiTask*` share: a mean loss for each task, to which a penalty is added."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from scipy.sparse import issparse
from sklearn.base import is_classifier

from polytask._data.problem import Problem
from polytask._data.training import TrainingData
from polytask._errors import InputError
from polytask._estimators.base import TaskEstimator
from polytask._estimators.protocol import Prepared, Strengths
from polytask._numerics.loop import Result
from polytask._numerics.losses import LOSSES
from polytask._parameters import check_choice
from polytask._penalized.choice import data_term
from polytask._penalized.covariates import Covariates
from polytask._penalized.data_term import DataTerm


def ridge_anchor(problem: Problem, spread: float | None = None) -> float:
    """The reference β of a penalty β‖U‖². On rows of unit length it is an SVM's C = 5."""
    spread = problem.spread if spread is None else spread
    return (spread or 1.0) / (10 * float(problem.task_rows.mean()))


def penalized_anchor(prepared: Prepared) -> float:
    """`ridge_anchor` of what the covariates leave unexplained."""
    problem = prepared.data.problem
    return ridge_anchor(problem, prepared.unpooled.work.spread if len(problem.covariates) else None)


def covariates_of(data: TrainingData) -> Covariates:
    names, problem = data.schema.columns.feature_names, data.problem
    return Covariates(data.covariates, names, problem.is_long, problem.target_of)


@dataclass(kw_only=True, eq=False, repr=False)
class PenalizedEstimator(TaskEstimator):
    """Its solutions' `coef` lacks the covariates' columns."""

    loss: str = "squared"
    random_state: Any = 0

    # Whether the model is solved by `minimize`, with a penalty that no rotation changes.
    _MAY_ROTATE: ClassVar[bool] = False
    _USES_UNLABELED: ClassVar[bool] = False

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("loss", self.loss, LOSSES if is_classifier(self) else ["squared"])

    def _precompute(self, data: TrainingData) -> DataTerm:
        if len(data.covariates) and self.loss not in ("logistic", "squared"):
            raise InputError(
                f"covariates need loss='logistic' or loss='squared'; got {self.loss!r}."
            )
        return data_term(
            data, LOSSES[self.loss], covariates_of(data), self._drops_features(), self._MAY_ROTATE
        )

    def _blas_work(self, problem: Problem) -> float:
        # The penalty's step, in some twenty iterations.
        work = 20.0 * math.prod(problem.shape) * min(problem.shape)
        if problem.rows is None or problem.is_tall or not issparse(problem.rows.design.matrix):
            return work + super()._blas_work(problem)
        return work  # Our own kernels multiply the rows.

    def _drops_features(self) -> bool:
        """Whether working sets can serve the penalty."""
        return False

    def _describe(self, data: TrainingData, strengths: Strengths, result: Result) -> None:
        solution = result.solution
        coef = covariates_of(data).join(solution.coef, solution.extras.get("covariates", 0.0))
        super()._describe(data, strengths, replace(result, solution=replace(solution, coef=coef)))
