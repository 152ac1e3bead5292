"""What a search needs of its data, and how rows in memory and sums over Dask input give it."""

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing, check_random_state, indexable

from polytask._data.labels import learn_coding, read_targets
from polytask._data.summary.errors import error_measure
from polytask._data.summary.folds import FoldSums
from polytask._data.table import read_task_ids
from polytask._data.weights import read_sample_weight
from polytask._estimators.protocol import (
    Fitter,
    final_estimator,
    final_input,
    is_ours,
    schema_of,
    steps_of,
)
from polytask._numerics.jobs import Shared, run_jobs
from polytask._typing import Array
from polytask.metrics._formulas import Metric, defined_mean, metric_named
from polytask.metrics._models import Scorer
from polytask.metrics._outcome import Outcome, read_probabilities, recode, reports_negative
from polytask.metrics._truth import Ranking, Truth, read_truth
from polytask.model_selection._calibration import calibrated, fit_calibration
from polytask.model_selection._grid import Grid, configured
from polytask.model_selection._kfold import Split, TaskKFold, group_numbers, task_folds
from polytask.model_selection._steps import fit_earlier_steps
from polytask.model_selection._thresholds import best_thresholds

# Scores the model as it is now fitted; higher is better, and NaN is undefined. If asked, and if
# rows are at hand, it also gives the held-out predictions.
FoldScorer = Callable[[bool], tuple[float, Any]]


class Folds(Shared, ABC):
    """The only way in which a search touches data."""

    def __init__(self, n_splits: int, n_values: int = 0) -> None:
        self.n_splits = n_splits
        self.n_values = n_values  # How many numbers the training folds hold together, roughly.
        self.rescores = False  # Whether a fold's score needs the other folds' predictions.
        self.notices: list[Warning] = []
        self.prepared: dict[int, Any] = {}  # By fold: what the jobs of this process can use again.

    def __getstate__(self) -> dict[str, Any]:
        # A Dask worker may pass its copy on, and what it has prepared cannot be pickled.
        return vars(self) | {"prepared": {}}

    @abstractmethod
    def prepare(self, model: Any, fold: int | None) -> Fitter:
        """For a fold's training data or, given None, the final fit's. It fits any earlier steps."""

    @abstractmethod
    def scorer(self, model: Any, fold: int) -> FoldScorer:
        """Called once, when the model has first been fitted to this fold."""

    def rescore(self, outcomes: Sequence[Any]) -> list[tuple[float, Any]]:
        """Where `rescores` is set: each fold's score and predictions, from those of all folds."""
        raise NotImplementedError

    def finish(self, model: Any, outcomes: Sequence[Any]) -> dict[str, Any]:
        """Complete the final model from held-out predictions; return the search's attributes."""
        return {}


class SummaryFolds(Folds):
    """One pass over Dask input gives each fold's sums, and candidates never see a row."""

    def __init__(self, search: Any, grid: Grid, X: Any, y: Any, weight: Any, groups: Any) -> None:
        # Everything that can be refused is refused before the pass.
        if not is_ours(search.estimator):
            raise ValueError(
                "On Dask input the estimator cannot be a Pipeline, whose steps would need a pass "
                "for each fold. Transform X beforehand, or use standardize=True."
            )
        if callable(search.scoring) or metric_named(search.scoring or "mse").name != "mse":
            raise ValueError(
                f"scoring={search.scoring!r} needs the held-out rows, but Dask input gives only "
                "sums over them. Use scoring='mse', or search on rows in memory."
            )
        cv, random_state = search.cv, search.random_state
        if isinstance(search.cv, TaskKFold):
            cv, random_state = search.cv.n_splits, search.cv.random_state
        if not isinstance(cv, Integral) or cv < 2:
            raise ValueError(
                "On Dask input each partition assigns its own rows to folds, so cv must be a "
                f"number of at least 2, or a TaskKFold; got {cv!r}."
            )
        settings = {id(candidate.setting): candidate.setting for candidate in grid.candidates}
        steps = [steps_of(configured(search.estimator, setting)) for setting in settings.values()]
        for own in steps:
            own.check()
        recipe = max((own.recipe(X) for own in steps), key=lambda recipe: recipe.by_class)
        seed = int(check_random_state(random_state).randint(np.iinfo(np.int32).max))
        super().__init__(int(cv))
        self._sums = FoldSums(recipe, X, y, weight, groups, self.n_splits, seed)

    def prepare(self, model: Any, fold: int | None) -> Fitter:
        return steps_of(model).prepare(self._sums.training(fold))

    def scorer(self, model: Any, fold: int) -> FoldScorer:
        error = error_measure(self._sums.held_out[fold], schema_of(model))
        return lambda keep: (-error(model.coef_, model.intercept_), None)


class RowFolds(Folds):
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
    ) -> None:
        estimator = final_estimator(model)
        self.targets = read_targets(y)
        self.X, self.y, groups = rows_by_position(X, y, groups)
        self.weight = read_sample_weight(sample_weight, len(self.targets.values))
        self.scoring, self.classify = scoring, is_classifier(estimator)
        rows = np.flatnonzero(self.weight)  # A row of weight 0 is a removed row.
        if not len(rows):
            raise ValueError("Every sample weight is zero, which leaves no row to fit.")
        if not self.targets.known[rows].any():
            raise ValueError("y has no label: it is unknown (NaN) or has no weight in every row.")
        pos_label = getattr(estimator, "pos_label", None)
        self.coding = learn_coding(
            self.targets.select(rows), classify=self.classify, pos_label=pos_label
        )
        self._long_tasks = self._row_task = None
        if estimator.task_column is not None:
            # Earlier steps may move or rename the column. Nothing else is taken from this fit.
            features = fit_earlier_steps(clone(model), self.X, self.y)
            ids = read_task_ids(features, estimator.task_column)
            assert ids is not None
            self._long_tasks, self._row_task = np.unique(ids, return_inverse=True)
        if isinstance(cv, Integral) or cv is None:
            # See TaskKFold's `stratify`. A user's own scorer may need both classes in each task.
            name = scoring.name if isinstance(scoring, Metric | Scorer) else "auc"
            stratify = self._row_task is None or metric_named(name).ranks_within_tasks
            cv = TaskKFold(
                5 if cv is None else int(cv), random_state=random_state, stratify=stratify
            )
        self.splits = self._split(cv, rows, groups, steps_of(estimator).accepts_unseen())

        n_values = getattr(self.X, "nnz", math.prod(getattr(self.X, "shape", [len(rows)])))
        super().__init__(len(self.splits), len(self.splits) * n_values)
        self._tunes_thresholds = tunes_thresholds
        self.rescores = tunes_thresholds or getattr(scoring, "reads", None) == "probabilities"
        self._passes_weights = sample_weight is not None and callable(scoring)
        if self._passes_weights and not _takes_weights(scoring):
            self._passes_weights = False
            message = "scoring takes no sample_weight, so the weights counted in the fits alone."
            self.notices.append(UserWarning(message))

    def prepare(self, model: Any, fold: int | None) -> Fitter:
        rows = self.final_rows if fold is None else self.splits[fold][0]
        X, y, weight = (take_rows(a, rows) for a in (self.X, self.y, self.weight))
        return steps_of(final_estimator(model)).prepare(fit_earlier_steps(model, X, y), y, weight)

    def scorer(self, model: Any, fold: int) -> FoldScorer:
        estimator, rows = final_estimator(model), self.splits[fold][1]
        X, y, truth = take_rows(self.X, rows), take_rows(self.y, rows), self._truth(rows)
        features, own = final_input(model, X), schema_of(estimator).coding
        try:
            held_out = steps_of(estimator).new_rows(features)
        except ValueError as error:
            raise ValueError(f"In a held-out fold, {error}") from error
        weights = {"sample_weight": self.weight[rows]} if self._passes_weights else {}

        def score(keep: bool) -> tuple[float, Outcome | None]:
            scores, probabilities = held_out.scores(), None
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
        if self._tunes_thresholds:
            ranking = Ranking.of(truth.task, scores[truth.known])
            cuts = self._thresholds(truth, ranking, np.ones(len(rows), dtype=bool))
            by_task = dict(zip(truth.tasks.tolist(), cuts.tolist(), strict=True))
            estimator.set_params(threshold={t: by_task[t] for t in estimator.tasks_.tolist()})
        if self.classify and not hasattr(estimator, "predict_proba"):
            slope, intercept = fit_calibration(truth, scores, np.ones(len(rows), dtype=bool))
            # It is applied to `decision_function`, which may speak for the negative class.
            flipped = reports_negative(estimator, schema_of(estimator).coding)
            found["calibration_"] = np.array([slope, np.where(flipped, -intercept, intercept)])
            outcomes = self._with_probabilities(outcomes)

        total = np.zeros((len(self.weight), scores.shape[1]))
        np.add.at(total, rows, scores)
        count = np.bincount(rows, minlength=len(total))
        mean = total / np.where(count > 0, count, np.nan)[:, None]
        metrics = outcomes[0].metrics(self.classify)
        values = run_jobs(lambda o: [o.overall(m) for m in metrics], [(o,) for o in outcomes])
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
            if can_test_new_tasks and _hold_whole_tasks(groups, ids):
                ids = None  # No task then has to stay in training.
            splits = task_folds(cv, self.targets.select(rows), ids, groups)
            return [(rows[train], rows[test]) for train, test in splits]
        every = np.arange(len(self.weight))
        given = [(every[a], every[b]) for a, b in check_cv(cv).split(self.X, self.y, groups)]
        if not given:
            raise ValueError("cv gave no split. If it is a generator, it was used up: pass a list.")
        return [(train, test[self.weight[test] > 0]) for train, test in given]

    def _with_thresholds(self, outcomes: Sequence[Outcome]) -> Iterator[Outcome]:
        rows, truth, scores = self._pooled(outcomes)
        ranking = Ranking.of(truth.task, scores[truth.known])
        for (_, test), outcome in zip(self.splits, outcomes, strict=True):
            cuts = self._thresholds(truth, ranking, _outside(rows, test, truth))
            by_row = cuts if self._row_task is None else cuts[self._row_task[test], None]
            yield replace(outcome, margins=outcome.scores - by_row)

    def _with_probabilities(self, outcomes: Sequence[Outcome]) -> list[Outcome]:
        rows, truth, scores = self._pooled(outcomes)

        def calibrate(split: Split, outcome: Outcome) -> Outcome:
            if outcome.probabilities is not None:
                return outcome
            calibration = fit_calibration(truth, scores, _outside(rows, split[1], truth))
            probabilities = calibrated(outcome.scores, calibration, truth.exclusive)
            return replace(outcome, probabilities=probabilities)

        return run_jobs(calibrate, list(zip(self.splits, outcomes, strict=True)))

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


def _hold_whole_tasks(groups: Any, row_task: Array) -> bool:
    pairs = np.column_stack([row_task, group_numbers(groups, len(row_task))])
    return len(np.unique(pairs, axis=0)) == len(np.unique(row_task))


def _outside(rows: Array, test: Array, truth: Truth) -> Array:
    """The rows that set a fold's thresholds or calibration: the other folds', if there are any."""
    others = ~np.isin(rows, test)
    return others if truth.known[others].any() else np.ones_like(others)


def _takes_weights(scorer: Any) -> bool:
    if hasattr(scorer, "get_metadata_routing"):  # Its signature says nothing of its metric's.
        requests = getattr(getattr(scorer.get_metadata_routing(), "score", None), "requests", {})
        return requests.get("sample_weight", False) is not False
    return "sample_weight" in inspect.signature(scorer).parameters


def rows_by_position(*data: Any) -> list[Any]:
    """Data of equal length, each as an array if its rows cannot be picked as it is."""
    return [
        a if a is None or hasattr(a, "shape") or isinstance(a, list | tuple) else np.asarray(a)
        for a in indexable(*data)
    ]


def take_rows(data: Any, rows: Array | None) -> Any:
    if data is None or rows is None:
        return data
    # scikit-learn takes longer to tell what the container is than a small array takes to copy.
    return data[rows] if isinstance(data, np.ndarray) else _safe_indexing(data, rows)
