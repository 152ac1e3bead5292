"""The metrics as functions of labels and predictions."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from polytask._parameters import counted, listed
from polytask.metrics._formulas import METRICS
from polytask.metrics._outcome import from_arrays

_PARAMETERS = """

Parameters
----------
y_true : array or frame of shape (n,) or (n, T)
    NaN or None marks a label as unknown, and it is skipped.
y_pred : array or frame
    {}
tasks : array of shape (n,), optional
    In the long layout, each row's task id.
sample_weight : array of shape (n,), optional
    A weight of 2 equals a repeated row.
pos_label : optional
    The positive class, by default as for the estimators. If it is given, one column of scores
    or probabilities speaks for it, and otherwise for the later class in sorted order.

Warns
-----
UndefinedMetricWarning
    Counts and names the tasks that are left out because the metric is undefined for them.
"""

_PREDICTIONS = {
    "scores": "Scores, as from `decision_function`: one column a task, or a class in sorted order.",
    "probabilities": "As from `predict_proba`: one column a task, or a class in sorted order.",
    "labels": "Predicted labels, as from `predict`.",
    "values": "Predicted values, as from `predict`.",
}


def _function(name: str, summary: str) -> Callable[..., float]:
    metric = METRICS[name]

    def measure(
        y_true: Any,
        y_pred: Any,
        *,
        tasks: Any = None,
        sample_weight: Any = None,
        pos_label: Any = None,
    ) -> float:
        outcome = from_arrays(y_true, y_pred, metric.reads, tasks, sample_weight, pos_label)
        value, ids = outcome.overall(metric), outcome.truth.tasks
        undefined = np.full(len(ids), np.isnan(value))
        skipped = ids[undefined if metric.pools else np.isnan(outcome.by_task(metric))]
        if len(skipped):
            message = f"{name} is undefined for {len(skipped)} of {counted(len(ids), 'task')}"
            warnings.warn(f"{message}: {listed(skipped)}.", UndefinedMetricWarning, stacklevel=2)
        return value

    measure.__name__ = measure.__qualname__ = name
    measure.__module__ = "polytask.metrics"
    measure.__doc__ = summary + _PARAMETERS.format(_PREDICTIONS[metric.reads])
    return measure


auc = _function("auc", "The mean area under the ROC curve of the tasks that show both classes.")
auc_pooled = _function("auc_pooled", "The area under the ROC curve of all tasks' rows together.")
average_precision = _function(
    "average_precision", "The mean average precision of the tasks that have a positive row."
)
accuracy = _function("accuracy", "The tasks' mean accuracy; for a multi-class target, by row.")
f1_macro = _function("f1_macro", "The mean F1 of the tasks with a true or a predicted positive.")
f1_micro = _function("f1_micro", "The F1 of all tasks' rows together.")
log_loss = _function(
    "log_loss", "The mean of −log(the probability given to the true label), over all tasks' rows."
)
brier = _function(
    "brier",
    "The mean squared error of the probabilities, over all tasks' rows.\n\n"
    "For a multi-class target, each row's errors are summed over the classes.",
)
mse = _function("mse", "The tasks' mean squared error, each task counting equally.")
nmse = _function("nmse", "The mean over tasks of the squared error divided by the variance.")
r2 = _function("r2", "The mean R² of the tasks whose target varies.")
r2_pooled = _function("r2_pooled", "The R² of all tasks' rows together, about their common mean.")
