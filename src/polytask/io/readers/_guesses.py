"""Content that is probably a mistake. The user can overrule each refusal, as its message says."""

import re
from collections.abc import Collection

import numpy as np

from polytask._errors import InputError
from polytask._parameters import listed
from polytask._text import NUMBER, as_text, folded
from polytask._typing import Array
from polytask.io.readers._cells import Cells, Text, text_of
from polytask.io.readers._source import UNNAMED, SourceFile
from polytask.io.readers._values import is_numeric

_MAX_CATEGORIES = 1000
_DECORATED_NUMBER = re.compile(r"[($€£<>]? ?-?\d(?:[\d.,]|\s\d)*(?: ?[%)€-]| \D{1,12})?")
_SURE_ID_NAME = re.compile(r"(?i:(?:.*[ _.-])?id)|.*[a-z]I[dD]")
_ID_NAME = re.compile(rf"{_SURE_ID_NAME.pattern}|(?i:index|{UNNAMED}\d+|unnamed: \d+)")
_POSSIBLE_ID_NAME = re.compile(
    r"(?i)(?:.*[ _.-])?(?:sample|subject|patient|case|row|rownames?|no\.?|nr\.?|number|key)"
)
_OVERRULE = "or, if these are categories, with `categorical`."
# These may well go up by one from row to row.
_QUANTITY = re.compile(
    r"(?i)year|month|week|^t$|(?<![a-z])(day|hour|time|period|season|age|dose|depth)s?(?![a-z])"
)
_WORD = re.compile(r"(?i)[^\W\d_]{4}|^(yes|no)\.?$")
_ALLELES = re.compile(r"(?i)(?:(\w)\1\W?)+")
_NINES = {-9, *(sign * (10**n - 1) for n in range(2, 10) for sign in (1, -1)), 99.9, 999.9, 9999.9}
# Codes for "refused" or "not asked", which would hide how far the nines are from the values.
_CODES = [*_NINES, *(c * k // 9 for c in _NINES for k in (7, 8) if c == int(c))]
_CODES += [c - np.sign(c) * k for c in _NINES for k in (1, 2, 3)]
_LAST_ROWS = 5  # Rows such as SD, Min and Max may follow the totals.
_MOST_COLUMNS = 20  # More would only take time.
_TOTAL = re.compile(r"(grand )?(total|sum|mean|average)s?:?", re.IGNORECASE)


def one_spelling(cells: Text, source: SourceFile, name: str, *, may_merge: bool = True) -> Text:
    """'MALE' is a slip for 'male'. But 'Aa' and 'aa' may be genotypes, so the user must say."""
    usual: dict[str, str] = {}
    spelt = {"": ""}
    for value in sorted(filter(None, cells.values), key=lambda value: -cells.counts[value]):
        spelt[value] = other = usual.setdefault(folded(value).rstrip("."), value)
        if other != value and not (may_merge and _is_word(value) and _is_word(other)):
            raise _two_spellings(cells, source, name, value, other)
    return cells.respelt(spelt.__getitem__)


def _is_word(value: str) -> bool:
    words = re.split(r"[\W_]", value)
    plain_case = all(word in (word.lower(), word.upper(), word.capitalize()) for word in words)
    return plain_case and bool(_WORD.search(value)) and not _ALLELES.fullmatch(value)


def check_leading_zeros(source: SourceFile, name: str) -> None:
    """007 and 7 may be two sites, or one that has been through a spreadsheet."""
    cells = text_of(source.columns[name])
    first: dict[str, str] = {}
    for value in filter(str.isdecimal, cells.values) if is_numeric(cells.values) else ():
        if (other := first.setdefault(value.lstrip("0"), value)) != value:
            raise _two_spellings(cells, source, name, value, other)


def _two_spellings(cells: Text, source: SourceFile, name: str, one: str, other: str) -> InputError:
    return InputError(
        f"{source.where(cells.first_row(one))}: {name!r} has {one!r}, and elsewhere {other!r}. "
        "Spell them alike or, if they differ in meaning, name the column with `categorical`."
    )


def check_categories(cells: Text, source: SourceFile, name: str, notices: list[str]) -> None:
    counts = {value: count for value, count in cells.counts.items() if value}
    n_filled, about = sum(counts.values()), f"{source.file}: {name!r} ({listed(counts, 3)})"
    if len(counts) > 5 and all(map(_DECORATED_NUMBER.fullmatch, counts)):
        raise InputError(
            f"{about} holds numbers written as text, with units, signs or separators. Leave plain "
            f"numbers in it, or name it with `drop` {_OVERRULE}"
        )
    all_differ = len(counts) == n_filled >= (3 if _ID_NAME.fullmatch(name) else 6)
    most = max(_MAX_CATEGORIES, n_filled / 20)  # Postcodes are many, but each has many rows.
    if all_differ or len(counts) > min(max(20, n_filled / 2), most):
        raise InputError(f"{about} looks like ids. Name it with `id` or `drop` {_OVERRULE}")
    if len(words := [value for value in counts if not NUMBER.fullmatch(value)]) < len(counts):
        notices.append(f"{name!r} has {listed(words, 3)} among numbers, and is read as categories.")


def check_numeric_ids(values: Array, source: SourceFile, name: str) -> None:
    """In a file that is sorted by its target, row numbers would predict it."""
    values = values[~np.isnan(values)]
    if (n := len(values)) < 3 or not float(values[0]).is_integer():
        return
    span = float(values.max()) - float(values.min()) + 1
    # In a short table, small counts may by chance be the numbers from 1 to n.
    in_order = span < 2 * n and (np.diff(values.astype(float)) > 0).all()
    counts_rows = (span == n >= (6 if in_order else 12)) or (in_order and n >= 20)
    is_named = _ID_NAME.fullmatch(name) or _POSSIBLE_ID_NAME.fullmatch(name)
    if not (is_named or (counts_rows and not _QUANTITY.search(name))) or (values % 1).any():
        return
    if (n_distinct := len(np.unique(values))) == n:
        raise InputError(
            f"{source.file}: {name!r} looks like ids or row numbers. Name it with `id` or `drop` "
            'or, if it is a feature, give `features="*"`.'
        )
    if n_distinct > 2 and _SURE_ID_NAME.fullmatch(name):
        raise InputError(
            f"{source.file}: {name!r} looks like ids that repeat. Name it with `task`, `group`, "
            '`categorical` or `drop` or, if it is a quantity, give `features="*"`.'
        )


def check_nines(values: Array, source: SourceFile, name: str, *, wide: bool) -> None:
    """Refuse a run of nines far outside its column. Of a `wide` table's, some are so by chance."""
    if _NINES.isdisjoint([np.fmin.reduce(values), np.fmax.reduce(values)]):
        return
    coded = np.isin(values, _CODES)
    if len(rest := values[~coded & ~np.isnan(values)]) < 5:
        return
    far = coded & ((np.abs(values) > 2 * np.abs(rest).max()) | ((values < 0) & (rest.min() >= 0)))
    if (nines := far & np.isin(values, [*_NINES])).sum() > wide:
        codes = ",".join(f"{name}={code}" for code in as_text(np.unique(values[far])))
        raise InputError(
            f"{source.where(int(nines.argmax()))}: {name!r} has {values[nines][0]:.10g}, far from "
            f"its other values ({rest.min():g} to {rest.max():g}). If that stands for a missing "
            f'value, give `missing="{codes}"`, and if not, `missing="{name}="`.'
        )


@np.errstate(all="ignore")  # Sums of huge numbers may overflow, and then match nothing.
def check_totals(
    source: SourceFile, measured: list[str], declared: Collection[str], *, unmarked: bool
) -> None:
    """Refuse a row that is marked as totals and adds up, or an `unmarked` one of sums."""
    texts = {name: cells for name, cells in source.columns.items() if isinstance(cells, Text)}
    columns = [_numbers(source.columns[n]) for n in measured[:: len(measured) // _MOST_COLUMNS + 1]]
    for row in range(max(3, len(source.lines) - _LAST_ROWS), len(source.lines)):
        words = {name: cells.values[cells.codes[row]] for name, cells in texts.items()}
        marks = [n for n, w in words.items() if _TOTAL.fullmatch(w) and texts[n].counts[w] == 1]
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
