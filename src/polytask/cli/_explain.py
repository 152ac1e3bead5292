"""`polytask explain`."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from polytask import InputError
from polytask._estimators.protocol import final_estimator, schema_of
from polytask.cli import _output
from polytask.cli._messages import tell
from polytask.cli._saved import free_name, load_model, typical_name
from polytask.cli._targets import positives


def explain(model: Path, out: Path | None, interval: float) -> None:
    _output.check_outputs([out], [model])
    estimator = final_estimator(load_model(model))
    estimator = getattr(estimator, "linear_", estimator)
    typical = typical_name(schema_of(estimator))
    if hasattr(estimator, "task_effects"):
        table = _effects(estimator, interval, typical)
    elif hasattr(estimator, "coef_"):
        table = _output.with_targets_apart(_coefficients(estimator))
    else:
        raise InputError(f"{model} has no coefficients: its model is {type(estimator).__name__}.")
    _output.write_table(out, table)
    tell(_key(estimator, table, interval, typical))


def _key(estimator: Any, table: pd.DataFrame, level: float, typical: str) -> Iterator[str]:
    """How to read the table."""
    counts = getattr(estimator, "loss", None) == "poisson"
    changed = "the log of the expected count" if counts else "the prediction"
    coding = schema_of(estimator).coding
    if coding.classes is not None:  # Its odds depend on the other classes' scores too.
        changed = "the score of the class"
    elif coding.pairs is not None:
        scale = "log odds" if hasattr(estimator, "predict_proba") else "score"
        scale = "uncalibrated score" if hasattr(estimator, "calibration_") else scale
        changed = f"the {scale} of {positives(coding.pairs)}"
    yield f"An estimate is the change in {changed} when the feature rises by 1."
    if any("=" in name for name in estimator.feature_names_):
        yield (
            "Where a text column's categories are listed, as column=category, the effect of "
            "changing from one to another is the difference of their estimates."
        )
    if "lower" in table:
        yield f"lower and upper are the ends of a {100 * level:g}% interval."
        if table["lower"].isna().any():
            yield (
                "A row without them is a first category, from which the others differ, or a "
                "feature whose effect the data cannot tell apart."
            )
    if "task_std" in table:
        yield (
            f"{typical} is the typical task, and task_std the standard deviation of an effect "
            "from task to task."
        )


def _coefficients(estimator: Any) -> pd.DataFrame:
    names = list(estimator.feature_names_)
    keys = product(estimator.tasks_, [free_name("intercept", names), *names])
    estimates = np.column_stack([estimator.intercept_, estimator.coef_]).ravel()
    return pd.DataFrame(keys, columns=["task", "feature"]).assign(estimate=estimates)


def _effects(estimator: Any, level: float, name: str) -> pd.DataFrame:
    """The typical task, with how far the tasks spread about it, and then each task."""
    by_task = estimator.task_effects(level).drop(columns="task_std").reset_index()
    by_task, typical = _output.with_targets_apart(by_task), estimator.effects(level).reset_index()
    if len(estimator.tasks_) == 1 or "task" in typical:  # Classes share no mean.
        return by_task
    table = pd.concat([typical.assign(task=name), by_task], ignore_index=True)
    return table[[*by_task.columns, "task_std"]]
