"""Stability selection with complementary pairs (Meinshausen and Bühlmann; Shah and Samworth)."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin, clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from polytask._data.containers import as_table, join_views
from polytask._data.folds import group_numbers
from polytask._data.labels import read_targets
from polytask._data.table import learn_table, read_like
from polytask._data.weights import read_sample_weight
from polytask._errors import InputError
from polytask._estimators.protocol import final_estimator, is_ours, layers, steps_of
from polytask._numerics.jobs import Shared, run_jobs
from polytask._parameters import check_count, counted
from polytask._state import stored
from polytask._typing import Array
from polytask.metrics._outcome import require_in_memory
from polytask.model_selection._progress import Progress, shown_progress
from polytask.penalties import Fused
from polytask.preprocessing._frames import keep_columns

# Multiples of a model's default alpha: where the search starts, and how far it goes.
_START, _WEAKEST, _STRONGEST = 20.0, 0.05, 1e9
_MAX_FITS = 16
# Multiples of the other defaults. At 1, the outlying part would take over features that all tasks
# need, and AGILE's agreement would let the first features in only as a block.
_OTHERS = {"gamma": 3.0, "penalty__gamma": 3.0, "beta": 0.2}


@stored(
    "frequencies_",
    "selected_features_",
    "false_selections_",
    "n_features_",
    "feature_names_",
    "views_",
    "n_features_in_",
    optional=("feature_names_in_",),
    earlier="_earlier",
    columns="_columns",
)
@dataclass(eq=False, repr=False)
class StabilitySelection(TransformerMixin, BaseEstimator):
    """The features that a sparse model keeps choosing, over many halves of the rows.

    Each half is fitted at the `alpha` that keeps about `n_features` features, and no more. If the
    halves keep q of d features on average, the expected number of irrelevant features among the
    selected ones is at most q² / ((2 `threshold` − 1) d). The bound assumes that the irrelevant
    features are all equally likely to be chosen.

    Parameters
    ----------
    estimator : estimator, or Pipeline that ends in one
        An AGILE model, or a `MultiTaskClassifier` or `MultiTaskRegressor` with a penalty that
        selects features, such as `L21`. Where the model has a shared part, that part's features
        count. Its `alpha` (for `Fused`, its `gamma`) is not used, and `standardize=None` is True
        unless another strength is given. A pipeline's earlier steps are fitted once, on all rows
        and without y, and the results are about the features that they give.
    n_features : int, optional
        How many features a half keeps. By default, the most for which the bound is at most 1.
    threshold : float above 0.5 and at most 1, default=0.75
        The share of the halves that must keep a feature for it to be selected.
    n_subsamples : int, default=100
        The number of halves. They come in pairs that have no row in common, and are balanced
        within each task and class.
    n_jobs : int, optional
        Threads, or the workers of the active joblib backend. It changes no result.
    random_state : int, RandomState or None, default=0
        For drawing the halves.
    verbose : int, default=0
        Above 0, show progress on standard error.

    Attributes
    ----------
    frequencies_ : array of shape (d,)
        The share of the halves that keep each feature; 1 for the estimator's `covariates`, which
        are always selected and count in neither q nor d.
    selected_features_ : boolean array of shape (d,)
        The features whose frequency reaches `threshold`.
    false_selections_ : float
        The bound on the expected number of irrelevant features among the selected ones.
    n_features_ : float
        q, the mean number of features that a half kept.
    feature_names_ : array of shape (d,)
        The features' names, in the order of `frequencies_`.
    views_ : dict
        The positions of each view's features.
    """

    estimator: Any
    _: KW_ONLY
    n_features: int | None = None
    threshold: float = 0.75
    n_subsamples: int = 100
    n_jobs: int | None = None
    random_state: Any = 0
    verbose: int = 0

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Count how often each feature is kept.

        Parameters
        ----------
        X, y
            As for the estimator. Rows without a label are halved too.
        groups : array of shape (n,), optional
            Rows of one group, such as a patient's samples, always go into the same half.
        sample_weight : array of shape (n,), optional
            As for the estimator. A row goes into a half with its whole weight.
        """
        self._check_parameters()
        require_in_memory("StabilitySelection", X, y)
        X, y, groups, sample_weight = join_views(X, y, groups, sample_weight)
        model, features = clone(self.estimator), X
        steps = [step for p in layers(model)[:-1] for _, step in p.steps[:-1]]
        earlier = Pipeline([(str(i), step) for i, step in enumerate(steps)]) if steps else None
        if earlier is not None:
            features = earlier.fit_transform(X)
        study = _Study(final_estimator(model), features, y, sample_weight)

        d, margin = int(study.candidates.sum()), 2 * self.threshold - 1
        wanted = self.n_features or max(int(math.sqrt(margin * d)), 1)
        if d <= (self.n_features or 0):
            raise InputError(
                f"X has {counted(d, 'feature')} to choose from, not counting covariates and "
                f"constant columns, which is too few to keep {wanted} and drop others."
            )
        halves = study.halves(groups, self.n_subsamples, check_random_state(self.random_state))
        with shown_progress("Selecting", self.verbose) as progress:
            progress.planned = self.n_subsamples
            fits = study.select_in_each(halves, wanted, self.n_jobs, progress)
        if short := sum(not fit.converged for fit in fits):
            message = (
                f"On {short} of the {len(fits)} halves the fit stopped short of tol, which may "
                "change the features that it keeps. Raise the estimator's max_iter."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)

        validate_data(self, as_table(X), skip_check_array=True)
        kept = np.array([fit.kept for fit in fits])
        self.frequencies_, self.n_features_ = kept.mean(axis=0), float(kept.sum(axis=1).mean())
        self.frequencies_[study.covariates] = 1.0
        self.selected_features_ = self.frequencies_ >= self.threshold
        self.false_selections_ = self.n_features_**2 / (margin * d)
        self._earlier, self._columns = earlier, study.schema.columns
        self.feature_names_, self.views_ = self._columns.feature_names, study.schema.views
        return self

    def transform(self, X: Any) -> Any:
        """The selected features and any task column, after a pipeline's earlier steps.

        A text column stays whole if any of its categories is selected.
        """
        check_is_fitted(self)
        if self._earlier is not None:
            return keep_columns(self._earlier.transform(X), self._kept_columns)
        X = join_views(X)[0]
        table = as_table(X)
        validate_data(self, table, reset=False, skip_check_array=True)
        read_like(table, self._columns)  # It refuses what the model would.
        return keep_columns(X, self._kept_columns)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the columns that `transform` returns."""
        check_is_fitted(self)
        if self._columns.views or (self._columns.names and self._earlier is not None):
            names = np.array(self._columns.names, dtype=object)
        elif self._earlier is not None:
            names = self._earlier.get_feature_names_out(input_features)
        else:
            names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        return names[self._kept_columns]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.target_tags.required = True
        return tags

    @property
    def _kept_columns(self) -> Array:
        columns = self._columns
        unused = np.setdiff1d(columns.sources, columns.feature_positions[self.selected_features_])
        return ~np.isin(np.arange(columns.count), unused)

    def _check_parameters(self) -> None:
        check_count("n_features", self.n_features, optional=True)
        check_count("n_subsamples", self.n_subsamples)
        if not (isinstance(self.threshold, Real) and 0.5 < float(self.threshold) <= 1):
            raise InputError(f"threshold must be above 0.5 and at most 1; got {self.threshold!r}.")


@dataclass(frozen=True, eq=False)
class _Selection:
    kept: Array
    multiple: float  # Of the default alpha.
    converged: bool
    overshot: bool  # Every fit that kept any feature kept too many.


class _Study(Shared):
    """A sparse model and all rows, of which a half is those that keep their weight."""

    def __init__(self, estimator: Any, X: Any, y: Any, sample_weight: Any) -> None:
        parameters = estimator.get_params() if is_ours(estimator) else {}
        self._strength = "penalty__alpha" if "penalty" in parameters else "alpha"
        if isinstance(parameters.get("penalty"), Fused):  # Its alpha drops single coefficients.
            self._strength = "penalty__gamma"
        if self._strength not in parameters and parameters.get("penalty", 0) is not None:
            raise InputError(
                "estimator must be an AGILE model, a MultiTaskClassifier or MultiTaskRegressor "
                f"with a sparse penalty, or a Pipeline that ends in one; got {estimator!r}."
            )
        self.estimator = clone(estimator).set_params(**{self._strength: None})
        # One encoding and one scaling for all halves, so that they choose among the same features.
        X = learn_table(X, estimator.task_column, sample_weight)
        fitter = steps_of(self.estimator).prepare(X, y, sample_weight)
        data, self.estimator.standardize = fitter.data, fitter.scalings()[0]
        self.schema, self.covariates = data.schema, data.covariates
        self.candidates = data.problem.observed.variances > 0
        self.candidates[self.covariates] = False
        self._X, self._y, self._targets = X, y, read_targets(y)
        self._weight = read_sample_weight(sample_weight, data.n_rows)
        ids = X.task_ids
        self._tasks = np.zeros(data.n_rows, dtype=int) if ids is None else pd.factorize(ids)[0]

    def halves(self, groups: Any, count: int, rng: np.random.RandomState) -> Iterator[Array]:
        """Rows, or groups, are dealt in turn to two halves, one task and class after another."""
        n = len(self._weight)
        units = np.arange(n) if groups is None else group_numbers(groups, n)
        known = self._targets.known & (self._weight > 0)[:, None]
        if len(np.unique(units[known.any(axis=1)])) < 4:
            what = "rows" if groups is None else "groups"
            raise InputError(f"Halving the data needs at least 4 {what} with a label.")
        labels = known.astype(int)
        if is_classifier(self.estimator):
            labels[known] += pd.factorize(self._targets.values[known])[0]
        # A group goes by its first labelled row.
        order = np.argsort(~known.any(axis=1), kind="stable")
        leaders = order[np.unique(units[order], return_index=True)[1]]
        strata = np.unique(np.c_[self._tasks, labels][leaders], axis=0, return_inverse=True)[1]
        strata, is_labeled = strata.ravel(), known[leaders].any(axis=1)
        for number in range(count):
            if number % 2 == 0:
                keys = rng.random(len(strata)), rng.random(strata.max() + 1)[strata], is_labeled
                side = np.argsort(np.lexsort(keys))[units] % 2
            yield side == number % 2

    def select_in_each(
        self, halves: Iterator[Array], wanted: int, n_jobs: int | None, progress: Progress
    ) -> list[_Selection]:
        """The first half's alpha is where the others start."""
        first = self.select(next(halves), wanted, _START)
        if first.overshot:
            raise InputError(
                f"At every alpha, {self.estimator!r} keeps either no feature or more than "
                f"{wanted}. Use a model that selects features, such as AGILE or the penalty L21, "
                "or raise n_features."
            )
        progress.advance()
        jobs = [(self, half, wanted, first.multiple) for half in halves]
        return [first, *run_jobs(_Study.select, jobs, n_jobs, lambda *_: progress.advance())]

    def select(self, half: Array, wanted: int, start: float) -> _Selection:
        """The fit that keeps the most features up to `wanted`, by bracketing and bisection."""
        known = self._targets.known & (half & (self._weight > 0))[:, None]
        has_label = np.isin(self._tasks, self._tasks[known.any(axis=1)])
        columns = np.asarray(known.any(axis=0))
        y = self._y if columns.all() else keep_columns(self._y, columns)
        model = clone(self.estimator)
        fitter = steps_of(model).prepare(self._X, y, self._weight * half * has_label)

        best = _Selection(np.zeros_like(self.candidates), start, True, False)
        multiple, factor, state, too_weak, strong_enough = start, 1.15, None, 0.0, math.inf
        for _ in range(_MAX_FITS):
            result = fitter.solve(_OTHERS | {self._strength: multiple}, state)
            kept = getattr(model, "shared_features_", model.selected_features_) & self.candidates
            state = result.state
            if kept.sum() > wanted:
                too_weak = multiple
            else:
                strong_enough = multiple
                if kept.sum() > best.kept.sum():
                    best = _Selection(kept, multiple, result.converged, False)
            is_exhausted = too_weak >= _STRONGEST or strong_enough <= _WEAKEST
            if best.kept.sum() >= 0.9 * wanted or strong_enough < 1.01 * too_weak or is_exhausted:
                break
            if too_weak and strong_enough < math.inf:
                multiple = math.sqrt(too_weak * strong_enough)
            else:
                multiple = multiple * factor if too_weak else max(multiple / factor, _WEAKEST)
                factor **= 1.5
        return replace(best, overshot=bool(too_weak) and not best.kept.any())
