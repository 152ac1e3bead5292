"""`polytask explain`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from polytask import InputError
from polytask._parameters import listed
from polytask._text import as_text
from polytask.cli import _fitted, _output
from polytask.cli._messages import tell
from polytask.cli._options import check_level
from polytask.cli._saved import load_model


def explain(model: Path, out: Path | None, interval: float) -> None:
    _output.check_outputs([out], [model])
    check_level(interval)
    estimator = _fitted.estimator_of(load_model(model))
    typical = _free_name("(typical)", as_text(estimator.tasks_).tolist())
    if hasattr(estimator, "task_effects"):
        table = _effects(estimator, interval, typical)
    elif hasattr(estimator, "coef_"):
        table = _coefficients(estimator)
    else:
        raise InputError(f"{model} has no coefficients: its model is {type(estimator).__name__}.")
    # Each task's intercept comes before any feature of that name.
    is_intercept = (table.feature == "intercept") & ~table.duplicated(["task", "feature"])
    table.loc[is_intercept, "feature"] = _free_name("intercept", list(estimator.feature_names_))
    _output.write_table(out, table)
    tell(_key(estimator, table, interval, typical))


def _free_name(name: str, taken: list[str]) -> str:
    return _free_name(f"({name})", taken) if name in taken else name


def _key(estimator: Any, table: pd.DataFrame, level: float, typical: str) -> Iterator[str]:
    """How to read the table."""
    counts = getattr(estimator, "loss", None) == "poisson"
    changed = "the log of the expected count" if counts else "the prediction"
    if (labels := _fitted.labels_of(estimator)) is not None:
        scale = "log odds" if hasattr(estimator, "predict_proba") else "score"
        changed = f"the {scale} of the task's class or label"
        if _fitted.has_many_classes(estimator):  # Its odds depend on the other classes' scores too.
            changed = "the score of the class"
        elif labels.shape == (1, 2):
            changed = f"the {scale} of {listed(labels[0, 1:])}"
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
    features = np.array(["intercept", *estimator.feature_names_], dtype=object)
    tasks = as_text(estimator.tasks_).astype(object)
    return pd.DataFrame(
        {
            "task": np.repeat(tasks, len(features)),
            "feature": np.tile(features, len(tasks)),
            "estimate": np.column_stack([estimator.intercept_, estimator.coef_]).ravel(),
        }
    )


def _effects(estimator: Any, level: float, name: str) -> pd.DataFrame:
    """The typical task, with how far the tasks spread about it, and then each task."""
    by_task = estimator.task_effects(level).reset_index(names=["task", "feature"])
    by_task = by_task[["task", "feature", "estimate", "std_error", "lower", "upper"]]
    if len(estimator.tasks_) == 1 or _fitted.has_many_classes(estimator):  # Classes share no mean.
        return by_task
    typical = estimator.effects(level).reset_index(names="feature").assign(task=name)
    return pd.concat([typical, by_task], ignore_index=True)[[*by_task.columns, "task_std"]]
