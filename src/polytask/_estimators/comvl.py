"""coMVL: co-regularised least squares, task by task (after Sindhwani, Niyogi and Belkin, 2005)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from polytask._estimators.base import Prepared, Strengths
from polytask._estimators.coregularized import CoregularizedEstimator
from polytask._estimators.kinds import TaskClassifier, TaskRegressor
from polytask._solvers.coregularized import RidgeSolve
from polytask._solvers.loop import Result, run
from polytask._state import stored


@stored("beta_", "gamma_")
@dataclass(kw_only=True, eq=False, repr=False)
class _CoMVL(CoregularizedEstimator):
    _GRID: ClassVar[Mapping[str, Sequence[float]]] = {
        "gamma": (100.0, 10.0, 1.0, 0.1),
        "beta": (1e4, 1e3, 100.0, 30.0, 10.0, 3.0, 1.0, 0.1),
    }

    def _solve(self, prepared: Prepared, strengths: Strengths, state: Any) -> Result:
        solver = RidgeSolve(prepared.work.quadratic(strengths["gamma"]), strengths["beta"], state)
        return run(solver, self._settings(), trace=True)  # A step costs far more than a check.


@dataclass(kw_only=True, eq=False, repr=False)
class CoMVLClassifier(TaskClassifier, _CoMVL):
    """One least-squares classifier a view, asked to agree; the model is their mean.

    Minimises, over each view's weights w_t^v and intercept b_t^v, with labels ±1::

        Σ_t Σ_v ‖y_t − b_t^v − X_t^v w_t^v‖² / 2n_t
        + gamma Σ_t Σ_{v<v'} ‖U_t^v w_t^v − U_t^v' w_t^v'‖² / 2m_t  +  beta ‖W‖²

    `coef_` is Wᵀ / V. Tasks share nothing.

    Parameters
    ----------
    beta : float > 0, optional
        The ridge on all weights.
    gamma : float >= 0, optional
        The cost of disagreement. Strengths left at None are set from the data.
    views : list of widths, dict from name to columns, or "prefix", optional
    agreement_rows : {"all", "unlabeled"}, default="all"
        Which of a task's rows are the m_t rows of U_t.

    Notes
    -----
    docs/estimators.md lists the parameters and attributes that all models share.
    """


@dataclass(kw_only=True, eq=False, repr=False)
class CoMVLRegressor(TaskRegressor, _CoMVL):
    """One ridge regression a view, asked to agree; the model is their mean.

    The objective and parameters are those of `CoMVLClassifier`, with numbers for labels.
    """
