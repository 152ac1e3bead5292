"""Tasks around a shared mean, with every strength found by marginal likelihood.

The solver's modules import Numba, so they are imported where they are used.
"""

import copy
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import expit, log_expit, logit, ndtri, stdtrit
from sklearn.base import is_classifier
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from polytask._data.labels import read_targets
from polytask._data.source import RowSource
from polytask._data.training import TrainingData, training_data
from polytask._data.views import resolve_columns
from polytask._estimators.base import Prepared, Strengths, TaskEstimator
from polytask._estimators.kinds import TaskClassifier, TaskRegressor
from polytask._numerics.threads import blas_threads
from polytask._parameters import check_choice, counted, listed
from polytask._solvers.hierarchical.counts import count_quantile
from polytask._solvers.hierarchical.model import Model
from polytask._solvers.hierarchical.notices import covariate_notices
from polytask._solvers.loop import Result
from polytask._state import stored
from polytask._typing import Array, Matrix

if TYPE_CHECKING:
    from polytask._solvers.hierarchical.uncertainty import Uncertainty


@stored("mean_coef_", "mean_intercept_", "noise_variance_", models="_models", varying="_varying")
@dataclass(kw_only=True, eq=False, repr=False)
class _Hierarchical(TaskEstimator):
    views: Any = None
    covariates: Any = None
    varying: Any = None
    covariance: str = "auto"
    tol: float = 1e-7
    max_iter: int = 1000

    fit_intercept: ClassVar[bool] = True  # type: ignore[misc]
    standardize: ClassVar[bool] = False  # type: ignore[misc]
    warm_start: ClassVar[bool] = False  # type: ignore[misc]
    loss: ClassVar[str]

    @property
    def task_covariance_(self) -> Array:
        """Over tasks, of the intercept and then the varying features, in the user's units."""
        return self._models[0].user_covariance(self._varying)

    def effects(self, level: float = 0.95) -> pd.DataFrame:
        """The typical task's coefficients, with their errors and how much tasks differ.

        Parameters
        ----------
        level : float, default=0.95
            Of the intervals.

        Returns
        -------
        DataFrame
            One row for the intercept and one for each feature, with the columns `estimate`,
            `std_error`, `lower`, `upper` and `task_std`, the standard deviation over tasks. A
            constant feature and a covariate's reference level have an estimate of 0 and no error.
            For a multi-class target the index also has the class.
        """
        tables = []
        for model, uncertainty in self._uncertainties(level):
            table = _intervals(model.user_mean(), *uncertainty.mean_effects(), level)
            tables.append(table.assign(task_std=model.user_deviations()).set_axis(self._terms))
        if len(tables) == 1:
            return tables[0]
        return pd.concat(tables, keys=self.tasks_.tolist(), names=["task"])

    def task_effects(self, level: float = 0.95) -> pd.DataFrame:
        """Each task's own coefficients, with their errors.

        Parameters
        ----------
        level : float, default=0.95
            Of the intervals.

        Returns
        -------
        DataFrame
            Indexed by task and feature, with the columns of `effects`.
        """
        tables = []
        for model, uncertainty in self._uncertainties(level):
            coef, errors = model.user_coef(), uncertainty.task_effects()
            table = _intervals(coef.ravel(), errors.ravel(), uncertainty.residual_freedom, level)
            tables.append(table.assign(task_std=np.tile(model.user_deviations(), len(coef))))
        index = pd.MultiIndex.from_product([self.tasks_, self._terms], names=["task", "feature"])
        return pd.concat(tables).set_axis(index)

    def task_differences(self, level: float = 0.95) -> pd.DataFrame:
        """How far each task's score is above the typical task's, at the training mean of X.

        Parameters
        ----------
        level : float, default=0.95
            Of the intervals.

        Returns
        -------
        DataFrame
            Indexed by task, with the columns `estimate`, `std_error`, `lower` and `upper`. The
            units are those of y, or log odds for classes, or log rates for counts.
        """
        tables = []
        for model, uncertainty in self._uncertainties(level):
            estimates = model.units.y_scale * model.departures[:, :1].sum(axis=1)
            errors = uncertainty.task_differences()
            tables.append(_intervals(estimates, errors, uncertainty.residual_freedom, level))
        return pd.concat(tables).set_axis(pd.Index(self.tasks_, name="task"))

    def predict_interval(self, X: Any, level: float = 0.9) -> Array:
        """Intervals for a new observation or, from a classifier, for the probability.

        Parameters
        ----------
        X : array, sparse matrix or frame
            Laid out as in `fit`. A task that the model has not seen gets a wider interval.
        level : float, default=0.9
            The share of cases that the intervals should cover.

        Returns
        -------
        array of shape (n, 2), or (n, T, 2) for a wide or multi-class target
            The lower and upper ends. With two classes they are for `classes_[1]`.
        """
        uncertainties, table = self._uncertainties(level), self._read_new(X)
        tasks = None if table.task_ids is None else self._task_positions(table.task_ids)
        scores = super()._task_scores(table.features, tasks)  # Linear, whatever the loss.
        widths = []
        for model, uncertainty in uncertainties:
            errors, freedom = uncertainty.scores(table.features, tasks, model.loss == "squared")
            widths.append(errors * stdtrit(freedom, (1 + level) / 2))
        bounds = self._bounds(scores, np.broadcast_to(np.hstack(widths), scores.shape), level)
        return bounds[:, 0] if scores.shape[1] == 1 else bounds

    def update(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A new model that also knows these rows. This one stays as it is.

        The variances and the standardisation are held fixed. With the squared loss the result is
        exact; with the others, the earlier rows count through Laplace's approximation.

        Parameters
        ----------
        X : array, sparse matrix or frame
            Laid out as in `fit`. Its tasks may be known ones or new ones.
        y : array or frame
            Laid out and coded as in `fit`.
        sample_weight : array of shape (n,), optional
            A weight of 2 equals a repeated row.
        """
        from polytask._solvers.hierarchical import fitting

        self._read_new(X)
        targets, is_wide = read_targets(y), self._coding.wide
        width = len(self.tasks_) if is_wide else 1
        if targets.values.shape[1] != width:
            raise ValueError(
                f"y has {counted(targets.values.shape[1], 'column')}, but the model was fitted "
                f"to {width}. New tasks need the long layout, with a task_column."
            )
        y = targets.in_order_of(self.tasks_).values if is_wide else y
        source = RowSource(X, y, sample_weight, self._columns.task_position, 1)
        unused = {"views": None, "covariates": None, "feature_names": None}
        data = training_data(source, **self._data_options() | unused, coding=self._coding)
        tasks, old_places = self.tasks_, np.arange(len(self.tasks_))
        places = old_places
        if self._schema.is_long:
            tasks, old_places, places = _merge_tasks(tasks, data.tasks)
        updated = copy.copy(self)
        with blas_threads(self._threads):
            models = fitting.update(self._models, data.problem.require_rows(), old_places, places)
        vars(updated).update(_attributes(models), tasks_=tasks)
        return updated

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("covariance", self.covariance, ["auto", "diagonal", "full"])
        if not is_classifier(self):
            check_choice("loss", self.loss, ["squared", "poisson"])

    def _data_options(self) -> dict[str, Any]:
        return super()._data_options() | {"keep_one_class": True, "shift": False}

    def _precompute(self, data: TrainingData) -> Array:
        varying = "all" if self.varying is None else self.varying
        return resolve_columns("varying", varying, data.schema.columns)

    def _solve(self, prepared: Prepared, strengths: Strengths, state: Any) -> Result:
        from polytask._solvers.hierarchical import columns, fitting

        data, features = prepared.data, np.arange(len(prepared.data.scale))
        views = np.zeros_like(features)
        for number, positions in enumerate(data.views.values()):
            views[positions] = number
        covariates, varying = np.isin(features, data.covariates), np.isin(features, prepared.work)
        wanted = columns.Specification(self.loss, self.covariance, views, covariates, varying)
        by_class = data.schema.coding.classes is not None
        return fitting.fit(data.problem, wanted, by_class, self._settings())

    def _describe(self, data: TrainingData, strengths: Strengths, result: Result) -> None:
        self._varying = self._precompute(data)
        self._models: list[Model]
        self.mean_coef_: Array
        self.mean_intercept_: float
        vars(self).update(_attributes(result.state))

    def _notices(self, data: TrainingData) -> list[Warning]:
        found = (covariate_notices(model, self.feature_names_) for model in self._models)
        messages = dict.fromkeys(message for messages in found for message in messages)
        return super()._notices(data) + [UserWarning(message) for message in messages]

    def _advice(self) -> str:
        return "Raise max_iter or tol, or let fewer features vary."

    def _accepts_unseen(self) -> bool:
        return True

    def _mean_model(self) -> tuple[Array, float]:
        return self.mean_coef_, self.mean_intercept_

    def _bounds(self, scores: Array, widths: Array, level: float) -> Array:
        """n x k x 2, from scores and the half widths of their intervals."""
        return np.stack([scores - widths, scores + widths], axis=-1)

    def _uncertainties(self, level: float) -> list[tuple[Model, "Uncertainty"]]:
        from polytask._solvers.hierarchical.uncertainty import Uncertainty

        check_is_fitted(self)
        if not (isinstance(level, Real) and 0 < level < 1):
            raise ValueError(f"level must be between 0 and 1, such as 0.95; got {level!r}.")
        return [(model, Uncertainty(model)) for model in self._models]

    @property
    def _terms(self) -> pd.Index:
        names = self.feature_names_.tolist()
        return pd.Index(
            ["(intercept)" if "intercept" in names else "intercept", *names], name="feature"
        )


def _attributes(models: list[Model]) -> dict[str, Any]:
    """The fitted attributes that follow from the models."""
    coef = np.vstack([model.user_coef() for model in models])
    mean = coef if len(models) > 1 else models[0].user_mean()
    return {
        "_models": models,
        "coef_": coef[:, 1:].copy(),
        "intercept_": coef[:, 0].copy(),
        "selected_features_": coef[:, 1:].any(axis=0),
        "mean_coef_": mean[..., 1:].copy(),
        "mean_intercept_": mean[:, 0].copy() if len(models) > 1 else float(mean[0]),
        "noise_variance_": models[0].noise_variance * models[0].units.y_scale ** 2,
    }


def _intervals(estimate: Array, error: Array, freedom: Array | float, level: float) -> pd.DataFrame:
    width = error * stdtrit(freedom, (1 + level) / 2)
    ends = {"lower": estimate - width, "upper": estimate + width}
    return pd.DataFrame({"estimate": estimate, "std_error": error} | ends)


def _merge_tasks(old: Array, new: Array) -> tuple[Array, Array, Array]:
    """All ids in order, and the positions there of the old and of the new ones."""
    if isinstance(old[0], str) != isinstance(new[0], str):
        raise ValueError(
            f"The task ids must be all text or all numbers, but X has {listed(new)} and the model "
            f"has {listed(old)}."
        )
    places, tasks = pd.factorize(np.concatenate([old, new]), sort=True)
    return tasks, places[: len(old)], places[len(old) :]


@dataclass(kw_only=True, eq=False, repr=False)
class HierarchicalRegressor(_Hierarchical, TaskRegressor):
    """Linear regressions around a shared mean, with intervals and nothing to tune.

    With z = (1, x), on features that are standardised inside the model::

        score of a row in task t = zᵀ(μ + δ_t),   δ_t ~ N(0, σ²Σ),   μ_j ~ N(0, σ²/λ)

    μ is the typical task, and δ_t a task's departure from it. The variances Σ, λ and σ² maximise
    the marginal likelihood. lme4's ``y ~ a + b + (a | site)`` is ``task_column="site",
    covariates="all", varying=["a"], covariance="full"``.

    Parameters
    ----------
    task_column : str or int, optional
        The column of X that names each row's task. Without it, each column of y is a task.
    feature_names : list of str, optional
        Names for the features of an X that has none.
    views : list of widths, dict from name to columns, or "prefix", optional
        Groups of features. Each view has variances of its own.
    covariates : list of columns or "all", optional
        Features whose mean effect is not shrunk towards zero.
    varying : list of columns, optional
        Features whose effect may differ by task. None is all; `[]` leaves only the intercept.
    covariance : {"auto", "diagonal", "full"}, default="auto"
        "auto" learns Σ under priors whose strengths the data choose. The others are lme4's plain
        estimates, for independent and for correlated effects.
    loss : {"squared", "poisson"}, default="squared"
        With "poisson", y holds counts, and the score is the log of their mean.
    tol : float, default=1e-7
        The fit stops when one more step promises to lower the deviance by less than this.
    max_iter : int, default=1000
        The most steps for each form of Σ that is tried.
    n_jobs : int, optional
        The most threads for linear algebra. None leaves the present limit.
    verbose : int, default=0
        If above 0, each step is printed to standard error.

    Attributes
    ----------
    coef_, intercept_ : arrays of shape (T, d) and (T,)
        Each task's model, in the order of `tasks_`.
    mean_coef_, mean_intercept_ : array of shape (d,), and float
        The typical task, which `predict` uses for a task that it has not seen.
    task_covariance_ : array
        The covariance over tasks of the intercept and then the varying features.
    noise_variance_ : float
        σ². It is 1 for the Poisson loss.
    selected_features_ : boolean array of shape (d,)
        The features with a coefficient other than 0: as a rule, all that are not constant.
    objective_, converged_, n_iter_, history_
        The deviance plus the priors' penalties, and how its minimum was reached.

    See Also
    --------
    HierarchicalClassifier : The same model for classes.
    """

    loss: str = "squared"  # type: ignore[misc]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss == "poisson"
        return tags

    def _task_scores(self, features: Matrix, tasks: Array | None) -> Array:
        scores = super()._task_scores(features, tasks)
        return np.exp(np.minimum(scores, 700.0)) if self._models[0].loss == "poisson" else scores

    def _bounds(self, scores: Array, widths: Array, level: float) -> Array:
        if self._models[0].loss == "squared":
            return super()._bounds(scores, widths, level)
        tail = (1 - level) / 2
        deviations = widths.ravel() / -ndtri(tail)
        ends = [count_quantile(scores.ravel(), deviations, share) for share in (tail, 1 - tail)]
        return np.stack(ends, axis=-1).reshape(*scores.shape, 2)


@dataclass(kw_only=True, eq=False, repr=False)
class HierarchicalClassifier(_Hierarchical, TaskClassifier):
    """Logistic regressions around a shared mean, with intervals and nothing to tune.

    With z = (1, x), on features that are standardised inside the model::

        log odds of a row in task t = zᵀ(μ + δ_t),   δ_t ~ N(0, Σ),   μ_j ~ N(0, 1/λ)

    μ is the typical task, and δ_t a task's departure from it. The variances Σ and λ maximise
    Laplace's approximation of the marginal likelihood. A task may have one row, or one class. A
    multi-class target gets one model for each class, and takes no task column.

    Parameters
    ----------
    task_column : str or int, optional
        The column of X that names each row's task. Without it, each column of y is a task.
    feature_names : list of str, optional
        Names for the features of an X that has none.
    views : list of widths, dict from name to columns, or "prefix", optional
        Groups of features. Each view has variances of its own.
    covariates : list of columns or "all", optional
        Features whose mean effect is not shrunk towards zero.
    varying : list of columns, optional
        Features whose effect may differ by task. None is all; `[]` leaves only the intercept.
    covariance : {"auto", "diagonal", "full"}, default="auto"
        "auto" learns Σ under priors whose strengths the data choose. The others are lme4's plain
        estimates, for independent and for correlated effects.
    class_weight : dict by label or "balanced", optional
        Multiplies the rows' weights. Probabilities and intervals then describe the weighted data.
    pos_label : label, optional
        The positive class, whose log odds `coef_` and `effects` give. None is the later one.
    sort_classes : bool, optional
        True keeps `classes_` sorted whatever `pos_label` is, as scikit-learn's tools assume.
    threshold : float or dict by task, default=0.0
        The log odds above which `predict` gives the positive class.
    tol : float, default=1e-7
        The fit stops when one more step promises to lower the deviance by less than this.
    max_iter : int, default=1000
        The most steps for each form of Σ that is tried.
    n_jobs : int, optional
        The most threads for linear algebra. None leaves the present limit.
    verbose : int, default=0
        If above 0, each step is printed to standard error.

    Attributes
    ----------
    coef_, intercept_ : arrays of shape (T, d) and (T,)
        Each task's model, in the order of `tasks_`.
    mean_coef_, mean_intercept_ : array of shape (d,), and float
        The typical task, which `predict` uses for a task that it has not seen. For a multi-class
        target they equal `coef_` and `intercept_`.
    task_covariance_ : array
        The covariance over tasks of the intercept and then the varying features.
    noise_variance_ : float
        Always 1.
    selected_features_ : boolean array of shape (d,)
        The features with a coefficient other than 0: as a rule, all that are not constant.
    objective_, converged_, n_iter_, history_
        The deviance plus the priors' penalties, and how its minimum was reached.

    See Also
    --------
    HierarchicalRegressor : The same model for numbers and counts.
    """

    loss: ClassVar[str] = "logistic"

    def _bounds(self, scores: Array, widths: Array, level: float) -> Array:
        ends = super()._bounds(self._oriented(scores), widths, level)
        if self._coding.classes is None:
            return expit(ends) if self._coding.wide or len(self.classes_) == 2 else 1 + 0 * ends
        # Each class's own score moves, while the others stay where they are.
        odds = logit(np.clip(self._class_probabilities(scores), 1e-300, 1 - 1e-16))
        return expit((odds - log_expit(scores))[..., None] + log_expit(ends))
