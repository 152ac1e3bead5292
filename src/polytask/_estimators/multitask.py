"""A loss on each task, plus one of the penalties of `polytask.penalties`."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from polytask import penalties
from polytask._data.training import TrainingData
from polytask._data.views import resolve_views
from polytask._errors import InputError
from polytask._estimators.docstrings import documented
from polytask._estimators.kinds import TaskClassifier, TaskRegressor
from polytask._estimators.options import MeanLossOptions
from polytask._estimators.outliers import outliers
from polytask._estimators.penalized import PenalizedEstimator, covariates_of, penalized_anchor
from polytask._estimators.protocol import Multiples, Prepared, Strengths
from polytask._numerics.loop import Result
from polytask._penalized.choice import minimize
from polytask._state import stored
from polytask._typing import Array
from polytask.penalties._base import Context, Penalty
from polytask.penalties._elastic import Elastic
from polytask.penalties._function import as_function
from polytask.penalties._two_parts import TwoNorms

_PREFIX = "penalty__"


@stored(
    optional=(
        *("alpha_", "beta_", "gamma_"),
        *("shared_coef_", "outlier_coef_", "shared_features_", "outliers_"),
    )
)
@dataclass(kw_only=True, eq=False, repr=False)
class _MultiTask(MeanLossOptions, PenalizedEstimator):
    penalty: Penalty | None = None

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Those of the penalty, such as `penalty__alpha`, work with None too."""
        if params.get("penalty", self.penalty) is None and any(_PREFIX in key for key in params):
            params["penalty"] = penalties.L21()
        return super().set_params(**params)

    @property
    def _penalty(self) -> Penalty:
        if self.penalty is None:
            return penalties.L21()
        if not isinstance(self.penalty, Penalty):
            raise InputError(
                "penalty must be None or an object from polytask.penalties, such as L21() or "
                f"TraceNorm(alpha=0.1), or of a subclass of Penalty; got {self.penalty!r}."
            )
        return self.penalty

    def _check_parameters(self) -> None:
        super()._check_parameters()
        self._penalty.check()

    def _drops_features(self) -> bool:
        penalty = self._penalty
        return isinstance(penalty, Elastic) and penalty.l1_ratio > 0

    def _given_strengths(self) -> dict[str, tuple[Any, Sequence[float]]]:
        penalty = self._penalty
        return {
            _PREFIX + name: (getattr(penalty, name), axis) for name, axis in penalty.grid().items()
        }

    def _strengths(self, prepared: Prepared, multiples: Multiples) -> Strengths:
        context = _context(prepared, for_defaults=bool(self._grid()))
        strengths = self._penalty.strengths(context, _unprefixed(multiples))
        return {_PREFIX + name: value for name, value in strengths.items()}

    def _solve(self, prepared: Prepared, strengths: Strengths, state: Any) -> Result:
        given = copy(self._penalty).set_params(**_unprefixed(strengths))
        penalty = as_function(given.bind(_context(prepared)))
        result = minimize(prepared.work, penalty, self._settings(prepared.rough), state)
        if not isinstance(penalty, TwoNorms):
            return result
        solution = result.solution
        parts = penalty.split(solution.extras.get("parts", solution.coef))
        return replace(
            result, solution=replace(solution, extras=solution.extras | {"parts": parts})
        )

    def _describe(self, data: TrainingData, strengths: Strengths, result: Result) -> None:
        super()._describe(data, strengths, result)
        if "parts" in result.solution.extras:
            extras, covariates = result.solution.extras, covariates_of(data)
            shared, outlier = extras["parts"]
            self.shared_coef_ = data.user_coef(covariates.join(shared, extras.get("covariates", 0)))
            self.outlier_coef_ = data.user_coef(covariates.join(outlier))
            self.shared_features_ = self.shared_coef_.any(axis=0)
            self.outliers_ = outliers(data, self.coef_, self.outlier_coef_, [covariates.others])


def _context(prepared: Prepared, for_defaults: bool = False) -> Context:
    source = prepared.unpooled if for_defaults else prepared
    data = source.data
    others = covariates_of(data).others

    def feature_groups(parameter: str, groups: Any) -> dict[Any, Array]:
        if not data.solved.any():  # The stand-in has no covariates, and needs no groups.
            return {0: np.arange(len(others))}
        found = resolve_views(groups, data.schema.columns, parameter, optional=data.covariates)
        position = np.full(len(data.scale), -1)
        position[others] = np.arange(len(others))
        kept = {name: position[at][position[at] >= 0] for name, at in found.items()}
        return {name: at for name, at in kept.items() if len(at)} or {0: np.arange(1)}

    slope = source.work.null[1].slope
    return Context(
        slope,
        lambda: 2 * penalized_anchor(prepared),
        data.tasks,
        data.solved,
        feature_groups,
        data.schema.sites,
    )


def _unprefixed(values: Multiples) -> dict[str, float]:
    return {name.removeprefix(_PREFIX): value for name, value in values.items()}


@documented()
@dataclass(kw_only=True, eq=False, repr=False)
class MultiTaskClassifier(TaskClassifier, _MultiTask):
    """Linear classifiers tied by a penalty, fitted to a proven optimum.

    Task t scores a row x by x · u_t + b_t, and the u_t are the columns of U (d features x T tasks;
    `coef_` is its transpose). The fit minimises, over U and the intercepts b::

        Σ_t mean_i loss(x_i · u_t + b_t, y_it) + penalty(U)

    Parameters
    ----------
    penalty : polytask.penalties.Penalty, optional
        What the tasks share. None is `L21()`, under which all use the same few features. The
        penalty's strengths, the numbers that multiply its terms, are reached as `penalty__alpha`
        and so on. `fit` chooses those left at None by held-out error.
    loss : {"hinge", "squared_hinge", "logistic", "squared"}, default="logistic"
        For a score f and a label y of ±1: max(0, 1 − yf), its square, log(1 + exp(−yf)) or
        ½(y − f)². Only "squared" can be fitted from a `Summary` or on Dask.

    Attributes
    ----------
    alpha_, beta_, gamma_ : float
        The values used, for the strengths that the penalty has.
    shared_coef_, outlier_coef_ : arrays of shape (T, d)
        With `RobustFeatures`, `RobustLowRank` or `Dirty`: the two parts, which sum to `coef_`.
    shared_features_, outliers_ : boolean arrays of shape (d,) and (T, 1)
        With those penalties: the shared part's features, and the tasks whose outlying part is over
        a tenth of the whole, measured as in `AGILERegressor`.
    dual_gap_ : float
        The duality gap: `objective_` is proven to be at most this far above the minimum.
    pool_intercepts_ : float
        The weight of the extra row that `pool_intercepts` gave each task, or 0.
    """

    loss: str = "logistic"


@documented(like=MultiTaskClassifier)
@dataclass(kw_only=True, eq=False, repr=False)
class MultiTaskRegressor(TaskRegressor, _MultiTask):
    """Linear regressions tied by a penalty, fitted to a proven optimum.

    Task t scores a row x by x · u_t + b_t, and the u_t are the columns of U (d features x T tasks;
    `coef_` is its transpose). The fit minimises, over U and the intercepts b::

        Σ_t mean_i loss(x_i · u_t + b_t, y_it) + penalty(U)

    Parameters
    ----------
    loss : {"squared"}, default="squared"
        Half the squared error, ½(y − f)².
    """
