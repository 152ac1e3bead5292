"""Figures of the result of `compare`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from polytask._charts.chart import COLORS, GREY, INK, Axis, evenly
from polytask._charts.comparison import one_of, task_means
from polytask._charts.words import shortened, task_metric_label
from polytask._errors import InputError
from polytask._parameters import counted
from polytask._typing import Array
from polytask.metrics._formulas import METRICS
from polytask.model_selection import Comparison
from polytask.plot._style import axes, figure, legend_above, literal, set_axis

_MOST_NAMED_TASKS, _MOST_DRAWN_TASKS = 45, 1000


@figure
def critical_difference(comparison: Comparison, *, ax: Axes | None = None) -> Axes:
    """Mean ranks over data sets, with a bar joining models that Nemenyi's test cannot tell apart.

    Parameters
    ----------
    comparison : the result of `compare`
        `comparison.by(metric)` ranks by another metric.
    """
    comparison = comparison.relevant
    ranks, least = comparison.ranks, comparison.critical_difference
    count = len(ranks)
    if count < 2 or ranks.isna().any():
        raise InputError("This diagram needs two models or more, all scored on some data set.")
    groups = alike_groups(ranks.to_numpy(), least)
    left, top = (count + 1) // 2, 0.8 + 0.4 * len(groups)
    ax = axes(ax, 7.5, 1.1 + 0.27 * (top + left))

    ax.plot([1, count], [0, 0], color=INK, linewidth=1)
    for rank in range(1, count + 1):
        ax.plot([rank, rank], [0, -0.2], color=INK, linewidth=1)
        ax.text(rank, -0.3, str(rank), ha="center", va="bottom", fontsize="small")
    # With few data sets the critical difference can be longer than the whole axis.
    beyond = ", longer than the axis" * (1 + least > count)
    marks = [0] if beyond else [0, 1]
    ax.plot([1, min(1 + least, count)], [-1.4, -1.4], color=GREY, marker="|", markevery=marks)
    ax.text(1, -1.7, f"critical difference {least:.2f}{beyond}", va="bottom", fontsize="small")
    margin = 0.04 * (count - 1)
    for place, (name, rank) in enumerate(ranks.items()):
        on_left = place < left
        depth = top + (place if on_left else count - 1 - place)
        end = 1 - margin if on_left else count + margin
        ax.plot([rank, rank, end], [0, depth, depth], color=GREY, linewidth=1)
        label = f"{literal(name)} ({rank:.2f})"
        side = "right" if on_left else "left"
        offset = -4 if on_left else 4, 0
        style: dict[str, Any] = {"ha": side, "va": "center", "usetex": False}
        ax.annotate(label, (end, depth), offset, textcoords="offset points", **style)
    for level, (first, last) in enumerate(groups):
        ends = ranks.iloc[first] - margin / 4, ranks.iloc[last] + margin / 4
        ax.plot(ends, [0.5 + 0.4 * level] * 2, color=COLORS[0], linewidth=3.5, gid="alike")
    ax.set(xlim=(1 - margin, count + margin), ylim=(top + left - 0.4, -2.5))
    ax.set_axis_off()
    return ax


def alike_groups(ranks: Array, least: float) -> list[tuple[int, int]]:
    """The ends of each longest run of sorted ranks that spans less than `least`."""
    reach = np.searchsorted(ranks, ranks + least) - 1
    return [
        (first, int(last))
        for first, last in enumerate(reach)
        if last > first and (first == 0 or last > reach[first - 1])
    ]


@figure
def task_gains(
    comparison: Comparison,
    model: str | None = None,
    *,
    baseline: str = "independent",
    dataset: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """How much better a model scores than a baseline on each task, largest gain first.

    Parameters
    ----------
    comparison : the result of `compare`
        The held-out scores.
    model : str, optional
        A model's name in the comparison. By default the first.
    baseline : str, default="independent"
        Any other model in the comparison.
    dataset : str, optional
        A data set's name in the comparison. By default the first.
    """
    means = task_means(comparison, dataset)
    model, baseline = (one_of(name, means.columns, "model") for name in (model, baseline))
    sign = METRICS[comparison.metric].sign
    gains = (sign * (means[model] - means[baseline])).dropna().sort_values(ascending=False)
    ax, values = axes(ax, 8.0, 3.4), evenly(gains.to_numpy(), _MOST_DRAWN_TASKS)
    for side, color in (values >= 0, COLORS[0]), (values < 0, COLORS[1]):
        if len(values) <= _MOST_NAMED_TASKS:
            ax.bar(np.flatnonzero(side), values[side], color=color)
        else:  # One shape, where thousands of bars would be slow and blur.
            ax.stairs(values * side, np.arange(len(values) + 1) - 0.5, fill=True, color=color)
    names = gains.index.tolist() if len(values) <= _MOST_NAMED_TASKS else []
    label = f"{counted(len(gains), 'task')}, by gain"
    set_axis(ax, "x", Axis(label, names=names, most_names=_MOST_NAMED_TASKS))
    ax.axhline(0, color=INK, linewidth=0.8)
    change = "gain in" if sign > 0 else "fall in"
    ax.set_ylabel(f"{change} {task_metric_label(comparison.metric)}")
    # Patches of their own, since a side without bars has no colour to show.
    handles = [Patch(color=color) for color in COLORS[:2]]
    labels = [f"{shortened(name, 28)} is better" for name in (model, baseline)]
    legend_above(ax, handles, labels)
    return ax
