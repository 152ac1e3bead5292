"""coMVL: co-regularised least squares, task by task (after Sindhwani, Niyogi and Belkin, 2005)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from polytask._estimators.docstrings import documented
from polytask._estimators.kinds import TaskClassifier, TaskRegressor
from polytask._estimators.protocol import Prepared, Strengths
from polytask._estimators.published.agreement import minimize_with_ridge
from polytask._estimators.published.coregularized import CoregularizedEstimator
from polytask._numerics.loop import Result
from polytask._state import stored


@stored("beta_", "gamma_")
@dataclass(kw_only=True, eq=False, repr=False)
class _CoMVL(CoregularizedEstimator):
    _GRID: ClassVar[Mapping[str, Sequence[float]]] = {
        "gamma": (100.0, 10.0, 1.0, 0.1, 0.001),
        "beta": (1e4, 1e3, 100.0, 30.0, 10.0, 3.0, 1.0, 0.1, 0.003),
    }

    def _solve(self, prepared: Prepared, strengths: Strengths, state: Any) -> Result:
        term = prepared.work.term(strengths["gamma"])
        return minimize_with_ridge(term, strengths["beta"], self._settings(prepared.rough), state)


@documented()
@dataclass(kw_only=True, eq=False, repr=False)
class CoMVLClassifier(TaskClassifier, _CoMVL):
    """One least-squares classifier a view, asked to agree; the model is their mean.

    Minimises, over each view's weights w_t^v and intercept b_t^v, with labels ±1::

        Σ_t Σ_v ‖y_t − b_t^v − X_t^v w_t^v‖² / 2n_t
        + gamma Σ_t Σ_{v<v'} ‖U_t^v w_t^v − U_t^v' w_t^v'‖² / 2m_t  +  beta ‖W‖²

    Task t has n_t labelled rows X_t and m_t `agreement_rows` U_t, and a superscript picks one of
    the V views' features. `coef_` is Wᵀ / V. Tasks share nothing.

    Parameters
    ----------
    beta : float > 0, optional
        The ridge penalty on all weights. None lets `fit` choose it.
    gamma : float >= 0, optional
        The cost of disagreement between views. None lets `fit` choose it.
    agreement_rows : {"all", "unlabeled"}, default="all"
        The rows of a task on which the views should agree.

    Attributes
    ----------
    beta_, gamma_ : float
        The values used.
    """


@documented(like=CoMVLClassifier)
@dataclass(kw_only=True, eq=False, repr=False)
class CoMVLRegressor(TaskRegressor, _CoMVL):
    """One ridge regression a view, asked to agree; the model is their mean.

    The objective is that of `CoMVLClassifier`, with numbers for labels.
    """
