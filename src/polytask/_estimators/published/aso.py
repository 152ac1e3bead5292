"""ASO (Ando and Zhang, 2005) and iASO (Chen, Tang, Liu and Ye, 2009): a non-convex subspace."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from polytask._data.training import TrainingData
from polytask._errors import InputError
from polytask._estimators.docstrings import documented
from polytask._estimators.kinds import TaskClassifier, TaskRegressor
from polytask._estimators.options import SiteOptions
from polytask._estimators.penalized import ridge_anchor
from polytask._estimators.protocol import Multiples, Prepared, Strengths
from polytask._estimators.published.alternation import alternate
from polytask._estimators.subspace import SubspaceEstimator, component_count
from polytask._numerics.loop import Result
from polytask._numerics.spectrum import Spectrum
from polytask._parameters import check_number
from polytask.penalties._subspace import SharedSubspace


@dataclass(kw_only=True, eq=False, repr=False)
class _ASO(SiteOptions, SubspaceEstimator):
    # Without β, classes that can be separated have many minimisers.
    _MERGES_REPEATS: ClassVar[bool] = True
    _GRID: ClassVar[Mapping[str, Sequence[float]]] = {
        "n_components": (0.4, 1.0),
        "alpha": (1e4, 1e3, 100.0, 10.0, 1.0, 0.1, 0.003),
        "beta": (1e4, 1e3, 100.0, 10.0, 1.0, 0.1, 0.01, 1e-4),
    }

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("beta", self.beta, zero=True, optional=True)
        if self.alpha == 0 and self.beta == 0:
            raise InputError("alpha and beta are both 0, which leaves no penalty; raise either.")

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
            prepared.work,
            SharedSubspace(**strengths),
            damping,
            self._settings(prepared.rough),
            state,
        )

    def _describe(self, data: TrainingData, strengths: Strengths, result: Result) -> None:
        super()._describe(data, strengths, result)
        spectrum = Spectrum(result.solution.coef)
        self._describe_subspace(data, spectrum.row_space(strengths["n_components"]))


@documented()
@dataclass(kw_only=True, eq=False, repr=False)
class ASOClassifier(TaskClassifier, _ASO):
    """Classifiers that share a subspace, fitted to a stationary point by alternation.

    Task t scores a row x by x · u_t + b_t, and the u_t are the columns of U (d features x T tasks;
    `coef_` is its transpose). The fit minimises, over U, the intercepts b, and `n_components`
    orthonormal rows Θ that span the subspace::

        Σ_t mean_i loss(x_i · u_t + b_t, y_it) + alpha ‖U − ΘᵀΘU‖² + beta ‖U‖²

    This is alternating structure optimisation (Ando and Zhang, 2005). It is not convex, so there
    is no `dual_gap_`. `CASOClassifier` is its convex relaxation, and usually the better choice.

    Parameters
    ----------
    alpha : float >= 0, optional
        The cost of leaving the subspace. None lets `fit` choose it.
    beta : float >= 0, optional
        The ridge penalty on all coefficients: 0 is Ando and Zhang's model, and above 0 it is the
        iASO of Chen, Tang, Liu and Ye (2009). None lets `fit` choose it.
    n_components : int, optional
        The dimension of the subspace. None lets `fit` choose it, up to √min(T, d).
    loss : {"hinge", "squared_hinge", "logistic", "squared"}, default="hinge"
        For a score f and a label y of ±1: max(0, 1 − yf), its square, log(1 + exp(−yf)) or
        ½(y − f)². Only "squared" can be fitted from a `Summary` or on Dask.

    Attributes
    ----------
    alpha_, beta_, n_components_ : float, float and int
        The values used.
    components_ : array of shape (n_components_, d)
        An orthonormal basis of the subspace, on which `transform` projects. With `standardize`, it
        belongs to the scaled features.
    """

    loss: str = "hinge"


@documented(like=ASOClassifier)
@dataclass(kw_only=True, eq=False, repr=False)
class ASORegressor(TaskRegressor, _ASO):
    """Regressions that share a subspace, fitted to a stationary point by alternation.

    Task t scores a row x by x · u_t + b_t, and the u_t are the columns of U (d features x T tasks;
    `coef_` is its transpose). The fit minimises, over U, the intercepts b, and `n_components`
    orthonormal rows Θ that span the subspace::

        Σ_t mean_i loss(x_i · u_t + b_t, y_it) + alpha ‖U − ΘᵀΘU‖² + beta ‖U‖²

    This is alternating structure optimisation (Ando and Zhang, 2005). It is not convex, so there
    is no `dual_gap_`. `CASORegressor` is its convex relaxation, and usually the better choice.

    Parameters
    ----------
    loss : {"squared"}, default="squared"
        Half the squared error, ½(y − f)².
    """
