"""Content that is probably a mistake. The user can overrule each refusal, as its message says."""

import re

import numpy as np

from polytask._errors import InputError
from polytask._parameters import listed
from polytask._text import NUMBER, folded
from polytask._typing import Array
from polytask.io.readers._cells import Text
from polytask.io.readers._source import UNNAMED, SourceFile

_MAX_CATEGORIES = 1000
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"\d{{1,4}}[-/.]\d{{1,2}}[-/.]\d{{1,4}}(?:[ T].*)?|\d{{1,2}}:\d\d(?::\d\d)?"
    rf"|\d{{1,2}}[-. ]+{_MONTH}[-., ]+\d{{2,4}}|{_MONTH}\.? \d{{1,2}},? \d{{4}}",
    re.IGNORECASE,
)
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
    if 2 * sum(_DATE.fullmatch(value) is not None for value in counts) > len(counts):
        raise InputError(f"{about} holds dates or times. Name it with `id` or `drop` {_OVERRULE}")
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
    if len(values) < 3 or not float(values[0]).is_integer():
        return
    is_named = _ID_NAME.fullmatch(name)
    counts_rows = np.ptp(values) == len(values) - 1 >= 5
    if not (is_named or counts_rows or _POSSIBLE_ID_NAME.fullmatch(name)) or (values % 1).any():
        return
    n_distinct = len(np.unique(values))
    if is_named and n_distinct == len(values):
        raise InputError(
            f"{source.file}: {name!r} looks like ids. Name it with `id` or `drop` or, if it is a "
            'feature, give `features="*"`.'
        )
    if n_distinct == len(values):
        notices.append(
            f"{name!r} looks like ids or row numbers, but is used as a feature. If it is not one, "
            "name it with `id` or `drop`."
        )
    elif is_named and n_distinct > 2:
        notices.append(
            f"{name!r} is used as a number. If it is an id, name it with `group`, `id` or `drop`."
        )
