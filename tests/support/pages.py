"""Reading the report's pages and figures."""

import base64
import io
from html.parser import HTMLParser
from xml.etree import ElementTree

from matplotlib.figure import Figure


class Page(HTMLParser):
    """Reads a page, and requires that it runs nothing and fetches nothing."""

    def __init__(self, html):
        super().__init__()
        self.pieces, self.figures, self.titles = [], [], []
        self.feed(html)
        self.text = " ".join(self.pieces)
        assert "url(" not in html
        assert "nan" not in self.text.lower().split()

    def handle_starttag(self, tag, attributes):
        assert tag not in ("script", "link", "iframe", "object")
        attributes = dict(attributes)
        assert attributes.get("href", "#").startswith("#")
        if tag == "img":
            svg = base64.b64decode(attributes["src"].removeprefix("data:image/svg+xml;base64,"))
            self.figures.append("".join(ElementTree.fromstring(svg).itertext()))

    def handle_data(self, data):
        if data.strip() and self.lasttag != "style":
            self.pieces.append(data.strip())
            self.titles += [data.strip()] * (self.lasttag == "h2")

    def after(self, piece, count):
        return self.pieces[self.pieces.index(piece) + 1 :][:count]


def draw(function, *args, **options):
    """Also render, since matplotlib meets a faulty label only then."""
    ax = Figure(dpi=40).subplots()
    assert function(*args, **options, ax=ax) is ax
    ax.figure.savefig(io.BytesIO(), format="raw")
    return ax


def texts(labels):
    return [label.get_text() for label in labels]
