"""A figure as marks on two axes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from polytask._typing import Array

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
INK, GREY = "#222222", "#8A8F98"
NAMES_AN_INCH = 8


class Mark(NamedTuple):
    """Segments have their two ends in each row of x and y. A rule has one number, in x or in y."""

    kind: Literal["dots", "star", "cross", "line", "dashes", "segments", "rule", "area", "bars"]
    x: Any
    y: Any
    color: str = INK
    size: float = 0.8  # In points: a marker's diameter, or a line's width.
    label: str = ""  # For the legend.
    alpha: float = 1.0


class HeatMap(NamedTuple):
    values: Array  # NaN where there is nothing to show.
    label: str
    signed: bool = True
    missing: str = "#FFFFFF"

    @property
    def limits(self) -> tuple[float, float]:
        top = float(np.abs(np.nan_to_num(self.values)).max()) or 1.0
        return -top * self.signed, top


@dataclass(frozen=True, eq=False)
class Axis:
    label: str = ""
    scale: Literal["linear", "log", "percent", "count"] = "linear"
    limits: tuple[float, float] | None = None
    names: Sequence[Any] | Array | None = None  # Of the positions 0, 1, …, in place of numbers.
    most_names: int | None = None  # By default, all are shown.
    priority: Array | None = None  # Which names to prefer; by default every few are shown.
    limit: int = 28  # Of a name's length.
    n_bold: int = 0  # Of the last names.

    def named(self, inches: float) -> dict[int, Any]:
        """The names that there is room for, by position."""
        names = () if self.names is None else self.names
        room = len(names)
        if self.most_names is not None:
            room = min(self.most_names, int(NAMES_AN_INCH * inches))
        gap = math.ceil(len(names) / max(room, 1)) or 1
        if self.priority is None:
            return {at: names[at] for at in range(0, len(names), gap)}
        chosen = list[int]()
        for at in np.argsort(-self.priority, kind="stable").tolist():
            if all(abs(at - other) >= gap for other in chosen):
                chosen.append(at)
        return {at: names[at] for at in sorted(chosen)}


@dataclass(frozen=True, eq=False)
class Chart:
    size: tuple[float, float]  # In inches, for a figure of its own.
    x: Axis
    y: Axis
    marks: Sequence[Mark] = ()
    heat_map: HeatMap | None = None
    spans: Sequence[tuple[str, int]] = ()  # Runs of columns, each with its name and its width.
    is_square: bool = False


def rows(names: Sequence[Any] | Array, **options: Any) -> Axis:
    """The heights 0, 1, …, from the top down."""
    return Axis(limits=(len(names) - 0.4, -0.6), names=names, **options)


def error_bars(x: Array, low: Array, high: Array, color: str, width: float = 1.2) -> Mark:
    return Mark("segments", np.column_stack([x, x]), np.column_stack([low, high]), color, width)


def log_ticks(low: float, high: float) -> Array:
    """Round numbers for a logarithmic axis; none where evenly spaced ones serve better."""
    if high < 10 * low:
        return np.array([])
    first, last = math.floor(math.log10(low)), math.ceil(math.log10(high))
    stride, multiples = math.ceil((last - first) / 8), (1, 2, 5) if high < 1000 * low else (1,)
    powers = [10.0**power for power in range(first, last + 1) if power % stride == 0]
    ticks = np.outer(powers, multiples).ravel()
    return ticks[(ticks >= low) & (ticks <= high)]


def evenly(values: Array, most: int) -> Array:
    """At most so many, evenly spaced, with the first and the last."""
    return values[np.linspace(0, len(values) - 1, min(len(values), most)).round().astype(int)]
