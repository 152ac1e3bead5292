"""Multilinear factorisation machines (Lu et al., WSDM 2017): interactions between views."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.base import is_classifier

from polytask._data.training import TrainingData
from polytask._estimators.docstrings import documented
from polytask._estimators.kinds import TaskClassifier, TaskRegressor
from polytask._estimators.options import SiteOptions
from polytask._estimators.penalized import ridge_anchor
from polytask._estimators.predictor import own_task_products
from polytask._estimators.protocol import Multiples, Prepared, Strengths
from polytask._estimators.published.factorization import FactorizationData, factorize
from polytask._numerics.loop import Result
from polytask._numerics.losses import LOSSES
from polytask._parameters import check_choice, check_count, check_number
from polytask._state import stored
from polytask._typing import Array, Matrix


@stored(
    "alpha_",
    "gamma_",
    "linear_coef_",
    "task_factors_",
    "view_factors_",
    optional=("coef_", "selected_features_"),
)
@dataclass(kw_only=True, eq=False, repr=False)
class _MFM(SiteOptions):
    rank: int = 20
    alpha: float | None = None
    gamma: float | None = None
    penalty: str = "l2"
    loss: str = "squared"
    views: Any = None
    random_state: Any = 0

    _NEEDS_ROWS: ClassVar[bool] = True
    _GRID: ClassVar[Mapping[str, Sequence[float]]] = {
        "alpha": (100.0, 10.0, 3.0, 1.0, 0.3),
        "gamma": (1e4, 1e3, 100.0, 10.0, 1.0, 0.1, 0.01),
    }

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_count("rank", self.rank)
        check_number("alpha", self.alpha, optional=True)
        check_number("gamma", self.gamma, optional=True)
        check_choice("penalty", self.penalty, ["l2", "l21"])
        check_choice(
            "loss", self.loss, ["logistic", "squared"] if is_classifier(self) else ["squared"]
        )

    def _precompute(self, data: TrainingData) -> FactorizationData:
        views, loss = list(data.views.values()), LOSSES[self.loss]
        rows = data.problem.require_rows().labeled
        return FactorizationData(rows, data.shifts, views, self.rank, loss, self.penalty == "l21")

    def _strengths(self, prepared: Prepared, multiples: Multiples) -> Strengths:
        problem, features = prepared.data.problem, prepared.unpooled.work
        # Each of the V + 1 factors of a product as large as the scores has about the squared
        # length exp(mean of logs).
        logs = np.log([features.score_square, *np.reciprocal(features.mean_squares)])
        alpha = 2 * features.score_square / np.exp(logs.mean()) / problem.task_rows.mean()
        gamma = ridge_anchor(problem)
        if self.penalty == "l21":
            gamma = 0.02 * np.linalg.norm(features.null[1].slope, axis=0).max() or 1.0
        return {
            "alpha": self._strength("alpha", alpha, multiples),
            "gamma": self._strength("gamma", gamma, multiples),
        }

    def _solve(self, prepared: Prepared, strengths: Strengths, state: Any) -> Result:
        return factorize(prepared.work, **strengths, settings=self._settings(prepared.rough))

    def _describe(self, data: TrainingData, strengths: Strengths, result: Result) -> None:
        solution = result.solution
        self.linear_coef_ = data.user_coef(solution.coef)
        self.intercept_ = data.user_intercept(solution.coef, solution.intercept)
        self.intercept_ = self.intercept_ + self._constant_scores(data)
        self.task_factors_ = data.for_all_tasks(
            solution.extras["tasks"] * data.target_scale[:, None]
        )
        self.view_factors_ = [
            solution.extras[str(number)] / np.r_[1.0, data.scale[positions]][:, None]
            for number, positions in enumerate(data.views.values())
        ]

    @property
    def _slopes(self) -> Array:
        return self.linear_coef_

    def _task_scores(self, features: Matrix, tasks: Array | None) -> Array:
        products = np.ones((features.shape[0], self.task_factors_.shape[1]))
        for positions, factors in zip(self.views_.values(), self.view_factors_, strict=True):
            products *= factors[0] + features[:, positions] @ factors[1:]
        if tasks is None:
            linear = features @ self.linear_coef_.T + self.intercept_
            return linear + products @ self.task_factors_.T
        parts = self.linear_coef_, self.intercept_, self.task_factors_
        coef, intercept, factors = map(self._with_site_means, parts)
        linear = own_task_products(features, coef, tasks) + intercept[tasks]
        return (linear + own_task_products(products, factors, tasks))[:, None]


@documented()
@dataclass(kw_only=True, eq=False, repr=False)
class MFMClassifier(TaskClassifier, _MFM):
    """Linear classifiers plus low-rank products of the views, which the tasks share.

    With z^v = [1; x^v], the score is f_t(x) = b_t + xᵀu_t + Σ_r Φ_tr Π_v z^vᵀΘ^v_r. Minimises::

        Σ_t mean_i loss(f_t(x_i), y_it) + alpha (‖Φ‖² + Σ_v ‖Θ^v‖²) + gamma Ω₂(U)

    The problem is not convex and the model is not linear: there is no `dual_gap_` and no `coef_`.

    Parameters
    ----------
    rank : int, default=20
        The number of products.
    alpha, gamma : float > 0, optional
        The penalties on the factors and on the linear part; None lets `fit` choose.
    penalty : {"l2", "l21"}, default="l2"
        Ω₂: the sum of squares, or the sum over features of their norm across tasks.
    loss : {"logistic", "squared"}, default="logistic"
        The loss of each row.
    random_state : int, RandomState or None, default=0
        Draws the starting factors, and so chooses among stationary points.

    Attributes
    ----------
    linear_coef_, intercept_ : arrays of shape (T, d) and (T,)
        Uᵀ and b, for T tasks and d features.
    task_factors_ : array of shape (T, rank)
        Φ.
    view_factors_ : list of arrays of shape (1 + d_v, rank)
        Each Θ^v, in the order of `views_`. The first row multiplies the constant.
    """

    loss: str = "logistic"

    # As a class variable it is no parameter. A component that an earlier fit drove to zero could
    # never come back, so a warm start would not give the cold result.
    warm_start: ClassVar[bool] = False  # type: ignore[misc]


@documented(like=MFMClassifier)
@dataclass(kw_only=True, eq=False, repr=False)
class MFMRegressor(TaskRegressor, _MFM):
    """Linear regressions plus low-rank products of the views, which the tasks share.

    With z^v = [1; x^v], the score is f_t(x) = b_t + xᵀu_t + Σ_r Φ_tr Π_v z^vᵀΘ^v_r. Minimises::

        Σ_t mean_i ½(y_it − f_t(x_i))² + alpha (‖Φ‖² + Σ_v ‖Θ^v‖²) + gamma Ω₂(U)

    The problem is not convex and the model is not linear: there is no `dual_gap_` and no `coef_`.

    Parameters
    ----------
    loss : {"squared"}, default="squared"
        The loss of each row.
    """

    warm_start: ClassVar[bool] = False  # type: ignore[misc]
