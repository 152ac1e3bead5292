"""What a page is made of, and its rendering. Every string is plain text until the template."""

import base64
import io
import math
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import style
from matplotlib.figure import Figure

from polytask._typing import Array
from polytask.plot._style import plain

# Longer tables are cut, and say so.
MOST_ROWS = 500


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
    svg_base64: str
    width: float  # In inches.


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


def render(title: str, subtitle: str, opening: dict[str, str], sections: Sequence[Section]) -> str:
    environment = Environment(
        loader=PackageLoader("polytask.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html").render(
        title=title,
        subtitle=subtitle,
        opening=opening,
        sections=[section for section in sections if section.blocks],
        most_rows=MOST_ROWS,
        version=version("polytask"),
    )


def picture(
    caption: str, size: tuple[float, float], draw: Callable[..., Any], *args: Any, **options: Any
) -> Picture:
    """Call a function of `polytask.plot`, whatever the user's matplotlib settings are."""
    settings = {"svg.fonttype": "none", "svg.hashsalt": "polytask", "font.size": 9.5}
    with style.context(["default", settings]), warnings.catch_warnings():
        # The browser draws the text, in whichever font has the letters.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure, svg = Figure(size), io.BytesIO()
        draw(*args, **options, ax=figure.subplots())
        # Cropping takes a third less time than a layout engine.
        figure.savefig(svg, format="svg", dpi=200, metadata={"Date": None}, bbox_inches="tight")
    width = re.search(rb'width="([\d.]+)pt"', svg.getvalue())
    inches = round(float(width[1]) / 72, 2) if width else size[0]
    return Picture(caption, base64.b64encode(svg.getvalue()).decode(), inches)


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
