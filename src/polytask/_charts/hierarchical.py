"""Estimates with their intervals, from a hierarchical model."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from polytask._charts.chart import COLORS, GREY, INK, Axis, Chart, Mark, error_bars, evenly, rows
from polytask._charts.words import shortened
from polytask._errors import InputError
from polytask._estimators.protocol import final_estimator, schema_of
from polytask._parameters import listed

_MOST_LOG_RATIO = 14.0  # A covariate that separates the classes has all but no bound.
_MOST_IN_FOREST, _MOST_NAMED_TASKS, _MOST_DRAWN_TASKS = 40, 56, 300


def effects(table: pd.DataFrame, names: list[str], level: float, ratio: str | None) -> Chart:
    x = Axis(ratio or "change in the prediction", "log" if ratio else "linear")
    marks = _intervals(table, level, ratio, horizontal=True)
    return Chart((7.0, 1.3 + 0.25 * len(table)), x, rows(names, limit=60), marks)


def forest(
    table: pd.DataFrame, typical: pd.DataFrame, feature: str, level: float, ratio: str | None
) -> Chart:
    """From one effect by task, and the rows that sum it up."""
    shown = table.sort_values("estimate").iloc[evenly(np.arange(len(table)), _MOST_IN_FOREST)]
    marks = _intervals(pd.concat([shown, typical]), level, ratio, horizontal=True)
    marks.append(Mark("rule", None, len(shown) - 0.5, GREY, 0.6))
    some = "" if len(shown) == len(table) else f", in {len(shown)} of {len(table):,} tasks"
    label = f"{ratio or 'effect'} of {shortened(feature, 50)}{some}"
    x = Axis(label, "log" if ratio else "linear")
    y = rows([*shown.index, *typical.index], n_bold=len(typical))
    return Chart((6.4, 1.4 + 0.22 * (len(shown) + 1)), x, y, marks)


def task_differences(table: pd.DataFrame, level: float, ratio: str | None) -> Chart:
    shown = table.sort_values("estimate").iloc[evenly(np.arange(len(table)), _MOST_DRAWN_TASKS)]
    some, margin = f"{len(shown)} of " * (len(shown) < len(table)), 0.6 + len(shown) / 100
    x = Axis(
        f"{some}{len(table):,} tasks, from lowest to highest",
        limits=(-margin, len(shown) - 1 + margin),
        names=shown.index.tolist() if len(table) <= _MOST_NAMED_TASKS else [],
        most_names=_MOST_NAMED_TASKS,
    )
    y = Axis(ratio or "difference in the prediction", "log" if ratio else "linear")
    return Chart((9.5, 3.6), x, y, _intervals(shown, level, ratio, horizontal=False))


def curve(model: Any, feature: str, level: float, task: Any) -> Chart:
    table = of_target(model, final_estimator(model).curve(feature, level), task)
    x, ratio = table.index.to_numpy(), ratio_name(model)
    band = np.r_[x, x[::-1]], np.r_[table["lower"], table["upper"].to_numpy()[::-1]]
    marks = [
        Mark("area", *band, COLORS[0], alpha=0.2),
        Mark("line", x, table["estimate"].to_numpy(), COLORS[0], 1.5),
        Mark("rule", None, 0, GREY),
    ]
    y = Axis(f"{'log ' + ratio if ratio else 'effect'}, with its {100 * level:g}% band")
    return Chart((6.4, 3.6), Axis(shortened(feature, 50), limits=(x[0], x[-1])), y, marks)


def by_task(model: Any, task_effects: pd.DataFrame, feature: str, task: Any) -> pd.DataFrame:
    """One feature's effect on one class or target."""
    table = task_effects.xs(feature, level="feature")
    if names := separate_targets(model):
        table = table[target_position(names, task) :: len(names)]
        table.index = [own[0] if isinstance(own, tuple) else own for own in table.index]
    return table


def of_target(model: Any, table: pd.DataFrame, task: Any) -> pd.DataFrame:
    names = separate_targets(model)
    place = target_position(names, task)
    return table.loc[names[place]] if names else table


def target_position(names: list[Any], task: Any) -> int:
    if task is not None and task not in names:
        wanted = f"is one of {listed(names)}" if names else "is for several classes or targets"
        raise InputError(f"task {wanted}; got {task!r}.")
    return 0 if task is None else names.index(task)


def separate_targets(model: Any) -> list[Any]:
    """The classes or targets, if each has a model and so a typical task of its own."""
    return schema_of(model).targets.tolist() if final_estimator(model).mean_coef_.ndim > 1 else []


def ratio_name(model: Any) -> str | None:
    """What the exponential of an estimate is called, if the model's scores are logarithms."""
    estimator = final_estimator(model)
    if is_classifier(estimator):
        return "odds ratio"
    return "rate ratio" if estimator.loss == "poisson" else None


def _intervals(
    table: pd.DataFrame, level: float, ratio: str | None, horizontal: bool
) -> list[Mark]:
    values, none = table[["estimate", "lower", "upper"]].to_numpy().T, 0
    if ratio:
        values, none = np.exp(values.clip(-_MOST_LOG_RATIO, _MOST_LOG_RATIO)), 1
    estimate, lower, upper = values
    above, below, marks = lower > none, upper < none, []
    width, size = (0.6, 2.5) if len(table) > _MOST_NAMED_TASKS else (1.4, 4.5)
    for chosen, color, label in (
        (below, COLORS[0], "clearly lower"),
        (~above & ~below, GREY, f"{100 * level:g}% interval includes {none}"),
        (above, COLORS[1], "clearly higher"),
    ):
        if len(places := np.flatnonzero(chosen)):
            marks.append(error_bars(places, lower[chosen], upper[chosen], color, width))
            marks.append(Mark("dots", places, estimate[chosen], color, size, label))
    marks.append(Mark("rule", None, none, INK))
    return [mark._replace(x=mark.y, y=mark.x) for mark in marks] if horizontal else marks
