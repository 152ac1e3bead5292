"""Labels and predictions brought to one shape and coding, from arrays or from any model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit, logit
from sklearn.base import is_classifier
from sklearn.utils import check_array

from polytask._data.containers import join_views
from polytask._data.dask import is_dask
from polytask._data.labels import Coding, Targets, learn_coding, read_targets
from polytask._data.table import read_task_ids, task_positions
from polytask._data.training import task_ids
from polytask._data.weights import read_sample_weight
from polytask._errors import InputError
from polytask._estimators.protocol import final_estimator, final_input, is_ours, schema_of, steps_of
from polytask._parameters import counted, listed
from polytask._typing import Array
from polytask.metrics._formulas import METRICS, Metric
from polytask.metrics._truth import Truth, read_truth


@dataclass(frozen=True, eq=False)
class Outcome:
    """Known labels, and n x k predictions for the positive class of each task."""

    truth: Truth
    scores: Array
    margins: Array  # Above 0, or with several classes the largest, where the label is predicted.
    probabilities: Array | None = None

    def overall(self, metric: Metric) -> float:
        return metric.overall(self.truth, self._output(metric))

    def by_task(self, metric: Metric) -> Array:
        return metric.by_task(self.truth, self._output(metric))

    def of_rows(self, mask: Array) -> "Outcome":
        """With the labels of the other rows unknown."""
        return replace(self, truth=self.truth.of_rows(mask))

    def metrics(self, classify: bool) -> list[Metric]:
        """All that these predictions allow."""
        lacking = "probabilities" if self.probabilities is None else None
        return [m for m in METRICS.values() if m.classifies == classify and m.reads != lacking]

    def _output(self, metric: Metric) -> Array:
        if metric.reads == "scores" and self.truth.exclusive and self.probabilities is not None:
            return self.probabilities  # A class's score means little apart from the others'.
        if metric.reads != "probabilities":
            return self.margins if metric.reads == "labels" else self.scores
        if self.probabilities is None:
            raise InputError(
                f"{metric.name} needs probabilities, but the model has none. Leave a strength at "
                'None, so that it is calibrated, or use `loss="logistic"`.'
            )
        return self.probabilities


def require_in_memory(what: str, *data: Any) -> None:
    if is_dask(*data):
        raise InputError(f"{what} needs rows in memory. Call .compute() on a sample that fits.")


def from_arrays(
    y: Any, predicted: Any, reads: str, tasks: Any, sample_weight: Any, pos_label: Any
) -> Outcome:
    require_in_memory("A metric", y, predicted, tasks, sample_weight)
    targets = read_targets(y)
    given = read_targets(predicted).in_order_of(targets.names)
    if reads == "labels":
        _require_shape(given.values, targets.values.shape)
        if not given.known[targets.known].all():
            raise InputError("The predicted labels contain NaN or None.")
        coding = _coding_of_both(targets, given, pos_label)
        output = coding.encode(given)
    else:
        coding = learn_coding(targets, classify=reads != "values", pos_label=pos_label)
        output = check_array(given.values, dtype=np.float64, input_name="y_pred")
    # As a model gives them, they speak for the later class, unless the caller names another.
    is_sorted = pos_label is None or (not coding.wide and output.shape[1] == 2)
    if reads == "probabilities":
        output = _checked_probabilities(output, coding)
    _require_shape(output, (len(targets.values), len(task_ids(None, targets, coding))))
    if is_sorted and reads != "labels" and coding.unsorted.any():
        output = np.where(coding.unsorted, (reads == "probabilities") - output, output)
    return Outcome(truth_of(targets, coding, tasks, None, sample_weight), output, output, output)


def from_model(model: Any, X: Any, y: Any, sample_weight: Any, task_column: Any = None) -> Outcome:
    """`task_column` tells the tasks apart for a model that does not know them."""
    require_in_memory("A metric", X, y, sample_weight)
    X, y, sample_weight = join_views(X, y, sample_weight)
    predicted, scores, probabilities = (
        getattr(model, method)(X) if hasattr(model, method) else None
        for method in ("predict", "decision_function", "predict_proba")
    )
    if is_ours(final_estimator(model)) and schema_of(model).is_long:
        X, task_column = final_input(model, X), schema_of(model).columns.task_position
    tasks = read_task_ids(X, task_column)
    return from_predictions(model, y, predicted, scores, probabilities, tasks, sample_weight)


def from_predictions(
    model: Any, y: Any, predicted: Any, scores: Any, probabilities: Any, tasks: Any, weight: Any
) -> Outcome:
    """From what the model's `predict`, `decision_function` and `predict_proba` gave."""
    targets, labels, estimator = read_targets(y), read_targets(predicted), final_estimator(model)
    _require_shape(targets.values, labels.values.shape, "y")
    known_tasks = None
    if is_ours(estimator):
        schema = schema_of(model)
        own, known_tasks = schema.coding, schema.sites
        if own.wide or (own.classes is None and not schema.is_long):
            targets = replace(targets.in_order_of(schema.targets), names=schema.targets)
        coding = _widened(own, targets, getattr(estimator, "pos_label", None))
    elif not is_classifier(model):
        own = coding = learn_coding(targets, classify=False)
    elif targets.values.shape[1] > 1:
        own = coding = _coding_of_both(targets, labels, None)
    else:
        own = learn_coding(read_targets(model.classes_), classify=True)
        coding = _widened(own, targets, None)

    truth, margins = truth_of(targets, coding, tasks, known_tasks, weight), coding.encode(labels)
    if probabilities is not None:
        probabilities = read_probabilities(model, probabilities, own, coding)
    if scores is None:
        scores = margins if probabilities is None else probabilities
    else:
        scores = np.reshape(np.asarray(scores), (len(scores), -1))
        scores = recode(np.where(reports_negative(model, own), -scores, scores), own, coding)
    _require_shape(scores, margins.shape)
    return Outcome(truth, scores, margins, probabilities)


def reports_negative(model: Any, coding: Coding) -> Array | bool:
    """For each task, whether a classifier's `decision_function` speaks for the negative class."""
    estimator = final_estimator(model)
    if is_ours(estimator):
        return steps_of(estimator).flipped()
    return coding.pairs is not None and coding.unsorted


def read_probabilities(model: Any, given: Any, own: Coding, wanted: Coding) -> Array:
    """What `predict_proba` gave, as probabilities for the tasks of `wanted`."""
    if isinstance(given, list):  # scikit-learn's form for a wide y: for each task, by class.
        assert own.pairs is not None
        tasks = zip(given, model.classes_, own.pairs[:, 1], strict=True)
        given = np.column_stack([p @ (classes == positive) for p, classes, positive in tasks])
    elif own.classes is None:
        given = np.asarray(given) if own.wide else np.asarray(given)[:, -1:]
        given = np.where(reports_negative(model, own), 1 - given, given)
    return expit(recode(logit(np.clip(given, 0, 1, dtype=float)), own, wanted))


def recode(scores: Array, own: Coding, wanted: Coding) -> Array:
    """Scores for the tasks of `wanted`, from a model that may not have seen all its classes."""
    if wanted.pairs is not None and own.pairs is not None:
        return np.where(own.pairs[:, 1] == wanted.pairs[:, 1], scores, -scores)
    if wanted.classes is None or own.labels is None:
        return scores
    if own.pairs is not None:
        scores = np.hstack([-scores, scores])
    position = {label: j for j, label in enumerate(wanted.classes.tolist())}
    complete = np.full((len(scores), len(position)), -np.inf)
    for label, column in zip(np.ravel(own.labels).tolist(), scores.T, strict=True):
        complete[:, position[label]] = column
    return complete


def _checked_probabilities(given: Array, coding: Coding) -> Array:
    if given.min() < 0 or given.max() > 1:
        raise InputError("y_pred must hold probabilities, between 0 and 1.")
    if coding.wide or given.shape[1] == 1:
        return given
    if not np.allclose(given.sum(axis=1), 1, atol=1e-2):
        raise InputError("With one column a class, each row of y_pred must sum to 1.")
    return given[:, 1:] if coding.pairs is not None and given.shape[1] == 2 else given


def truth_of(
    targets: Targets, coding: Coding, tasks: Any, known_tasks: Array | None, sample_weight: Any
) -> Truth:
    """A model's `known_tasks` all get a place, before any that are new."""
    n_rows, distinct, row_task = len(targets.values), None, None
    if tasks is not None:
        given = read_targets(tasks)
        if given.values.shape != (n_rows, 1) or not given.known.all():
            raise InputError("With tasks, each row of y needs one task id.")
        ids = given.values[:, 0]
        if known_tasks is None:
            distinct, row_task = np.unique(ids, return_inverse=True)
        else:
            row_task = task_positions(ids, known_tasks, None)
            new, positions = np.unique(ids[row_task < 0], return_inverse=True)
            row_task[row_task < 0] = len(known_tasks) + positions
            distinct = np.array([*known_tasks, *new], dtype=object) if len(new) else known_tasks
    weight = read_sample_weight(sample_weight, n_rows)
    truth = read_truth(targets, coding, weight, distinct, row_task)
    if not len(truth.y):
        raise InputError("y has no known label to score.")
    return truth


def _widened(own: Coding, targets: Targets, pos_label: Any) -> Coding:
    """The model's coding, with any class that only the held-out rows show."""
    if own.labels is None:
        return own
    labels = own.labels.T  # As rows of y.
    seen, shown = set(labels.ravel().tolist()), set(targets.values[targets.known].tolist())
    if shown <= seen and (own.classes is not None or (labels[0] != labels[1]).all()):
        return own
    # A new class beside known ones is a rare class; anything else is another coding.
    rare = not own.wide and (seen <= shown if len(seen) == 2 else bool(seen & shown))
    if shown - seen and len(seen) > 1 and not rare:
        raise InputError(f"y has labels that are not among the classes: {listed(shown - seen)}.")
    known = np.ones(labels.shape, dtype=bool)
    return _coding_of_both(targets, Targets(labels, known, targets.names), pos_label)


def _coding_of_both(first: Targets, second: Targets, pos_label: Any) -> Coding:
    alike = first.values.dtype.kind == second.values.dtype.kind
    values = np.concatenate([first.values, second.values], dtype=None if alike else object)
    both = Targets(values, np.concatenate([first.known, second.known]), first.names)
    return learn_coding(both, classify=True, pos_label=pos_label)


def _require_shape(values: Array, shape: tuple[int, ...], what: str = "the predictions") -> None:
    if values.shape != shape:
        raise InputError(
            f"Expected {counted(shape[0], 'row')} and {counted(shape[1], 'column')} in {what}; "
            f"got {values.shape[0]} and {values.shape[1]}."
        )
