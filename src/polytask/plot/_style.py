"""Colours, axes and labels that all figures share."""

import math
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.axis import Axis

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


def axes(ax: Axes | None, width: float = 6.4, height: float = 4.0) -> Axes:
    """The user's axes, or those of a new figure."""
    if ax is not None:
        return ax
    from matplotlib import pyplot  # Only here, so that reports never start a window backend.

    return pyplot.subplots(figsize=(width, height), layout="constrained")[1]


def open_frame(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)


def legend_above(ax: Axes, *entries: Any) -> None:
    """Outside the axes, where a marker cannot be taken for data."""
    place: dict[str, Any] = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0}
    ax.legend(*entries, frameon=False, fontsize="small", ncols=2, **place)


def plain(name: Any) -> str:
    """A name as text. Whole-number classes come as floats when y holds NaN, and lose their ".0"."""
    return str(int(name) if isinstance(name, float) and name.is_integer() else name)


def literal(name: Any, limit: int = 28) -> str:
    """A user's name, short enough for a figure and never read as a formula."""
    text = "".join(c if c.isprintable() else " " for c in plain(name))
    if len(text) > limit:  # Related names tend to differ at the start or at the end.
        text = f"{text[: limit // 2]}…{text[-(limit // 2 - 1) :]}"
    return text.replace("$", r"\$")


def view_name(view: Any) -> str:
    return view if isinstance(view, str) else f"view {view}"


def name_ticks(axis: Axis, names: Sequence[Any], most: int = 30) -> None:
    """Name the positions 0, 1, …, or every few of them where there are too many to read."""
    positions = range(0, len(names), math.ceil(len(names) / most))
    labels = [literal(names[position]) for position in positions]
    crowded = axis is axis.axes.xaxis and len(labels) * (1 + max(map(len, labels))) > 50
    size = "small" if len(labels) <= 20 else "x-small"
    axis.set_ticks(positions, labels, rotation=90 if crowded else 0, fontsize=size)


def metric_label(name: str) -> str:
    return _METRIC_LABELS.get(name, name.replace("_", " "))
