"""The simple models beside which a comparison sets the user's."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin, clone, is_classifier
from sklearn.pipeline import Pipeline

from polytask._data.containers import as_table, column_at, column_names
from polytask._data.encoding import MANY_LEVELS
from polytask._data.labels import read_targets
from polytask._data.source import RowSource
from polytask._data.table import (
    Columns,
    Table,
    describe_columns,
    learn_table,
    read_like,
    read_task_ids,
)
from polytask._data.views import resolve_columns, resolve_views
from polytask._estimators.hierarchical import HierarchicalClassifier, HierarchicalRegressor
from polytask._estimators.hierarchical_inputs import find_groupings, log_exposure
from polytask._estimators.multitask import MultiTaskClassifier, MultiTaskRegressor
from polytask._estimators.protocol import final_estimator
from polytask._estimators.view_ridge import ViewRidgeClassifier, ViewRidgeRegressor
from polytask._typing import Array
from polytask.model_selection._comparison import (
    BEST_VIEW,
    CONSTANT,
    IGNORE_TASK,
    INDEPENDENT,
    POOLED,
    TASK_MEANS,
)
from polytask.model_selection._steps import fit_earlier_steps, with_last_step
from polytask.penalties import Graph, Ridge

_INHERITED = ("fit_intercept", "standardize", "tol", "class_weight", "pos_label", "unseen")
_ROLES = ("task_column", "group_columns", "exposure_column", "views", "covariates", "feature_names")
N_FOLDS, _NEWTON_STEPS = 5, 3


def baselines_for(
    model: Any,
    X: Any,
    y: Any,
    views: Any,
    has_view_ridge: bool,
    known: Columns | None = None,
    **ridge_options: Any,
) -> dict[str, Any]:
    """With the model's loss, settings and earlier steps, so that only sharing differs.

    `known` are the columns of X, if a fit of the model has learnt them already.
    """
    estimator = final_estimator(model)
    own, classify = parameters_of(estimator), is_classifier(estimator)
    roles = {name: own.get(name) for name in _ROLES}
    roles["views"] = views if roles["views"] is None else roles["views"]
    roles["max_levels"] = MANY_LEVELS if "group_columns" in own else math.inf
    is_long, counts = own["task_column"] is not None, own.get("loss") == "poisson"
    # The hierarchical model's own variants keep its intervals, its loss and its further terms.
    is_mixed = "varying" in own
    task, exposure = 0 if is_long else None, None if roles["exposure_column"] is None else -1
    settings = {name: own[name] for name in _INHERITED if name in own}
    if "group_columns" in own:
        settings |= {"standardize": True, "unseen": "mean", "tol": 1e-4}

    def ridge(penalty: Any, task_column: int | None, **options: Any) -> Any:
        kind = MultiTaskClassifier if classify else MultiTaskRegressor
        options |= {"loss": own["loss"]} if classify and "loss" in own else {}
        return kind(penalty=penalty, task_column=task_column, **settings | options | ridge_options)

    def mixed(given: dict[str, Any], **options: Any) -> Any:
        found = HierarchicalClassifier() if classify else HierarchicalRegressor()
        given = {name: given[name] for name in given.keys() & found.get_params().keys()}
        return found.set_params(**given | {"varying": []} | options)

    def on_features(last: Any) -> Any:
        steps = [("columns", _KeepColumns(roles, last.task_column is not None, known))]
        if is_wide and hasattr(last, "penalty") and last.standardize is not None:
            steps.append(
                ("rotate", _InRowSpan(last.task_column, last.standardize in (True, "both")))
            )
            last.standardize = False
        return with_last_step(model, Pipeline([*steps, ("model", last)]))

    labels: Any = {name: own[name] for name in ("class_weight", "pos_label") if name in own}
    plain = labels | {"loss": "poisson" if counts else "squared", "exposure_column": exposure}
    # Nothing but the columns is taken from this fit.
    X = fit_earlier_steps(clone(model), X, y)
    columns = known or table_of(X, roles).columns
    is_wide = not sparse.issparse(X) and len(columns.sources) > 3 * np.shape(X)[0]
    found: dict[str, Any] = {}
    if len(columns.sources):
        alone = ridge(Ridge(), task, pool_intercepts=False)
        found[INDEPENDENT] = on_features(_CountRidge(alone, task, exposure) if counts else alone)
        if not is_mixed:
            found[POOLED] = on_features(ridge(Graph(alpha=math.inf), task))
        elif own["varying"] is None or np.size(own["varying"]):
            found[POOLED] = with_last_step(model, mixed(own))
        if is_long:
            found[IGNORE_TASK] = on_features(mixed(plain) if is_mixed else ridge(Ridge(), None))
    if is_long:
        means = mixed(plain if exposure else labels, task_column=0, noise="plain")
        alone = _TaskAlone(own["task_column"], roles["exposure_column"])
        found[TASK_MEANS] = with_last_step(model, Pipeline([("task", alone), ("model", means)]))
    if exposure:  # One rate for all rows.
        steps = [("task", _TaskAlone(None, roles["exposure_column"]))]
        rate = Pipeline([*steps, ("model", mixed(plain, noise="plain"))])
        found[CONSTANT] = with_last_step(model, rate)
    try:
        names = list(_views_of(columns, roles))
    except ValueError:  # The model takes no views, and its earlier steps mix them.
        return found
    if len(names) > 1:
        last = mixed(plain, task_column=task) if is_mixed else ridge(Ridge(), task)
        if has_view_ridge:  # It gains from unlabelled rows even in one view, as its rival must.
            view_ridge = ViewRidgeClassifier if classify else ViewRidgeRegressor
            last = view_ridge(task_column=task, **settings)
        found[BEST_VIEW] = BestView(on_features(last), names)
    return found


@dataclass(eq=False, repr=False)
class BestView(BaseEstimator):
    """A model on each view alone. The best cross-validated score decides."""

    model: Any
    names: list[Any]

    def models(self) -> dict[Any, Any]:
        parameter = next(key for key in self.model.get_params() if key.endswith("columns__view"))
        return {name: clone(self.model).set_params(**{parameter: name}) for name in self.names}


def parameters_of(estimator: Any) -> dict[str, Any]:
    """An ensemble's include those of a hierarchical model that it was given."""
    own = estimator.get_params(deep=False)
    if own.get("linear") is None:
        return own
    given = own["linear"].get_params(deep=False)
    return given | {name: v for name, v in own.items() if v is not None or name not in given}


def table_of(X: Any, roles: dict[str, Any]) -> Table:
    """With the groupings and the exposure set aside, as the hierarchical model has them."""
    X = as_table(X)
    columns = describe_columns(X.shape[1], column_names(X), roles["task_column"])
    groupings = find_groupings(roles["group_columns"], columns)
    aside = {j: "labels" for own in groupings for j in own if j != columns.task_position}
    if roles["exposure_column"] is not None:
        aside[roles["exposure_column"]] = "amounts"
    table = learn_table(X, roles["task_column"], aside=aside, max_levels=roles["max_levels"])
    return replace(table, columns=table.columns.with_feature_names(roles["feature_names"]))


def _views_of(columns: Columns, roles: dict[str, Any]) -> dict[Any, Array]:
    """The positions in X of each view, with the covariates."""
    covariates = resolve_columns("covariates", roles["covariates"], columns)
    views = resolve_views(roles["views"], columns, optional=covariates)
    if len(covariates) == len(columns.feature_positions):  # Or no view would be left out.
        covariates = covariates[:0]
    positions = columns.feature_positions
    return {name: np.unique(positions[np.union1d(own, covariates)]) for name, own in views.items()}


@dataclass(eq=False, repr=False)
class _KeepColumns(TransformerMixin, BaseEstimator):
    """Keeps the task column if asked, one view or all features, and then any exposure."""

    roles: dict[str, Any]
    keeps_task: bool
    known: Columns | None = None
    view: Any = None

    def fit(self, X: Any, y: Any = None) -> Self:
        columns = self.known or table_of(X, self.roles).columns
        own = columns.sources if self.view is None else _views_of(columns, self.roles)[self.view]
        exposure = [j for j, kind in columns.kinds.items() if kind == "amounts"]
        self.positions_ = [columns.task_position] * self.keeps_task + own.tolist() + exposure
        return self

    def transform(self, X: Any) -> Any:
        X = as_table(X)
        return getattr(X, "iloc", X)[:, self.positions_]


@dataclass(eq=False, repr=False)
class _InRowSpan(TransformerMixin, BaseEstimator):
    """Many features as coordinates in the training rows' span, which is all that a ridge uses."""

    task_column: int | None
    standardize: bool

    def fit(self, X: Any, y: Any = None) -> Self:
        self.columns_ = learn_table(X, self.task_column).columns
        rows = read_like(as_table(X), self.columns_, stay_dense=True).features - self.columns_.means
        scale = np.where(np.ptp(rows, axis=0) * self.standardize > 0, rows.std(axis=0), 1.0)
        rows /= scale
        values, vectors = np.linalg.eigh(rows @ rows.T)
        kept = values > 1e-10 * values[-1]
        self.axes_ = rows.T @ (vectors[:, kept] / np.sqrt(values[kept])) / scale[:, None]
        return self

    def transform(self, X: Any) -> Any:
        table = read_like(as_table(X), self.columns_, stay_dense=True)
        rotated = pd.DataFrame(table.features @ self.axes_).rename(columns=str)
        if table.task_ids is not None:
            rotated.insert(0, "task", table.task_ids)
        return rotated


@dataclass(eq=False, repr=False)
class _TaskAlone(TransformerMixin, BaseEstimator):
    """With any exposure, or all that it explains would be credited to the features."""

    task_column: str | int | None
    exposure_column: str | int | None

    def fit(self, X: Any, y: Any = None) -> Self:
        self.is_fitted_ = True
        return self

    def transform(self, X: Any) -> Any:
        X = as_table(X)
        kept = {} if self.task_column is None else {"task": read_task_ids(X, self.task_column)}
        kept["none"] = np.zeros(X.shape[0])  # A model needs a feature.
        if self.exposure_column is not None:
            columns = describe_columns(X.shape[1], column_names(X), None)
            at = columns.position(self.exposure_column, "exposure_column")
            kept["exposure"] = column_at(X, at).to_numpy(dtype=float)
        return pd.DataFrame(kept)


@dataclass(eq=False, repr=False)
class _CountRidge(RegressorMixin, BaseEstimator):
    """A Poisson regression for each target, by iteratively reweighted fits of a ridge model."""

    ridge: Any
    task_column: int | None
    exposure_column: int | None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        (X, offset), targets = self._split(X), read_targets(y)
        weight = np.isfinite(offset) * (1.0 if sample_weight is None else sample_weight)
        offset, self.models_ = np.nan_to_num(offset, neginf=0), []
        source = RowSource(X, y, weight, self.task_column, groups=groups)
        folds = source.in_order_of_x(source.folds(source.coding(False, None), N_FOLDS, 0))
        self.oof_scores_ = np.full(targets.values.shape, np.nan)
        for k, counts in enumerate(np.where(targets.known, targets.values, np.nan).astype(float).T):
            self.models_.append(_reweighted(self.ridge, X, counts, offset, weight, groups))
            tuned = clone(self.ridge).set_params(penalty__alpha=self.models_[k].alpha_)
            for fold in np.unique(folds[folds >= 0]):
                model = _reweighted(tuned, X, counts, offset, weight * (folds != fold), None)
                self.oof_scores_[folds == fold, k] = (model.predict(X) + offset)[folds == fold]
        self.oof_scores_ = np.exp(self.oof_scores_)
        return self

    def predict(self, X: Any) -> Array:
        X, offset = self._split(X)
        means = np.exp([model.predict(X) + offset for model in self.models_]).T
        return means if len(self.models_) > 1 else means[:, 0]

    def _split(self, X: Any) -> tuple[Any, Array]:
        if self.exposure_column is None:
            return X, np.zeros(X.shape[0])
        exposure = column_at(X, X.shape[1] - 1).to_numpy(dtype=float)
        return getattr(X, "iloc", X)[:, :-1], log_exposure(exposure)


def _reweighted(
    ridge: Any, X: Any, counts: Array, offset: Array, weight: Array, groups: Any
) -> Any:
    score = np.log((np.nan_to_num(counts) + np.nanmean(counts)) / 2 + 1e-3)
    for _ in range(_NEWTON_STEPS):
        working = score - offset + counts * np.exp(-score) - 1
        model = clone(ridge).fit(X, working, weight * np.exp(score), groups)
        score = (model.predict(X) + offset).clip(-20, np.log1p(np.nanmax(counts)))
    return model
