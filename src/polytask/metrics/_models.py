"""Scoring a fitted model."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import is_classifier

from polytask._parameters import check_choice
from polytask._state import record
from polytask.metrics._formulas import METRICS, choose_metric, metrics_for
from polytask.metrics._outcome import from_model

if TYPE_CHECKING:
    import pandas as pd


def evaluate(
    model: Any, X: Any, y: Any, sample_weight: Any = None, *, task_column: Any = None
) -> "pd.DataFrame":
    """Every metric that suits the model, for each task.

    Parameters
    ----------
    model : fitted estimator, pipeline or search
    X, y, sample_weight
        As for `fit`. Unknown labels are skipped.
    task_column : str or int, optional
        For a model that is not polytask's, the column of X that holds the task ids.

    Returns
    -------
    pandas.DataFrame
        One row a task: `n` known labels, then `positives`, `auc`, `average_precision`, `accuracy`
        and `f1`, or `mse`, `nmse` and `r2`. NaN means undefined. `attrs["overall"]` maps each
        metric's name to its value over all tasks, and `attrs["skipped"]` to the number of tasks
        left out of that value.
    """
    import pandas as pd  # Slow to import, and a search does not need it.

    outcome = from_model(model, X, y, sample_weight, task_column)
    truth, metrics = outcome.truth, metrics_for(is_classifier(model))
    counts = {"n": np.bincount(truth.task, minlength=len(truth.tasks))}
    if is_classifier(model):
        counts["positives"] = np.bincount(truth.task[truth.positive], minlength=len(truth.tasks))
    by_task = {metric.name: outcome.by_task(metric) for metric in metrics if not metric.pools}
    columns = {name.removesuffix("_macro"): values for name, values in by_task.items()}
    table = pd.DataFrame(counts | columns, index=pd.Index(truth.tasks, name="task"))
    table.attrs["overall"] = {metric.name: outcome.overall(metric) for metric in metrics}
    table.attrs["skipped"] = {name: int(np.isnan(v).sum()) for name, v in by_task.items()}
    return table


@record("Scorer", "name", "task_column")
@dataclass(frozen=True)
class _Scorer:
    name: str
    task_column: str | int | None

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        metric = choose_metric(self.name, is_classifier(estimator))
        outcome = from_model(estimator, X, y, sample_weight, self.task_column)
        return metric.sign * outcome.overall(metric)


def get_scorer(name: str, *, task_column: str | int | None = None) -> _Scorer:
    """A callable for scikit-learn's `scoring`. Higher is better, so errors come negated.

    `task_column` is only for models that are not polytask's, in the long layout.
    """
    check_choice("name", name, METRICS)
    return _Scorer(name, task_column)
