"""Numbers as a locale writes them, respelt with a point and without thousands marks."""

import re
import unicodedata
from collections.abc import Iterable
from functools import partial

from polytask._errors import InputError
from polytask._text import NUMBER
from polytask.io.readers._cells import Text
from polytask.io.readers._header import Header
from polytask.io.readers._source import Options, SourceFile


def _spelling(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"[1-9][0-9]{{0,2}}(?:[{thousands} '’][0-9]{{3}})+|[0-9]+"
    return re.compile(
        rf"[+-]?(?:(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    )


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}
_RESPELL = {".": str.maketrans("", "", ", '’"), ",": str.maketrans(",", ".", ". '’")}
# As accountants write them. Without a mark, (1) may be a footnote and 1- a grade.
_NEGATIVE = re.compile(r"\((\d+[.,][\d.,]+)\)|(\d+[.,][\d.,]+)-")
_CLEAR_LEAD = 100


def mark_in_sample(header: Header, options: Options) -> str | None:
    """The decimal mark that a table's first rows show, if they show one."""
    measured = options.measured_columns(header.names)
    rows = (zip(header.names, cells, strict=False) for _, cells in header.sample)
    return _vote(cell.strip() for row in rows for name, cell in row if name in measured)[0]


def respell_numbers(source: SourceFile, names: list[str]) -> None:
    """Respell those of these columns that are still text. One decimal mark holds for a file."""
    columns = {n: cells for n in names if isinstance(cells := source.columns[n], Text)}
    # In a format with typed columns, text such as 1,2 is meant as text.
    decimal = None if source.separator is None else source.decimal or _mark_in(source, columns)
    for name, cells in columns.items():
        for value in cells.values if decimal == "," else ():
            grouped = source.separator and _SPELLINGS[","].fullmatch(value)  # Not a typed 1.234.
            if "." in value and NUMBER.fullmatch(value) and not grouped:
                raise InputError(
                    f"{source.where(cells.first_row(value))}: {name!r} has {value!r}, with a "
                    "decimal point, but other numbers have a decimal comma. Use one mark."
                )
        source.columns[name] = cells.respelt(partial(_respelt, decimal=decimal))


def _mark_in(source: SourceFile, columns: dict[str, Text]) -> str:
    mark, doubtful = _vote(value for cells in columns.values() for value in cells.values)
    # Only with semicolons is 1.234 likely to be a thousand.
    if mark is None and doubtful and ("," in doubtful or source.separator == ";"):
        name = next(name for name, cells in columns.items() if doubtful in cells.values)
        raise InputError(
            f"{source.where(columns[name].first_row(doubtful))}: {name!r} has {doubtful!r}, whose "
            'mark could be for decimals or for thousands. Give `decimal="."` or `decimal=","`.'
        )
    return mark or "."


def _vote(cells: Iterable[str]) -> tuple[str | None, str]:
    """The usual mark of the numbers that can be read in one way only, and one that cannot."""
    lead, doubtful = 0, ""
    for cell in (cell for cell in cells if "," in cell or "." in cell):
        point, comma = (bool(_SPELLINGS[mark].fullmatch(_ascii(cell))) for mark in ".,")
        lead += point - comma
        if abs(lead) == _CLEAR_LEAD:
            break
        if point and comma and (not doubtful or ("," in cell and "," not in doubtful)):
            doubtful = cell
    return "." if lead > 0 else "," if lead else None, doubtful


def _ascii(cell: str) -> str:
    if cell.endswith((")", "-")) and (negative := _NEGATIVE.fullmatch(cell)):
        cell = f"-{negative[1] or negative[2]}"
    if cell.isascii() or any(char.isdigit() and not char.isdecimal() for char in cell):
        return cell  # Normalising would turn 10² into 102.
    plain = unicodedata.normalize("NFKC", cell).replace("−", "-")
    return "".join(str(unicodedata.decimal(char, char)) for char in plain)


def _respelt(cell: str, decimal: str | None) -> str:
    plain = _ascii(cell)
    if decimal is None:
        return plain if NUMBER.fullmatch(plain) else cell
    return plain.translate(_RESPELL[decimal]) if _SPELLINGS[decimal].fullmatch(plain) else cell
