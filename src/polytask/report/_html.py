"""A page as HTML. All text is escaped here, and nowhere else."""

import re
from base64 import b64encode
from collections.abc import Sequence
from html import escape
from importlib.metadata import version
from importlib.resources import files
from typing import Any

from polytask.report._blocks import (
    MOST_ROWS,
    Element,
    Facts,
    Listing,
    Notice,
    Picture,
    Section,
    Verdict,
)
from polytask.report._svg import svg_of

_HEAD = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">"""
_LONG_WORD = re.compile(r"\S{17}")
# HTML allows no control characters, and UTF-8 cannot hold the surrogates of an undecodable name.
_NO_TEXT = re.compile(r"[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\ud800-\udfff]")
_QUIET = ' class="quiet"'


def render(title: str, subtitle: str, opening: dict[str, str], sections: Sequence[Section]) -> str:
    sections = [section for section in sections if section.blocks]
    style = files("polytask.report").joinpath("page.css").read_text(encoding="utf-8")
    lines = [_HEAD, _text("title", title), f"<style>\n{style}</style>\n</head>\n<body>\n<header>"]
    lines += [_text("h1", title), _text("p", subtitle, _QUIET), "<nav>"]
    lines += [_text("a", own.title, f' href="#section-{k}"') for k, own in enumerate(sections, 1)]
    lines += ["</nav>\n</header>\n<main>", _facts(opening, ' class="opening"') if opening else ""]
    for k, section in enumerate(sections, 1):
        lines += [f'<section id="section-{k}">', _text("h2", section.title)]
        lines += [*map(_block, section.blocks), "</section>"]
    footer = f"Made by polytask {version('polytask')}. This file needs nothing but a browser."
    lines += ["</main>", _text("footer", footer, _QUIET), "</body>\n</html>\n"]
    return _NO_TEXT.sub("\N{REPLACEMENT CHARACTER}", "\n".join(lines))


def _text(tag: str, text: Any, attributes: str = "") -> str:
    return f"<{tag}{attributes}>{escape(str(text))}</{tag}>"


def _block(block: Element) -> str:
    match block:
        case Verdict(headline, detail, tone):
            words = _text("strong", headline) + _text("p", detail)
            return f'<div class="verdict {tone}">{words}</div>'
        case Notice(text):
            return _text("p", text, ' class="notice"')
        case Facts(items):
            return _facts(items)
        case Picture(caption, chart, size):
            svg, inches = svg_of(chart, *size)
            source = f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}"
            return (
                f'<figure style="width: {inches:.2f}in">\n<img alt="{escape(caption)}" '
                f'src="{source}">\n{_text("figcaption", caption, _QUIET)}\n</figure>'
            )
        case Listing():
            return _listing(block)
    return _text("p", block)


def _facts(items: dict[str, str], attributes: str = "") -> str:
    pairs = (_text("dt", label) + _text("dd", text) for label, text in items.items())
    return "\n".join([f"<dl{attributes}>", *pairs, "</dl>"])


def _listing(table: Listing) -> str:
    rows, total, shown = table.rows[:MOST_ROWS], table.total or len(table.rows), table.open_rows
    shown, html = total if total <= 2 * shown else shown, ""
    if shown:
        html = _text("p", table.caption, ' class="caption quiet"') + _table(table, rows[:shown])
    if rest := rows[shown:]:
        text = "Show the next" if shown else f"{table.caption} Show the"
        text += f" {len(rest)} row{'s' * (len(rest) > 1)}"
        text += f" ({total - len(rows):,} more are left out)" * (total > len(rows))
        html += f"\n<details>{_text('summary', text)}{_table(table, rest)}</details>"
    return html


def _table(table: Listing, rows: Sequence[Sequence[Any]]) -> str:
    kinds = ["text" * (j < table.text_columns) for j in range(len(table.header))]
    header = (_cell(name, kind, "th") for name, kind in zip(table.header, kinds, strict=True))
    body = "\n".join(f"<tr>{''.join(map(_cell, row, kinds))}</tr>" for row in rows)
    return (
        f'\n<div class="scroll"><table>\n<thead><tr>{"".join(header)}</tr></thead>\n'
        f"<tbody>\n{body}\n</tbody>\n</table></div>"
    )


def _cell(cell: Any, kind: str, tag: str = "td") -> str:
    text, best, bar = (
        (cell, False, None) if isinstance(cell, str) else (cell.text, cell.best, cell.bar)
    )
    html = _text("b", text) if best else escape(text)
    if bar is not None:
        html += f'<span class="bar"><span style="width: {bar:.0%}"></span></span>'
    # A long name may break anywhere, or it would push the numbers out of sight.
    kind += " long" * bool(_LONG_WORD.search(text))
    return f'<{tag} class="{kind}">{html}</{tag}>' if kind else f"<{tag}>{html}</{tag}>"
