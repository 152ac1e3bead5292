"""Labels and predictions brought to one shape and coding, from arrays or from any model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array

from polytask._dask import is_dask
from polytask._data.labels import Coding, Targets, learn_coding, read_targets
from polytask._data.table import read_task_ids
from polytask._data.training import task_ids
from polytask._data.weights import read_sample_weight
from polytask._estimators.base import TaskEstimator
from polytask._parameters import listed
from polytask._typing import Array
from polytask.metrics._formulas import Metric
from polytask.metrics._truth import Truth, read_truth


@dataclass(frozen=True, eq=False)
class Outcome:
    truth: Truth
    scores: Array  # n x k
    margins: Array  # n x k; the scores less their thresholds

    def overall(self, metric: Metric) -> float:
        return metric.overall(self.truth, self._output(metric))

    def by_task(self, metric: Metric) -> Array:
        return metric.by_task(self.truth, self._output(metric))

    def _output(self, metric: Metric) -> Array:
        return self.margins if metric.reads == "labels" else self.scores


def require_in_memory(what: str, *data: Any) -> None:
    if is_dask(*data):
        raise ValueError(f"{what} needs rows in memory. Call .compute() on a sample that fits.")


def from_arrays(
    y: Any, predicted: Any, reads: str, tasks: Any, sample_weight: Any, pos_label: Any
) -> Outcome:
    require_in_memory("A metric", y, predicted, tasks, sample_weight)
    targets = read_targets(y)
    if reads == "labels":
        labels = _in_order_of(read_targets(predicted), targets.names)
        _require_shape(labels.values, targets.values.shape)
        if not labels.known[targets.known].all():
            raise ValueError("The predicted labels contain NaN or None.")
        coding = _coding_of_both(targets, labels, pos_label)
        output = coding.encode(labels)
    else:
        coding = learn_coding(targets, classify=reads == "scores", pos_label=pos_label)
        output = _in_order_of(read_targets(predicted), targets.names).values
        output = check_array(output, dtype=np.float64, input_name="y_pred")
    return _outcome(targets, coding, output, output, _numbered(tasks), sample_weight)


def from_model(model: Any, X: Any, y: Any, sample_weight: Any, task_column: Any = None) -> Outcome:
    """`task_column` tells the tasks apart for a model that is not polytask's."""
    require_in_memory("A metric", X, y, sample_weight)
    estimator, features = _last_step(model, X)
    targets = read_targets(y)
    if not isinstance(estimator, TaskEstimator):
        tasks = read_task_ids(X, task_column) if task_column is not None else None
        return _from_foreign(model, X, targets, tasks, sample_weight)
    scores, row_task = estimator._scores(features)
    own = estimator._coding
    if own.wide:
        targets = _in_order_of(targets, estimator.tasks_)
    _require_shape(targets.values, (len(scores), scores.shape[1] if own.wide else 1), "y")
    if row_task is None and own.classes is None:
        targets = replace(targets, names=estimator.tasks_)
    coding = _widened(own, targets, getattr(estimator, "pos_label", None))
    margins = scores - thresholds_by_row(estimator, row_task)
    tasks = None if row_task is None else estimator.tasks_
    scores, margins = recode(scores, own, coding), recode(margins, own, coding)
    return _outcome(targets, coding, scores, margins, (tasks, row_task), sample_weight)


def thresholds_by_row(estimator: Any, row_task: Array | None) -> Array | float:
    """A fitted estimator's thresholds, laid out to broadcast against its scores."""
    if not is_classifier(estimator):
        return 0.0
    thresholds = estimator._thresholds(estimator.tasks_)
    return thresholds if row_task is None else thresholds[row_task, None]


def recode(scores: Array, own: Coding, wanted: Coding) -> Array:
    """Scores for the tasks of `wanted`, from a model that may not have seen all its classes."""
    if wanted.pairs is not None and own.pairs is not None:
        return np.where(own.pairs[:, 1] == wanted.pairs[:, 1], scores, -scores)
    if wanted.classes is None:
        return scores
    if own.pairs is not None:
        scores = np.hstack([-scores, scores])
    position = {label: j for j, label in enumerate(wanted.classes.tolist())}
    complete = np.full((len(scores), len(position)), -np.inf)
    for label, column in zip(_labels(own).ravel().tolist(), scores.T, strict=True):
        complete[:, position[label]] = column
    return complete


def _last_step(model: Any, X: Any) -> tuple[Any, Any]:
    """The estimator inside any searches and pipelines, and X as it reaches it."""
    if hasattr(model, "best_estimator_"):
        return _last_step(model.best_estimator_, X)
    if isinstance(model, Pipeline):
        return _last_step(model[-1], model[:-1].transform(X) if len(model) > 1 else X)
    return model, X


def _from_foreign(model: Any, X: Any, targets: Targets, tasks: Any, sample_weight: Any) -> Outcome:
    predicted = read_targets(model.predict(X))
    _require_shape(predicted.values, targets.values.shape)
    if not is_classifier(model):
        values = predicted.values.astype(float)
        coding = learn_coding(targets, classify=False)
        return _outcome(targets, coding, values, values, _numbered(tasks), sample_weight)
    if targets.values.shape[1] > 1:
        own = coding = _coding_of_both(targets, predicted, None)
    else:
        classes = read_targets(model.classes_)
        own = learn_coding(classes, classify=True)
        coding = _widened(own, targets, None)
    scores = foreign_scores(model, X)
    margins = coding.encode(predicted)
    scores = margins if scores is None else recode(scores, own, coding)
    return _outcome(targets, coding, scores, margins, _numbered(tasks), sample_weight)


def foreign_scores(model: Any, X: Any) -> Array | None:
    """n x k scores from a classifier with scikit-learn's conventions, if it gives any."""
    if hasattr(model, "decision_function"):
        scores = np.asarray(model.decision_function(X))
        return scores.reshape(len(scores), -1)
    if not hasattr(model, "predict_proba"):
        return None
    chances = model.predict_proba(X)
    if isinstance(chances, list):
        return np.column_stack([by_class[:, -1] for by_class in chances])
    binary = chances.shape[1] == 2 and np.ndim(model.predict(X)) == 1
    return chances[:, 1:] if binary else chances


def _outcome(
    targets: Targets,
    coding: Coding,
    scores: Array,
    margins: Array,
    long: tuple[Array | None, Array | None],
    sample_weight: Any,
) -> Outcome:
    n_rows, (tasks, row_task) = len(targets.values), long
    if row_task is not None and (coding.wide or row_task.shape != (n_rows,)):
        raise ValueError("With tasks, y needs one column, and each of its rows one task id.")
    _require_shape(scores, (n_rows, len(task_ids(None, targets, coding))))
    truth = read_truth(targets, coding, read_sample_weight(sample_weight, n_rows), tasks, row_task)
    if not len(truth.y):
        raise ValueError("y has no known label to score.")
    return Outcome(truth, scores, margins)


def _numbered(tasks: Any) -> tuple[Array | None, Array | None]:
    if tasks is None:
        return None, None
    ids = read_targets(tasks)
    if ids.values.shape[1] != 1 or not ids.known.all():
        raise ValueError("tasks must hold one task id a row, with none missing.")
    distinct, positions = np.unique(ids.values[:, 0], return_inverse=True)
    return distinct, positions


def _labels(coding: Coding) -> Array:
    """A classifier's labels, as rows of y."""
    if coding.classes is not None:
        return coding.classes[:, None]
    assert coding.pairs is not None
    return coding.pairs.T


def _widened(own: Coding, targets: Targets, pos_label: Any) -> Coding:
    """The model's coding, with any class that only the held-out rows show."""
    if own.pairs is None and own.classes is None:
        return own
    labels = _labels(own)
    seen, shown = set(labels.ravel().tolist()), set(targets.values[targets.known].tolist())
    if shown <= seen and (own.classes is not None or (labels[0] != labels[1]).all()):
        return own
    # A new class beside known ones is a rare class; anything else is another coding.
    rare = not own.wide and (seen <= shown if len(seen) == 2 else bool(seen & shown))
    if shown - seen and len(seen) > 1 and not rare:
        raise ValueError(f"y has labels that are not among the classes: {listed(shown - seen)}.")
    known = np.ones(labels.shape, dtype=bool)
    return _coding_of_both(targets, Targets(labels, known, targets.names), pos_label)


def _coding_of_both(first: Targets, second: Targets, pos_label: Any) -> Coding:
    alike = first.values.dtype.kind == second.values.dtype.kind
    values = np.concatenate([first.values, second.values], dtype=None if alike else object)
    both = Targets(values, np.concatenate([first.known, second.known]), first.names)
    return learn_coding(both, classify=True, pos_label=pos_label)


def _in_order_of(targets: Targets, names: Array) -> Targets:
    """Named columns are matched by name, and others by position."""
    given, wanted = targets.names.tolist(), names.tolist()
    named = all(isinstance(name, str) for name in given + wanted)
    if given == wanted or not named or len(given) != len(wanted) or len(given) == 1:
        return targets
    if set(given) != set(wanted):
        raise ValueError(f"The columns {listed(given)} are not the tasks {listed(wanted)}.")
    order = [given.index(name) for name in wanted]
    return Targets(targets.values[:, order], targets.known[:, order], names)


def _require_shape(values: Array, shape: tuple[int, ...], what: str = "the predictions") -> None:
    if values.shape != shape:
        raise ValueError(
            f"Expected {shape[0]} rows and {shape[1]} columns in {what}; "
            f"got {values.shape[0]} and {values.shape[1]}."
        )
