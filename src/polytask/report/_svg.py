"""A chart as SVG, in a few milliseconds: matplotlib takes as long for one as a small model to fit.

Lengths are in points, from the top left corner of the area within the axes.
"""

import io
import math
import unicodedata
from base64 import b64encode
from html import escape
from typing import Any

import numpy as np

from polytask._charts.chart import INK, Axis, Chart, HeatMap, Mark, evenly, log_ticks
from polytask._charts.words import shortened
from polytask._typing import Array

_FONT, _SMALL, _MOST_CELLS = 10.0, 8.5, 600
# Upper bounds for the widths of Arial's letters, in ems.
_WIDTHS = dict.fromkeys(" !'(),-./:;I[]fijlrt|", 0.35) | dict.fromkeys("%@MWmw…", 1.02)
_SIGNED = "#053A66", "#4A94C6", "#F5F5F5", "#DB6A52", "#700A1E"
_UNSIGNED = "#FFF1E0", "#F08A3C", "#7A2A05"
_ROUND = 'stroke-linecap="round" stroke-linejoin="round"'
_ANGLES = np.arange(5) * 0.8 * np.pi  # Every second point of a five-pointed star.
_SHAPES = {
    "star": np.column_stack([np.sin(_ANGLES), -np.cos(_ANGLES)]) / 2,
    "cross": np.array([[-1, -1], [1, 1], [0, 0], [-1, 1], [1, -1], [0, 0]]) / 2,
}


def svg_of(chart: Chart, width: float, height: float) -> tuple[str, float]:
    """From the size of the area within the axes, in inches. Also gives the whole width."""
    canvas, heat, width, height = _Canvas(), chart.heat_map, 72 * width, 72 * height
    x, y = _Scale(chart, "x", 0, width), _Scale(chart, "y", height, 0)
    if heat is not None:
        canvas.image(heat, 0, 0, width, height)
    for mark in sorted(chart.marks, key=lambda mark: mark.kind != "rule"):
        if mark.kind == "rule":
            ends = (x.limits, [mark.y] * 2) if mark.x is None else ([mark.x] * 2, y.limits)
            mark = mark._replace(kind="line", x=ends[0], y=ends[1])
        if mark.kind == "bars":
            sides = np.add.outer(mark.x, [-0.4, -0.4, 0.4, 0.4]), np.outer(mark.y, [0, 1, 1, 0])
            mark = mark._replace(kind="area", x=sides[0], y=sides[1])
        canvas.mark(mark, x(mark.x), y(mark.y))
    canvas.line([0, 0, width], [0, height, height])

    ticks = x.ticks()
    canvas.line([[at, at] for at in ticks], [[height, height + 3]] * len(ticks))
    depth = canvas.names(ticks, height + 5, x.font, is_above=False)
    canvas.text(chart.x.label, width / 2, height + depth + 15)
    reach = canvas.side(y, 0, -1)
    canvas.text(chart.y.label, -reach - 10, height / 2, is_upright=True)
    if heat is not None:
        _color_bar(canvas, heat, width + 14, height)
    if chart.spans:
        names, sizes = zip(*chart.spans, strict=True)
        ends = np.cumsum(sizes) - 0.5
        canvas.line(x(np.c_[ends, ends][:-1]), [[0, height]] * (len(sizes) - 1))
        middles = x(ends - np.divide(sizes, 2)).tolist()
        labels = {at: shortened(name, 16) for at, name in zip(middles, names, strict=True)}
        canvas.names(labels, -4, _SMALL, is_above=True)
    _legend(canvas, [mark for mark in chart.marks if mark.label], width)
    return canvas.svg()


class _Scale:
    """Takes the values on one axis to their places, from `start` to `end`."""

    def __init__(self, chart: Chart, which: str, start: float, end: float) -> None:
        self.axis: Axis = getattr(chart, which)
        self.start, self.length, self.is_x = start, end - start, which == "x"
        self.font = _FONT if self.axis.most_names is None else _SMALL
        self._warp: Any = np.log if self.axis.scale == "log" else np.asarray
        if self.axis.limits is not None:
            self.limits = self.axis.limits
        elif chart.heat_map is not None:
            last = chart.heat_map.values.shape[self.is_x] - 0.5
            self.limits = (-0.5, last) if self.is_x else (last, -0.5)
        else:
            found = [own for mark in chart.marks if (own := getattr(mark, which)) is not None]
            values = self._warp(np.concatenate(found, axis=None, dtype=float))
            values = values[np.isfinite(values)]
            low, high = (values.min(), values.max()) if len(values) else (0.0, 0.0)
            margin = 0.05 * (max(high - low, 1e-9 * abs(high)) or 1.0)
            ends = np.array([low - margin, high + margin])
            self.limits = tuple(np.exp(ends) if self.axis.scale == "log" else ends)

    def __call__(self, values: Any) -> Array:
        low, high = self._warp(self.limits)
        return self.start + (self._warp(values) - low) / (high - low or 1.0) * self.length

    def ticks(self) -> dict[float, str]:
        """Labels by place."""
        axis, (low, high) = self.axis, self.limits
        if axis.names is not None:
            names = axis.named(abs(self.length) / 72)
            labels = (shortened(name, axis.limit) for name in names.values())
            return dict(zip(self([*names]).tolist(), labels, strict=True))
        if axis.scale == "log" and len(values := log_ticks(low, high)):
            labels = (f"{value:g}" for value in values)
        else:
            least = max((high - low) / np.clip(abs(self.length) // 30, 5, 8), axis.scale == "count")
            power = math.floor(math.log10(least or 1.0))
            step = next(k * 10.0**power for k in (1, 2, 5, 10) if k * 10.0**power >= least)
            values = step * np.arange(math.ceil(low / step), math.floor(high / step) + 1)
            form = f"z,.{max(-math.floor(math.log10(step) + 1e-9), 0)}f"
            form = form if 1e-5 < step < 1e7 else "z.12g" if step < 1 else "z.6g"
            is_share = axis.scale == "percent"
            labels = (f"{100 * v:zg}%" if is_share else format(v, form) for v in values)
        ticks, last = {}, math.inf
        for at, label in zip(self(values).tolist(), labels, strict=True):
            if abs(at - last) >= (_width(label, _FONT) + 8 if self.is_x else _FONT):
                ticks[at], last = label.replace("-", "−"), at
        return ticks


class _Canvas:
    """It grows to hold whatever is drawn, so nothing is clipped."""

    def __init__(self) -> None:
        self._parts, self._xs, self._ys = list[str](), list[float](), list[float]()

    def svg(self) -> tuple[str, float]:
        left, top = min(self._xs) - 3, min(self._ys) - 3
        width, height = max(self._xs) + 3 - left, max(self._ys) + 3 - top
        head = (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}pt" '
            f'height="{height:.0f}pt" viewBox="{left:.0f} {top:.0f} {width:.0f} {height:.0f}" '
            f'font-family="Arial, Helvetica, Liberation Sans, sans-serif" fill="{INK}">'
        )
        return "\n".join([head, *self._parts, "</svg>"]), width / 72

    def line(self, x: Any, y: Any) -> None:
        self.mark(Mark("line", x, y), x, y)

    def mark(self, mark: Mark, x: Any, y: Any) -> None:
        """Each row of x and y is one stroke, and what is not finite is left out."""
        points = np.stack([x, y], axis=-1).astype(float)
        if mark.kind == "dots":
            points = points[:, None].repeat(2, axis=1)
        elif mark.kind in _SHAPES:
            points = points[:, None] + mark.size * _SHAPES[mark.kind]
        if points.ndim == 2:
            points = points[None, np.isfinite(points).all(axis=1)]
        points = points[np.isfinite(points).all(axis=(1, 2))]
        if not points.size:
            return
        self._xs += [points[..., 0].min(), points[..., 0].max()]
        self._ys += [points[..., 1].min(), points[..., 1].max()]
        stroke = "M" + " ".join(["%.1f,%.1f"] * points.shape[1])
        path = (stroke * len(points)) % tuple(points.ravel().tolist())
        width = 1.2 if mark.kind == "cross" else mark.size
        style = f'fill="none" stroke="{mark.color}" stroke-width="{width}" {_ROUND}'
        style += ' stroke-dasharray="3 3"' * (mark.kind == "dashes")
        style = f'fill="{mark.color}"' if mark.kind in ("area", "star") else style
        self._parts.append(f'<path class="{mark.kind}" d="{path}" {style} opacity="{mark.alpha}"/>')

    def text(
        self,
        text: str,
        x: float,
        y: float,
        anchor: float = 0.5,
        size: float = _FONT,
        is_upright: bool = False,
        is_bold: bool = False,
    ) -> None:
        """`anchor` is the share of the text that lies before the point."""
        length = _width(text, size) * (1.1 if is_bold else 1.0)
        along, across = np.array([-anchor, 1 - anchor]) * length, np.array([-0.6, 0.6]) * size
        self._xs.extend(x + (across if is_upright else along))
        self._ys.extend(y + (-along if is_upright else across))
        place = f"translate({x:.1f},{y:.1f}){' rotate(-90)' * is_upright}"
        style = f'text-anchor="{("start", "middle", "end")[int(2 * anchor)]}" font-size="{size}"'
        style += ' font-weight="bold"' * is_bold
        self._parts.append(f'<text transform="{place}" y="0.35em" {style}>{escape(text)}</text>')

    def names(self, labels: dict[float, str], y: float, size: float, is_above: bool) -> float:
        """A row of labels, upright if they would run into each other. Gives its depth."""
        widths = np.array([_width(label, size) for label in labels.values()])
        is_upright = bool((np.diff([*labels]) < (widths[1:] + widths[:-1]) / 2 + 3).any())
        for x, label in labels.items():
            if is_upright:
                self.text(label, x, y, float(not is_above), size, is_upright=True)
            else:
                self.text(label, x, y + size * (-0.6 if is_above else 0.6), size=size)
        return widths.max() if is_upright else size * bool(labels)

    def side(self, scale: _Scale, x: float, sign: int) -> float:
        """Ticks to the left of x or to its right. Gives how far their labels reach."""
        ticks = scale.ticks()
        self.line([[x, x + 3 * sign]] * len(ticks), [[at, at] for at in ticks])
        for number, (at, label) in enumerate(ticks.items(), 1):
            is_bold = number > len(ticks) - scale.axis.n_bold
            self.text(label, x + 5 * sign, at, float(sign < 0), scale.font, is_bold=is_bold)
        return 5 + max((_width(label, scale.font) for label in ticks.values()), default=0)

    def image(self, heat: HeatMap, x: float, y: float, width: float, height: float) -> None:
        self._xs += [x, x + width]
        box = f'x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}"'
        self._parts.append(
            f'<image {box} preserveAspectRatio="none" style="image-rendering:pixelated" '
            f'href="data:image/png;base64,{b64encode(_png(heat)).decode()}"/>'
            f'<rect {box} fill="none" stroke="{INK}" stroke-width="0.8"/>'
        )


def _legend(canvas: _Canvas, marks: list[Mark], right: float) -> None:
    for mark in reversed(marks):
        right -= _width(mark.label, _SMALL)
        canvas.text(mark.label, right, -11, 0, _SMALL)
        if mark.kind in ("dots", *_SHAPES):
            canvas.mark(mark._replace(size=min(mark.size, 10)), [right - 8], [-11])
        elif mark.kind == "bars":
            canvas.mark(mark._replace(kind="dots", size=7), [right - 8], [-11])
        else:
            canvas.mark(mark, [right - 16, right - 3], [-11, -11])
        right -= 24


def _color_bar(canvas: _Canvas, heat: HeatMap, left: float, height: float) -> None:
    low, high = heat.limits
    canvas.image(heat._replace(values=np.linspace(high, low, 64)[:, None]), left, 0, 9, height)
    axis = Axis(limits=heat.limits, most_names=0)
    reach = canvas.side(_Scale(Chart((0, 0), axis, axis), "y", height, 0), left + 9, 1)
    canvas.text(heat.label, left + reach + 18, height / 2, is_upright=True)


def _png(heat: HeatMap) -> bytes:
    """A pixel for each cell, in 255 shades and the colour for what is missing."""
    from PIL import Image  # Most pages have no heat map.

    (low, high), stops = heat.limits, _SIGNED if heat.signed else _UNSIGNED
    values = evenly(evenly(heat.values, _MOST_CELLS).T, _MOST_CELLS).T
    shades = np.nan_to_num(254 * (values - low) / (high - low), nan=255).round().astype(np.uint8)
    channels = np.array([[*bytes.fromhex(stop[1:])] for stop in stops]).T
    ramp = [np.interp(range(255), np.linspace(0, 254, len(stops)), own) for own in channels]
    image, file = Image.fromarray(shades), io.BytesIO()
    image.putpalette(
        np.transpose(ramp).astype(np.uint8).tobytes() + bytes.fromhex(heat.missing[1:])
    )
    image.save(file, "png")
    return file.getvalue()


def _width(text: str, size: float) -> float:
    """The browser draws the text, so this errs on the wide side."""

    def ems(letter: str) -> float:
        if unicodedata.east_asian_width(letter) in "WF":
            return 1.25
        return 0.58 if letter.isascii() and not letter.isupper() else 0.8

    return size * sum(_WIDTHS.get(letter) or ems(letter) for letter in text)
