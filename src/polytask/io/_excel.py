"""Excel workbooks."""

import io
import re
import zipfile
from collections.abc import Iterator
from typing import Any

from polytask._errors import InputError
from polytask.io._bytes import import_extra, library_errors
from polytask.io._grid import Row, find_header, first_rows, grid_source
from polytask.io._limits import check_bytes, check_shape
from polytask.io._names import Names, folded
from polytask.io._source import Options, Source

_FILLED_CELL = re.compile(rb'c r="([A-Z]{1,3})([0-9]{1,9})"[^<>/]*>')


def read_excel(content: bytes, options: Options) -> Source:
    calamine = import_extra("python_calamine", "excel")
    _check_size(content)
    with library_errors("an Excel workbook"):
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
    titles = book.sheet_names
    if options.sheet is not None:
        titles = Names(titles).select([options.sheet], "--sheet", "sheet")
    named = {folded(name) for name in options.named}
    tables = {}
    for title in titles:
        with library_errors("an Excel workbook"):
            cells = book.get_sheet_by_name(title).to_python(skip_empty_area=False)
        if sample := first_rows(_rows(cells)):
            position, n_named = find_header(sample, named)
            tables[title] = (n_named, sample[position], cells)
    if not tables:
        raise InputError("There is no table in the file.")
    chosen = max(tables, key=lambda title: tables[title][0])
    _, header, cells = tables[chosen]
    source = grid_source(header, _rows(cells), "row")
    if len(tables) > 1:
        source.notices.append(
            f"read the sheet {chosen!r}, one of {len(tables)}; choose another with --sheet."
        )
    return source


def _rows(cells: list[list[Any]]) -> Iterator[Row]:
    return ((line, [_as_text(cell) for cell in row]) for line, row in enumerate(cells, start=1))


def _as_text(cell: Any) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _check_size(content: bytes) -> None:
    """The library takes memory for a whole rectangle, however few of its cells are filled."""
    with library_errors("an Excel workbook"):
        archive = zipfile.ZipFile(io.BytesIO(content))
    check_bytes(sum(member.file_size for member in archive.infolist()))
    for member in archive.infolist():
        rows = columns = 0
        with library_errors("an Excel workbook"), archive.open(member) as stream:
            tail = b""
            while block := stream.read(2**20):
                found = _FILLED_CELL.findall(tail + block)
                rows = max([rows, *(int(row) for _, row in found)])
                columns = max([columns, *map(_column_number, {letters for letters, _ in found})])
                tail = block[-200:]
        check_shape(rows, columns, dense=True)


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))
