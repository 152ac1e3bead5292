"""What a page is made of. Every string is plain text until it is written as HTML."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from polytask._charts.chart import Chart
from polytask._charts.words import plain
from polytask._typing import Array

# Longer tables are cut, and say so.
MOST_ROWS = 500
HALF_PAGE = 3.3, 2.6


@dataclass(frozen=True)
class Cell:
    text: str
    best: bool = False
    bar: float | None = None  # From 0 to 1.


@dataclass(frozen=True)
class Listing:
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]  # Each a str or a Cell.
    text_columns: int = 1  # The columns after these hold numbers.
    open_rows: int = 12  # The rows after these are folded away.
    total: int | None = None  # How many rows there would be, if `rows` is already cut.


@dataclass(frozen=True)
class Picture:
    caption: str
    chart: Chart
    size: tuple[float, float]  # Of the area within the axes, in inches.


@dataclass(frozen=True)
class Facts:
    items: dict[str, str]


@dataclass(frozen=True)
class Notice:
    text: str


@dataclass(frozen=True)
class Verdict:
    headline: str
    detail: str
    tone: str = "unclear"  # Or "good" or "bad".


Element = str | Listing | Picture | Facts | Notice | Verdict


@dataclass(frozen=True)
class Section:
    title: str
    blocks: list[Element]
    gist: str = ""  # For the head of the page.


def number(value: float, digits: int = 3) -> str:
    """To so many significant digits, with an exponent only for extremes."""
    if math.isnan(value):
        return "–"
    if value == 0 or not 1e-6 <= abs(value) < 1e9:
        return f"{value:.{digits}g}".replace("-", "−")
    decimals = max(digits - 1 - math.floor(math.log10(abs(value))), 0)
    return f"{value:,.{decimals}f}".replace("-", "−")


def column_format(values: Any) -> Callable[[float], str]:
    """One number of decimals for scores that are read against each other."""
    sizes = sorted(abs(value) for value in values if math.isfinite(value) and value)
    typical = sizes[len(sizes) // 2] if sizes else 1.0
    if not 1e-4 <= typical < 1e9:
        return number
    decimals = max(3 - math.floor(math.log10(typical)), 0)
    decimals = min(decimals, 4) if max(sizes, default=1.0) > 0.1 else decimals
    return lambda value: "–" if math.isnan(value) else f"{value:z,.{decimals}f}".replace("-", "−")


def some_of(names: Sequence[Any] | Array, limit: int = 8, word: str = "and") -> str:
    shown = [plain(name) for name in names[:limit]]
    shown += [f"{len(names) - limit:,} more"] * (len(names) > limit)
    return f" {word} ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
