"""The search as an estimator, which stands in for the model that it chose."""

import warnings
from collections.abc import Callable
from copy import deepcopy
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, is_classifier
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from polytask._data.dask import is_dask
from polytask._errors import InputError
from polytask._estimators.protocol import final_estimator, final_input, is_ours, schema_of, steps_of
from polytask._estimators.tuning.calibration import log_odds, probabilities
from polytask._state import stored
from polytask._typing import Array
from polytask.metrics._models import get_scorer
from polytask.model_selection._steps import with_last_step
from polytask.model_selection._tuning import FROM_ROWS, fit_search


def _offers(method: str) -> Callable[[Any], bool]:
    return lambda search: hasattr(getattr(search, "best_estimator_", search.estimator), method)


def _last_step_offers(method: str) -> Callable[[Any], bool]:
    return lambda search: hasattr(
        final_estimator(getattr(search, "best_estimator_", search.estimator)), method
    )


def _table(method: str) -> Any:
    def table(self: Any, level: float = 0.95, **options: Any) -> Any:
        """The table of this name from the chosen hierarchical model.

        Parameters
        ----------
        level, **options
            As for that model's method.
        """
        check_is_fitted(self, "best_estimator_")
        return getattr(final_estimator(self), method)(level, **options)

    table.__name__ = method
    return available_if(_last_step_offers(method))(table)


def _offers_probabilities(search: Any) -> bool:
    if not hasattr(search, "best_estimator_"):
        return is_classifier(search.estimator)
    return hasattr(search, "calibration_") or hasattr(search.best_estimator_, "predict_proba")


@stored(
    "best_estimator_",
    "best_index_",
    "best_params_",
    "best_score_",
    "cv_results_",
    "n_splits_",
    "scoring_",
    optional=FROM_ROWS,
    data=("oof_scores_",),
)
class MultiTaskSearchCV(MetaEstimatorMixin, BaseEstimator):
    """Cross-validate a model with a grid, a metric or folds of your own, then fit it to all rows.

    Every estimator chooses its own strengths, so no search is needed for that.

    Parameters
    ----------
    estimator : polytask estimator, or a Pipeline that ends in one
        Earlier steps are fitted inside each fold. A model with nothing to tune is only scored.
    param_grid : dict or list of dicts, optional
        As for `GridSearchCV`; every candidate is tried, and chooses any strength that is still
        None in its own `fit`. Without it, the search chooses those strengths and the scaling.
    cv : int, splitter or list of splits, default=5
        A number means `TaskKFold`.
    scoring : str or callable, optional
        A name from `polytask.metrics` or scikit-learn's name for it, by default "auc", or "mse", or
        for several targets "nmse" ("r2_pooled" in the long layout). Or
        `scorer(model, X, y)`, which also gets `sample_weight` if it takes it.
    n_jobs : int, optional
        Threads, or the workers of the active joblib backend. It changes no result.
    random_state : int, RandomState or None, default=0
        Shuffles the folds when `cv` is a number.
    selection : {"best", "one_se"}, default="best"
        "one_se" takes the most regularised candidate within one standard error of the best.
    tune_thresholds : bool, default=True
        With "f1_macro" or "f1_micro", set each task's `threshold` from out-of-fold scores.
    screening : bool, default=True
        Rank the candidates by rough fits, with a gap of a few percent at most, and take only the
        leaders to `tol`. Without a `param_grid`, try one line of the grid and then the
        neighbours of the leaders, until none is better. False takes every candidate to `tol`.
    verbose : int, default=0
        Above 0, show progress on standard error: a bar on a terminal, else a line every 10 s.

    Attributes
    ----------
    best_estimator_, best_params_, best_index_
        The chosen candidate, fitted to all rows; its parameters; and its row in `cv_results_`.
    best_score_ : float
        Its mean held-out score. Higher is better, so errors are negated.
    cv_results_ : dict of columns
        One row for each candidate that was tried, with the parameters and test scores named as in
        `GridSearchCV`. It also has `multiple_<name>` (of the reference value), `sem_test_score`
        (the standard error), `converged`, `screened` (stopped on purpose) and `mean_n_iter`.
    cv_metrics_ : dict
        The chosen candidate's mean held-out value of every metric.
    oof_scores_ : array of shape (n,) or (n, T)
        Its prediction, or its score for the positive class, for each row when held out. NaN for a
        row that never was.
    calibration_ : array of shape (2, 1) or (2, T)
        For a classifier without probabilities of its own, the slopes and intercepts that turn
        `decision_function` into the log odds of `predict_proba`.
    scoring_ : str or callable
        The metric that was used.
    n_splits_ : int
        The number of folds.
    """

    def __init__(
        self,
        estimator: Any,
        param_grid: Any = None,
        *,
        cv: Any = 5,
        scoring: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        selection: str = "best",
        tune_thresholds: bool = True,
        screening: bool = True,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.cv = cv
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.selection = selection
        self.tune_thresholds = tune_thresholds
        self.screening = screening
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Search, then fit the chosen candidate to all rows.

        Parameters
        ----------
        X, y
            As for the estimator's `fit`.
        sample_weight : array of shape (n,), optional
            The weights count in the fits and in the scores.
        groups : array of shape (n,), optional
            Rows with the same value stay in one fold. If the groups are whole tasks, a model that
            can score new tasks is tuned and scored on tasks that it has not seen.
        """
        for notice in fit_search(self, X, y, sample_weight, groups):
            warnings.warn(notice, stacklevel=2)
        return self

    def predict(self, X: Any) -> Array:
        """The labels or values that `best_estimator_` predicts."""
        return self._best().predict(X)

    @available_if(_offers("decision_function"))
    def decision_function(self, X: Any) -> Array:
        """The scores of `best_estimator_`."""
        return self._best().decision_function(X)

    @available_if(_offers_probabilities)
    def predict_proba(self, X: Any) -> Array:
        """The model's own probabilities or, if it has none, ones calibrated on out-of-fold scores.

        The columns follow `classes_` or, for a wide target, `decision_function`.
        """
        model = self._best()
        if not hasattr(self, "calibration_"):
            return model.predict_proba(X)
        scores = model.decision_function(X)
        if scores.ndim == 2:
            return probabilities(
                log_odds(scores, self.calibration_), not schema_of(model).coding.wide
            )
        if len(self.classes_) == 1:
            return np.ones_like(scores[:, None])
        return probabilities(log_odds(scores[:, None], self.calibration_[:, :1] * [-1, 1]), False)

    @available_if(_last_step_offers("predict_interval"))
    def predict_interval(self, X: Any, level: float = 0.9) -> Array:
        """The intervals of a hierarchical model, after any earlier steps of a pipeline.

        Parameters
        ----------
        X : array, sparse matrix or frame
            Laid out as in `fit`.
        level : float, default=0.9
            The share of cases that the intervals should cover.
        """
        return final_estimator(self._best()).predict_interval(final_input(self, X), level)

    effects = _table("effects")
    task_effects = _table("task_effects")
    task_differences = _table("task_differences")

    @available_if(_last_step_offers("update"))
    def update(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """A model like `best_estimator_`, whose hierarchical last step also knows these rows."""
        updated = final_estimator(self._best()).update(final_input(self, X), y, sample_weight)
        return with_last_step(self.best_estimator_, updated)

    @available_if(_offers("transform"))
    def transform(self, X: Any) -> Array:
        """The rows' coordinates in the subspace of `best_estimator_`."""
        return self._best().transform(X)

    @available_if(_offers("transform"))
    def fit_transform(self, X: Any, y: Any, **fit_params: Any) -> Array:
        """`fit`, then `transform`.

        Parameters
        ----------
        X, y, **fit_params
            As for `fit`.
        """
        return self.fit(X, y, **fit_params).transform(X)

    @available_if(_offers("get_feature_names_out"))
    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the columns that `transform` returns."""
        return self._best().get_feature_names_out(input_features)

    @available_if(_offers("transform"))
    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose the container that `transform` returns, as in scikit-learn.

        Parameters
        ----------
        transform : {"default", "pandas", "polars"}, optional
            None changes nothing.
        """
        for model in (self.estimator, getattr(self, "best_estimator_", self.estimator)):
            model.set_output(transform=transform)
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The score by the search's own `scoring`. Higher is better, so errors are negated."""
        model = self._best()
        from_sums = is_dask(X, y) or is_classifier(model)
        if from_sums and self.scoring_ in ("mse", "nmse", "r2_pooled"):
            if not is_ours(model):
                raise InputError("A search over a Pipeline can be scored only on rows in memory.")
            value = steps_of(model).squared_error(X, y, sample_weight, self.scoring_)
            return value if self.scoring_ == "r2_pooled" else -value
        if not callable(self.scoring_):  # The search itself may have the probabilities.
            return get_scorer(self.scoring_)(self, X, y, sample_weight)
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return self.scoring_(model, X, y, **weights)

    @property
    def classes_(self) -> Array:
        """The classes of `best_estimator_`."""
        return self._best().classes_

    @property
    def n_features_in_(self) -> int:
        """The number of columns of X."""
        return self._best().n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        """The names of the columns of X, if it had any."""
        return self._best().feature_names_in_

    def __sklearn_tags__(self) -> Tags:
        return deepcopy(get_tags(self.estimator))

    def _best(self) -> Any:
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_
