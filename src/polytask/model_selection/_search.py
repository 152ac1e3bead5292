"""Tuning by cross-validation, with warm starts."""

import warnings
from collections.abc import Callable
from copy import deepcopy
from typing import Any, Self

from sklearn.base import BaseEstimator, MetaEstimatorMixin, is_classifier
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from polytask._dask import is_dask
from polytask._dask.sending import sent_once
from polytask._estimators.base import Prepared, TaskEstimator
from polytask._numerics.threads import blas_threads
from polytask._parameters import check_choice, check_flag
from polytask._state import stored
from polytask._typing import Array
from polytask.metrics._formulas import METRICS, Metric, choose_metric
from polytask.metrics._models import get_scorer
from polytask.model_selection._candidates import Candidate, configured, plan_search
from polytask.model_selection._contest import Contest
from polytask.model_selection._folds import Folds, Trial
from polytask.model_selection._results import notices, tabulate
from polytask.model_selection._row_folds import RowFolds
from polytask.model_selection._steps import last_step, prefix
from polytask.model_selection._summary_folds import SummaryFolds, squared_error


def _offers(method: str) -> Callable[[Any], bool]:
    return lambda search: hasattr(getattr(search, "best_estimator_", search.estimator), method)


@stored(
    "best_estimator_",
    "best_index_",
    "best_params_",
    "best_score_",
    "cv_results_",
    "n_splits_",
    "scoring_",
    optional=("cv_metrics_", "oof_scores_"),
)
class MultiTaskSearchCV(MetaEstimatorMixin, BaseEstimator):
    """Choose a model's strengths by cross-validation, then fit it to all rows.

    Parameters
    ----------
    estimator : polytask estimator, or a Pipeline that ends in one
        Earlier steps are fitted inside each fold.
    param_grid : dict or list of dicts, optional
        As for `GridSearchCV`. Without it, each strength left at None is tuned over multiples of
        its default, which each training fold sets from its own rows.
    cv : int, splitter or list of splits, default=5
        A number means `TaskKFold`.
    scoring : str or callable, optional
        A name from `polytask.metrics`, by default "auc" or "mse", or `scorer(model, X, y)`.
    n_jobs : int, optional
        Threads, or the workers of the active joblib backend. It changes no result.
    random_state : int, RandomState or None, default=0
        Shuffles the folds when `cv` is a number.
    selection : {"best", "one_se"}, default="best"
        "one_se" takes the most regularised candidate within one standard error of the best.
    tune_thresholds : bool, default=True
        With "f1_macro" or "f1_micro", set each task's `threshold` from out-of-fold scores.
    screening : bool, default=True
        Rank the candidates at a gap of 100 times `tol` (at most 0.01), and take only the leaders
        to `tol`. False takes every candidate there.
    verbose : int, default=0
        Above 0, show a progress bar on standard error.

    Attributes
    ----------
    best_estimator_, best_params_, best_index_
        The chosen candidate, fitted to all rows.
    best_score_ : float
        Its mean held-out score. Higher is better, so errors are negated.
    cv_results_ : dict of columns
        One row a candidate; docs/tuning.md lists the columns.
    cv_metrics_ : dict
        The chosen candidate's mean held-out value of every metric.
    oof_scores_ : array of shape (n,) or (n, T)
        Its score or prediction for each row when held out; NaN for a row that never was.
    scoring_ : str or callable
    n_splits_ : int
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
        """Search and refit. Weights count in fits and scores; a group's rows share a fold."""
        folds = self._folds(X, y, sample_weight, groups)
        with sent_once(folds, self.n_jobs):
            found = self._search(folds)
        for notice in found:
            warnings.warn(notice, stacklevel=2)
        return self

    def predict(self, X: Any) -> Array:
        """As `best_estimator_.predict`."""
        return self._best().predict(X)

    @available_if(_offers("decision_function"))
    def decision_function(self, X: Any) -> Array:
        """As `best_estimator_.decision_function`."""
        return self._best().decision_function(X)

    @available_if(_offers("predict_proba"))
    def predict_proba(self, X: Any) -> Array:
        """As `best_estimator_.predict_proba`."""
        return self._best().predict_proba(X)

    @available_if(_offers("transform"))
    def transform(self, X: Any) -> Array:
        """As `best_estimator_.transform`."""
        return self._best().transform(X)

    @available_if(_offers("transform"))
    def fit_transform(self, X: Any, y: Any, **fit_params: Any) -> Array:
        """`fit`, then `transform`."""
        return self.fit(X, y, **fit_params).transform(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """By the search's own scoring; higher is better."""
        model = self._best()
        if self.scoring_ == "mse" and (is_dask(X, y) or is_classifier(model)):
            return -squared_error(model, X, y, sample_weight)
        scorer = self.scoring_ if callable(self.scoring_) else get_scorer(self.scoring_)
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return scorer(model, X, y, **weights)

    @property
    def classes_(self) -> Array:
        return self._best().classes_

    @property
    def n_features_in_(self) -> int:
        return self._best().n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        return self._best().feature_names_in_

    def __sklearn_tags__(self) -> Tags:
        return deepcopy(get_tags(self.estimator))

    def _best(self) -> Any:
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_

    def _folds(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Folds:
        if is_dask(X, y, sample_weight, groups):
            self._scoring(summed=True)
            candidates = plan_search(self.estimator, self.param_grid).candidates
            return SummaryFolds.read(self, candidates, X, y, sample_weight, groups)
        scoring = self._scoring()
        folds = RowFolds(self.estimator, X, y, sample_weight, scoring)
        folds.split(self.cv, groups, self.random_state)
        return folds

    def _scoring(self, summed: bool = False) -> Metric | Any:
        """The metric or callable, once all parameters are checked."""
        estimator = last_step(self.estimator)
        if not isinstance(estimator, TaskEstimator):
            raise ValueError(
                "estimator must be a polytask estimator, or a Pipeline that ends in one; got "
                f"{estimator!r}. For others, use GridSearchCV with polytask.metrics.get_scorer."
            )
        if self.param_grid is None:
            estimator._check_parameters()
        check_choice("selection", self.selection, ("best", "one_se"))
        check_flag("tune_thresholds", self.tune_thresholds)
        check_flag("screening", self.screening)
        if summed:  # Sums over rows give only the squared error; for classes, on ±1.
            return METRICS["mse"]
        if callable(self.scoring):
            return self.scoring
        return choose_metric(self.scoring, is_classifier(estimator))

    def _search(self, folds: Folds) -> list[Warning]:
        """Set every fitted attribute, and return the warnings that are due."""
        plan = plan_search(self.estimator, self.param_grid)
        scoring = self._scoring(summed=isinstance(folds, SummaryFolds))
        name = scoring.name if isinstance(scoring, Metric) else scoring
        threshold = prefix(self.estimator) + "threshold"
        tunes = self.tune_thresholds and name in ("f1_macro", "f1_micro")
        tunes = tunes and not any(threshold in c.setting for c in plan.candidates)
        contest = Contest(self.estimator, plan, folds, self.n_jobs, tunes)
        index = contest.winner(self.selection, self.screening, "Tuning" if self.verbose else None)

        params = [self._explicit(candidate) for candidate in plan.candidates]
        model = configured(self.estimator, params[index])
        with blas_threads(1):
            prepared = last_step(model)._prepare(folds.training(model, None))
            if self.param_grid is None:
                params = [self._absolute(model, prepared, c) for c in plan.candidates]
                model.set_params(**params[index])
            if tunes:
                found = contest.thresholds[index]
                model.set_params(**{threshold: {t: found[t] for t in prepared.data.tasks.tolist()}})
            final = _refit(last_step(model), prepared)

        if isinstance(folds, RowFolds):
            outputs = [trial.output for trial in contest.trials[index]]
            self.oof_scores_ = folds.out_of_fold(outputs)
            self.cv_metrics_ = folds.every_metric(outputs)
        elif hasattr(self, "oof_scores_"):
            del self.oof_scores_, self.cv_metrics_
        self.cv_results_ = tabulate(plan.candidates, params, contest.table)
        self.best_estimator_, self.best_params_, self.best_index_ = model, params[index], index
        self.best_score_ = float(self.cv_results_["mean_test_score"][index])
        self.scoring_, self.n_splits_ = name, folds.n_splits
        return notices(contest.table, final, last_step(model))

    def _explicit(self, candidate: Candidate) -> dict[str, Any]:
        start = prefix(self.estimator)
        return candidate.setting | {start + name: v for name, v in candidate.given.items()}

    def _absolute(self, model: Any, prepared: Prepared, candidate: Candidate) -> dict[str, Any]:
        strengths = last_step(model)._strengths(prepared, candidate.multiples)
        return {prefix(model) + name: strengths[name] for name in candidate.multiples}


def _refit(estimator: TaskEstimator, prepared: Prepared) -> Trial:
    result, data = estimator._fit_prepared(prepared, {}, None), prepared.data
    progress = result.converged, result.relative_error, result.n_iter, 0.0
    return Trial(0.0, None, *progress, data.tasks[~data.solved])
