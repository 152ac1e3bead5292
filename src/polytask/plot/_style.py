"""Colours, axes and labels that all figures share."""

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from polytask._data.schema import Schema
from polytask._typing import Array

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
INK, GREY = "#222222", "#8A8F98"

_METRIC_LABELS = {
    "auc": "AUC",
    "auc_pooled": "AUC over all rows",
    "brier": "Brier score",
    "f1_macro": "macro F1",
    "f1_micro": "micro F1",
    "mse": "mean squared error",
    "nmse": "normalised squared error",
    "r2": "R²",
    "r2_pooled": "R² over all rows",
}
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


def plain(name: Any) -> str:
    """A name as text. Whole-number classes come as floats when y holds NaN, and lose their ".0"."""
    if isinstance(name, tuple):  # A site and a target.
        return ": ".join(map(plain, name))
    return str(int(name) if isinstance(name, float) and name.is_integer() else name)


def shortened(name: Any, limit: int) -> str:
    """On one line. Related names tend to differ at the start or at the end, so the middle goes."""
    text = "".join(c if c.isprintable() else " " for c in plain(name))
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[-(limit // 2 - 1) :]}"


def literal(name: Any, limit: int = 28) -> str:
    """A user's name, short enough for a figure and never read as a formula."""
    return shortened(name, limit).replace("$", r"\$")


def view_name(view: Any) -> str:
    return view if isinstance(view, str) else f"view {view}"


def task_noun(schema: Schema) -> str:
    return "task" if schema.coding.classes is None or schema.is_long else "class"


def name_ticks(axis: Axis, names: Sequence[Any] | Array, most: int = 30, at: Any = None) -> None:
    """Name the positions `at` or else 0, 1, …, but only every few where there are too many."""
    positions = range(0, len(names), math.ceil(len(names) / most)) if at is None else at
    labels = [literal(names[position]) for position in positions]
    crowded = axis is axis.axes.xaxis and len(labels) * (1 + max(map(len, labels))) > 50
    size = "small" if len(labels) <= 20 else "x-small"
    axis.set_ticks(positions, labels, rotation=90 if crowded else 0, fontsize=size, usetex=False)


def name_rows(ax: Axes, names: Sequence[Any] | Array, limit: int = 28) -> None:
    """Name the heights 0, 1, …, from the top down."""
    ax.set_yticks(range(len(names)), [literal(name, limit) for name in names], usetex=False)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)


def metric_label(name: str) -> str:
    return _METRIC_LABELS.get(name, name.replace("_", " "))


def task_metric_label(name: str) -> str:
    """Within one task, nothing is pooled or averaged."""
    return "F1" if name.startswith("f1") else metric_label(name.removesuffix("_pooled"))


def evenly(values: Array, most: int) -> Array:
    """At most so many, evenly spaced, with the first and the last."""
    return values[np.linspace(0, len(values) - 1, min(len(values), most)).round().astype(int)]
