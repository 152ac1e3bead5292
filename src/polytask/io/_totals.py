"""Rows of sums or means at the foot of a table, which are not data."""

import re
from collections.abc import Collection

import numpy as np

from polytask._errors import InputError
from polytask._text import NUMBER
from polytask._typing import Array
from polytask.io._cells import Cells, Text
from polytask.io._source import Source

_LAST_ROWS = 5  # Rows such as SD, Min and Max may follow the totals.
_WORDS = re.compile(r"(grand )?(total|sum|mean|average)s?:?", re.IGNORECASE)
_MOST_COLUMNS = 20  # More would only take time.
# A match in one column tells something if a row of data would have had less chance of it than this.
_TELLING = 0.05
# The same for all columns together: below the first there is a notice, and below the second proof.
_SUSPECT, _CERTAIN = 1e-4, 1e-8


@np.errstate(all="ignore")  # Sums of huge numbers may overflow, and then match nothing.
def check_marked_totals(source: Source, declared: Collection[str], notices: list[str]) -> None:
    """A row that calls itself Total or Mean."""
    numeric = [cells for cells in source.columns.values() if not isinstance(cells, Text)]
    for name, cells in source.columns.items():
        if not isinstance(cells, Text) or name in declared:
            continue
        for row in _foot(source):
            word = cells.values[cells.codes[row]]
            if not _WORDS.fullmatch(word) or cells.counts[word] > 1:
                continue
            own = (_matches(column, range(row, row + 1)) for column in numeric)
            agree = [found[row].any() for found in own if found]
            if 2 * sum(agree) > len(agree):
                raise InputError(
                    f"{source.where(row)}: {word!r} marks a row of totals. Delete it or, if it is "
                    f"data, name {name!r} with `categorical`."
                )
            notices.append(f"{source.where(row)}: the row marked {word!r} is read as data.")


@np.errstate(all="ignore")
def check_unmarked_totals(
    source: Source, names: list[str], declared: Collection[str], notices: list[str]
) -> None:
    """A row that only its numbers in these columns give away.

    Means are never refused, since a sample whose blanks were filled in has them too.
    """
    chosen = names[:: len(names) // _MOST_COLUMNS + 1]
    texts = [c for name in declared if isinstance(c := source.columns.get(name), Text)]
    numbers = (_numbers(source.columns[name]) for name in chosen)
    columns = [(c, _matches(c, _foot(source))) for c in numbers if c is not None]
    for row in _foot(source):
        if any(_WORDS.fullmatch(text.values[text.codes[row]]) for text in texts):
            continue  # The user has said that it is data.
        filled = [(c[: row + 1], found[row]) for c, found in columns if row in found]
        matches = [(c, found) for c, found in filled if found.any()]
        if 2 * len(matches) <= len(filled):
            continue
        chances = np.array([np.where(found, _chance(c), 1.0) for c, found in matches])
        chances[chances > _TELLING] = 1
        of_sums, of_either = chances[:, 0].prod(), chances.min(axis=1).prod()
        kind = "sums" if of_sums < _SUSPECT else "means"
        about = f"{source.where(row)}: its numbers are the {kind} of those above"
        if of_sums < _CERTAIN:
            raise InputError(
                f"{about}, so it is a row of totals. Delete it or, if it is data, move it to the "
                "top."
            )
        if of_either < _SUSPECT:
            notices.append(f"{about}, but it is read as data. If it is a row of totals, delete it.")


def _foot(source: Source) -> range:
    return range(max(3, len(source.lines) - _LAST_ROWS), len(source.lines))


def _numbers(cells: Cells) -> Array | None:
    """None for a column of words. Numbers with thousands marks, as sums have, are still text."""
    if not isinstance(cells, Text):
        return cells
    if not any(map(NUMBER.fullmatch, cells.values[:10])):
        return None
    return cells.map(lambda value: float(value) if NUMBER.fullmatch(value) else np.nan, float)


def _tolerance(value: float) -> float:
    """It is rounded, and so may the values above be."""
    decimals = len(np.format_float_positional(value).partition(".")[2])
    return 0.5 * 10.0**-decimals + 1e-3 * abs(value)


def _matches(column: Array, rows: range) -> dict[int, Array]:
    """For each row with a value: whether it is the sum of those above, and whether their mean."""
    above = column[: rows.start]
    blank = np.isnan(above)
    total, count = above.sum(dtype=float), len(above) - np.count_nonzero(blank)
    if count < len(above):  # A plain sum is several times quicker.
        total = np.nansum(above)
    found = {}
    for row in rows:
        if np.isfinite(value := float(column[row])):
            found[row] = np.abs(total / np.array([1, max(count, 1)]) - value) <= _tolerance(value)
            total, count = total + value, count + 1
    return found


def _chance(column: Array) -> float:
    """Roughly, that a row of data comes as near to the last value as a total must."""
    last, above = float(column[-1]), column[:-1][np.isfinite(column[:-1])].astype(float)
    if len(np.unique(above)) < 2:
        return 1.0
    width, spread = 2 * _tolerance(last), np.ptp(above)
    reach = max(above.max(), last) - min(above.min(), last)
    # Values are taken to be even over their range, and to thin out beyond it.
    return max((width / reach) * (spread / reach), np.mean(np.abs(above - last) <= width / 2))
