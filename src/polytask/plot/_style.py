"""Drawing with matplotlib: a chart, and the axes and labels that all figures share."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from matplotlib import colormaps, ticker
from matplotlib.axes import Axes

from polytask._charts.chart import INK, Axis, Chart, Mark, log_ticks
from polytask._charts.words import shortened

_MARKERS = {"dots": "o", "star": "*", "cross": "x", "line": "-", "dashes": "--"}

_AXES = """
ax : matplotlib Axes, optional
    Where to draw. By default in a new figure.

Returns
-------
matplotlib Axes"""
_Figure = TypeVar("_Figure", bound=Callable[..., Axes])


def figure(function: _Figure) -> _Figure:
    """End its docstring with what holds for every figure."""
    function.__doc__ = inspect.cleandoc(function.__doc__ or "") + _AXES
    return function


def axes(ax: Axes | None, width: float = 6.4, height: float = 4.0, boxed: bool = False) -> Axes:
    """The user's axes, or those of a new figure."""
    if ax is None:
        from matplotlib import pyplot  # Only here, so that reports never start a window backend.

        ax = pyplot.subplots(figsize=(width, height), layout="compressed")[1]
    ax.spines[["top", "right"]].set_visible(boxed)
    return ax


def legend_above(ax: Axes, handles: Any = None, labels: Any = None) -> None:
    """Outside the axes, where a marker cannot be taken for data. Labels may be the user's text."""
    if handles is None:
        handles, labels = ax.get_legend_handles_labels()
    place: dict[str, Any] = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0}
    blanks = [""] * len(handles)  # matplotlib drops a label that starts with an underscore.
    legend = ax.legend(handles, blanks, frameon=False, fontsize="small", ncols=4, **place)
    for text, label in zip(legend.texts, labels, strict=True):
        text.set(text=literal(label, 40), usetex=False)


def literal(name: Any, limit: int = 28) -> str:
    """A user's name, short enough for a figure and never read as a formula."""
    return shortened(name, limit).replace("$", r"\$")


def draw(chart: Chart, ax: Axes | None) -> Axes:
    ax = axes(ax, *chart.size, boxed=chart.heat_map is not None)
    if (heat := chart.heat_map) is not None:
        colors = colormaps["RdBu_r" if heat.signed else "Oranges"].with_extremes(bad=heat.missing)
        style: Any = {"aspect": "equal" if chart.is_square else "auto", "interpolation": "nearest"}
        image = ax.imshow(heat.values, colors, vmin=heat.limits[0], vmax=heat.limits[1], **style)
        ax.figure.colorbar(image, ax=ax, label=heat.label)
    for mark in chart.marks:
        _add(ax, mark)
    set_axis(ax, "x", chart.x)
    set_axis(ax, "y", chart.y)
    if chart.spans:
        _name_spans(ax, *zip(*chart.spans, strict=True))
    if any(mark.label for mark in chart.marks):
        legend_above(ax)
    return ax


def set_axis(ax: Axes, which: str, axis: Axis) -> None:
    own, inches = (ax.xaxis, ax.bbox.width) if which == "x" else (ax.yaxis, ax.bbox.height)
    own.set_label_text(axis.label.replace("$", r"\$"), usetex=False)
    if axis.scale == "log":
        ax.set(**{f"{which}scale": "log"})
        ticks = log_ticks(*own.get_view_interval()).tolist()
        own.set_major_locator(ticker.FixedLocator(ticks) if ticks else ticker.AutoLocator())
        own.set_minor_locator(ticker.NullLocator())
        own.set_major_formatter("{x:g}")
    elif axis.scale == "percent":
        own.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
        own.set_major_formatter(lambda share, _: f"{100 * share:zg}%")
    elif axis.scale == "count":
        own.set_major_locator(ticker.MaxNLocator("auto", integer=True, min_n_ticks=1))
    if axis.names is not None:
        names = axis.named(inches / ax.figure.dpi)
        labels = [literal(name, axis.limit) for name in names.values()]
        crowded = which == "x" and len(labels) * (1 + max(map(len, labels), default=0)) > 50
        size = "medium" if axis.most_names is None else "small" if len(labels) <= 20 else "x-small"
        own.set_ticks([*names], labels, rotation=90 * crowded, fontsize=size, usetex=False)
        for text in own.get_ticklabels()[::-1][: axis.n_bold]:
            text.set_fontweight("bold")
    if axis.limits is not None:
        ax.set(**{f"{which}lim": axis.limits})


def _add(ax: Axes, mark: Mark) -> None:
    kind, x, y = mark[:3]
    style: Any = {"color": mark.color, "label": mark.label, "alpha": mark.alpha}
    if kind == "rule":
        line = ax.axhline if x is None else ax.axvline
        line(y if x is None else x, linewidth=mark.size, zorder=0, **style)
    elif kind == "segments" and np.array_equal(*x.T):
        ax.vlines(x[:, 0], *y.T, linewidth=mark.size, **style)
    elif kind == "segments":
        ax.hlines(y[:, 0], *x.T, linewidth=mark.size, **style)
    elif kind == "area":
        ax.fill(x, y, linewidth=0, **style)
    elif kind == "bars":
        ax.bar(x, y, **style)
    else:
        ax.plot(x, y, _MARKERS[kind], markersize=mark.size, linewidth=mark.size, **style)


def _name_spans(ax: Axes, names: Any, widths: Any) -> None:
    ends = np.cumsum(widths) - 0.5
    for end in ends[:-1]:
        ax.axvline(end, color=INK, linewidth=0.8)
    labels = [literal(name, 16) for name in names]
    # About 90 letters fit along the top; a name wider than its span would run into the next.
    crowded = any(len(s) > 90 * w / sum(widths) for s, w in zip(labels, widths, strict=True))
    top, middles = ax.secondary_xaxis("top"), ends - np.divide(widths, 2)
    top.set_xticks(middles, labels, rotation=90 * crowded, fontsize="small", usetex=False)
    top.tick_params(length=0)
