"""Figures are read back as a reader would: by their ticks, and by their colour bars."""

import base64
import io
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.image import imread
from numpy.testing import assert_allclose

from polytask._charts.chart import Axis, Chart, HeatMap, Mark, rows
from polytask._charts.predictions import Pairs, residuals
from polytask.report._html import render
from polytask.report._svg import svg_of


def drawn(chart):
    return ElementTree.fromstring(svg_of(chart, 4.0, 3.0)[0])


def labels(svg, anchor):
    """Each one's place, by its text."""
    found = svg.iterfind(f"{{*}}text[@text-anchor='{anchor}']")
    return {own.text: numbers(own.get("transform"))[:2] for own in found if own.text}


def numbers(text):
    return np.array(re.findall(r"-?[\d.]+", text), float)


@pytest.mark.parametrize(
    ("scale", "values"),
    [
        ("linear", [-3.0, 0.4, 11.0]),
        ("linear", [2e-9, 3e-9, 7e-9]),
        ("linear", [1e6 + 0.1, 1e6 + 0.2, 1e6 + 0.7]),
        ("linear", [-4e12, 1e12, 9e12]),
        ("percent", [0.01, 0.02, 0.035]),
        ("log", [0.8, 1.0, 3.0]),
        ("log", [0.1, 1.0, 30.0]),
        ("log", [1e-6, 1.0, 1e6]),
    ],
)
def test_a_point_lies_where_the_ticks_say(scale, values):
    axis, warp = Axis(scale=scale), np.log if scale == "log" else np.asarray
    svg = drawn(Chart((0, 0), axis, axis, [Mark("dots", [*values, np.nan], [*values, 1.0])]))
    points = numbers(svg.find("{*}path[@class='dots']").get("d")).reshape(-1, 4)
    for side, anchor in enumerate(["middle", "end"]):
        ticks = labels(svg, anchor)
        read = [float(re.sub("[,%]", "", text).replace("−", "-")) for text in ticks]
        read = warp(np.divide(read, 100 if scale == "percent" else 1))
        first, *_, last = (place[side] for place in ticks.values())
        expected = first + (warp(values) - read[0]) / (read[-1] - read[0]) * (last - first)
        assert_allclose(points[:, side], expected, atol=0.3)


def test_a_cell_has_the_colour_of_its_value():
    values, names = np.array([[2.0, np.nan, -2.0], [0.0, -2.0, 2.0]]), Axis(names=[*"abc"])
    svg = drawn(Chart((0, 0), names, Axis(names=["top", "low"]), heat_map=HeatMap(values, "")))
    files = (base64.b64decode(own.get("href").split(",")[1]) for own in svg.iterfind("{*}image"))
    cells, bar = (imread(io.BytesIO(file))[..., :3] for file in files)
    assert_allclose([cells[0, 0], cells[0, 2], cells[0, 1]], [bar[0, 0], bar[-1, 0], [1, 1, 1]])
    assert cells[1, 2].argmax() == 0 != cells[1, 1].argmax()  # Red raises.
    assert labels(svg, "end")["top"][1] < labels(svg, "end")["low"][1]
    assert labels(svg, "start")["2"][1] < labels(svg, "start")["−2"][1]


def test_long_names_stand_upright_and_inside_the_figure():
    names = [f"{'W' * 26}{k}" for k in range(9)]
    marks = [Mark("dots", np.arange(9), np.arange(9))]
    svg = drawn(Chart((0, 0), Axis(names=names), rows(names), marks))
    left, top, _, height = numbers(svg.get("viewBox"))
    length = 26 * 9.44  # Of Arial's W, in ten points.
    assert left < -length < 0 < 3 * 72 + length < top + height
    assert sum("rotate" in own.get("transform") for own in svg.iterfind("{*}text") if own.text) == 9


def test_thinning_keeps_the_worst_residuals():
    predicted, errors = np.arange(5000.0), np.zeros(5000)
    errors[[1, 2]] = 9, -9
    points = residuals(Pairs(predicted, predicted + errors, np.ones(5000)), False).marks[0]
    assert (len(points.y), points.y.min(), points.y.max()) == (402, -9, 9)


def test_a_page_holds_only_what_a_file_of_html_can():
    page = render("a\udc80\x00<b>\u00e9", "", {}, [])
    assert "<h1>a\ufffd\ufffd&lt;b&gt;\u00e9</h1>".encode() in page.encode()
