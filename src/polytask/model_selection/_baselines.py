"""The simple models beside which a comparison sets the user's."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin, clone, is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from polytask._data.containers import as_table, column_at, column_names
from polytask._data.table import describe_columns, learn_table
from polytask._data.views import resolve_columns, resolve_views
from polytask._estimators.hierarchical_inputs import find_groupings
from polytask._estimators.multitask import MultiTaskClassifier, MultiTaskRegressor
from polytask._estimators.protocol import final_estimator, prefix
from polytask._estimators.view_ridge import ViewRidgeClassifier, ViewRidgeRegressor
from polytask.model_selection._comparison import (
    BEST_VIEW,
    CONSTANT,
    IGNORE_TASK,
    INDEPENDENT,
    POOLED,
)
from polytask.model_selection._holdout import Holdout
from polytask.model_selection._search import MultiTaskSearchCV
from polytask.model_selection._steps import fit_earlier_steps, with_last_step
from polytask.penalties import Graph, Ridge

_INHERITED = ("fit_intercept", "standardize", "tol", "class_weight", "pos_label")


def baselines_for(
    first: MultiTaskSearchCV, data: Holdout, views: Any, has_view_ridge: bool
) -> dict[str, Any]:
    """With the first model's loss, settings and earlier steps, so that only sharing differs."""
    estimator = final_estimator(first.estimator)
    own, classify = estimator.get_params(deep=False), is_classifier(estimator)
    settings = {name: own[name] for name in _INHERITED if name in own}
    settings |= {"unseen": "mean"} if data.by_task else {}
    task_column, kind = own["task_column"], MultiTaskClassifier if classify else MultiTaskRegressor

    if own.get("group_columns") is not None:
        step = FunctionTransformer(_as_categories, kw_args={"groups": own["group_columns"]})
        first = search_over(first, Pipeline([("groups", step), ("model", estimator)]))

    def ridge(penalty: Any, task_column: str | int | None, **options: Any) -> Any:
        model = kind(penalty=penalty, task_column=task_column, **settings, **options)
        return model.set_params(loss=own["loss"]) if classify and "loss" in own else model

    def searched(last: Any, columns: _KeepColumns | None = None) -> MultiTaskSearchCV:
        last = last if columns is None else Pipeline([("columns", columns), ("ridge", last)])
        return search_over(first, last)

    found: dict[str, Any] = {
        INDEPENDENT: searched(ridge(Ridge(), task_column, pool_intercepts=False)),
        POOLED: searched(ridge(Graph(alpha=math.inf), task_column)),
        CONSTANT: DummyClassifier() if classify else DummyRegressor(),
    }
    has_classes = classify and len(set(data.targets.values[data.targets.known])) > 2
    if data.n_tasks == 1 and not has_classes:
        found[POOLED] = found[INDEPENDENT]  # The very same model, which is then fitted once.
    if task_column is not None:
        found[IGNORE_TASK] = searched(ridge(Ridge(), None), _KeepColumns(task_column))
    views = views if own.get("views") is None else own["views"]
    if views is None:
        return found
    is_long = task_column is not None
    columns = _KeepColumns(task_column, is_long, views, own["feature_names"], own.get("covariates"))
    # Nothing but the names of the views is taken from this fit.
    features = fit_earlier_steps(clone(first.estimator), data.X, data.y)
    try:
        names = list(columns.resolve(features)[1])
    except ValueError:  # The model takes no views, and its earlier steps mix them.
        return found
    if len(names) > 1:
        last = ridge(Ridge(), 0 if is_long else None)
        if has_view_ridge:  # It gains from unlabelled rows even in one view, as its rival must.
            view_ridge = ViewRidgeClassifier if classify else ViewRidgeRegressor
            last = view_ridge(task_column=last.task_column, **settings)
        found[BEST_VIEW] = BestView(searched(last, columns).set_params(param_grid=None), names)
    return found


def _as_categories(X: Any, groups: Any) -> Any:
    """As a feature, a grouping whose text is nearly all different would be refused as ids."""
    X = as_table(X)
    found = find_groupings(groups, describe_columns(X.shape[1], column_names(X), None))
    text = [j for own in found for j in own if column_at(X, j).dtype.kind == "O"]
    return X.astype(dict.fromkeys(X.columns[text], "category")) if text else X


def search_over(search: MultiTaskSearchCV, last: Any) -> MultiTaskSearchCV:
    """For another estimator, with the same earlier steps and way of tuning."""
    grid: Any = {} if search.param_grid == {} else None
    model = with_last_step(search.estimator, last)
    return clone(search).set_params(estimator=model, param_grid=grid)


@dataclass(eq=False, repr=False)
class BestView(BaseEstimator):
    """A search on each view alone. The best cross-validated score decides."""

    search: MultiTaskSearchCV
    names: list[Any]

    def searches(self) -> dict[Any, MultiTaskSearchCV]:
        start = prefix(self.search.estimator).removesuffix("ridge__")
        parameter = f"estimator__{start}columns__view"
        return {name: clone(self.search).set_params(**{parameter: name}) for name in self.names}


@dataclass(eq=False, repr=False)
class _KeepColumns(TransformerMixin, BaseEstimator):
    """Keeps the task column if asked, one view (by default all features) and the covariates."""

    task_column: str | int | None
    keeps_task: bool = False
    views: Any = None
    feature_names: Any = None
    covariates: Any = None
    view: Any = 0

    def resolve(self, X: Any) -> tuple[int | None, dict[Any, Any]]:
        """The positions in X of the task column, and of each view with the covariates."""
        columns = learn_table(X, self.task_column).columns.with_feature_names(self.feature_names)
        covariates = resolve_columns("covariates", self.covariates, columns)
        views = resolve_views(self.views, columns, optional=covariates)
        if len(covariates) == len(columns.feature_positions):  # Or no view would be left out.
            covariates = covariates[:0]
        return columns.task_position, {
            name: np.unique(columns.feature_positions[np.union1d(view, covariates)])
            for name, view in views.items()
        }

    def fit(self, X: Any, y: Any = None) -> Self:
        task, views = self.resolve(X)
        self.positions_ = [task] * self.keeps_task + views[self.view].tolist()
        return self

    def transform(self, X: Any) -> Any:
        X = as_table(X)
        return getattr(X, "iloc", X)[:, self.positions_]
