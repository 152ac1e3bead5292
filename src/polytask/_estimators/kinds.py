"""What makes a model a classifier or a regressor."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import expit, log_expit, softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.metaestimators import available_if

from polytask._data.containers import join_views
from polytask._data.dask import is_dask, lazy_on_dask
from polytask._data.labels import Targets, read_targets
from polytask._data.table import task_positions
from polytask._data.training import TrainingData
from polytask._data.weights import read_sample_weight
from polytask._errors import InputError
from polytask._estimators.base import TaskEstimator
from polytask._estimators.tuning.calibration import log_odds
from polytask._estimators.tuning.choice import Choice
from polytask._parameters import counted
from polytask._state import stored
from polytask._typing import Array


@stored("classes_", optional=("flipped", "calibration_"), flipped="_flipped")
@dataclass(kw_only=True, eq=False, repr=False)
class TaskClassifier(ClassifierMixin, TaskEstimator):
    class_weight: Mapping[Any, float] | str | None = None
    pos_label: Any = None
    threshold: float | Mapping[Any, float] = 0.0

    @property
    def labels_(self) -> Array:
        """One row for each column of y: its negative and its positive label, or all its classes."""
        return np.array(self._coding.labels)

    @lazy_on_dask
    def decision_function(self, X: Any) -> Array:
        """Scores before any threshold: (n, T) for a wide or multi-class target, else (n,).

        With two classes, a high score speaks for the later one in sorted order. Where `fit` chose
        a strength, the scores are calibrated log odds.

        Parameters
        ----------
        X : array, sparse matrix or frame
            With the columns that `fit` had. A Dask X gives a lazy Dask array.
        """
        scores = self._oriented(self._scores(X)[0])
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """Labels, coded and shaped as y was.

        Parameters
        ----------
        X : array, sparse matrix or frame
            With the columns that `fit` had. A Dask X gives a lazy Dask array.
        """
        scores, tasks = self._scores(X)
        return self._coding.decode(scores - self._row_thresholds(tasks))

    @available_if(lambda self: self._has_probabilities())
    @lazy_on_dask
    def predict_proba(self, X: Any) -> Array:
        """Probabilities of `classes_` or, for a wide target, one for each task.

        That is of its later class in sorted order.

        Parameters
        ----------
        X : array, sparse matrix or frame
            With the columns that `fit` had. A Dask X gives a lazy Dask array.
        """
        scores = self._oriented(self._scores(X)[0])
        if self._coding.wide:
            return expit(scores)
        if self._coding.classes is not None:
            return self._class_probabilities(scores)
        return expit(scores * [-1.0, 1.0]) if len(self.classes_) == 2 else np.ones_like(scores)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose known labels are all predicted rightly.

        Parameters
        ----------
        X, y : laid out as in `fit`
            Named columns of y are matched to the tasks by name.
        sample_weight : array of shape (n,), optional
            Each row's weight in the score.
        """
        X, y, sample_weight = join_views(X, y, sample_weight)
        truth, predicted, weights = _align(y, self.predict(X), sample_weight, self._schema.targets)
        wrong = np.zeros(predicted.shape, dtype=bool)
        wrong[truth.known] = truth.values[truth.known] != predicted[truth.known]
        return float(np.average(~wrong.any(axis=1), weights=weights * truth.known.any(axis=1)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _has_probabilities(self) -> bool:
        """Whether the scores are log odds, or will be."""
        calibrates = hasattr(self, "calibration_") if hasattr(self, "tasks_") else self._grid()
        return bool(calibrates) or getattr(self, "loss", None) == "logistic"

    def _class_probabilities(self, scores: Array) -> Array:
        """For several classes. Uncalibrated, a score is a class's log odds against the rest."""
        return softmax(scores if hasattr(self, "calibration_") else log_expit(scores), axis=1)

    def _calibrated_scores(self, scores: Array) -> Array:
        return log_odds(scores, self.calibration_) if hasattr(self, "calibration_") else scores

    def _store_choice(self, choice: Choice) -> None:
        super()._store_choice(choice)
        self.calibration_: Any = choice.calibration
        self.oof_scores_ = self._oriented(self.oof_scores_)

    def _oriented(self, scores: Array) -> Array:
        """Scores for the positive class as scores for the one that is reported, or back."""
        return np.where(self._flipped, -scores, scores) if hasattr(self, "_flipped") else scores

    def _check_data(self, data: TrainingData) -> None:
        self._thresholds(data.tasks)

    def _describe_data(self, data: TrainingData) -> None:
        super()._describe_data(data)
        pairs = data.schema.coding.pairs
        if data.schema.coding.wide:
            self.classes_ = np.arange(len(data.schema.targets))
        elif pairs is None:
            self.classes_ = data.schema.targets
        else:
            self.classes_ = pairs[0, :1] if pairs[0, 0] == pairs[0, 1] else pairs[0]
        if data.schema.coding.unsorted.any():
            self._flipped = data.schema.coding.unsorted
            self.classes_ = np.sort(self.classes_)

    def _row_thresholds(self, tasks: Array | None) -> Array | float:
        thresholds = self._thresholds(self.tasks_)
        if tasks is None:
            return thresholds
        by_site = thresholds.reshape(len(self._schema.sites), -1)  # type: ignore[arg-type]
        if self._schema.has_pairs:  # Only a dict can give each target its own threshold.
            return np.vstack([by_site, by_site.mean(axis=0)])[tasks]
        unseen = 0.0 if isinstance(self.threshold, Mapping) else self.threshold
        return np.vstack([by_site, [unseen]])[tasks]

    def _thresholds(self, tasks: Array) -> Array:
        threshold: Any = self.threshold
        by_task = isinstance(threshold, Mapping)
        given = list(threshold.values()) if by_task else [threshold]
        if not all(isinstance(value, Real) and value == value for value in given):
            raise InputError(
                "threshold must be a number, or a dict from task id to number; "
                f"got {self.threshold!r}."
            )
        thresholds = np.zeros(len(tasks))
        thresholds[task_positions(threshold, tasks, "threshold") if by_task else ...] = given
        return thresholds


@dataclass(kw_only=True, eq=False, repr=False)
class TaskRegressor(RegressorMixin, TaskEstimator):
    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """Predictions, (n, T) for a wide target and else (n,).

        Parameters
        ----------
        X : array, sparse matrix or frame
            With the columns that `fit` had. A Dask X gives a lazy Dask array.
        """
        scores, _ = self._scores(X)
        return self._coding.decode(scores)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² over the known targets, averaged over the columns of y.

        Parameters
        ----------
        X, y : laid out as in `fit`
            Named columns of y are matched to the tasks by name.
        sample_weight : array of shape (n,), optional
            Each row's weight in the score.
        """
        X, y, sample_weight = join_views(X, y, sample_weight)
        truth, predicted, weights = _align(y, self.predict(X), sample_weight, self._schema.targets)
        values = self._coding.encode(truth)
        # R² needs two values; a column with fewer is left out if another has them.
        needed = min(truth.known.sum(axis=0).max(), 2)
        scores = [
            r2_score(values[rows, t], predicted[rows, t], sample_weight=weights[rows])
            for t, rows in enumerate(truth.known.T)
            if rows.sum() >= needed
        ]
        return float(np.mean(scores))


def _align(
    y: Any, predicted: Array, sample_weight: Any, tasks: Array
) -> tuple[Targets, Array, Array]:
    if is_dask(y, predicted, sample_weight):
        from polytask._data.dask.prediction import gather

        y, predicted, sample_weight = gather(y, predicted, sample_weight)
    truth, predicted = read_targets(y), predicted.reshape(len(predicted), -1)
    check_consistent_length(truth.values, predicted)
    if truth.values.shape != predicted.shape:
        raise InputError(
            f"y has {counted(truth.values.shape[1], 'column')}, but the model predicts "
            f"{predicted.shape[1]}."
        )
    if not truth.known.any():
        raise InputError("y has no known label to score.")
    return truth.in_order_of(tasks), predicted, read_sample_weight(sample_weight, len(predicted))
