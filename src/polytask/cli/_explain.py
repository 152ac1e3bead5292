"""`polytask explain`."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from polytask import InputError
from polytask._estimators.protocol import final_estimator, schema_of
from polytask._parameters import listed
from polytask.cli import _output
from polytask.cli._messages import tell
from polytask.cli._saved import free_name, load_model, typical_name
from polytask.cli._targets import positives


def explain(
    model: Path,
    out: Path | None,
    interval: float,
    ratios: bool,
    reference: tuple[str, ...],
    by_task: bool,
) -> None:
    _output.check_outputs([out], [model])
    estimator = final_estimator(load_model(model))
    estimator = getattr(estimator, "linear_", estimator)
    typical = typical_name(schema_of(estimator))
    if hasattr(estimator, "task_effects"):
        options = {"level": interval, "ratios": ratios, "reference": _references(reference)}
        table = _effects(estimator, options, typical, by_task)
    elif ratios or reference:
        raise InputError(
            f"--ratios and --reference are for hierarchical models, but {model} holds "
            f"{type(estimator).__name__}. Fit it with --model hierarchical."
        )
    elif hasattr(estimator, "coef_"):
        table = _output.with_targets_apart(_coefficients(estimator))
    else:
        raise InputError(f"{model} has no coefficients: its model is {type(estimator).__name__}.")
    _output.write_table(out, table)
    tell(_key(estimator, table, interval, typical, ratios))


def _references(given: tuple[str, ...]) -> dict[str, str]:
    if strays := [text for text in given if "=" not in text]:
        raise InputError(f"--reference takes COLUMN=LEVEL, as in arm=placebo; got {strays[0]!r}.")
    return dict(text.split("=", 1) for text in given)


def _key(
    estimator: Any, table: pd.DataFrame, level: float, typical: str, ratios: bool
) -> Iterator[str]:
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
    change = f"the change in {changed}"
    if ratios:
        changed = changed.replace("log of the ", "").replace("log odds", "odds")
        change = f"the factor that multiplies {changed.replace('the score of', 'the odds of')}"
    yield f"An estimate is {change} when the feature rises by 1."
    if "lower" not in table:
        yield "These are shrunk for prediction. For effects, fit with --model hierarchical."
        return
    if any("=" in name for name in estimator.feature_names_):
        yield (
            "A category, listed as column=category, stands against the one whose estimate is "
            f"{int(ratios)}, which --reference can choose."
        )
    yield f"lower and upper are the ends of a {100 * level:g}% interval."
    if table["lower"].isna().any():
        yield "A row without them is such a reference, or a shrunk estimate: too few rows tell it."
    if "task_std" in table:
        yield (
            f"{typical} is the typical task, and task_std the standard deviation of an effect "
            "from task to task." + " It and std_error are of the ratio's logarithm." * ratios
        )
    yield from _about_the_fit(estimator)


def _about_the_fit(estimator: Any) -> Iterator[str]:
    summary = estimator.summary()
    if summary.curves:
        yield f"For {listed(summary.curves)}, the estimate is the average slope of a curve."
    if (complete := summary.counts.get("complete rows")) is not None:
        rest = ""
        if filled := summary.counts.get("filled rows"):
            rest = f", and on {filled:,.10g} whose blanks are in features that matter little"
        yield f"The effects rest on the {complete:,.10g} rows without a blank{rest}."
        if summary.effects["lower"].isna().mean() > 0.5 and complete < 0.9 * summary.counts["rows"]:
            yield "For more rows, fit with --drop for any often blank column that is not needed."
    if summary.in_these_tasks is not None:
        yield (
            "With so few tasks, the intervals are wide, since they allow for other tasks like "
            "these. For these alone, see the report, or effects(population=False) in Python."
        )


def _coefficients(estimator: Any) -> pd.DataFrame:
    names = list(estimator.feature_names_)
    keys = product(estimator.tasks_, [free_name("intercept", names), *names])
    estimates = np.column_stack([estimator.intercept_, estimator.coef_]).ravel()
    return pd.DataFrame(keys, columns=["task", "feature"]).assign(estimate=estimates)


def _effects(estimator: Any, options: dict[str, Any], name: str, by_task: bool) -> pd.DataFrame:
    """The typical task, with how far the tasks spread about it, and then each task if asked."""
    typical = estimator.effects(**options).reset_index()
    is_alone = len(estimator.tasks_) == 1 or "task" in typical  # Classes share no mean.
    typical.insert(0, "task", typical.pop("task") if "task" in typical else name)
    if not (by_task or is_alone):
        return typical
    own = estimator.task_effects(**options).drop(columns="task_std").reset_index()
    own = _output.with_targets_apart(own)
    return own if is_alone else pd.concat([typical, own], ignore_index=True)
