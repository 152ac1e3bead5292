"""Content that is probably a mistake. The user can overrule each refusal, as its message says."""

import re

import numpy as np

from polytask._errors import InputError
from polytask._parameters import listed
from polytask._text import NUMBER, folded
from polytask._typing import Array
from polytask.io.readers._cells import Text, text_of
from polytask.io.readers._source import UNNAMED, SourceFile
from polytask.io.readers._values import is_numeric

_MAX_CATEGORIES = 1000
_DECORATED_NUMBER = re.compile(r"[($€£<>]? ?-?\d(?:[\d.,]|\s\d)*(?: ?[%)€-]| \D{1,12})?")
_ID_NAME = re.compile(rf"(?i:(?:.*[ _.-])?id|index|{UNNAMED}\d+|unnamed: \d+)|.*[a-z]I[dD]")
_POSSIBLE_ID_NAME = re.compile(
    r"(?i)(?:.*[ _.-])?(?:sample|subject|patient|case|row|rownames?|no\.?|nr\.?|number|key)"
)
_OVERRULE = "or, if these are categories, with `categorical`."


def check_spelling(cells: Text, source: SourceFile, name: str) -> None:
    """'Male' and 'male' are a slip, but 'Aa' and 'aa' are genotypes: the user must say."""
    counts = cells.counts
    usual: dict[str, str] = {}
    for value in sorted(filter(None, counts), key=lambda value: -counts[value]):
        if usual.setdefault(key := folded(value).rstrip("."), value) != value:
            raise InputError(
                f"{source.where(cells.first_row(value))}: {name!r} has {value!r}, and elsewhere "
                f"{usual[key]!r}. Spell them alike or, if they differ in meaning, name the column "
                "with `categorical`."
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
    if all_differ or len(counts) > min(max(20, n_filled / 2), _MAX_CATEGORIES):
        raise InputError(f"{about} looks like ids. Name it with `id` or `drop` {_OVERRULE}")
    if len(words := [value for value in counts if not NUMBER.fullmatch(value)]) < len(counts):
        notices.append(f"{name!r} has {listed(words, 3)} among numbers, and is read as categories.")


def check_numeric_ids(values: Array, source: SourceFile, name: str, notices: list[str]) -> None:
    """In a file that is sorted by its target, row numbers would predict it."""
    if (n := len(values)) < 3 or not float(values[0]).is_integer():
        return
    is_named, span = _ID_NAME.fullmatch(name), float(values.max()) - float(values.min()) + 1
    # In a short table, small counts may by chance be the numbers from 1 to n.
    in_order = span < 2 * n and (np.diff(values.astype(float)) > 0).all()
    counts_rows = (span == n >= (6 if in_order else 12)) or (in_order and n >= 20)
    if not (is_named or counts_rows or _POSSIBLE_ID_NAME.fullmatch(name)) or (values % 1).any():
        return
    if (n_distinct := len(np.unique(values))) == n:
        raise InputError(
            f"{source.file}: {name!r} looks like ids or row numbers. Name it with `id` or `drop` "
            'or, if it is a feature, give `features="*"`.'
        )
    if is_named and n_distinct > 2:
        notices.append(
            f"{name!r} is used as a number. If it is an id, name it with `group`, `id` or `drop`."
        )


def check_leading_zeros(source: SourceFile, name: str) -> None:
    """007 and 7 may be two sites, or one that has been through a spreadsheet."""
    cells = text_of(source.columns[name])
    first: dict[str, str] = {}
    for value in filter(str.isdecimal, cells.values) if is_numeric(cells.values) else ():
        if (other := first.setdefault(value.lstrip("0"), value)) != value:
            raise InputError(
                f"{source.where(cells.first_row(value))}: {name!r} has {value!r}, and elsewhere "
                f"{other!r}. Spell them alike or, if they differ, name it with `categorical`."
            )
