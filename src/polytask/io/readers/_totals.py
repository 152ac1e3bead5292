"""Rows of sums or means at the foot of a table, which are not data."""

import re
from collections.abc import Collection

import numpy as np

from polytask._errors import InputError
from polytask._text import NUMBER
from polytask._typing import Array
from polytask.io.readers._cells import Cells, Text
from polytask.io.readers._source import SourceFile

_LAST_ROWS = 5  # Rows such as SD, Min and Max may follow the totals.
_MOST_COLUMNS = 20  # More would only take time.
_WORDS = re.compile(r"(grand )?(total|sum|mean|average)s?:?", re.IGNORECASE)


@np.errstate(all="ignore")  # Sums of huge numbers may overflow, and then match nothing.
def check_totals(
    source: SourceFile, measured: list[str], declared: Collection[str], *, unmarked: bool
) -> None:
    """Refuse a row that is marked as totals and adds up, or an `unmarked` one of sums."""
    texts = {name: cells for name, cells in source.columns.items() if isinstance(cells, Text)}
    columns = [_numbers(source.columns[n]) for n in measured[:: len(measured) // _MOST_COLUMNS + 1]]
    for row in range(max(3, len(source.lines) - _LAST_ROWS), len(source.lines)):
        words = {name: cells.values[cells.codes[row]] for name, cells in texts.items()}
        marks = [n for n, w in words.items() if _WORDS.fullmatch(w) and texts[n].counts[w] == 1]
        # The first rows alone spare most long tables the adding up.
        suspect = marks or (unmarked and any(_stands_out(c[row], c[:row][:1000]) for c in columns))
        if not suspect or any(name in declared for name in marks):
            continue
        agree = [a for cells in columns if (a := _adds_up(cells, row, bool(marks))) is not None]
        if marks and any(agree):
            raise InputError(
                f"{source.where(row)}: {words[marks[0]]!r} marks a row of totals. Delete it or, if "
                f"it is data, name {marks[0]!r} with `categorical`."
            )
        if 2 * sum(agree) > len(agree):
            way = "name variables with `features`" if source.variables else 'give `features="*"`'
            raise InputError(
                f"{source.where(row)}: its numbers are the sums of those above, so it is a row of "
                f"totals. Delete it or, if it is data, {way}."
            )


def _numbers(cells: Cells) -> Array:
    if not isinstance(cells, Text):
        return cells
    return cells.map(lambda value: float(value) if NUMBER.fullmatch(value) else np.nan, float)


def _stands_out(value: float, above: Array) -> bool:
    """A sum of a few values, or one that the data could hold, is too easily met by chance."""
    return abs(float(value)) > 3 * float(np.fmax.reduce(np.abs(above)))


def _adds_up(cells: Array, row: int, marked: bool) -> bool | None:
    """Whether the cell is the sum of those above or, if `marked`, their mean. None if unsure."""
    value, above = float(cells[row]), cells[:row][~np.isnan(cells[:row])].astype(float)
    if not (np.isfinite(value) and len(above)):
        return None
    decimals = len(np.format_float_positional(value).partition(".")[2])
    # It is rounded, and so may the values above be.
    near = np.isclose([above.sum(), above.mean()], value, 1e-3, 0.5 * 10.0**-decimals)
    return bool(near.any()) if marked else bool(near[0]) and (_stands_out(value, above) or None)
