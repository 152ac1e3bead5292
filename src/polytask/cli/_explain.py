"""`polytask explain`."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from polytask import InputError
from polytask._estimators.protocol import final_estimator, schema_of
from polytask._text import as_text
from polytask.cli import _output
from polytask.cli._options import check_level
from polytask.cli._saved import load_model

TYPICAL = "(typical)"


def explain(model: Path, out: Path | None, interval: float) -> None:
    _output.check_outputs([out], [model])
    check_level(interval)
    estimator = final_estimator(load_model(model))
    if hasattr(estimator, "task_effects"):
        table = _effects(estimator, interval)
    elif hasattr(estimator, "coef_"):
        table = _coefficients(estimator)
    else:
        raise InputError(f"{model} holds a {type(estimator).__name__}, which has no coefficients.")
    _output.write_table(out, table)


def _coefficients(estimator: Any) -> pd.DataFrame:
    features = np.array(["intercept", *estimator.feature_names_], dtype=object)
    tasks = as_text(estimator.tasks_).astype(object)
    return pd.DataFrame(
        {
            "task": np.repeat(tasks, len(features)),
            "feature": np.tile(features, len(tasks)),
            "estimate": np.column_stack([estimator.intercept_, estimator.coef_]).ravel(),
        }
    )


def _effects(estimator: Any, level: float) -> pd.DataFrame:
    """The typical task, with how far the tasks spread about it, and then each task."""
    by_task = estimator.task_effects(level).reset_index(names=["task", "feature"])
    by_task = by_task[["task", "feature", "estimate", "std_error", "lower", "upper"]]
    schema = schema_of(estimator)
    if len(schema.tasks) == 1 or schema.coding.classes is not None:  # Classes share no mean.
        return by_task
    typical = estimator.effects(level).reset_index(names="feature").assign(task=TYPICAL)
    return pd.concat([typical, by_task])[[*by_task.columns, "task_std"]]
