"""CSV, TSV and their kin: the separator, and the rows that it gives."""

import csv
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice, tee
from typing import IO, Any, TextIO

import numpy as np
import pandas as pd

from polytask._errors import InputError
from polytask.io.readers._bytes import BLOCK, rewound
from polytask.io.readers._cells import Text, is_empty
from polytask.io.readers._header import Header, Row, find_header, first_rows, is_comment, is_number
from polytask.io.readers._limits import check_shape
from polytask.io.readers._locale import mark_in_sample
from polytask.io.readers._parser import CellParser
from polytask.io.readers._source import Options, SourceFile

_SEPARATORS = "\t;|, "  # In a tie the first wins: a comma may well be inside a name or a number.


def read_delimited(text: TextIO, options: Options) -> SourceFile:
    guesses = [guess for mark in _SEPARATORS if (guess := _try(text, mark, options))]
    if not guesses:
        raise InputError("There is no table in the file.")
    _, separator, header = max(guesses, key=lambda guess: guess[0])
    parser = CellParser(header, options, options.decimal or mark_in_sample(header, options))
    source = _plain(text, separator, parser) or parser.from_rows(_rows(text, separator))
    source.separator, source.unit = separator, "line"
    return source


def _try(text: TextIO, separator: str, options: Options) -> tuple[Any, str, Header] | None:
    """How well the separator fits the first rows, and the header that it gives."""

    def readable() -> Iterator[Row]:
        with suppress(InputError):  # A wrong separator trips over quotes; the right one reports it.
            yield from _rows(text, separator)

    if not (sample := first_rows(readable(), options.skip_rows)):
        return None
    # One column of phrases splits at spaces, and one of numbers at its decimal commas.
    line, cells = sample[-1]
    has_quotes = next(islice(rewound(text), line - 1, None)).lstrip().startswith('"')
    is_table = separator != " " or has_quotes or 2 * sum(map(is_number, cells)) > len(cells)
    may_be_short = is_table and (separator != "," or has_quotes or not all(map(is_number, cells)))
    header = find_header(sample, options, may_be_short=may_be_short)
    if not (is_table or (header.n_named and not header.numbered)):
        return None
    rows = [
        cells for _, cells in sample[len(sample) - len(header.sample) - (not header.numbered) :]
    ]
    below_title = len(rows) < len(sample) and all(map(is_number, rows[0]))
    splits = len(header.names) > 1 and not (
        separator == "," and below_title and options.header is not False
    )
    even = sum(len(cells) == len(rows[-1]) for cells in rows)
    return (header.n_named, splits, even), separator, header


def _rows(text: TextIO, separator: str) -> Iterator[Row]:
    def split(lines: Iterable[str], *, strict: bool) -> Any:
        return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)

    lines, again = tee(line.replace("\0", " ") for line in rewound(text))
    reader, line = split(lines, strict=False), 1
    try:
        for cells in reader:
            own = [*islice(again, reader.line_num + 1 - line)]
            # A stray quote takes the rows below it into one cell, and seldom ends as a cell must.
            if any(more.count(separator) >= len(cells) - 1 for more in own[1:]):
                next(split(own, strict=True))
                widths = {more.count(separator) + 1 for more in own if more.strip()}
                if len(cells) > 1 and widths == {len(cells)}:
                    raise csv.Error(f"it takes in the whole rows down to line {reader.line_num}")
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"Line {line} cannot be split into cells; a quote may not be closed ({error})."
        ) from error


def _plain(text: TextIO, separator: str, parser: CellParser) -> SourceFile | None:
    """A file whose every line is one whole row goes straight to pandas. None for any other.

    pandas fills up a short row in silence, so the separators are counted beforehand.
    """
    header = parser.header
    if separator == " " or not header.sample or header.sample[0][0] != header.line + 1:
        return None
    if (counts := _counts(text.buffer, header.line, separator)) is None:
        return None
    n_rows, n_breaks, n_separators = counts
    width = len(header.names)
    n_cells = len(header.sample[0][1])  # Rows may end with empty cells.
    if n_cells < width or n_separators < n_rows * (n_cells - 1):
        return None
    check_shape(n_rows, width, dense=True)
    try:
        columns = parser.parse(text, header.line, separator, (n_rows, n_cells))
    except pd.errors.ParserError:
        return None
    blank = np.ones(len(columns[0]), dtype=bool)
    for cells in columns:
        if isinstance(cells, Text) and separator in "".join(cells.values):
            n_separators -= sum(n * cell.count(separator) for cell, n in cells.counts.items())
        if blank.any():
            blank &= is_empty(cells)
    if len(blank) != n_rows or n_separators != n_rows * (n_cells - 1) or blank.any():
        return None
    if isinstance(first := columns[0], Text) and is_comment([first.values[first.codes[-1]]]):
        return None
    if not all(is_empty(cells).all() for cells in columns[width:]):
        return None
    lines = header.line + 1 + np.arange(max(n_rows, n_breaks), dtype=np.uint32)
    return parser.source(columns[:width], lines[:n_rows], lines[n_rows:])


def _counts(stream: IO[bytes], skip: int, separator: str) -> tuple[int, int, int] | None:
    """How many rows, line breaks and separators follow the first `skip` lines.

    None if there is a NUL, as in UTF-16, or a line that ends with a lone carriage return.
    """
    stream.seek(0)
    top = b"".join(islice(stream, skip))
    if top.count(b"\r") != top.count(b"\r\n"):
        return None
    n_breaks = n_separators = n_final_breaks = 0
    while block := stream.read(BLOCK) + stream.readline():
        codes = np.frombuffer(block, dtype=np.uint8)
        breaks = codes == ord("\n")
        if b"\0" in block or (b"\r" in block and ((codes[:-1] == ord("\r")) > breaks[1:]).any()):
            return None
        n_breaks += int(np.count_nonzero(breaks))
        n_separators += int(np.count_nonzero(codes == ord(separator)))
        filled = len(block.rstrip(b"\r\n"))
        n_final_breaks = block.count(b"\n", filled) + (0 if filled else n_final_breaks)
    return n_breaks - n_final_breaks + 1, n_breaks, n_separators
