"""What a search needs of its data, and how rows in memory and sums over Dask input give it."""

import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from numbers import Integral
from types import SimpleNamespace
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import check_consistent_length, check_random_state

from polytask._data.containers import join_views, take_rows
from polytask._data.folds import group_numbers, hold_whole_tasks
from polytask._data.labels import learn_coding, read_targets
from polytask._data.summary.errors import error_measure
from polytask._data.summary.folds import FoldSums
from polytask._data.table import read_task_ids
from polytask._data.weights import (
    class_factors,
    label_totals,
    read_sample_weight,
    weigh_labels,
    weight_unit,
)
from polytask._errors import InputError, InputWarning
from polytask._estimators.protocol import (
    Fitter,
    final_estimator,
    final_input,
    is_ours,
    schema_of,
    steps_of,
)
from polytask._estimators.tuning.calibration import fit_calibration, log_odds, probabilities
from polytask._estimators.tuning.fits import Folds, FoldScorer
from polytask._estimators.tuning.grid import Grid, configured
from polytask._typing import Array
from polytask.metrics._formulas import Metric, defined_mean, metric_named
from polytask.metrics._outcome import Outcome, read_probabilities, recode
from polytask.metrics._truth import Ranking, Truth, read_truth
from polytask.model_selection._kfold import Split, TaskKFold, task_folds
from polytask.model_selection._steps import fit_earlier_steps
from polytask.model_selection._thresholds import best_thresholds


class SummaryFolds(Folds):
    """One pass over Dask input gives each fold's sums, and candidates never see a row."""

    def __init__(self, search: Any, X: Any, y: Any, weight: Any, groups: Any) -> None:
        # Everything that can be refused is refused before the pass.
        if not is_ours(search.estimator):
            raise InputError(
                "On Dask input the estimator cannot be a Pipeline, whose steps would need a pass "
                "for each fold. Transform X beforehand, or use standardize=True."
            )
        # For classes, sums give only the squared error on ±1.
        offered = ["mse"] if is_classifier(search.estimator) else ["mse", "nmse", "r2_pooled"]
        if callable(search.scoring) or metric_named(search.scoring or "mse").name not in offered:
            raise InputError(
                f"scoring={search.scoring!r} needs the held-out rows, but Dask input gives only "
                "sums over them. Use scoring='mse', or search on rows in memory."
            )
        cv, random_state = search.cv, search.random_state
        if isinstance(search.cv, TaskKFold):
            cv, random_state = search.cv.n_splits, search.cv.random_state
        if not isinstance(cv, Integral) or cv < 2:
            raise InputError(
                "On Dask input each partition assigns its own rows to folds, so cv must be a "
                f"number of at least 2, or a TaskKFold; got {cv!r}."
            )
        candidates = Grid(search.estimator, search.param_grid).candidates
        settings = {candidate.setting_number: candidate.setting for candidate in candidates}
        steps = [steps_of(configured(search.estimator, setting)) for setting in settings.values()]
        for own in steps:
            own.check()
        recipe = max((own.recipe(X) for own in steps), key=lambda recipe: recipe.by_class)
        seed = int(check_random_state(random_state).randint(np.iinfo(np.int32).max))
        super().__init__(int(cv))
        self._sums = FoldSums(recipe, X, y, weight, groups, self.n_splits, seed)
        n_targets = len(self._sums.held_out[0].labels.names)
        self.scoring = metric_named(scoring_of(search, n_targets) or "mse")

    def prepare(self, model: Any, fold: int | None) -> Fitter:
        return steps_of(model).prepare(self._sums.training(fold))

    def scorer(self, model: Any, fold: int) -> FoldScorer:
        sums, metric = self._sums.held_out[fold], self.scoring
        measure = error_measure(sums, schema_of(model), scoring=metric.name)
        return lambda keep: (metric.sign * measure(model.coef_, model.intercept_), None)


class RowFolds(Folds):
    has_ties = True
    final_rows: Array | None = None  # The rows of the final fit, if not all.

    def __init__(
        self,
        model: Any,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        *,
        cv: Any,
        random_state: Any,
        scoring: Metric | Callable[..., float],
        tunes_thresholds: bool,
        has_threshold: bool,
    ) -> None:
        estimator = final_estimator(model)
        X, y, sample_weight, groups = join_views(X, y, sample_weight, groups)
        self.targets = read_targets(y)
        check_consistent_length(X, y, groups)
        self.X, self.y, self._groups = X, y, groups
        self.weight = read_sample_weight(sample_weight, len(self.targets.values))
        self.scoring, self.classify = scoring, is_classifier(estimator)
        rows = np.flatnonzero(self.weight)  # A row of weight 0 is a removed row.
        if not len(rows):
            raise InputError("Every sample weight is zero, which leaves no row to fit.")
        if not self.targets.known[rows].any():
            raise InputError("y has no label: it is unknown (NaN) or has no weight in every row.")
        pos_label = getattr(estimator, "pos_label", None)
        self.coding = learn_coding(
            self.targets.select(rows), classify=self.classify, pos_label=pos_label
        )
        self._long_tasks: Any = None
        self._row_task = None
        if estimator.task_column is not None:
            # Earlier steps may move or rename the column. Nothing else is taken from this fit.
            features = fit_earlier_steps(clone(model), self.X, self.y)
            ids = read_task_ids(features, estimator.task_column)
            assert ids is not None
            self._long_tasks, self._row_task = np.unique(ids, return_inverse=True)
        if isinstance(cv, Integral) or cv is None:
            cv = TaskKFold(5 if cv is None else int(cv), random_state=random_state)
        self.splits = self._split(cv, rows, self._groups, steps_of(estimator).accepts_unseen())

        n_values = getattr(self.X, "nnz", math.prod(getattr(self.X, "shape", [len(rows)])))
        super().__init__(len(self.splits), len(self.splits) * n_values)
        self._tunes_thresholds, self._has_threshold = tunes_thresholds, has_threshold
        reads = getattr(scoring, "reads", None)
        ranks_classes = reads == "scores" and self.coding.classes is not None
        self.rescores = tunes_thresholds or ranks_classes or reads in ("probabilities", "labels")
        self._class_weight = getattr(estimator, "class_weight", None)
        self.notices: list[Warning] = []
        self._passes_weights = sample_weight is not None and callable(scoring)
        if self._passes_weights and not _takes_weights(scoring):
            self._passes_weights = False
            message = "scoring takes no sample_weight, so the weights counted in the fits alone."
            self.notices.append(InputWarning(message))

    def prepare(self, model: Any, fold: int | None) -> Fitter:
        rows = self.final_rows if fold is None else self.splits[fold][0]
        X, y, weight, groups = (
            take_rows(a, rows) for a in (self.X, self.y, self.weight, self._groups)
        )
        estimator, X = final_estimator(model), fit_earlier_steps(model, X, y)
        if is_subclass(estimator):
            return _refitter(estimator, X, y, weight, groups)
        return steps_of(estimator).prepare(X, y, weight, groups)

    def scorer(self, model: Any, fold: int) -> FoldScorer:
        estimator, rows = final_estimator(model), self.splits[fold][1]
        X, y, truth = take_rows(self.X, rows), take_rows(self.y, rows), self._truth(rows)
        features, own = final_input(model, X), schema_of(estimator).coding
        try:
            held_out = steps_of(estimator).new_rows(features)
        except ValueError as error:
            raise InputError(f"In a held-out fold, {error}") from error
        weights = {"sample_weight": self.weight[rows]} if self._passes_weights else {}

        def score(keep: bool) -> tuple[float, Outcome | None]:
            scores = (
                _public_scores(estimator, features) if is_subclass(estimator) else held_out.scores()
            )
            probabilities = None
            margins = recode(scores - held_out.thresholds(), own, self.coding)
            if keep and hasattr(estimator, "predict_proba"):
                given = estimator.predict_proba(features)
                probabilities = read_probabilities(estimator, given, own, self.coding)
            outcome = Outcome(truth, recode(scores, own, self.coding), margins, probabilities)
            if self.rescores:
                return math.nan, outcome
            if callable(self.scoring):
                value = float(self.scoring(model, X, y, **weights))
            else:
                value = self.scoring.sign * outcome.overall(self.scoring)
            return value, outcome if keep else None

        return score

    def rescore(self, outcomes: Sequence[Outcome]) -> list[tuple[float, Outcome]]:
        assert isinstance(self.scoring, Metric)
        adjust = self._with_thresholds if self._tunes_thresholds else self._with_probabilities
        return [(self.scoring.sign * o.overall(self.scoring), o) for o in adjust(outcomes)]

    def finish(self, model: Any, outcomes: Sequence[Outcome]) -> dict[str, Any]:
        estimator, found = final_estimator(model), {}
        rows, truth, scores = self._pooled(outcomes)
        schema, everywhere = schema_of(estimator), np.ones(len(rows), dtype=bool)
        if self._tunes_thresholds:
            cuts = self._thresholds(truth, Ranking.of(truth.task, scores[truth.known]), everywhere)
            by_task = dict(zip(truth.tasks.tolist(), cuts.tolist(), strict=True))
            estimator.set_params(threshold={t: by_task[t] for t in estimator.tasks_.tolist()})
        if self.classify and not hasattr(estimator, "predict_proba"):
            slope, intercept = self._calibration(rows, scores, everywhere)
            # It is applied to `decision_function`, which may speak for the negative class.
            flipped = steps_of(estimator).flipped()
            found["calibration_"] = np.array([slope, np.where(flipped, -intercept, intercept)])
            outcomes = self._with_probabilities(outcomes)
            if not (self._tunes_thresholds or self._has_threshold):  # The likeliest class.
                cuts = np.resize(-intercept / slope, len(schema.tasks)).tolist()
                by_task = dict(zip(schema.tasks.tolist(), cuts, strict=True))
                estimator.set_params(threshold=by_task if len(slope) > 1 else cuts[0])

        total = np.zeros((len(self.weight), scores.shape[1]))
        np.add.at(total, rows, scores)
        count = np.bincount(rows, minlength=len(total))
        mean = total / np.where(count > 0, count, np.nan)[:, None]
        metrics = outcomes[0].metrics(self.classify)
        values = [[outcome.overall(metric) for metric in metrics] for outcome in outcomes]
        return found | {
            "oof_scores_": mean[:, 0] if mean.shape[1] == 1 else mean,
            "cv_metrics_": {
                metric.name: defined_mean(by_fold)
                for metric, by_fold in zip(metrics, np.transpose(values), strict=True)
            },
        }

    def _split(self, cv: Any, rows: Array, groups: Any, accepts_unseen: bool) -> list[Split]:
        if isinstance(cv, TaskKFold):
            ids, groups = take_rows(self._row_task, rows), take_rows(groups, rows)
            can_test_new_tasks = accepts_unseen and ids is not None and groups is not None
            if can_test_new_tasks and hold_whole_tasks(group_numbers(groups, len(ids)), ids):
                ids = None  # No task then has to stay in training.
            splits = task_folds(cv, self.targets.select(rows), ids, groups)
            return [(rows[train], rows[test]) for train, test in splits]
        every = np.arange(len(self.weight))
        given = [(every[a], every[b]) for a, b in check_cv(cv).split(self.X, self.y, groups)]
        if not given:
            raise InputError("cv gave no split. If it is a generator, it was used up: pass a list.")
        return [(train, test[self.weight[test] > 0]) for train, test in given]

    def _with_thresholds(self, outcomes: Sequence[Outcome]) -> Iterator[Outcome]:
        rows, truth, scores = self._pooled(outcomes)
        ranking = Ranking.of(truth.task, scores[truth.known])
        for (_, test), outcome in zip(self.splits, outcomes, strict=True):
            cuts = self._thresholds(truth, ranking, _outside(rows, test, truth))
            by_row = (
                cuts
                if self._row_task is None
                else cuts.reshape(len(self._long_tasks), -1)[self._row_task[test]]
            )
            yield replace(outcome, margins=outcome.scores - by_row)

    def _with_probabilities(self, outcomes: Sequence[Outcome]) -> list[Outcome]:
        rows, truth, scores = self._pooled(outcomes)

        def calibrate(split: Split, outcome: Outcome) -> Outcome:
            if outcome.probabilities is not None:
                return outcome
            calibration = self._calibration(rows, scores, _outside(rows, split[1], truth))
            odds = log_odds(outcome.scores, calibration)
            margins = outcome.margins if self._tunes_thresholds or self._has_threshold else odds
            return replace(
                outcome, margins=margins, probabilities=probabilities(odds, truth.exclusive)
            )

        return [calibrate(*fold) for fold in zip(self.splits, outcomes, strict=True)]

    def _calibration(self, rows: Array, scores: Array, use: Array) -> Array:
        """From the pooled scores marked in `use`, with the classes weighed as in the fits."""
        y = self.coding.encode(self.targets.select(rows[use]))
        weight = self.weight[rows[use]] / weight_unit(self.weight)
        totals = label_totals(y, weight, self.coding, lambda values: values.sum(axis=0)[None])
        factors = class_factors(self._class_weight, self.coding, totals)
        weight = weigh_labels(y, weight, self.coding, factors)
        return fit_calibration(scores[use], y, weight, self.coding.classes is not None)

    def _thresholds(self, truth: Truth, ranking: Ranking, use: Array) -> Array:
        assert isinstance(self.scoring, Metric)
        return best_thresholds(truth, ranking, use[np.nonzero(truth.known)[0]], self.scoring.pools)

    def _pooled(self, outcomes: Sequence[Outcome]) -> tuple[Array, Truth, Array]:
        """All folds' held-out rows, their labels and their scores."""
        rows = np.concatenate([test for _, test in self.splits])
        return rows, self._truth(rows), np.vstack([outcome.scores for outcome in outcomes])

    def _truth(self, rows: Array) -> Truth:
        targets, row_task = self.targets.select(rows), take_rows(self._row_task, rows)
        return read_truth(targets, self.coding, self.weight[rows], self._long_tasks, row_task)


def scoring_of(search: Any, n_targets: int) -> Any:
    """By mse, the target in the largest units would choose for all."""
    estimator = final_estimator(search.estimator)
    if search.scoring is None and not is_classifier(estimator) and n_targets > 1:
        return "nmse" if estimator.task_column is None else "r2_pooled"
    return search.scoring


def is_subclass(estimator: Any) -> bool:
    """A user's subclass is fitted and scored through its public methods, which may be its own."""
    return not type(estimator).__module__.startswith("polytask.")


def _refitter(estimator: Any, X: Any, y: Any, weight: Array, groups: Any) -> Any:
    options = {"sample_weight": None if (weight == 1).all() else weight, "groups": groups}
    options = {name: value for name, value in options.items() if value is not None}

    def fit(*_: Any) -> Any:
        n_iter = estimator.fit(X, y, **options).n_iter_
        # It has given its own warnings.
        return SimpleNamespace(
            converged=True, relative_error=0.0, obstacle=None, n_iter=n_iter, state=None, settled=()
        )

    return SimpleNamespace(fit=fit, notices=list)


def _public_scores(estimator: Any, X: Any) -> Array:
    scores = np.asarray(getattr(estimator, "decision_function", estimator.predict)(X))
    return np.where(steps_of(estimator).flipped(), -1, 1) * scores.reshape(len(scores), -1)


def _outside(rows: Array, test: Array, truth: Truth) -> Array:
    """The rows that set a fold's thresholds or calibration: the other folds', if there are any."""
    others = ~np.isin(rows, test)
    return others if truth.known[others].any() else np.ones_like(others)


def _takes_weights(scorer: Any) -> bool:
    if hasattr(scorer, "get_metadata_routing"):  # Its signature says nothing of its metric's.
        requests = getattr(getattr(scorer.get_metadata_routing(), "score", None), "requests", {})
        return requests.get("sample_weight", False) is not False
    return "sample_weight" in inspect.signature(scorer).parameters
