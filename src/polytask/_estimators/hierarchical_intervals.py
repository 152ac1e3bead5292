"""What a fitted hierarchical model tells of its own uncertainty, as tables and intervals."""

from collections.abc import Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit
from sklearn.utils.validation import check_array, check_is_fitted

from polytask._errors import InputError
from polytask._estimators.base import TaskEstimator
from polytask._latent.model import MixedModel
from polytask._parameters import counted, listed
from polytask._typing import Array

if TYPE_CHECKING:
    from polytask._latent.uncertainty import Uncertainty


class WithIntervals(TaskEstimator):
    _models: list[MixedModel]  # One for each class of a multi-class target, and otherwise just one.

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
            Where all levels of a text feature have a 0/1 column and none is a covariate, each is
            measured from a weighted average of the levels; `contrasts` compares two of them. For a
            multi-class target the index also has the class.
        """
        tables = []
        for model, uncertainty in self._uncertainties(level):
            table = _intervals(model.user_mean(), *uncertainty.mean_effects(), level)
            tables.append(table.assign(task_std=model.user_deviations()).set_axis(self._terms))
        return self._by_class(tables)

    def contrasts(self, weights: Any, level: float = 0.95) -> pd.DataFrame:
        """Weighted sums of the typical task's coefficients, such as the difference of two.

        Parameters
        ----------
        weights : array of shape (d,) or (m, d), dict from feature name to weight, or frame
            One sum for each row. A frame's columns are names of features, and the features that a
            dict or a frame leaves out have no weight.
        level : float, default=0.95
            Of the intervals.

        Returns
        -------
        DataFrame
            One row for each sum, with the columns of `effects`. For a multi-class target the index
            also has the class.
        """
        uncertainties, tables = self._uncertainties(level), []
        named = _read_weights(weights, self.feature_names_)
        matrix = check_array(named, dtype=float, input_name="weights")
        for model, uncertainty in uncertainties:
            errors, freedom, deviations = uncertainty.contrasts(matrix)
            table = _intervals(matrix @ model.user_mean()[1:], errors, freedom, level)
            tables.append(table.assign(task_std=deviations).set_axis(named.index))
        return self._by_class(tables)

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
            errors, freedom = uncertainty.scores(table.features, tasks, model.family.has_scale)
            widths.append(errors * stdtrit(freedom, (1 + level) / 2))
        bounds = self._bounds(scores, np.broadcast_to(np.hstack(widths), scores.shape), level)
        return bounds[:, 0] if scores.shape[1] == 1 else bounds

    def _bounds(self, scores: Array, widths: Array, level: float) -> Array:
        """n x k x 2, from scores and the half widths of their intervals."""
        return self._models[0].family.interval(scores, widths, level)

    def _by_class(self, tables: list[pd.DataFrame]) -> pd.DataFrame:
        if len(tables) == 1:
            return tables[0]
        return pd.concat(tables, keys=self.tasks_.tolist(), names=["task"])

    def _uncertainties(self, level: float) -> list[tuple[MixedModel, "Uncertainty"]]:
        from polytask._latent.uncertainty import Uncertainty

        check_is_fitted(self)
        if not (isinstance(level, Real) and 0 < level < 1):
            raise InputError(f"level must be between 0 and 1, such as 0.95; got {level!r}.")
        return [(model, Uncertainty(model)) for model in self._models]

    @property
    def _terms(self) -> pd.Index:
        names = self.feature_names_.tolist()
        return pd.Index(
            ["(intercept)" if "intercept" in names else "intercept", *names], name="feature"
        )


def _read_weights(weights: Any, names: Array) -> pd.DataFrame:
    if isinstance(weights, Mapping | pd.Series):
        weights = pd.DataFrame([dict(weights)])
    if isinstance(weights, pd.DataFrame):
        if unknown := [name for name in weights if name not in names.tolist()]:
            raise InputError(f"weights names {listed(unknown)}, which the model's features lack.")
        return weights.reindex(columns=names).fillna(0.0)
    matrix = np.atleast_2d(weights)
    if matrix.shape[1] != len(names):
        raise InputError(
            f"weights has {counted(matrix.shape[1], 'column')}, but the model has "
            f"{counted(len(names), 'feature')}. The intercept and the task column take no weight."
        )
    return pd.DataFrame(matrix)


def _intervals(estimate: Array, error: Array, freedom: Array | float, level: float) -> pd.DataFrame:
    width = error * stdtrit(freedom, (1 + level) / 2)
    ends = {"lower": estimate - width, "upper": estimate + width}
    return pd.DataFrame({"estimate": estimate, "std_error": error} | ends)
