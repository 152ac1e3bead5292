"""A column's cells, read as numbers, categories, labels or ids."""

import re
from collections import Counter
from typing import Any

import numpy as np

from polytask._errors import InputError
from polytask._parameters import listed
from polytask._typing import Array
from polytask.io._grid import UNNAMED
from polytask.io._locale import plain_numbers
from polytask.io._names import NUMBER, folded, number_key, tidy
from polytask.io._source import TEXT, Source, as_text, is_text

MAX_CATEGORIES = 1000
MISSING = frozenset(
    ["", "?", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"]
)
_BOOLEANS = {"false": False, "true": True}
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"\d{{1,4}}[-/.]\d{{1,2}}[-/.]\d{{1,4}}(?:[ T].*)?|\d{{1,2}}:\d\d(?::\d\d)?"
    rf"|\d{{1,2}}[-. ]+{_MONTH}[-., ]+\d{{2,4}}|{_MONTH}\.? \d{{1,2}},? \d{{4}}",
    re.IGNORECASE,
)
_DECORATED_NUMBER = re.compile(r"[($€£<>]? ?-?\d[\d.,]*(?: ?[%)€-]| \D{1,12})?")
_ID_NAME = re.compile(rf"(?i:(?:.*[ _.-])?id|index|{UNNAMED}\d+|unnamed: \d+)|.*[a-z]I[dD]")
_TOTALS = re.compile(r"(grand )?(total|sum|mean|average)s?:?", re.IGNORECASE)


def feature(source: Source, name: str, notices: list[str]) -> Array:
    """Floats with NaN, or text with None, whichever the cells are."""
    values = _typed(source, name, "--categorical or --drop")
    if values.dtype.kind == "f":
        _check_numeric_id(values, source, name, notices)
    elif isinstance(next(value for value in values if value is not None), bool):
        return np.array(values, dtype=float)
    else:
        _check_categories(values, source, name)
    return values


def target(source: Source, name: str, categorical: bool) -> Array:
    values = categories(source, name) if categorical else _typed(source, name, "--categorical")
    if values.dtype.kind == "f":
        whole = (np.abs(values) < 2**53).all() and (values == np.round(values)).all()
        return values.astype(np.int64) if whole else values
    return values.astype(bool) if all(isinstance(value, bool) for value in values) else values


def numbers(source: Source, name: str) -> Array:
    """A column that a model knows to be numeric."""
    values = _typed(source, name, None)
    return np.array(values, dtype=float)


def categories(source: Source, name: str) -> Array:
    cells = as_text(source.column(name)).tolist()
    spelt = {cell: None if cell in MISSING else tidy(cell) for cell in set(cells)}
    return np.array([spelt[cell] for cell in cells], dtype=object)


def identifiers(source: Source, name: str, role: str) -> Array:
    """Whole numbers if all are, and otherwise text. Numeric ids compare as numbers."""
    cells = as_text(source.column(name)).tolist()
    distinct = set(cells)
    numeric = all(NUMBER.fullmatch(cell) for cell in distinct - MISSING)
    # Among words, NA may well be a region.
    if absent := distinct & (MISSING if numeric else {"", "?"}):
        row = next(row for row, cell in enumerate(cells) if cell in absent)
        raise InputError(f"{source.where(row)}: the {role} column {name!r} has no value.")
    spelt: dict[str, Any] = {cell: (number_key if numeric else tidy)(cell) for cell in distinct}
    if numeric and all("." not in key and len(key) < 19 for key in spelt.values()):
        return np.array([int(spelt[cell]) for cell in cells], dtype=np.int64)
    return np.array([spelt[cell] for cell in cells], dtype=object)


def require_one_spelling(values: Array, source: Source, name: str) -> None:
    """'Male' and 'male' are a slip, but 'Aa' and 'aa' are genotypes: the user must say."""
    if values.dtype != object:
        return
    counts = Counter(value for value in values.tolist() if isinstance(value, str))
    usual: dict[str, str] = {}
    for value, _ in counts.most_common():
        if usual.setdefault(key := folded(value).rstrip("."), value) != value:
            raise InputError(
                f"{source.where(int(np.argmax(values == value)))}: {name!r} has {value!r}, and "
                f"elsewhere {usual[key]!r}. Spell them alike or, if they differ in meaning, name "
                "the column with --categorical."
            )


def refuse_totals(source: Source) -> None:
    for cells in filter(is_text, source.columns.values()):
        if len(cells) > 3 and _TOTALS.fullmatch(cells[-1]) and (cells == cells[-1]).sum() == 1:
            raise InputError(
                f"{source.where(-1)}: {cells[-1]!r} marks a row of totals, not of data. Delete it."
            )


def _typed(source: Source, name: str, remedy: str | None) -> Array:
    """Floats, or objects: booleans or text. Without a `remedy`, text is an error."""
    cells = source.column(name)
    values = plain_numbers(cells) if is_text(cells) else cells.astype(float)
    if values is None:
        listing = cells.tolist()
        known = Counter(cell for cell in listing if cell not in MISSING)
        if known and all(cell.lower() in _BOOLEANS for cell in known):
            return np.array([_BOOLEANS.get(cell.lower()) for cell in listing], dtype=object)
        words = {cell for cell in known if not NUMBER.fullmatch(cell)}
        n_words = sum(known[word] for word in words)
        if words and remedy and 2 * n_words > known.total() and len(known) - len(words) <= 10:
            values = categories(source, name)
            require_one_spelling(values, source, name)
            return values
        if words:
            row = next(row for row, cell in enumerate(listing) if cell in words)
            advice = (
                f" Correct or empty the cell, or name the column with {remedy}." if remedy else ""
            )
            raise InputError(
                f"{source.where(row)}: {name!r} is a column of numbers, but has "
                f"{listing[row][:60]!r}.{advice}"
            )
        values = plain_numbers(np.array(["" if c in MISSING else c for c in listing], dtype=TEXT))
        assert values is not None
    if np.isinf(values).any():
        raise InputError(f"{source.where(int(np.isinf(values).argmax()))}: {name!r} is infinite.")
    return values


def _check_categories(values: Array, source: Source, name: str) -> None:
    counts = Counter(value for value in values.tolist() if value is not None)
    about = f"{source.file}: {name!r} ({listed(counts, 3)})"
    if 2 * sum(_DATE.fullmatch(value) is not None for value in counts) > len(counts):
        raise InputError(f"{about} holds dates or times. Name it with --id or --drop.")
    if len(counts) > 5 and all(map(_DECORATED_NUMBER.fullmatch, counts)):
        raise InputError(
            f"{about} holds numbers written as text, with units, signs or separators. Leave plain "
            "numbers in it, or name it with --categorical or --drop."
        )
    all_differ = len(counts) == counts.total() >= (3 if _ID_NAME.fullmatch(name) else 6)
    if all_differ or len(counts) > min(max(20, counts.total() / 2), MAX_CATEGORIES):
        raise InputError(
            f"{about} has too many distinct values for categories, and looks like ids. "
            "Name it with --id or --drop."
        )


def _check_numeric_id(values: Array, source: Source, name: str, notices: list[str]) -> None:
    if not _ID_NAME.fullmatch(name) or not (values == np.round(values)).all():
        return
    if len(np.unique(values)) == len(values) > 2:
        raise InputError(
            f"{source.file}: {name!r} looks like ids. Name it with --id or --drop or, if it is "
            "a feature, rename it."
        )
    if len(np.unique(values)) > 2:
        notices.append(
            f"{name!r} is used as a number; if it is an id, see --group, --id and --drop."
        )
