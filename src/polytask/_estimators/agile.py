"""AGILE: robust multi-view multi-task learning (Sun, Nguyen and Mamitsuka, IJCAI 2019)."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from polytask._data.problem import AGREEMENT_ROWS
from polytask._data.training import TrainingData
from polytask._estimators.base import Multiples, Prepared, Strengths, TaskEstimator
from polytask._estimators.kinds import TaskClassifier, TaskRegressor
from polytask._parameters import check_choice, check_number
from polytask._solvers.agile.objective import AgileData, Objective
from polytask._solvers.agile.paper import PaperAlgorithm
from polytask._solvers.agile.splitting import AgileSplitting
from polytask._solvers.loop import Result, run
from polytask._state import stored


@stored(
    "alpha_", "beta_", "gamma_", "shared_coef_", "outlier_coef_", "shared_features_", "outliers_"
)
@dataclass(kw_only=True, eq=False, repr=False)
class _AGILE(TaskEstimator):
    alpha: float | None = None
    beta: float | None = None
    gamma: float | None = None
    views: Any = None
    agreement_rows: str = "all"
    solver: str = "auto"
    rho: float = 0.5

    _GRID: ClassVar[Mapping[str, Sequence[float]]] = {
        "beta": (3.0, 0.2),
        "gamma": (3.0, 1.0, 0.4),
        "alpha": (30.0, 10.0, 3.0, 1.0, 0.3, 0.1, 0.02),
    }

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("alpha", self.alpha, infinite=True, optional=True)
        check_number("beta", self.beta, zero=True, optional=True)
        check_number("gamma", self.gamma, infinite=True, optional=True)
        check_number("rho", self.rho)
        check_choice("agreement_rows", self.agreement_rows, AGREEMENT_ROWS)
        check_choice("solver", self.solver, ("auto", "paper"))

    def _precompute(self, data: TrainingData) -> AgileData:
        views = list(data.views.values())
        return AgileData(data.problem, views, self.agreement_rows, on_rows=self.solver == "paper")

    def _strengths(self, prepared: Prepared, multiples: Multiples) -> Strengths:
        work: AgileData = prepared.work
        n_tasks, n_views = len(work.linear), len(work.widths)
        alpha = self._strength("alpha", 0.01 * work.alpha_max or 1.0, multiples)
        # β and γ follow α towards their own maxima: γ further, so that H takes only what W
        # explains badly, and β less far, since it weighs on W beside α.
        reach = alpha / work.alpha_max if math.isfinite(alpha) and work.alpha_max else 0.005
        gamma = 2 * reach * work.gamma_max or 1.0
        beta_max = math.sqrt(2 * work.constant / (n_tasks * n_views * (work.row_ratio or 1.0)))
        beta = 0.3 * reach * beta_max
        return {
            "alpha": alpha,
            "beta": self._strength("beta", beta, multiples),
            "gamma": self._strength("gamma", gamma, multiples),
        }

    def _solve(self, prepared: Prepared, strengths: Strengths, state: Any) -> Result:
        objective, settings = Objective(prepared.work, **strengths), self._settings()
        if self.solver == "paper":
            return run(PaperAlgorithm(objective, self.rho, self.max_iter), settings, trace=True)
        return run(AgileSplitting(objective, state), settings, start=objective.null_checkpoint())

    def _describe(self, data: TrainingData, strengths: Strengths, result: Result) -> None:
        super()._describe(data, strengths, result)
        self.shared_coef_, self.outlier_coef_ = map(data.user_coef, result.solution.extras["parts"])
        self.shared_features_ = self.shared_coef_.any(axis=0)
        self.outliers_ = np.column_stack(
            [self.outlier_coef_[:, view].any(axis=1) for view in data.views.values()]
        )

    def _advice(self) -> str:
        if self.solver == "paper":
            return "The paper's algorithm stops by its own rule; solver='auto' reaches the minimum."
        return super()._advice()


@dataclass(kw_only=True, eq=False, repr=False)
class AGILEClassifier(TaskClassifier, _AGILE):
    """Classifiers that share features across tasks and views, and tolerate outliers of both.

    Minimises `AGILERegressor`'s objective with the classes coded as −1 and +1, and has its
    parameters and attributes, with `class_weight`, `pos_label` and `threshold`.
    """


@dataclass(kw_only=True, eq=False, repr=False)
class AGILERegressor(TaskRegressor, _AGILE):
    """Regressions that share features across tasks and views, and tolerate outliers of both.

    Minimises, over W and H (d x T) and the intercepts b, for V views::

        ½ Σ_t ‖y_t − b_t − X_t (w_t + h_t) / V‖²
          + alpha Σ_j ‖row j of W‖₂
          + beta  Σ_t ‖[U_t¹w_t¹ … U_tⱽw_tⱽ]‖_*
          + gamma Σ_t Σ_v ‖h_tᵛ‖₂

    Parameters
    ----------
    alpha : float > 0, optional
        Selects the features that all tasks share; `inf` removes W.
    beta : float >= 0, optional
        Makes the views' predictions agree on the rows U_t.
    gamma : float > 0, optional
        Selects outlying task-view blocks; `inf` removes H. Strengths left at None are set from
        the data.
    views : list of widths, dict from view name to columns, "prefix" or None
    agreement_rows : {"all", "unlabeled"}, default="all"
        Which of a task's rows make U_t. The paper uses the unlabelled ones.
    solver : {"auto", "paper"}, default="auto"
        "auto" certifies its optimum. "paper" is the paper's Algorithm 1, which may stop short.
    rho : float, default=0.5
        The coupling of the paper's algorithm; "auto" ignores it.

    Attributes
    ----------
    shared_coef_, outlier_coef_ : arrays of shape (T, d)
        Wᵀ / V and Hᵀ / V, which sum to `coef_`.
    shared_features_ : boolean array of shape (d,)
    outliers_ : boolean array of shape (T, V)

    Notes
    -----
    docs/estimators.md lists the parameters and attributes that all models share.
    """
