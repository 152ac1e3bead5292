"""What a fitted hierarchical model tells: scores, intervals and tables."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from scipy.special import stdtrit
from sklearn.utils.validation import check_array, check_is_fitted

from polytask._data.table import Table, task_positions
from polytask._errors import InputError
from polytask._estimators.base import TaskEstimator
from polytask._estimators.hierarchical_inputs import Grouping, group_labels, log_exposure
from polytask._estimators.protocol import NewRows
from polytask._latent.model import MixedModel
from polytask._parameters import counted, listed
from polytask._typing import Array

if TYPE_CHECKING:
    from polytask._latent.uncertainty import Uncertainty


class HierarchicalResults(TaskEstimator):
    # One for each class or target, unless the columns of y are the tasks of a single model.
    _models: list[MixedModel]
    _varying: Array
    _groupings: ClassVar[list[tuple[Grouping, Array]]] = []  # Each with its sorted labels.
    _exposure: ClassVar[Any] = None  # Its position in X.
    mean_coef_: Array
    mean_intercept_: Any

    @property
    def task_covariance_(self) -> Array:
        """Over tasks, of the intercept and then the varying features, in the user's units."""
        models = self._models if self._schema.is_long else self._models[:1]
        return self._by_model([model.user_covariance(self._varying) for model in models])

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
            table = table.assign(task_std=model.user_deviations())
            tables.append(table[: len(self._terms)].set_axis(self._terms))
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
            estimates = matrix @ model.user_mean()[1 : len(self._terms)]
            table = _intervals(estimates, errors, freedom, level)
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
            named = slice(len(self._terms))
            coef, errors = model.user_coef()[:, named], uncertainty.task_effects()[:, named]
            table = _intervals(coef.ravel(), errors.ravel(), uncertainty.residual_freedom, level)
            tables.append(table.assign(task_std=np.tile(model.user_deviations()[named], len(coef))))
        index = pd.MultiIndex.from_product([self._task_index, self._terms])
        return self._by_task(tables).set_axis(index)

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
            estimates = model.user_differences()
            errors = uncertainty.task_differences()
            tables.append(_intervals(estimates, errors, uncertainty.residual_freedom, level))
        return self._by_task(tables).set_axis(self._task_index)

    def variance_components(self, level: float = 0.95) -> pd.DataFrame:
        """How much the levels of each grouping differ, and how much noise is left.

        Parameters
        ----------
        level : float, default=0.95
            Of the intervals, which are approximate.

        Returns
        -------
        DataFrame
            One row for each random effect and, with the squared loss, one for the noise. `group`
            is the name of its column, or "residual", and `term` is "intercept" or a feature.
            `std`, `lower` and `upper` are in the units of X and y. `share` is the part of a row's
            variance about the fixed effects, with an intercept taken at the mean of X. For classes
            the whole includes the logistic distribution's π²/3.
        """
        uncertainties, columns, tables = self._uncertainties(level), self._columns, []
        names, task = columns.column_names, columns.task_position
        groups = ["task" if task is None else names[task]]
        groups += [":".join(names[list(own)]) for own, _ in self._groupings] + ["residual"]
        for model, uncertainty in uncertainties:
            features, rows = np.append(0, model.units.features + 1), []
            for grouping, column, variances, part in uncertainty.variance_components(level):
                key, feature = grouping % len(groups), features[max(column, 0)]
                label = groups[key], self._terms[feature]
                rows.append((key, feature, *label, *variances**0.5, part))
            rows = [row[2:] for row in sorted(rows)]
            table = pd.DataFrame(rows, columns=["group", "term", "std", "lower", "upper", "share"])
            table["share"] /= table["share"].sum() + model.family.latent_variance
            tables.append(table)
        return self._by_class(tables)

    def predict_interval(self, X: Any, level: float = 0.9) -> Array:
        """Intervals for a new observation or, from a classifier, for the probability.

        Parameters
        ----------
        X : array, sparse matrix or frame
            Laid out as in `fit`. An unseen task or level gets a wider interval.
        level : float, default=0.9
            The share of cases that the intervals should cover.

        Returns
        -------
        array of shape (n, 2), or (n, T, 2) for a wide or multi-class target
            The lower and upper ends. With two classes they are for `classes_[1]`.
        """
        uncertainties, table = self._uncertainties(level), self._read_new(X)
        rows = self._engine_rows(table)
        ends = np.hstack([uncertainty.intervals(*rows, level) for _, uncertainty in uncertainties])
        ends = self._on_response_scale(ends, table)
        return ends[:, 0] if ends.shape[1] == 1 else ends

    def _on_response_scale(self, ends: Array, table: Table) -> Array:
        return ends

    def _new_rows(self, X: Any) -> NewRows:
        rows = super()._new_rows(X)
        return replace(rows, scores=lambda: self._table_scores(rows.table, rows.tasks))

    def _table_scores(self, table: Table, sites: Array | None = None) -> Array:
        rows = self._engine_rows(table, sites)
        return np.hstack([model.predict(*rows) for model in self._models])

    def _engine_rows(
        self, table: Table, sites: Array | None = None
    ) -> tuple[Any, list[Array], Array, bool]:
        """The features, each grouping's levels, the offset, and whether every task scores a row."""
        n_rows, ids = table.features.shape[0], table.task_ids
        if sites is None:
            sites = np.zeros(n_rows, dtype=int) if ids is None else self._task_positions(ids)
        levels = [
            task_positions(group_labels(own, table.aside, ids), known, None)
            for own, known in self._groupings
        ]
        offset = log_exposure(table.aside.get(self._exposure, np.ones(n_rows)))
        return table.features, [sites, *levels], offset, ids is None and self._models[0].n_tasks > 1

    def _accepts_unseen(self) -> bool:
        return True

    def _mean_model(self) -> tuple[Array, Any]:
        return self.mean_coef_, self.mean_intercept_

    def _by_model(self, values: list[Any]) -> Any:
        return values[0] if len(values) == 1 else np.array(values)

    def _by_class(self, tables: list[pd.DataFrame]) -> pd.DataFrame:
        if len(tables) == 1:
            return tables[0]
        name = "target" if self._schema.is_long else "task"
        return pd.concat(tables, keys=self._schema.targets.tolist(), names=[name])

    def _by_task(self, tables: list[pd.DataFrame]) -> pd.DataFrame:
        """The models' tables, which go site by site, in the order of `tasks_`."""
        n_sites = len(self.tasks_) // len(tables)
        values = np.hstack([table.to_numpy().reshape(n_sites, -1) for table in tables])
        return pd.DataFrame(values.reshape(-1, tables[0].shape[1]), columns=tables[0].columns)

    @property
    def _task_index(self) -> pd.Index:
        return pd.Index(self.tasks_, name="task", tupleize_cols=False)

    def _uncertainties(self, level: float) -> list[tuple[MixedModel, "Uncertainty"]]:
        from polytask._latent.uncertainty import Uncertainty

        check_is_fitted(self)
        if not (isinstance(level, Real) and 0 < level < 1):
            raise InputError(f"level must be between 0 and 1, such as 0.95; got {level!r}.")
        return [(model, Uncertainty(model)) for model in self._models]

    @property
    def _terms(self) -> pd.Index:
        names = self.feature_names_.tolist()
        first = "(intercept)" if "intercept" in names else "intercept"
        return pd.Index([first, *names], name="feature")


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
