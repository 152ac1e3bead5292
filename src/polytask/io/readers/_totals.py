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
_WORDS = re.compile(r"(grand )?(total|sum|mean|average)s?:?", re.IGNORECASE)
_MOST_COLUMNS = 20  # More would only take time.
_SAMPLE = 1000
# A match in one column tells something if a row of data would have had less chance of it than this.
_TELLING = 0.05
# The same for all columns together: below the first there is a notice, and below the second proof.
_SUSPECT, _CERTAIN = 1e-4, 1e-8


@np.errstate(all="ignore")  # Sums of huge numbers may overflow, and then match nothing.
def check_marked_totals(source: SourceFile, declared: Collection[str], notices: list[str]) -> None:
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
    source: SourceFile,
    names: list[str],
    declared: Collection[str],
    notices: list[str],
    refuse: bool,
) -> None:
    """A row that only its numbers in these columns give away.

    Means are never refused, since a sample whose blanks were filled in has them too.
    """
    chosen, foot = names[:: len(names) // _MOST_COLUMNS + 1], _foot(source)
    numbers = [c for name in chosen if (c := _numbers(source.columns[name])) is not None]
    if not numbers or (foot.start > 10 * _SAMPLE and _are_ordinary(numbers, foot)):
        return
    texts = [t for t in map(source.columns.get, declared) if isinstance(t, Text)]
    columns = [(c, _matches(c, foot)) for c in numbers]
    for row in foot:
        if any(_WORDS.fullmatch(text.values[text.codes[row]]) for text in texts):
            continue  # The user has said that it is data.
        filled = [(c[: row + 1], found[row]) for c, found in columns if row in found]
        matches = [(c, found) for c, found in filled if found.any()]
        if 2 * len(matches) <= len(filled):
            continue
        of_sums, of_either = _joint_chances(matches)
        kind = "sums" if of_sums < _SUSPECT else "means"
        about = f"{source.where(row)}: its numbers are the {kind} of those above"
        if of_sums < _CERTAIN and refuse:
            way = "name variables with `features`" if source.variables else 'give `features="*"`'
            raise InputError(
                f"{about}, so it is a row of totals. Delete it or, if it is data, {way}."
            )
        if of_either < _SUSPECT:
            notices.append(f"{about}, but it is read as data. If it is a row of totals, delete it.")


def _foot(source: SourceFile) -> range:
    return range(max(3, len(source.lines) - _LAST_ROWS), len(source.lines))


def _numbers(cells: Cells) -> Array | None:
    """None for a column of words. Numbers with thousands marks, as sums have, are still text."""
    if not isinstance(cells, Text):
        return cells
    if not any(map(NUMBER.fullmatch, cells.values[:10])):
        return None
    return cells.map(lambda value: float(value) if NUMBER.fullmatch(value) else np.nan, float)


def _are_ordinary(columns: list[Array], rows: range) -> bool:
    """Going by a sample, which spares a long table the passes over its columns.

    There a mean is very near the sample's, and a sum is far from it.
    """
    drawn = np.random.default_rng(0).integers(rows.start, size=_SAMPLE)
    sample, values = (np.ma.masked_invalid([c[at] for c in columns]) for at in (drawn, rows))
    distances = abs(values.T - sample.mean(axis=1)) / sample.std(axis=1)
    are_usual = ((distances > 0.2) & (distances < 4)).filled(False)
    is_far = (distances > 100).filled(False).any()  # The sums of centred columns may look usual.
    return not is_far and bool((2 * are_usual.sum(axis=1) >= values.count(axis=0)).all())


def _tolerance(value: float) -> float:
    """It is rounded, and so may the values above be."""
    decimals = len(np.format_float_positional(value).partition(".")[2])
    return 0.5 * 10.0**-decimals + 1e-3 * abs(value)


def _matches(column: Array, rows: range) -> dict[int, Array]:
    """For each row with a value: whether it is the sum of those above, and whether their mean."""
    above = column[: rows.start]
    total, count = np.nansum(above, dtype=float), np.count_nonzero(~np.isnan(above))
    found = {}
    for row in rows:
        if np.isfinite(value := float(column[row])):
            found[row] = np.abs(total / np.array([1, max(count, 1)]) - value) <= _tolerance(value)
            total, count = total + value, count + 1
    return found


def _joint_chances(matches: list[tuple[Array, Array]]) -> tuple[float, float]:
    """That a row of data matches these columns' sums, and that it matches sums or means."""
    of_sums = of_either = 1.0
    seen: list[Array] = []
    for column, (is_sum, is_mean) in matches:
        # Proportional columns, such as a dose in two units, match together and so count once.
        # The allowance is narrow, since a needless notice costs less than totals read as data.
        shape = np.nan_to_num(column / column[-1] if column[-1] else column)
        variation = np.abs(shape[:-1] - shape[:-1].mean()).sum()
        is_new = all(np.abs(shape - other).sum() > 0.02 * variation for other in seen)
        if is_new and (chance := _chance(column)) <= _TELLING:
            seen.append(shape)
            of_either *= chance
            if is_sum and not is_mean:  # In a centred column, 0 is both.
                of_sums *= chance
    return of_sums, of_either


def _chance(column: Array) -> float:
    """Roughly, that a row of data comes as near to the last value as a total must."""
    last, above = float(column[-1]), column[:-1][np.isfinite(column[:-1])].astype(float)
    if len(np.unique(above)) < 2:
        return 1.0
    width, spread = 2 * _tolerance(last), np.ptp(above)
    reach = max(above.max(), last) - min(above.min(), last)
    # Values are taken to be even over their range, and to thin out beyond it.
    return max((width / reach) * (spread / reach), np.mean(np.abs(above - last) <= width / 2))
