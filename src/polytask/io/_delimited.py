"""CSV, TSV and their kin."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress

from polytask._errors import InputError
from polytask.io._grid import HEADER_ROWS, Row, find_header, grid_source, has_content, is_number
from polytask.io._names import folded
from polytask.io._source import Options, Source

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_SEPARATORS = "\t;|, "  # In a tie the first wins: a comma may well be inside a name or a number.


def text_lines(text: str) -> Iterator[str]:
    return (match.group() for match in _LINE.finditer(text))


def read_delimited(text: str, options: Options) -> Source:
    named = {folded(name) for name in options.named}
    guesses = [guess for mark in _SEPARATORS if (guess := _try(text, mark, named))]
    if not guesses:
        raise InputError("There is no table in the file.")
    _, separator, header = max(guesses, key=lambda guess: guess[0])
    source = grid_source(header, _rows(text, separator), "line")
    source.separator = separator
    return source


def _try(text: str, separator: str, named: set[str]) -> tuple[tuple[int, ...], str, Row] | None:
    """How well the separator fits the first rows, and the header that it gives."""
    sample: list[Row] = []
    with suppress(ValueError):  # The wrong separator trips over quotes; the right one reports it.
        for row in _rows(text, separator):
            sample += [row] if has_content(row[1]) else []
            if len(sample) == HEADER_ROWS:
                break
    if not sample:
        return None
    position, n_named = find_header(sample, named)
    header = sample[position][1]
    if separator == " " and not n_named:
        return None
    # Split at its decimal commas, one column would look like two below a title.
    splits = len(header) > 1 and not (position and all(map(is_number, header)))
    even = sum(len(cells) == len(header) for _, cells in sample[position:])
    return (n_named, splits, even), separator, sample[position]


def _rows(text: str, separator: str) -> Iterator[Row]:
    lines = text_lines(text)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            # A quote left open takes the lines below it into one cell.
            if reader.line_num > line and _swallows_rows(cells, separator):
                raise csv.Error("a quote is not closed")
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"Line {line} cannot be split into cells: {error}.") from error


def _swallows_rows(cells: list[str], separator: str) -> bool:
    last_lines = (cell.splitlines()[1:] for cell in cells)
    return any(line.count(separator) >= len(cells) - 1 for lines in last_lines for line in lines)
