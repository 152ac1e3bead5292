"""Estimates with their intervals, from a hierarchical model."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from sklearn.base import is_classifier

from polytask._estimators.protocol import final_estimator, schema_of
from polytask._parameters import check_count, listed
from polytask._typing import Array
from polytask.plot._features import Features
from polytask.plot._style import (
    COLORS,
    GREY,
    INK,
    axes,
    evenly,
    legend_above,
    name_rows,
    name_ticks,
    open_frame,
    shortened,
)
from polytask.plot._weights import attribute

_HIERARCHICAL = "a hierarchical model"
MOST_LEVELS = 10
_MOST_NAMED_TASKS, MOST_DRAWN_TASKS = 70, 300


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
    those values. A level of a text column is set against the column's first level.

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
        For a multi-class target, the class to set against the rest. By default the first.
    ax : matplotlib Axes, optional
        Where to draw. By default in a new figure.

    Returns
    -------
    matplotlib Axes
    """
    check_count("max_features", max_features)
    attribute(model, "mean_coef_", _HIERARCHICAL)
    table = typical_effects(model, Features(model, X), level, max_features, task)
    ax = axes(ax, 7.0, 1.3 + 0.25 * len(table))
    ends = table[["estimate", "lower", "upper"]].mul(table["step"], axis=0)
    _draw_intervals(ax, np.arange(len(table)), ends, level, horizontal=True)
    labels = [
        f"{shortened(row.feature, 24)}: {row.change or f'+{_rounded(row.step)}'}"
        for row in table.itertuples()
    ]
    name_rows(ax, labels, 60)
    ax.set_xlabel(f"change in {_score_name(model)}")
    return ax


def task_differences(model: Any, *, level: float = 0.95, ax: Axes | None = None) -> Axes:
    """How far each task lies above or below the typical task, with intervals, lowest first.

    The tasks are compared at the same features, the training mean. Of more than 300 tasks, 300 of
    evenly spaced ranks are drawn, among them the lowest and the highest.

    Parameters
    ----------
    model : fitted hierarchical model, or a search or pipeline around one
        It must have several tasks that are not the classes of one target.
    level : float, default=0.95
        The level of the intervals.
    ax : matplotlib Axes, optional
        Where to draw. By default in a new figure.

    Returns
    -------
    matplotlib Axes
    """
    table = attribute(model, "task_differences", _HIERARCHICAL)(level).sort_values("estimate")
    if len(table) < 2 or schema_of(model).coding.classes is not None:
        raise ValueError("This figure needs several tasks, such as sites or the columns of y.")
    ranks = evenly(np.arange(len(table)), MOST_DRAWN_TASKS)
    ax = axes(ax, 8.5, 3.6)
    _draw_intervals(ax, np.arange(len(ranks)), table.iloc[ranks], level, horizontal=False)
    if len(table) <= _MOST_NAMED_TASKS:
        name_ticks(ax.xaxis, table.index.tolist(), _MOST_NAMED_TASKS)
    else:
        ax.set_xticks([])
    some = "" if len(ranks) == len(table) else f"{len(ranks)} of "
    ax.set_xlabel(f"{some}{len(table):,} tasks, from lowest to highest")
    ax.set_ylabel(f"difference in {_score_name(model)}")
    margin = 0.6 + len(ranks) / 100
    ax.set_xlim(-margin, len(ranks) - 1 + margin)
    return ax


def typical_effects(
    model: Any, features: Features, level: float, most: int, task: Any = None
) -> pd.DataFrame:
    """The estimator's `contrasts` for the strongest columns, and what each row compares.

    `change` is empty for a rise of a number by 1, and `step` is the rise that is worth drawing.
    """
    estimator, classes = final_estimator(model), schema_of(model).coding.classes
    names = [None] if classes is None else classes.tolist()
    if task is not None and task not in names:
        wanted = "is for multi-class targets" if classes is None else f"is one of {listed(names)}"
        raise ValueError(f"task {wanted}; got {task!r}.")
    place = 0 if task is None else names.index(task)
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
        raise ValueError("The model uses no feature, so it has no effect to show.")
    weights = np.zeros((len(rows), len(coef)))
    for own, (*_, parts) in zip(weights, rows, strict=True):
        own[list(parts)] = list(parts.values())
    found = estimator.contrasts(weights, level).iloc[place * len(rows) :][: len(rows)]
    words = pd.DataFrame([row[:3] for row in rows], columns=["feature", "change", "step"])
    return words.join(found.reset_index(drop=True))


def _draw_intervals(
    ax: Axes, places: Array, table: pd.DataFrame, level: float, horizontal: bool
) -> None:
    estimate, lower, upper = table[["estimate", "lower", "upper"]].to_numpy().T
    above, below, is_crowded = lower > 0, upper < 0, len(places) > _MOST_NAMED_TASKS
    for chosen, color, label in (
        (below, COLORS[0], "clearly lower"),
        (~above & ~below, GREY, f"{100 * level:g}% interval includes 0"),
        (above, COLORS[1], "clearly higher"),
    ):
        if chosen.any():
            lines = ax.hlines if horizontal else ax.vlines
            lines(places[chosen], lower[chosen], upper[chosen], color, lw=1.4 - 0.8 * is_crowded)
            point = places[chosen], estimate[chosen]
            x, y = point[::-1] if horizontal else point
            ax.plot(x, y, "o", color=color, ms=4.5 - 2 * is_crowded, label=label)
    (ax.axvline if horizontal else ax.axhline)(0, color=INK, linewidth=0.8, zorder=0)
    legend_above(ax)
    open_frame(ax)


def _score_name(model: Any) -> str:
    estimator = final_estimator(model)
    if is_classifier(estimator):
        return "the log odds"
    return "the log of the mean count" if estimator.loss == "poisson" else "the prediction"


def _rounded(value: float) -> str:
    return f"{float(f'{value:.2g}'):,g}"
