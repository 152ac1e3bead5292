"""What a fitted hierarchical model tells: scores, intervals and tables."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_array, check_is_fitted

from polytask._data.table import Table, task_positions
from polytask._errors import InputError
from polytask._estimators.base import TaskEstimator
from polytask._estimators.hierarchical_inputs import Grouping, group_labels, log_exposure
from polytask._estimators.hierarchical_summary import ModelSummary, formula
from polytask._estimators.protocol import NewRows
from polytask._latent.estimates import Effects
from polytask._latent.model import MixedModel
from polytask._parameters import check_flag, counted, listed
from polytask._typing import Array

if TYPE_CHECKING:
    from polytask._estimators.hierarchical_tables import Tables
    from polytask._latent.uncertainty import Uncertainty


class HierarchicalResults(TaskEstimator):
    # One for each class or target, unless the columns of y are the tasks of a single model.
    _models: list[MixedModel]
    _varying: Array
    _groupings: ClassVar[list[tuple[Grouping, Array]]] = []  # Each with its sorted labels.
    _exposure: ClassVar[Any] = None  # Its position in X.
    # For each model. Where there are none, as in older files, the posterior gives them.
    _effects: ClassVar[list[Effects | None] | None] = None
    mean_coef_: Array
    mean_intercept_: Any

    @property
    def task_covariance_(self) -> Array:
        """Over tasks, of the intercept and then the varying features, in the user's units."""
        models = self._models if self._schema.is_long else self._models[:1]
        return self._by_model([model.user_covariance(self._varying) for model in models])

    def effects(
        self,
        level: float = 0.95,
        *,
        ratios: bool = False,
        reference: Mapping[str, Any] | None = None,
        population: bool = True,
    ) -> pd.DataFrame:
        """The typical task's effects, without the shrinkage of `mean_coef_`.

        Parameters
        ----------
        level : float, default=0.95
            Of the intervals.
        ratios : bool, default=False
            Give `estimate`, `lower` and `upper` as odds ratios of the positive class, or for
            counts as rate ratios.
        reference : dict from text column to level, optional
            The level that the others stand against. By default it is the first that five rows have.
        population : bool, default=True
            True allows for how an effect would differ in other tasks like these. False is the
            effect in these tasks alone, as a model with a random intercept estimates it.

        Returns
        -------
        DataFrame
            One row for the intercept and one for each feature, with the columns `estimate`,
            `std_error`, `lower`, `upper`, `task_std` (the standard deviation over tasks), `df` and
            `p_value`. A reference level has an effect of 0 and no interval. An effect that the
            rows cannot support has none either, and its estimate is that of `mean_coef_`. For
            several classes or targets the index also has those.
        """
        check_flag("population", population)
        found = []
        for tables in self._tables(level):
            weights, names = tables.terms(reference)
            found.append(tables.typical(weights, population).set_axis(names))
        return self._as_ratios(self._by_class(found), ratios)

    def contrasts(self, weights: Any, level: float = 0.95) -> pd.DataFrame:
        """Weighted sums of the typical task's effects, such as the difference of two.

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
        all_tables, found = self._tables(level), []
        named = _read_weights(weights, self.feature_names_)
        matrix = sparse.csr_array(check_array(named, dtype=float, input_name="weights"))
        for tables in all_tables:
            found.append(tables.typical(matrix @ tables.terms()[0][1:]).set_axis(named.index))
        return self._by_class(found)

    def task_effects(
        self,
        level: float = 0.95,
        *,
        ratios: bool = False,
        reference: Mapping[str, Any] | None = None,
    ) -> pd.DataFrame:
        """Each task's own effects, which are drawn towards those of `effects`.

        Parameters
        ----------
        level, ratios, reference
            As for `effects`.

        Returns
        -------
        DataFrame
            Indexed by task and feature, with the columns of `effects`.
        """
        found = []
        for tables in self._tables(level):
            weights, names = tables.terms(reference)
            found.append(tables.by_task(weights))
        index = pd.MultiIndex.from_product([self._task_index, names])
        return self._as_ratios(self._by_task(found).set_axis(index), ratios)

    def curve(self, feature: str, level: float = 0.95) -> pd.DataFrame:
        """The typical effect of a feature in `curves`, with its pointwise band.

        Parameters
        ----------
        feature : str
            Its name.
        level : float, default=0.95
            Of the band.

        Returns
        -------
        DataFrame
            Indexed by 101 values across the feature's range, with the columns `estimate`,
            `std_error`, `lower` and `upper`. The curve's mean over the training rows is 0.
        """
        return self._by_class([tables.curve(feature) for tables in self._tables(level)])

    def summary(
        self,
        level: float = 0.95,
        *,
        ratios: bool = False,
        reference: Mapping[str, Any] | None = None,
    ) -> ModelSummary:
        """The model, its counts and its results, to print.

        Parameters
        ----------
        level, ratios, reference
            As for `effects`.

        Returns
        -------
        object
            With the attributes `formula` (in lme4's notation), `counts`, `effects`,
            `variance_components`, `curves` (their names), and `tests`, which has an F test for
            each text feature. With fewer than ten tasks, `in_these_tasks` has the effects for
            `population=False`, if they differ. The variance components keep the first level as
            their reference.
        """
        from polytask._estimators.hierarchical_tables import FEW_TASKS

        tables, groups = self._tables(level), self._group_names
        model, record = tables[0].model, tables[0].effects
        counts, sizes = dict(record.counts), [len(model.random_effects()[1])]
        if np.isclose(counts.get("complete rows", 0), counts["rows"], rtol=1e-9):
            del counts["complete rows"]
        if len(tables) > 1:  # Each class or target has its own.
            counts.pop("events", None)
        sizes += [len(labels) for _, labels in self._groupings]
        counts |= {f"levels of {g}": n for g, n in zip(groups, sizes, strict=False) if n > 1}
        effects, these = self.effects(level, ratios=ratios, reference=reference), None
        if sizes[0] < FEW_TASKS:
            these = self.effects(level, ratios=ratios, reference=reference, population=False)
            these = None if these.equals(effects) else these.drop(columns="task_std")
        return ModelSummary(
            formula(self, self._schema, model, groups),
            counts,
            effects,
            these,
            self.variance_components(level),
            self._by_class([own.tests() for own in tables]),
            [self.feature_names_[curve.feature] for curve in model.units.basis.curves],
            f"Effects{self._scale_in_words(ratios)}, with {100 * level:g}% intervals",
        )

    def _scale_in_words(self, ratios: bool) -> str:
        family, pairs = self._models[0].family, self._schema.coding.pairs
        if not family.is_binary:
            return "" if family.has_scale else " as rate ratios" if ratios else " as log rates"
        events = "each class against the rest"
        events = events if pairs is None else listed(dict.fromkeys(pairs[:, 1].tolist()))
        return f" as {'odds ratios' if ratios else 'log odds'} of {events}"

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
        from polytask._estimators.hierarchical_tables import intervals

        tables = []
        for model, uncertainty in self._uncertainties(level):
            estimates = model.user_differences()
            errors = uncertainty.task_differences()
            tables.append(intervals(estimates, errors, uncertainty.residual_freedom, level))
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
            `std`, `lower` and `upper` are in the units of X and y. An intercept is at each
            feature's zero or, under `covariance="auto"`, at its mean if that is over three
            standard deviations from zero. `share` is the part of a row's
            variance about the fixed effects, with an intercept taken at the mean of X. For classes
            the whole includes the logistic distribution's π²/3.
        """
        return self._by_class([own.components(self._group_names) for own in self._tables(level)])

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

        self._check_level(level)
        return [(model, Uncertainty(model)) for model in self._models]

    def _tables(self, level: float) -> list["Tables"]:
        from polytask._estimators.hierarchical_tables import Tables
        from polytask._latent.unshrunk import from_posterior

        self._check_level(level)
        pairs = zip(self._models, self._effects or [None] * len(self._models), strict=True)
        return [Tables(m, own or from_posterior(m), self._columns, level) for m, own in pairs]

    def _check_level(self, level: float) -> None:
        check_is_fitted(self)
        if not (isinstance(level, Real) and 0 < level < 1):
            raise InputError(f"level must be between 0 and 1, such as 0.95; got {level!r}.")

    def _as_ratios(self, table: pd.DataFrame, ratios: bool) -> pd.DataFrame:
        check_flag("ratios", ratios)
        if ratios and self._models[0].family.has_scale:
            message = "`ratios` is for classes and counts, but these effects are differences."
            raise InputError(message, parameter="ratios")
        if ratios:
            ends = ["estimate", "lower", "upper"]
            table[ends] = np.exp(table[ends].clip(upper=700))
        return table

    @property
    def _group_names(self) -> list[str]:
        """Of the task, the further groupings, and the noise."""
        names, task = self._columns.column_names, self._columns.task_position
        further = [":".join(names[list(own)]) for own, _ in self._groupings]
        return ["task" if task is None else names[task], *further, "residual"]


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
