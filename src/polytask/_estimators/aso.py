"""ASO (Ando and Zhang, 2005) and iASO (Chen, Tang, Liu and Ye, 2009): a non-convex subspace."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from polytask._data.training import TrainingData
from polytask._estimators.kinds import TaskClassifier, TaskRegressor
from polytask._estimators.penalized import ridge_anchor
from polytask._estimators.protocol import Multiples, Prepared, Strengths
from polytask._estimators.subspace import SubspaceEstimator, component_count
from polytask._numerics.spectrum import Spectrum
from polytask._parameters import check_number
from polytask._solvers.alternation import alternate
from polytask._solvers.loop import Result
from polytask.penalties._subspace import SharedSubspace


@dataclass(kw_only=True, eq=False, repr=False)
class _ASO(SubspaceEstimator):
    beta: float | None = 0.0

    _GRID: ClassVar[Mapping[str, Sequence[float]]] = {
        "n_components": (0.4, 1.0),
        "alpha": (100.0, 10.0, 1.0, 0.1),
        "beta": (100.0, 10.0, 1.0, 0.1),
    }

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("beta", self.beta, zero=True, optional=True)
        if self.alpha == 0 and self.beta == 0:
            raise ValueError("alpha and beta are both 0, which leaves no penalty; raise either.")

    def _strengths(self, prepared: Prepared, multiples: Multiples) -> Strengths:
        problem = prepared.data.problem
        n_components = component_count(self.n_components, problem.shape, multiples)
        anchor = ridge_anchor(problem)
        beta = self._strength("beta", anchor, multiples)
        default = (beta or anchor) * (problem.shape[0] / n_components) ** 0.5
        alpha = self._strength("alpha", default, multiples)
        return {"alpha": alpha, "beta": beta, "n_components": n_components}

    def _solve(self, prepared: Prepared, strengths: Strengths, state: Any) -> Result:
        damping = min(strengths["alpha"], ridge_anchor(prepared.data.problem))
        if prepared.work.is_exact:  # Exact loss steps can afford long strides.
            damping /= 100
        return alternate(
            prepared.work, SharedSubspace(**strengths), damping, self._settings(), state
        )

    def _describe(self, data: TrainingData, strengths: Strengths, result: Result) -> None:
        super()._describe(data, strengths, result)
        spectrum = Spectrum(result.solution.coef)
        self._describe_subspace(data, spectrum.row_space(strengths["n_components"]))


@dataclass(kw_only=True, eq=False, repr=False)
class ASOClassifier(TaskClassifier, _ASO):
    """Classifiers that share a subspace, fitted to a stationary point by alternation.

    Minimises, over the coefficients U (d x T), the intercepts b and orthonormal rows Θ (h x d)::

        Σ_t mean_i loss(x_iᵀu_t + b_t, y_it) + alpha ‖U − ΘᵀΘU‖² + beta ‖U‖²

    The problem is not convex, so there is no `dual_gap_`. `CASOClassifier` is its relaxation.

    Parameters
    ----------
    alpha : float >= 0, optional
        The cost of leaving the shared subspace.
    beta : float >= 0 or None, default=0.0
        The ridge on all coefficients: 0 is Ando and Zhang's ASO, and above 0 it is iASO.
    n_components : int, optional
        h, the dimension of the subspace. Strengths that are None are set from the data.
    loss : {"hinge", "squared_hinge", "logistic", "squared"}, default="hinge"

    Attributes
    ----------
    components_ : array of shape (n_components_, d)
        Θ; with `standardize`, in the scaled features.

    Notes
    -----
    docs/estimators.md lists the parameters and attributes that all models share.
    """

    loss: str = "hinge"


@dataclass(kw_only=True, eq=False, repr=False)
class ASORegressor(TaskRegressor, _ASO):
    """Regressions that share a subspace, fitted to a stationary point by alternation.

    The objective, parameters and attributes are those of `ASOClassifier`, with `loss="squared"`.
    """
