"""Scoring a fitted model."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.utils.metadata_routing import MetadataRequest

from polytask._errors import InputError
from polytask._state import record
from polytask.metrics._formulas import choose_metric, metric_named
from polytask.metrics._outcome import Outcome, from_model, from_predictions


def evaluate(
    model: Any, X: Any, y: Any, sample_weight: Any = None, *, task_column: Any = None
) -> pd.DataFrame:
    """Every metric that suits the model, for each task.

    Parameters
    ----------
    model : fitted estimator, pipeline or search
        Of polytask, or of any library with scikit-learn's conventions.
    X, y, sample_weight
        As for `fit`. Unknown labels are skipped.
    task_column : str or int, optional
        For a model without a task column of its own, the column of X that holds the task ids.

    Returns
    -------
    pandas.DataFrame
        One row a task: `n` known labels, then `positives`, `auc`, `average_precision`, `accuracy`
        and `f1`, or `mse`, `nmse` and `r2`. NaN means undefined. `attrs["overall"]` maps each
        metric's name to its value over all tasks, with `log_loss` and `brier` if the model gives
        probabilities. `attrs["skipped"]` has the number of tasks left out of each value.
    """
    return _table(from_model(model, X, y, sample_weight, task_column), is_classifier(model))


def evaluate_predictions(
    model: Any,
    y: Any,
    predicted: Any,
    *,
    scores: Any = None,
    probabilities: Any = None,
    tasks: Any = None,
    sample_weight: Any = None,
) -> pd.DataFrame:
    """`evaluate` for predictions that have been made already, perhaps in parts or elsewhere.

    Parameters
    ----------
    model : fitted estimator, pipeline or search
        It is asked only for its tasks and classes.
    y : array or frame
        The true labels. Unknown ones are skipped.
    predicted : array
        What `model.predict` gave.
    scores, probabilities : arrays, optional
        What a classifier's `decision_function` and `predict_proba` gave, if it has them.
    tasks : array of shape (n,), optional
        In the long layout, each row's task id.
    sample_weight : array of shape (n,), optional
        A weight of 2 equals a repeated row.
    """
    if scores is None and hasattr(model, "decision_function"):
        raise InputError("scores must be given, since the model has a decision_function.")
    outcome = from_predictions(model, y, predicted, scores, probabilities, tasks, sample_weight)
    return _table(outcome, is_classifier(model))


def _table(outcome: Outcome, classify: bool) -> pd.DataFrame:
    truth, metrics = outcome.truth, outcome.metrics(classify)
    counts = {"n": np.bincount(truth.task, minlength=len(truth.tasks))}
    if classify:
        counts["positives"] = np.bincount(truth.task[truth.positive], minlength=len(truth.tasks))
    by_task = {metric.name: outcome.by_task(metric) for metric in metrics if not metric.pools}
    columns = {name.removesuffix("_macro"): values for name, values in by_task.items()}
    table = pd.DataFrame(counts | columns, index=pd.Index(truth.tasks, name="task"))
    table.attrs["overall"] = {metric.name: outcome.overall(metric) for metric in metrics}
    table.attrs["skipped"] = {name: int(np.isnan(v).sum()) for name, v in by_task.items()}
    return table


@record("Scorer", "name", "task_column")
@dataclass(unsafe_hash=True)
class Scorer:
    """What `get_scorer` returns."""

    name: str
    task_column: str | int | None
    _weight_request: bool | str | None = field(default=True, repr=False, compare=False)

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        metric = choose_metric(self.name, is_classifier(estimator))
        outcome = from_model(estimator, X, y, sample_weight, self.task_column)
        return metric.sign * outcome.overall(metric)

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Under metadata routing: False declines the weights, and a string names other ones."""
        self._weight_request = sample_weight
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="sample_weight", alias=self._weight_request)
        return request


def get_scorer(name: str, *, task_column: str | int | None = None) -> Scorer:
    """A callable for scikit-learn's `scoring`. Higher is better, so errors come negated.

    Parameters
    ----------
    name : str
        The name of a function of `polytask.metrics`, or scikit-learn's name for it.
    task_column : str or int, optional
        For a model without a task column of its own, the column of X that holds the task ids.

    Returns
    -------
    callable
        `scorer(model, X, y, sample_weight=None)`. Under scikit-learn's metadata routing it takes
        `sample_weight`, unless `set_score_request(sample_weight=False)` is called.
    """
    return Scorer(metric_named(name, "name").name, task_column)
