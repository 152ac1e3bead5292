"""cASO: a shared subspace, learnt by a convex problem (Chen, Tang, Liu and Ye, ICML 2009)."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone, is_classifier

from polytask._data.training import TrainingData
from polytask._estimators.base import Multiples, Prepared, Strengths
from polytask._estimators.kinds import TaskClassifier, TaskRegressor
from polytask._estimators.subspace import SubspaceEstimator, component_count, ridge_anchor
from polytask._numerics.spectrum import Spectrum
from polytask._numerics.threads import blas_threads
from polytask._parameters import check_number
from polytask._solvers.loop import Result
from polytask._solvers.splitting import minimize
from polytask._state import stored
from polytask.penalties._subspace import FixedSubspace, SharedSubspace, direction_costs


@stored("singular_values_", "structure_weights_", "tight_", "nonconvex_objective_", basis="_basis")
@dataclass(kw_only=True, eq=False, repr=False)
class _CASO(SubspaceEstimator):
    _GRID: ClassVar[Mapping[str, Sequence[float]]] = {
        "n_components": (0.1, 0.45, 1.0),
        "alpha": (10.0, 0.3),
        "beta": (30.0, 10.0, 3.0, 1.0, 0.3, 0.05),
    }

    def adapt(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A new model of only the tasks in X and y, learnt with this model's structure.

        It minimises L + c · tr Uᵀ(ηI + M)⁻¹U with M and any standardisation held fixed, so a few
        rows a task can be enough. X has the columns that `fit` saw. This model is not changed.
        """
        self._read_new(X)
        self._check_parameters()
        child = clone(self)
        if is_classifier(self) and isinstance(child.threshold, Mapping):
            child.threshold = 0.0  # Those thresholds are the old tasks'.
        strengths = {name: getattr(self, f"{name}_") for name in self._GRID}
        weights = self.structure_weights_[: len(self._basis)]
        costs = direction_costs(self.alpha_, self.beta_, weights)
        penalty = FixedSubspace(self._basis, costs, self.alpha_ + self.beta_)
        with blas_threads(self._threads):
            data = child._read(X, y, sample_weight, scale=self._scale)
            result = minimize(child._prepare(data).work, penalty, child._settings())
        child._store(data, strengths, result)  # Its own spectrum then gives way to the parent's.

        for name in ("components_", "singular_values_", "structure_weights_", "tight_", "_basis"):
            setattr(child, name, getattr(self, name))
        costs = np.full(len(self.components_), self.beta_)
        nonconvex = FixedSubspace(self.components_, costs, self.alpha_ + self.beta_)
        child.nonconvex_objective_ = (
            _loss(result) + nonconvex.terms(result.solution.coef)["penalty"]
        )
        child._warn(data, result)
        return child

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("beta", self.beta, optional=True)

    def _strengths(self, prepared: Prepared, multiples: Multiples) -> Strengths:
        problem = prepared.data.problem
        n_components = component_count(self.n_components, problem.shape, multiples)
        beta = self._strength("beta", ridge_anchor(problem), multiples)
        # The more tasks share a direction, the more the subspace can be trusted.
        alpha = self._strength(
            "alpha", beta * math.sqrt(problem.shape[0] / n_components), multiples
        )
        return {"alpha": alpha, "beta": beta, "n_components": n_components}

    def _solve(self, prepared: Prepared, strengths: Strengths, state: Any) -> Result:
        return minimize(prepared.work, SharedSubspace(**strengths), self._settings(), state)

    def _describe(self, data: TrainingData, strengths: Strengths, result: Result) -> None:
        super()._describe(data, strengths, result)
        spectrum = Spectrum(result.solution.coef)
        # `adapt` may have fewer tasks than components.
        n_components = min(strengths["n_components"], len(spectrum.values))
        penalty = SharedSubspace(strengths["alpha"], strengths["beta"], n_components)
        self.singular_values_ = values = spectrum.precise_values()
        self.structure_weights_ = penalty.structure_weights(values)
        self.tight_ = penalty.is_tight(values)
        self.nonconvex_objective_ = _loss(result) + penalty.nonconvex_value_at(values)
        # M's eigenvectors, of which the components are the first.
        self._basis = spectrum.row_space(
            max(int(np.count_nonzero(self.structure_weights_)), n_components)
        )
        self._describe_subspace(data, self._basis[: penalty.n_components])


def _loss(result: Result) -> float:
    return float(result.history["loss"][-1])


@dataclass(kw_only=True, eq=False, repr=False)
class CASOClassifier(TaskClassifier, _CASO):
    """Classifiers that share a subspace, fitted to a certified optimum.

    Minimises, with η = beta / alpha and c = beta (1 + η)::

        Σ_t mean_i loss(x_iᵀu_t + b_t, y_it) + c · tr Uᵀ(ηI + M)⁻¹U

    over the coefficients U (d x T), the intercepts b, and 0 ⪯ M ⪯ I with tr M = n_components.

    Parameters
    ----------
    alpha : float >= 0, optional
        The cost of leaving the shared subspace; 0 gives independent fits.
    beta : float > 0, optional
        The ridge on all coefficients.
    n_components : int, optional
        The dimension of the subspace. Strengths left at None are set from the data.
    loss : {"hinge", "squared_hinge", "logistic", "squared"}, default="hinge"

    Attributes
    ----------
    components_ : array of shape (n_components_, d)
        An orthonormal basis of the subspace; with `standardize`, of the scaled features.
    singular_values_, structure_weights_ : arrays of shape (min(T, d),)
        U's singular values and M's eigenvalues.
    tight_ : bool
        Whether the model also minimises the non-convex iASO objective.
    nonconvex_objective_ : float
        That objective at this model.

    Notes
    -----
    docs/estimators.md lists the parameters and attributes that all models share.
    """

    loss: str = "hinge"


@dataclass(kw_only=True, eq=False, repr=False)
class CASORegressor(TaskRegressor, _CASO):
    """Regressions that share a subspace, fitted to a certified optimum.

    Minimises, with η = beta / alpha and c = beta (1 + η)::

        Σ_t mean_i ½(y_it − x_iᵀu_t − b_t)² + c · tr Uᵀ(ηI + M)⁻¹U

    over the coefficients U (d x T), the intercepts b, and 0 ⪯ M ⪯ I with tr M = n_components.
    The parameters and attributes are those of `CASOClassifier`, with `loss="squared"`.
    """
