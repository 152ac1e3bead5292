"""Tasks around a shared mean, with every strength found by marginal likelihood.

The solver's modules import Numba, so they are imported where they are used.
"""

import copy
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import expit, log_expit, logit
from sklearn.base import is_classifier
from sklearn.utils import Tags

from polytask._data.labels import read_targets
from polytask._data.source import RowSource
from polytask._data.training import TrainingData, training_data
from polytask._data.views import resolve_columns
from polytask._errors import InputError
from polytask._estimators.base import Prepared, Strengths
from polytask._estimators.docstrings import documented
from polytask._estimators.hierarchical_intervals import WithIntervals
from polytask._estimators.kinds import TaskClassifier, TaskRegressor
from polytask._estimators.notices import odd_weights
from polytask._latent.families import FAMILIES
from polytask._latent.model import MixedModel
from polytask._latent.notices import dispersion_notices, model_notices
from polytask._numerics.loop import Result
from polytask._numerics.threads import blas_threads
from polytask._parameters import check_choice, counted, listed
from polytask._state import stored
from polytask._typing import Array, Matrix


@stored("mean_coef_", "mean_intercept_", "noise_variance_", models="_models", varying="_varying")
@dataclass(kw_only=True, eq=False, repr=False)
class _Hierarchical(WithIntervals):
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

    def update(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A new model that also knows these rows. This one stays as it is.

        The variances and the standardisation are held fixed. With the squared loss the result is
        exact; with the others, the earlier rows count through Laplace's approximation. A feature
        that was constant in `fit` stays without effect, and `class_weight="balanced"` balances the
        new rows among themselves.

        Parameters
        ----------
        X : array, sparse matrix or frame
            Laid out as in `fit`. Its tasks may be known ones or new ones.
        y : array or frame
            Laid out and coded as in `fit`.
        sample_weight : array of shape (n,), optional
            A weight of 2 equals a repeated row.
        """
        from polytask._latent import fitting

        self._read_new(X)
        targets, is_wide = read_targets(y), self._coding.wide
        width = len(self.tasks_) if is_wide else 1
        if targets.values.shape[1] != width:
            raise InputError(
                f"y has {counted(targets.values.shape[1], 'column')}, but the model was fitted "
                f"to {width}. New tasks need the long layout, with a task_column."
            )
        y = targets.in_order_of(self.tasks_).values if is_wide else y
        source = RowSource(X, y, sample_weight, self._columns.task_position, 1)
        unused: dict[str, Any] = {"views": None, "covariates": None, "feature_names": None}
        data = training_data(source, **self._data_options() | unused, coding=self._coding)
        tasks, old_places = self.tasks_, np.arange(len(self.tasks_))
        places = old_places
        if self._schema.is_long:
            tasks, old_places, places = _merge_tasks(tasks, data.tasks)
        updated = copy.copy(self)
        with blas_threads(self._threads):
            models = fitting.update(self._models, data.problem.require_rows(), old_places, places)
        updated.__dict__.update(_attributes(models), tasks_=tasks)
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
        from polytask._latent import fitting, terms

        data, features = prepared.data, np.arange(len(prepared.data.scale))
        views = np.zeros_like(features)
        for number, positions in enumerate(data.views.values()):
            views[positions] = number
        covariates, varying = np.isin(features, data.covariates), np.isin(features, prepared.work)
        family, levels = FAMILIES[self.loss], _level_sets(data.schema.columns)
        wanted = terms.Specification(family, self.covariance, views, covariates, varying, levels)
        by_class = data.schema.coding.classes is not None
        return fitting.fit(data.problem, wanted, by_class, self._settings())

    def _describe(self, data: TrainingData, strengths: Strengths, result: Result) -> None:
        self._varying = self._precompute(data)
        self.mean_coef_: Array
        self.mean_intercept_: float
        self.__dict__.update(_attributes(result.state))

    def _notices(self, data: TrainingData) -> list[Warning]:
        found = [model_notices(model, self.feature_names_) for model in self._models]
        rows, general = data.problem.rows, super()._notices(data)
        if rows is not None and self.loss == "poisson":
            starts = rows.design.starts
            tasks = np.repeat(np.arange(len(starts) - 1), np.diff(starts)) if rows.is_long else None
            rates = self._task_scores(rows.design.matrix, tasks)
            found.append(dispersion_notices(rows.y, rates, rows.loss_weights))
        elif rows is not None:
            general += odd_weights(rows.loss_weights)
        messages = dict.fromkeys(message for messages in found for message in messages)
        return general + [UserWarning(message) for message in messages]

    def _advice(self) -> str:
        return "Raise max_iter or tol, or let fewer features vary."

    def _accepts_unseen(self) -> bool:
        return True

    def _mean_model(self) -> tuple[Array, float]:
        return self.mean_coef_, self.mean_intercept_


def _level_sets(columns: Any) -> list[Array]:
    sources = np.array([name.partition("=")[0] for name in columns.feature_names])
    is_level = sources != columns.feature_names
    return [np.flatnonzero(is_level & (sources == name)) for name in np.unique(sources[is_level])]


def _attributes(models: list[MixedModel]) -> dict[str, Any]:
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


def _merge_tasks(old: Array, new: Array) -> tuple[Array, Array, Array]:
    """All ids in order, and the positions there of the old and of the new ones."""
    if isinstance(old[0], str) != isinstance(new[0], str):
        raise InputError(
            f"The task ids must be all text or all numbers, but X has {listed(new)} and the model "
            f"has {listed(old)}."
        )
    places, tasks = pd.factorize(np.concatenate([old, new]), sort=True)
    return tasks, places[: len(old)], places[len(old) :]


@documented()
@dataclass(kw_only=True, eq=False, repr=False)
class HierarchicalRegressor(_Hierarchical, TaskRegressor):
    """Linear mixed model for many related tasks, with intervals and nothing to tune.

    With z = (1, x), on features that are standardised inside the model::

        score of a row in task t = zᵀ(μ + δ_t),   δ_t ~ N(0, σ²Σ),   μ_j ~ N(0, σ²/λ)

    μ holds the typical task's coefficients (the fixed effects), and δ_t a task's departure from
    them (its random effects). σ² is the variance of the noise, and λ is 0 for the intercept and
    the covariates. Σ, λ and σ² are estimated from the marginal likelihood. lme4's
    ``y ~ a + b + (a | site)`` is ``task_column="site", covariates="all", varying=["a"],
    covariance="full"``.

    Parameters
    ----------
    views : list of widths, dict from view name to columns, or "prefix", optional
        Groups of features, each with its own λ and its own amount of variation between tasks.
        "prefix" groups columns by the part of their names before `__`. None is one view.
    covariates : list of column names or positions, or "all", optional
        Features whose mean effect is not shrunk towards zero. Name here every feature whose
        estimate and interval you will report, such as a treatment.
    varying : list of column names or positions, optional
        Features whose effect may differ by task. None is all; `[]` leaves only the intercept.
    covariance : {"auto", "diagonal", "full"}, default="auto"
        "auto" learns Σ under priors whose strengths the data choose. The others are lme4's plain
        estimates, for independent and for correlated effects.
    loss : {"squared", "poisson"}, default="squared"
        With "poisson", y holds counts, and the score is the log of their mean. For rows with
        different exposures, give the rate as y and the exposure as `sample_weight`.
    tol : float, default=1e-7
        The fit stops when one more step promises to lower `objective_` by less than this.
    max_iter : int, default=1000
        The most steps for each form of Σ that is tried.
    n_jobs : int, optional
        The most threads for linear algebra. None leaves the present limit.

    Attributes
    ----------
    mean_coef_, mean_intercept_ : array of shape (d,), and float
        The typical task, which `predict` uses for a task that it has not seen. For a multi-class
        target they equal `coef_` and `intercept_`.
    task_covariance_ : array
        The covariance over tasks of the intercept and then the varying features, in X's order and
        in the units of X and y.
    noise_variance_ : float
        σ², in the units of y. It is 1 for the Poisson and logistic losses.
    objective_ : float
        −2 times the log of the marginal likelihood and of the variances' priors, up to a constant.
        The problem is not convex, so this is a local minimum.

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
        return self._models[0].family.link_inverse(super()._task_scores(features, tasks))


@documented(like=HierarchicalRegressor)
@dataclass(kw_only=True, eq=False, repr=False)
class HierarchicalClassifier(_Hierarchical, TaskClassifier):
    """Logistic mixed model for many related tasks, with intervals and nothing to tune.

    With z = (1, x), on features that are standardised inside the model::

        log odds of a row in task t = zᵀ(μ + δ_t),   δ_t ~ N(0, Σ),   μ_j ~ N(0, 1/λ)

    μ holds the typical task's coefficients (the fixed effects), and δ_t a task's departure from
    them (its random effects). λ is 0 for the intercept and the covariates. Σ and λ are estimated
    from Laplace's approximation of the marginal likelihood. A task may have one row, or one class.
    A multi-class target gets one model for each class, and takes no task column.

    Parameters
    ----------
    class_weight : dict from label to weight, or "balanced", optional
        Multiplies the rows' weights. Probabilities and intervals then describe the weighted data.

    Attributes
    ----------
    task_covariance_ : array
        The covariance over tasks of the intercept and then the varying features, in X's order and
        in log odds.

    See Also
    --------
    HierarchicalRegressor : The same model for numbers and counts.
    """

    loss: ClassVar[str] = "logistic"

    def _bounds(self, scores: Array, widths: Array, level: float) -> Array:
        ends = super()._bounds(self._oriented(scores), widths, level)
        if self._coding.classes is None:
            is_certain = not self._coding.wide and len(self.classes_) == 1
            return np.ones_like(ends) if is_certain else expit(ends)
        # Each class's own score moves, while the others stay where they are.
        odds = logit(np.clip(self._class_probabilities(scores), 1e-300, 1 - 1e-16))
        return expit((odds - log_expit(scores))[..., None] + log_expit(ends))
