"""AGILE: robust multi-view multi-task learning (Sun, Nguyen and Mamitsuka, IJCAI 2019)."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from polytask._data.problem import AGREEMENT_ROWS
from polytask._data.training import TrainingData
from polytask._errors import InputError
from polytask._estimators.docstrings import documented
from polytask._estimators.kinds import TaskClassifier, TaskRegressor
from polytask._estimators.options import StudyOptions
from polytask._estimators.outliers import outliers
from polytask._estimators.protocol import Multiples, Prepared, Strengths
from polytask._numerics.loop import Result, run
from polytask._parameters import check_choice, check_number, listed
from polytask._penalized.agile.data import AgileData
from polytask._penalized.agile.objective import AgileObjective
from polytask._penalized.agile.paper import PaperAlgorithm
from polytask._penalized.agile.working_set import minimize
from polytask._state import stored


@stored(
    "alpha_", "beta_", "gamma_", "shared_coef_", "outlier_coef_", "shared_features_", "outliers_"
)
@dataclass(kw_only=True, eq=False, repr=False)
class _AGILE(StudyOptions):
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
        "alpha": (100.0, 50.0, 25.0, 10.0, 3.0, 1.0, 0.3, 0.1, 0.02, 0.002),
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
        views, on_rows = list(data.views.values()), self.solver == "paper"
        work = AgileData(data.problem, views, self.agreement_rows, data.shifts, on_rows=on_rows)
        if not work.covariates.are_unresolved:
            return work
        if work.more_precise is None:
            names = data.schema.columns.feature_names[data.covariates]
            raise InputError(
                f"The covariates {listed(names)} are too nearly dependent to be fitted from sums "
                "over the rows. Replace those that are nearly equal by one and their differences."
            )
        return work.more_precise

    def _strengths(self, prepared: Prepared, multiples: Multiples) -> Strengths:
        work: AgileData = prepared.unpooled.work
        n_tasks, n_views = work.shape[0], len(work.views)
        alpha = self._strength("alpha", 0.01 * work.alpha_max or 1.0, multiples)
        # β and γ follow α towards their own maxima: γ further, so that H takes only what W
        # explains badly, and β less far, since it weighs on W beside α.
        reach = alpha / work.alpha_max if math.isfinite(alpha) and work.alpha_max else 0.005
        gamma = 2 * reach * work.gamma_max or 1.0
        beta_max = math.sqrt(2 * work.null_loss / (n_tasks * n_views * (work.row_ratio or 1.0)))
        beta = 0.3 * reach * beta_max
        return {
            "alpha": alpha,
            "beta": self._strength("beta", beta, multiples),
            "gamma": self._strength("gamma", gamma, multiples),
        }

    def _solve(self, prepared: Prepared, strengths: Strengths, state: Any) -> Result:
        scaled = {name: value * len(prepared.data.views) for name, value in strengths.items()}
        objective = AgileObjective(prepared.work, **scaled)
        # A gap matters less beside the large residuals that a strong α leaves.
        is_strong = strengths["alpha"] > 0.02 * prepared.unpooled.work.alpha_max
        settings = self._settings(prepared.rough * (2.5 if is_strong else 1.0))
        if self.solver == "paper":
            return run(PaperAlgorithm(objective, self.rho, self.max_iter), settings, trace=True)
        result = minimize(objective, settings, state)
        # Where no task or view stands out, a weaker γ would only let H take what is shared.
        return result if result.history["outlier"][-1] else replace(result, settled=("gamma",))

    def _describe(self, data: TrainingData, strengths: Strengths, result: Result) -> None:
        super()._describe(data, strengths, result)
        self.shared_coef_, self.outlier_coef_ = map(data.user_coef, result.solution.extras["parts"])
        self.shared_coef_[:, data.covariates] = self.coef_[:, data.covariates]
        self.shared_features_ = self.shared_coef_.any(axis=0)
        self.outliers_ = outliers(data, self.coef_, self.outlier_coef_, data.views.values())

    def _describe_scores(self, data: TrainingData, strengths: Strengths, result: Result) -> None:
        super()._describe(data, strengths, result)

    def _advice(self) -> str:
        if self.solver == "paper":
            return "The paper's algorithm stops by its own rule; `solver=auto` reaches the minimum."
        return super()._advice()


@documented()
@dataclass(kw_only=True, eq=False, repr=False)
class AGILERegressor(TaskRegressor, _AGILE):
    """Regressions that share features across tasks and views, and tolerate outliers of both.

    With V views, task t has the coefficients (w_t + h_t) / V: a shared part, from a matrix W with
    few non-zero rows, and an outlying part, from a matrix H with few non-zero blocks. It minimises,
    over W and H (d x T) and the intercepts b::

        ½ Σ_t ‖y_t − b_t − X_t (w_t + h_t) / V‖²
          + alpha Σ_j ‖row j of W‖₂
          + beta  Σ_t ‖[Z_t¹w_t¹ … Z_tⱽw_tⱽ]‖_*
          + gamma Σ_t Σ_v ‖h_tᵛ‖₂

    X_t holds the task's labelled rows, and Z_t its `agreement_rows`. A superscript picks one
    view's features, and ‖·‖_* is the sum of a matrix's singular values.

    Parameters
    ----------
    alpha : float > 0, optional
        The larger it is, the fewer features the tasks share; `inf` removes W. `fit` chooses each
        strength that is left at None by held-out error.
    beta : float >= 0, optional
        The larger it is, the more the views' predictions must agree.
    gamma : float > 0, optional
        The larger it is, the fewer pairs of a task and a view are outliers; `inf` removes H.
    agreement_rows : {"all", "unlabeled"}, default="all"
        The rows of a task on which the views should agree. The paper uses the unlabelled ones.
    solver : {"auto", "paper"}, default="auto"
        "auto" proves its optimum. "paper" is the published algorithm, which may stop short.
    rho : float, default=0.5
        The coupling constant of the published algorithm; "auto" ignores it.

    Attributes
    ----------
    alpha_, beta_, gamma_ : float
        The values used.
    shared_coef_, outlier_coef_ : arrays of shape (T, d)
        Wᵀ / V and Hᵀ / V, which sum to `coef_`. Covariates count as shared.
    shared_features_ : boolean array of shape (d,)
        The features that are not zero in `shared_coef_`.
    outliers_ : boolean array of shape (T, V)
        The pairs of a task and a view whose `outlier_coef_` is over a tenth as long as the task's
        `coef_`, and over a third as long as its longest pair's. Each coefficient counts times its
        feature's standard deviation.

    References
    ----------
    Sun, Nguyen and Mamitsuka (2019). Fast and robust multi-view multi-task learning via group
    sparsity. IJCAI.
    """


@documented(like=AGILERegressor)
@dataclass(kw_only=True, eq=False, repr=False)
class AGILEClassifier(TaskClassifier, _AGILE):
    """Classifiers that share features across tasks and views, and tolerate outliers of both.

    It minimises `AGILERegressor`'s objective, with the classes coded as −1 and +1. Where `fit`
    chooses a strength, it also calibrates the scores, which gives `predict_proba`.
    """
