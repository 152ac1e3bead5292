"""Estimates with their intervals, from a hierarchical model."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import AutoLocator, LogLocator, NullLocator
from sklearn.base import is_classifier

from polytask._errors import InputError
from polytask._estimators.protocol import final_estimator, schema_of
from polytask._parameters import check_count, listed
from polytask.plot._features import Features, features_of
from polytask.plot._style import (
    COLORS,
    GREY,
    INK,
    axes,
    evenly,
    figure,
    legend_above,
    name_rows,
    name_ticks,
    shortened,
)
from polytask.plot._weights import attribute

HIERARCHICAL = "a hierarchical model"
MOST_LEVELS = 10
_MOST_LOG_RATIO = 14.0  # A covariate that separates the classes has all but no bound.
_MOST_NAMED_TASKS, MOST_DRAWN_TASKS = 70, 300
_NAMES_AN_INCH = 10


@figure
def effects(
    model: Any,
    X: Any,
    *,
    level: float = 0.95,
    max_features: int = 25,
    task: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The typical task's effects with their intervals, strongest feature first.

    A number's effect is that of a rise by one standard deviation, or from 0 to 1 if it takes only
    those values. A level of a text column is set against the column's first level. Effects on
    classes are odds ratios, and those on counts are rate ratios.

    Parameters
    ----------
    model : fitted hierarchical model, or a search or pipeline around one
        The model whose effects are drawn.
    X : array, sparse matrix or frame
        Rows as the model takes them, which give the standard deviations and the levels.
    level : float, default=0.95
        The level of the intervals.
    max_features : int, default=25
        How many effects to draw.
    task : label, optional
        The class to set against the rest, or one of several targets. By default the first.
    """
    check_count("max_features", max_features)
    attribute(model, "mean_coef_", HIERARCHICAL)
    table = typical_effects(model, features_of(model, X), level, max_features, task)
    ax = axes(ax, 7.0, 1.3 + 0.25 * len(table))
    ends = table[["estimate", "lower", "upper"]].mul(table["step"], axis=0)
    draw_intervals(ax, ends, level, ratio_name(model), horizontal=True)
    labels = [
        f"{shortened(row.feature, 24)}: {row.change or f'{_rounded(row.step)} more'}"
        for row in table.itertuples()
    ]
    name_rows(ax, labels, 60)
    ax.set_xlabel(ratio_name(model) or "change in the prediction")
    return ax


@figure
def task_differences(
    model: Any, *, level: float = 0.95, tasks: Any = None, ax: Axes | None = None
) -> Axes:
    """How far each task lies above or below the typical task, with intervals, lowest first.

    The tasks are compared at the same features, the training mean. Of more than 300 tasks, 300 of
    evenly spaced ranks are drawn, among them the lowest and the highest. For classes the figure
    shows odds ratios, and for counts rate ratios.

    Parameters
    ----------
    model : fitted hierarchical model, or a search or pipeline around one
        It must have several tasks, and one typical task for all of them.
    level : float, default=0.95
        The level of the intervals.
    tasks : list of task ids, optional
        The tasks to draw. By default all.
    """
    table = attribute(model, "task_differences", HIERARCHICAL)(level).sort_values("estimate")
    if len(table) < 2 or separate_targets(model):
        raise InputError(
            "This figure needs several tasks, such as sites or the columns of y, around one "
            "typical task. Where each target or class has its own, use model.task_differences()."
        )
    table = table if tasks is None else table[table.index.isin(tasks)]
    ranks = evenly(np.arange(len(table)), MOST_DRAWN_TASKS)
    ax = axes(ax, 8.5, 3.6)
    draw_intervals(ax, table.iloc[ranks], level, ratio_name(model), horizontal=False)
    if len(table) <= min(_MOST_NAMED_TASKS, _NAMES_AN_INCH * ax.bbox.width / ax.figure.dpi):
        name_ticks(ax.xaxis, table.index.tolist(), _MOST_NAMED_TASKS)
    else:
        ax.set_xticks([])
    some = "" if len(ranks) == len(table) else f"{len(ranks)} of "
    ax.set_xlabel(f"{some}{len(table):,} tasks, from lowest to highest")
    ax.set_ylabel(ratio_name(model) or "difference in the prediction")
    margin = 0.6 + len(ranks) / 100
    ax.set_xlim(-margin, len(ranks) - 1 + margin)
    return ax


def typical_effects(
    model: Any, features: Features, level: float, most: int, task: Any = None
) -> pd.DataFrame:
    """The estimator's `contrasts` for the strongest columns, and what each row compares.

    `change` is empty for a rise of a number by 1, and `step` is the rise that is worth drawing.
    """
    estimator, names = final_estimator(model), separate_targets(model)
    place = target_position(names, task)
    coef = np.atleast_2d(estimator.mean_coef_)[place]
    sizes, texts = features.sizes(features.effects(coef[None])), features.text_column_at
    rows: list[tuple[str, str, float, dict[int, float]]] = []
    for j in np.argsort(-sizes, kind="stable")[: min(most, np.count_nonzero(sizes))]:
        if j not in texts:
            is_binary = features.is_binary[j]
            change, step = ("1 against 0", 1.0) if is_binary else ("", features.scale[j])
            rows.append((features.names[j], change, step, {j: 1.0}))
            continue
        at, steps, levels = texts[j].positions, texts[j].steps, texts[j].levels
        gaps = np.abs(coef[at] * steps - coef[at[0]] * steps[0])[1:]
        for k in 1 + np.sort(np.argsort(-gaps, kind="stable")[:MOST_LEVELS]):
            change = f"{shortened(levels[k], 20)} against {shortened(levels[0], 20)}"
            rows.append((texts[j].name, change, 1.0, {at[k]: steps[k], at[0]: -steps[0]}))
    rows = rows[:most]
    if not rows:
        raise InputError("The model uses no feature, so it has no effect to show.")
    weights = np.zeros((len(rows), len(coef)))
    for own, (*_, parts) in zip(weights, rows, strict=True):
        own[list(parts)] = list(parts.values())
    found = estimator.contrasts(weights, level).iloc[place * len(rows) :][: len(rows)]
    words = pd.DataFrame([row[:3] for row in rows], columns=["feature", "change", "step"])
    return words.join(found.reset_index(drop=True))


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


def draw_intervals(
    ax: Axes, table: pd.DataFrame, level: float, ratio: str | None, horizontal: bool
) -> None:
    values, none = table[["estimate", "lower", "upper"]].to_numpy().T, 0
    if ratio:
        values, none = np.exp(values.clip(-_MOST_LOG_RATIO, _MOST_LOG_RATIO)), 1
    estimate, lower, upper = values
    above, below, is_crowded = lower > none, upper < none, len(table) > _MOST_NAMED_TASKS
    for chosen, color, label in (
        (below, COLORS[0], "clearly lower"),
        (~above & ~below, GREY, f"{100 * level:g}% interval includes {none}"),
        (above, COLORS[1], "clearly higher"),
    ):
        if chosen.any():
            lines, places = ax.hlines if horizontal else ax.vlines, np.flatnonzero(chosen)
            lines(places, lower[chosen], upper[chosen], color, lw=0.6 if is_crowded else 1.4)
            x, y = (estimate[chosen], places) if horizontal else (places, estimate[chosen])
            ax.plot(x, y, "o", color=color, ms=2.5 if is_crowded else 4.5, label=label)
    (ax.axvline if horizontal else ax.axhline)(none, color=INK, linewidth=0.8, zorder=0)
    if ratio:
        (ax.set_xscale if horizontal else ax.set_yscale)("log")
        axis = ax.xaxis if horizontal else ax.yaxis
        span = np.nanmax(values, initial=1) / np.nanmin(values, initial=1)
        ticks = LogLocator(subs=(1, 2, 5) if span < 1000 else (1,)) if span > 8 else AutoLocator()
        axis.set(major_locator=ticks, minor_locator=NullLocator())
        axis.set_major_formatter("{x:g}")
    legend_above(ax)


def _rounded(value: float) -> str:
    return f"{float(f'{value:.2g}'):,g}"
