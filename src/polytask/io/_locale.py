"""Numbers as a locale writes them, respelt with a point and without thousands marks."""

import re
import unicodedata

import numpy as np

from polytask._errors import InputError
from polytask._typing import Array
from polytask.io._names import NUMBER
from polytask.io._source import TEXT, Source, is_text


def _spelling(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"[1-9][0-9]{{0,2}}(?:[{thousands} '’][0-9]{{3}})+|[0-9]+"
    return re.compile(
        rf"[+-]?(?:(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    )


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}
_CLEAR_LEAD = 100
_RESPELL = {".": str.maketrans("", "", ", '’"), ",": str.maketrans(",", ".", ". '’")}


def respell_numbers(source: Source, names: list[str], decimal: str | None) -> None:
    """Respell these columns of `source`. One decimal mark holds for a whole file."""
    columns = {name: source.columns[name] for name in names if is_text(source.columns[name])}
    # Most files have plain numbers throughout, and need no look at single cells.
    unusual = {name: cells for name, cells in columns.items() if not _is_plain(cells)}
    has_commas = any(
        "," in cell and any(spelling.fullmatch(cell) for spelling in _SPELLINGS.values())
        for cells in unusual.values()
        for cell in map(_ascii, set(cells.tolist()))
    )
    if source.separator is None:
        decimal = None  # Typed cells have a point, and other spellings of text are not guessed.
    elif decimal is None:
        decimal = _decimal_mark(source, columns) if has_commas or source.separator == ";" else "."
    for name, cells in (columns if decimal == "," else unusual).items():
        spelt = {cell: _respelt(cell, decimal) for cell in set(cells.tolist())}
        if decimal == "," and (
            strays := [c for c in spelt if "." in c and spelt[c] == c and NUMBER.fullmatch(c)]
        ):
            row = int(np.argmax(cells == strays[0]))
            raise InputError(
                f"{source.where(row)}: {name!r} has {strays[0]!r}, with a decimal point, but other "
                "numbers have a decimal comma. Use one mark throughout."
            )
        source.columns[name] = np.array([spelt[cell] for cell in cells.tolist()], dtype=TEXT)


def plain_numbers(cells: Array) -> Array | None:
    """The cells as floats, empty ones as NaN, if all are plainly spelt."""
    if (np.strings.find(cells, "_") >= 0).any():  # Python would read 2024_01 as a number.
        return None
    empty = cells == ""
    try:
        with np.errstate(over="ignore"):
            return (np.where(empty, "nan", cells) if empty.any() else cells).astype(float)
    except ValueError:
        return None


def _is_plain(cells: Array) -> bool:
    return plain_numbers(cells) is not None


def _ascii(cell: str) -> str:
    if cell.isascii() or any(char.isdigit() and not char.isdecimal() for char in cell):
        return cell  # Normalising would turn 10² into 102.
    return unicodedata.normalize("NFKC", cell).replace("−", "-")


def _respelt(cell: str, decimal: str | None) -> str:
    plain = _ascii(cell)
    if decimal is None:
        return plain if NUMBER.fullmatch(plain) else cell
    return plain.translate(_RESPELL[decimal]) if _SPELLINGS[decimal].fullmatch(plain) else cell


def _decimal_mark(source: Source, columns: dict[str, Array]) -> str:
    """The usual mark among numbers that can be read in one way only, such as 0,5 or 12.25."""
    doubtful, lead = None, 0
    for name, cells in columns.items():
        for row, cell in enumerate(map(_ascii, cells.tolist())):
            if "," in cell or "." in cell:
                point, comma = (bool(_SPELLINGS[mark].fullmatch(cell)) for mark in ".,")
                lead += point - comma
                if abs(lead) == _CLEAR_LEAD:
                    return "." if lead > 0 else ","
                if point and comma and doubtful is None:
                    doubtful = f"{source.where(row)}: {name!r} has {cell!r}"
    if lead:
        return "." if lead > 0 else ","
    if doubtful is not None:
        raise InputError(
            f"{doubtful}, whose mark could be for decimals or for thousands. "
            "Name the decimal mark with --decimal . or --decimal ,"
        )
    return "."
