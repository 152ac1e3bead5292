"""The simple models beside which a comparison sets the user's."""

import math
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin, clone, is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.pipeline import Pipeline

from polytask._data.table import read_table
from polytask._data.views import resolve_views
from polytask._estimators.multitask import MultiTaskClassifier, MultiTaskRegressor
from polytask._estimators.protocol import final_estimator
from polytask.model_selection._comparison import (
    BEST_VIEW,
    CONSTANT,
    IGNORE_TASK,
    INDEPENDENT,
    POOLED,
)
from polytask.model_selection._holdout import Alternatives, Study
from polytask.model_selection._search import MultiTaskSearchCV
from polytask.model_selection._steps import fit_earlier_steps, prefix, with_last_step
from polytask.penalties import Graph, Ridge

_INHERITED = ("fit_intercept", "standardize", "tol", "class_weight", "pos_label")


def baselines_for(first: MultiTaskSearchCV, study: Study, views: Any) -> dict[str, Any]:
    """With the first model's loss, settings and earlier steps, so that only sharing differs."""
    estimator = final_estimator(first.estimator)
    own, classify = estimator.get_params(deep=False), is_classifier(estimator)
    # A model that has no `standardize` scales its features itself.
    settings: dict[str, Any] = {"standardize": not sparse.issparse(study.X)}
    settings |= {name: own[name] for name in _INHERITED if name in own}
    settings |= {"unseen": "mean"} if study.holdout.by_task else {}
    if classify:
        default = "logistic" if hasattr(estimator, "predict_proba") else "squared"
        # Their order is never seen, and needs no warning.
        settings |= {"loss": own.get("loss", default), "sort_classes": True}
    kind, task_column = MultiTaskClassifier if classify else MultiTaskRegressor, own["task_column"]

    def searched(last: Any) -> MultiTaskSearchCV:
        return clone(first).set_params(
            estimator=with_last_step(first.estimator, last), param_grid=None
        )

    def ridge_on(columns: _Columns) -> MultiTaskSearchCV:
        ridge = kind(penalty=Ridge(), task_column=0 if columns.keeps_task else None, **settings)
        return searched(Pipeline([("columns", columns), ("ridge", ridge)]))

    found: dict[str, Any] = {
        INDEPENDENT: searched(kind(penalty=Ridge(), task_column=task_column, **settings)),
        POOLED: searched(kind(penalty=Graph(alpha=math.inf), task_column=task_column, **settings)),
        CONSTANT: DummyClassifier() if classify else DummyRegressor(),
    }
    if task_column is not None:
        found[IGNORE_TASK] = ridge_on(_Columns(task_column))
    views = views if own.get("views") is None else own["views"]
    if views is not None:
        columns = _Columns(task_column, task_column is not None, views, own["feature_names"])
        # Nothing but the names of the views is taken from this fit.
        features = fit_earlier_steps(clone(first.estimator), study.X, study.y)
        try:
            names = list(columns.resolve(features)[1])
        except ValueError:  # The model takes no views, and its earlier steps mix them.
            names = []
        if len(names) > 1:
            search = ridge_on(columns)
            view = f"estimator__{prefix(first.estimator)}columns__view"
            found[BEST_VIEW] = Alternatives(search, view, names)
    return found


class _Columns(TransformerMixin, BaseEstimator):
    """Keeps the features of one view (by default all), after the task column if that is kept."""

    def __init__(
        self,
        task_column: str | int | None,
        keeps_task: bool = False,
        views: Any = None,
        feature_names: Any = None,
        view: Any = 0,
    ) -> None:
        self.task_column = task_column
        self.keeps_task = keeps_task
        self.views = views
        self.feature_names = feature_names
        self.view = view

    def resolve(self, X: Any) -> tuple[int | None, dict[Any, Any]]:
        """The positions in X of the task column, and of each view."""
        columns = read_table(X, self.task_column).columns.with_feature_names(self.feature_names)
        views = resolve_views(self.views, columns)
        return columns.task_position, {n: columns.feature_positions[v] for n, v in views.items()}

    def fit(self, X: Any, y: Any = None) -> Self:
        task, views = self.resolve(X)
        self.positions_ = [task] * self.keeps_task + views[self.view].tolist()
        return self

    def transform(self, X: Any) -> Any:
        if not hasattr(X, "shape"):
            X = np.array(X, dtype=object)
        X = X.tocsr() if sparse.issparse(X) else X
        return getattr(X, "iloc", X)[:, self.positions_]
