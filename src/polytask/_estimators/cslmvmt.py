"""CSL-MVMT: views that agree, each with a subspace that the tasks share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from polytask._estimators.base import Multiples, Prepared, Strengths
from polytask._estimators.coregularized import CoregularizedEstimator
from polytask._estimators.kinds import TaskClassifier, TaskRegressor
from polytask._estimators.subspace import component_count
from polytask._parameters import check_count, check_number
from polytask._solvers.coregularized import ByView
from polytask._solvers.loop import Result
from polytask._solvers.splitting import minimize
from polytask._state import stored
from polytask.penalties._subspace import SharedSubspace


@stored("alpha_", "beta_", "gamma_", "n_components_")
@dataclass(kw_only=True, eq=False, repr=False)
class _CSLMVMT(CoregularizedEstimator):
    alpha: float | None = None
    n_components: int | None = None

    _GRID: ClassVar[Mapping[str, Sequence[float]]] = {
        "gamma": (100.0, 10.0, 0.3),
        "alpha": (10.0, 0.3),
        "beta": (1e3, 100.0, 10.0, 1.0, 0.1),
    }

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("alpha", self.alpha, zero=True, optional=True)
        check_count("n_components", self.n_components, optional=True)

    def _strengths(self, prepared: Prepared, multiples: Multiples) -> Strengths:
        strengths = super()._strengths(prepared, multiples)
        n_tasks = prepared.data.problem.shape[0]
        widest = max(map(len, prepared.data.views.values()))
        n_components = component_count(self.n_components, (n_tasks, widest), multiples)
        default = strengths["beta"] * (n_tasks / n_components) ** 0.5
        alpha = self._strength("alpha", default, multiples)
        return {**strengths, "alpha": alpha, "n_components": n_components}

    def _solve(self, prepared: Prepared, strengths: Strengths, state: Any) -> Result:
        subspace = SharedSubspace(strengths["alpha"], strengths["beta"], strengths["n_components"])
        quadratic = prepared.work.quadratic(strengths["gamma"])
        return minimize(quadratic, ByView(subspace, prepared.work.views), self._settings(), state)


@dataclass(kw_only=True, eq=False, repr=False)
class CSLMVMTClassifier(TaskClassifier, _CSLMVMT):
    """coMVL's agreeing views, with cASO's shared subspace in each view.

    Minimises, over each view's weights W^v (d_v x T) and intercepts, with labels ±1::

        Σ_t Σ_v ‖y_t − b_t^v − X_t^v w_t^v‖² / 2n_t
        + gamma Σ_t Σ_{v<v'} ‖U_t^v w_t^v − U_t^v' w_t^v'‖² / 2m_t  +  Σ_v Ω(W^v)

    where Ω is the penalty of `CASOClassifier`. `coef_` is Wᵀ / V, the mean of the views.

    Parameters
    ----------
    alpha : float >= 0, optional
        The cost of leaving a view's shared subspace; 0 gives coMVL.
    beta : float > 0, optional
        The ridge on all weights.
    gamma : float >= 0, optional
        The cost of disagreement.
    n_components : int, optional
        The dimension of each subspace. Strengths left at None are set from the data.
    views : list of widths, dict from name to columns, or "prefix", optional
    agreement_rows : {"all", "unlabeled"}, default="all"
        Which of a task's rows are the m_t rows of U_t.

    Notes
    -----
    docs/estimators.md lists the parameters and attributes that all models share.
    """


@dataclass(kw_only=True, eq=False, repr=False)
class CSLMVMTRegressor(TaskRegressor, _CSLMVMT):
    """coMVL's agreeing regressions, with cASO's shared subspace in each view.

    The objective and parameters are those of `CSLMVMTClassifier`, with numbers for labels.
    """
