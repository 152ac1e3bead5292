"""Excel workbooks."""

import re
import zipfile
from collections.abc import Iterator
from typing import IO, Any

from polytask._errors import InputError
from polytask._text import Names
from polytask.io._files import import_extra
from polytask.io.readers._bytes import BLOCK, library_errors
from polytask.io.readers._header import Row, find_header, first_rows
from polytask.io.readers._limits import check_bytes, check_shape
from polytask.io.readers._parser import CellParser
from polytask.io.readers._source import Options, SourceFile

# openpyxl writes formulas, but only a spreadsheet program computes their values.
_BARE_FORMULA = re.compile(
    rb'c r="([A-Z]{1,3})([0-9]{1,9})"(?![^<>]*"str")[^<>]*+>'
    rb"<f[^<>]*+>(?:[^<>]*+</f>)?(?:<v ?/>|<v></v>)?</c>"
)
_FILLED_CELL = re.compile(rb'c r="([A-Z]{1,3})([0-9]{1,9})"[^<>/]*>')


def read_excel(stream: IO[bytes], options: Options) -> SourceFile:
    calamine = import_extra("python_calamine", "excel")
    with library_errors("an Excel workbook"):
        formulas = _scan(zipfile.ZipFile(stream))
        stream.seek(0)
        book = calamine.CalamineWorkbook.from_filelike(stream)
    if options.sheet is None:
        visible = calamine.SheetVisibleEnum.Visible
        titles = [sheet.name for sheet in book.sheets_metadata if sheet.visible == visible]
    else:
        titles = Names(book.sheet_names).select([options.sheet], "`sheet`", "sheet")
    tables = {}
    for title in titles:
        with library_errors("an Excel workbook"):
            sheet = book.get_sheet_by_name(title, load_merged_cells=True)
            cells = sheet.to_python(skip_empty_area=False)
            _unmerge(cells, sheet.merged_cell_ranges or [])
        if sample := first_rows(_rows(cells), options.skip_rows):
            tables[title] = (find_header(sample, options), cells)
    if not tables:
        raise InputError("There is no table in the file. A hidden one must be named with `sheet`.")
    chosen = max(tables, key=lambda title: tables[title][0].n_named)
    header, cells = tables[chosen]
    read = options.measured_columns(header.names) | options.spelt_columns(header.names)
    for row, column in sorted(formulas):
        if header.line < row <= len(cells) and column <= len(header.names):
            name = header.names[column - 1]
            if cells[row - 1][column - 1] == "" and name in read:
                raise InputError(
                    f"Row {row}: {name!r} is a formula with no stored value. Open the workbook in "
                    "a spreadsheet program and save it, or name the column with `drop`."
                )
    source = CellParser(header, options, ".").from_rows(_rows(cells), "Row")
    # Where no cell is a typed fraction, text such as 1.234 is read as in a text file.
    typed = any(isinstance(cell, float) and cell % 1 for row in cells for cell in row)
    source.separator, source.decimal = "" if typed else "\t", options.decimal
    if len(tables) > 1:
        source.notices.append(
            f"The sheet read is {chosen!r}, one of {len(tables)}. Choose another with `sheet`."
        )
    return source


def _rows(cells: list[list[Any]]) -> Iterator[Row]:
    return ((line, [_as_text(cell) for cell in row]) for line, row in enumerate(cells, start=1))


def _as_text(cell: Any) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _unmerge(cells: list[list[Any]], ranges: list[Any]) -> None:
    """A merged cell holds for all its rows. Across columns, it is a title and stays one."""
    check_shape(sum(min(end, len(cells)) - top for (top, _), (end, _) in ranges), 1, dense=True)
    filled = [any(cell != "" for cell in row) for row in cells] if ranges else []
    for (top, left), (bottom, _) in ranges:
        for row in range(top + 1, min(bottom + 1, len(cells))):
            if filled[row] and left < len(cells[row]):
                cells[row][left] = cells[top][left]


def _scan(archive: zipfile.ZipFile) -> set[tuple[int, int]]:
    """Check the sizes, and return the row and column of each formula that has no value.

    The library takes memory for a whole rectangle, however few of its cells are filled.
    """
    formulas: set[tuple[int, int]] = set()
    check_bytes(sum(member.file_size for member in archive.infolist()))
    for member in archive.infolist():
        rows = columns = 0
        with archive.open(member) as stream:
            tail = b""
            while block := stream.read(BLOCK):
                found = _FILLED_CELL.findall(tail + block)
                rows = max([rows, *(int(row) for _, row in found)])
                columns = max([columns, *map(_column_number, {letters for letters, _ in found})])
                bare = _BARE_FORMULA.findall(tail + block) if b"<f" in block else ()
                formulas |= {(int(row), _column_number(letters)) for letters, row in bare}
                tail = block[-200:]
        check_shape(rows, columns, dense=True)
    return formulas


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))
