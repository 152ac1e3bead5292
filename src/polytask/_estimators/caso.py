"""cASO: a shared subspace, learnt by a convex problem (Chen, Tang, Liu and Ye, ICML 2009)."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, cast

import numpy as np
from sklearn.base import clone, is_classifier

from polytask._data.containers import join_views
from polytask._data.training import TrainingData
from polytask._errors import InputError
from polytask._estimators.docstrings import documented
from polytask._estimators.kinds import TaskClassifier, TaskRegressor
from polytask._estimators.options import MeanLossOptions
from polytask._estimators.penalized import covariates_of, penalized_anchor
from polytask._estimators.protocol import Multiples, Prepared, Strengths
from polytask._estimators.subspace import SubspaceEstimator, component_count
from polytask._numerics.loop import Result
from polytask._numerics.losses import LOSSES
from polytask._numerics.spectrum import Spectrum
from polytask._numerics.task_groups import group_means, per_task
from polytask._numerics.threads import blas_threads, blas_threads_for
from polytask._parameters import check_flag, check_number
from polytask._penalized.choice import data_term, minimize
from polytask._state import stored
from polytask._typing import Array
from polytask.penalties._function import Around, PenaltyFunction
from polytask.penalties._subspace import AboutMean, FixedSubspace, SharedSubspace, direction_costs

# What `adapt` holds fixed, and so hands on.
_STRUCTURE = (
    *("components_", "singular_values_", "structure_weights_", "tight_"),
    *("_basis", "_mean", "_covariate_coef"),
)


@stored(
    *("singular_values_", "structure_weights_", "tight_", "nonconvex_objective_"),
    optional=("mean", "covariate_coef"),
    basis="_basis",
    mean="_mean",
    covariate_coef="_covariate_coef",
)
@dataclass(kw_only=True, eq=False, repr=False)
class _CASO(MeanLossOptions, SubspaceEstimator):
    shared_mean: bool | None = None

    # In the problem's units: with `shared_mean`, and with covariates in the long layout.
    _mean = _covariate_coef = cast(Array | None, None)

    _MAY_ROTATE: ClassVar[bool] = True
    _GRID: ClassVar[Mapping[str, Sequence[float]]] = {
        "alpha": (100.0, 10.0, 0.3),
        "n_components": (0.1, 0.45, 1.0),
        "beta": (1e4, 1e3, 100.0, 30.0, 10.0, 3.0, 1.0, 0.3, 0.05, 0.005, 1e-4),
    }

    def adapt(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A new model of only the tasks in X and y, learnt with this model's structure.

        It minimises the same objective with the subspace and any standardisation fixed, so a few
        rows a task can be enough. Also held fixed are the tasks' mean under `shared_mean`, the
        overall level under `pool_intercepts`, and the coefficients of covariates that are common
        to all tasks. This model is not changed.

        Parameters
        ----------
        X : array, sparse matrix or frame
            With the columns that `fit` saw.
        y : array or frame of shape (n,) or (n, T)
            The new tasks' labels.
        sample_weight : array of shape (n,), optional
            As for `fit`.

        Returns
        -------
        estimator
            A fitted model of the same class.
        """
        X, y, sample_weight = join_views(X, y, sample_weight)
        table = self._read_new(X)
        self._check_parameters()
        child: Self = clone(self)
        if is_classifier(self) and isinstance(child.threshold, Mapping):
            child.threshold = 0.0  # Those thresholds are the old tasks'.
        pooling = getattr(self, "_pooling", None)
        fixed = {"pooling": pooling, "coding": self._coding} if pooling else {}
        if self._schema.is_long and hasattr(self, "_target_scale"):  # The mean is in its units.
            fixed["target_scale"] = self._target_scale[0]
        with blas_threads(self._threads):
            source = child._source(table, y, sample_weight)
            standardize = getattr(self, "standardize_", False)
            data = child._read(source, standardize=standardize, scale=self._scale, **fixed)
            if self._schema.has_pairs or data.schema.has_pairs:
                raise InputError(
                    "With a task column, adapt takes one target of at most two classes."
                )
            with blas_threads_for(self._blas_work(data.problem)):
                child._fit_within(self, data)
        return child

    def _fit_within(self, parent: Self, data: TrainingData) -> None:
        costs = direction_costs(parent.alpha_, parent.beta_, parent.structure_weights_)
        penalty = parent._fixed_penalty(parent._basis, costs[: len(parent._basis)])
        covariates = covariates_of(data)
        if covariates.common:
            covariates = replace(covariates, fixed=parent._covariate_coef)
        if not data.solved.any():  # The stand-in has no covariates, and needs no structure.
            penalty = SharedSubspace(parent.alpha_, parent.beta_, 1)
        term = data_term(data, LOSSES[self.loss], covariates)
        result = minimize(term, penalty, self._settings())
        self._store(data, {name: getattr(parent, f"{name}_") for name in self._GRID}, result)
        for name in _STRUCTURE:
            setattr(self, name, getattr(parent, name))
        if data.schema.is_long and hasattr(parent, "calibration_"):  # It is common to all sites.
            self.calibration_: Any = vars(parent)["calibration_"]
        if data.solved.any():
            shared = self._basis[: len(self.components_)]
            nonconvex = self._fixed_penalty(shared, np.full(len(shared), self.beta_))
            self.nonconvex_objective_ = _loss(result) + nonconvex.value(result.solution.coef)
        self._warn(data, result)

    def _fixed_penalty(self, basis: Array, costs: Array) -> PenaltyFunction:
        penalty = FixedSubspace(basis, costs, self.alpha_ + self.beta_)
        return penalty if self._mean is None else Around(penalty, self._mean)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("beta", self.beta, optional=True)
        if self.shared_mean is not None:
            check_flag("shared_mean", self.shared_mean)

    def _shares_mean(self, data: TrainingData) -> bool:
        return data.schema.is_long if self.shared_mean is None else self.shared_mean

    def _first_multiples(self, data: TrainingData) -> Multiples:
        # Sites mostly agree. If α did not hold them together, β would, and shrink their mean too.
        return {
            "alpha": 10.0 if self._shares_mean(data) else 0.3,
            "beta": 3.0,
            "n_components": 0.45,
        }

    def _strengths(self, prepared: Prepared, multiples: Multiples) -> Strengths:
        n_tasks, n_features = prepared.data.problem.shape
        shape = n_tasks, max(n_features - len(prepared.data.covariates), 1)
        n_components = component_count(self.n_components, shape, multiples)
        anchor = penalized_anchor(prepared) if self.beta is None else math.nan
        beta = self._strength("beta", anchor, multiples)
        # The more tasks share a direction, the more the subspace can be trusted.
        alpha = self._strength("alpha", beta * math.sqrt(n_tasks / n_components), multiples)
        return {"alpha": alpha, "beta": beta, "n_components": n_components}

    def _solve(self, prepared: Prepared, strengths: Strengths, state: Any) -> Result:
        subspace = SharedSubspace(**strengths)
        penalty = (
            AboutMean(subspace, prepared.data.problem.target_of)
            if self._shares_mean(prepared.data)
            else subspace
        )
        return minimize(prepared.work, penalty, self._settings(prepared.rough), state)

    def _describe_scores(self, data: TrainingData, strengths: Strengths, result: Result) -> None:
        super()._describe(data, strengths, result)

    def _describe(self, data: TrainingData, strengths: Strengths, result: Result) -> None:
        super()._describe(data, strengths, result)
        coef, extras = result.solution.coef, result.solution.extras
        target_of = data.problem.target_of
        self._mean = mean = group_means(coef, target_of) if self._shares_mean(data) else None
        self._covariate_coef = extras.get("covariates") if data.problem.is_long else None
        spectrum = Spectrum(coef if mean is None else coef - per_task(mean, target_of))
        # `adapt` may have fewer tasks than components.
        n_components = min(strengths["n_components"], len(spectrum.values))
        penalty = SharedSubspace(strengths["alpha"], strengths["beta"], n_components)
        self.singular_values_ = values = spectrum.precise_values()
        self.structure_weights_ = penalty.structure_weights(values)
        self.tight_ = penalty.is_tight(values)
        self.nonconvex_objective_ = _loss(result) + penalty.nonconvex_value_at(values)
        if mean is not None:
            self.nonconvex_objective_ += penalty.beta * float(np.vdot(mean, mean))
        # M's eigenvectors, of which the components are the first.
        self._basis: Array = spectrum.row_space(
            max(int(np.count_nonzero(self.structure_weights_)), n_components)
        )
        self._describe_subspace(data, self._basis[: penalty.n_components])


def _loss(result: Result) -> float:
    return float(result.history["loss"][-1])


@documented()
@dataclass(kw_only=True, eq=False, repr=False)
class CASOClassifier(TaskClassifier, _CASO):
    """Classifiers that share a subspace, fitted to a proven optimum.

    Task t scores a row x by x · u_t + b_t, and the u_t are the columns of U (d features x T tasks;
    `coef_` is its transpose). Coefficients cost `beta` per squared length inside a subspace that
    is learnt with them, and `alpha + beta` outside it. With η = beta / alpha, the fit minimises::

        Σ_t mean_i loss(x_i · u_t + b_t, y_it) + beta (1 + η) tr Uᵀ(ηI + M)⁻¹U

    over U, the intercepts b, and a d x d matrix M that stands for the subspace: its eigenvalues
    lie between 0 and 1, and sum to `n_components`. This is cASO (Chen, Tang, Liu and Ye, 2009).

    Parameters
    ----------
    alpha : float >= 0, optional
        The extra cost of leaving the subspace; 0 gives independent fits. None lets `fit` choose.
    beta : float > 0, optional
        The ridge penalty on all coefficients. None is as for `alpha`.
    n_components : int, optional
        The dimension of the subspace. None lets `fit` choose it, up to √min(T, d).
    loss : {"hinge", "squared_hinge", "logistic", "squared"}, default="hinge"
        For a score f and a label y of ±1: max(0, 1 − yf), its square, log(1 + exp(−yf)) or
        ½(y − f)². Only "squared" can be fitted from a `Summary` or on Dask.
    shared_mean : bool, optional
        Whether the subspace holds the tasks' departures from their mean coefficients, which
        themselves bear only `beta`, once. None is True in the long layout.

    Attributes
    ----------
    alpha_, beta_, n_components_ : float, float and int
        The values used.
    components_ : array of shape (n_components_, d)
        An orthonormal basis of the subspace, on which `transform` projects. With `standardize`, it
        belongs to the scaled features.
    singular_values_, structure_weights_ : arrays of shape (min(T, d),)
        U's singular values, and M's eigenvalues: from 1 for a shared direction down to 0.
    tight_ : bool
        Whether M is a projection, so that the model also minimises the non-convex objective of
        `ASOClassifier` or `ASORegressor` with the same parameters.
    nonconvex_objective_ : float
        That objective at this model.
    dual_gap_ : float
        The duality gap: `objective_` is proven to be at most this far above the minimum.
    pool_intercepts_ : float
        The weight of the extra row that `pool_intercepts` gave each task, or 0.
    """

    loss: str = "hinge"


@documented(like=CASOClassifier)
@dataclass(kw_only=True, eq=False, repr=False)
class CASORegressor(TaskRegressor, _CASO):
    """Regressions that share a subspace, fitted to a proven optimum.

    Task t scores a row x by x · u_t + b_t, and the u_t are the columns of U (d features x T tasks;
    `coef_` is its transpose). Coefficients cost `beta` per squared length inside a subspace that
    is learnt with them, and `alpha + beta` outside it. With η = beta / alpha, the fit minimises::

        Σ_t mean_i loss(x_i · u_t + b_t, y_it) + beta (1 + η) tr Uᵀ(ηI + M)⁻¹U

    over U, the intercepts b, and a d x d matrix M that stands for the subspace: its eigenvalues
    lie between 0 and 1, and sum to `n_components`. This is cASO (Chen, Tang, Liu and Ye, 2009).

    Parameters
    ----------
    loss : {"squared"}, default="squared"
        Half the squared error, ½(y − f)².
    """
