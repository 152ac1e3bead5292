"""CSL-MVMT: views that agree, each with a subspace that the tasks share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from polytask._estimators.docstrings import documented
from polytask._estimators.kinds import TaskClassifier, TaskRegressor
from polytask._estimators.protocol import Multiples, Prepared, Strengths
from polytask._estimators.published.agreement import ByView
from polytask._estimators.published.coregularized import CoregularizedEstimator
from polytask._estimators.subspace import component_count
from polytask._numerics.loop import Result
from polytask._parameters import check_count, check_number
from polytask._penalized.splitting import minimize
from polytask._state import stored
from polytask.penalties._subspace import SharedSubspace


@stored("alpha_", "beta_", "gamma_", "n_components_")
@dataclass(kw_only=True, eq=False, repr=False)
class _CSLMVMT(CoregularizedEstimator):
    alpha: float | None = None
    n_components: int | None = None

    _GRID: ClassVar[Mapping[str, Sequence[float]]] = {
        "gamma": (100.0, 10.0, 0.3, 0.003),
        "alpha": (10.0, 0.3),
        "beta": (1e4, 1e3, 100.0, 10.0, 1.0, 0.1, 0.003),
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
        term = prepared.work.term(strengths["gamma"])
        return minimize(
            term, ByView(subspace, prepared.work.views), self._settings(prepared.rough), state
        )


@documented()
@dataclass(kw_only=True, eq=False, repr=False)
class CSLMVMTClassifier(TaskClassifier, _CSLMVMT):
    """coMVL's agreeing views, with cASO's shared subspace in each view.

    Minimises, over each view's weights W^v (d_v x T) and intercepts, with labels ±1::

        Σ_t Σ_v ‖y_t − b_t^v − X_t^v w_t^v‖² / 2n_t
        + gamma Σ_t Σ_{v<v'} ‖U_t^v w_t^v − U_t^v' w_t^v'‖² / 2m_t  +  Σ_v Ω(W^v)

    where Ω is the penalty of `CASOClassifier`. Task t has n_t labelled rows X_t and m_t
    `agreement_rows` U_t, and a superscript picks one of the V views' features. `coef_` is Wᵀ / V,
    the mean of the views.

    Parameters
    ----------
    alpha : float >= 0, optional
        The cost of leaving a view's shared subspace; 0 gives coMVL. None lets `fit` choose it.
    beta : float > 0, optional
        The ridge penalty on all weights. None lets `fit` choose it.
    gamma : float >= 0, optional
        The cost of disagreement between views. None lets `fit` choose it.
    n_components : int, optional
        The dimension of each subspace. By default it is set from the number of tasks.
    agreement_rows : {"all", "unlabeled"}, default="all"
        The rows of a task on which the views should agree.

    Attributes
    ----------
    alpha_, beta_, gamma_, n_components_ : float and int
        The values used.
    """


@documented(like=CSLMVMTClassifier)
@dataclass(kw_only=True, eq=False, repr=False)
class CSLMVMTRegressor(TaskRegressor, _CSLMVMT):
    """coMVL's agreeing regressions, with cASO's shared subspace in each view.

    The objective is that of `CSLMVMTClassifier`, with numbers for labels.
    """
