"""A column's cells, read as numbers, categories, labels or ids."""

import re
from collections.abc import Collection

import numpy as np

from polytask._errors import InputError
from polytask._text import NUMBER, number_key, tidy
from polytask._typing import Array
from polytask.io.readers._cells import MISSING, MISSING_WORDS, Cells, Text, text_of
from polytask.io.readers._source import SourceFile

_FLOAT = re.compile(rf"{NUMBER.pattern}|[+-]?(?:inf|infinity|nan)", re.IGNORECASE | re.ASCII)
_WHOLE = re.compile(r"[+-]?[0-9]+(?:\.0*)?")
_BOOLEANS = {"false": False, "true": True}


def holds_words(cells: Cells, *, is_target: bool) -> bool:
    """Whether it is a column of categories, and not one of numbers with a slip in it."""
    if not isinstance(cells, Text) or _is_boolean(cells):
        return False
    known = {value: count for value, count in cells.counts.items() if value not in MISSING}
    words = {value: count for value, count in known.items() if not NUMBER.fullmatch(value)}
    if len(known) - len(words) > 10 or all(map(_FLOAT.fullmatch, known)):
        return False
    # Among codes such as 0, 1, 2 and 3+, the word recurs. But a dash stands for a missing
    # value, and so may any word in a target.
    are_codes = all(count >= 3 and any(map(str.isalnum, word)) for word, count in words.items())
    return 2 * sum(words.values()) > sum(known.values()) or (are_codes and not is_target)


def holds_codes(cells: Cells) -> bool:
    """Among codes such as 1, 2 and 3b, NA is R's missing value and not a region."""
    known = set(text_of(cells).values) - MISSING
    return 2 * sum(map(bool, map(NUMBER.fullmatch, known))) > len(known)


def _is_boolean(cells: Cells) -> bool:
    if not isinstance(cells, Text) or len(cells.values) > 50:
        return False
    known = {value.lower() for value in cells.values if value not in MISSING}
    return bool(known) and known <= _BOOLEANS.keys()


def numbers(source: SourceFile, name: str, advice: str = "") -> Array:
    """Floats, with NaN for what is missing."""
    cells = source.columns[name]
    if isinstance(cells, Text) and _is_boolean(cells):
        return cells.map(lambda value: _BOOLEANS.get(value.lower(), np.nan), float)
    if isinstance(cells, Text):
        for word in (v for v in cells.values if v not in MISSING and not _FLOAT.fullmatch(v)):
            row = cells.first_row(word)
            labels = " Rows of labels or units are skipped with `skip_rows`." * (row < 2)
            raise InputError(
                f"{source.where(row)}: {name!r} is a column of numbers, but has {word[:60]!r}."
                f"{labels} If it stands for a missing value, say so with `missing`.{advice}"
            )
        cells = cells.map(lambda value: np.nan if value in MISSING else float(value), float)
    if np.isinf(cells).any():
        raise InputError(f"{source.where(int(np.isinf(cells).argmax()))}: {name!r} is infinite.")
    return cells.astype(float, copy=False)


def as_target(values: Array, cells: Cells) -> Array:
    """Booleans and whole numbers keep their kind."""
    known = ~np.isnan(values)
    if _is_boolean(cells):
        return values == 1 if known.all() else np.where(known, values == 1, np.array(None))
    whole = (np.abs(values) < 2**53).all() and (values == np.round(values)).all()
    return values.astype(np.int64) if whole else values


def categories(source: SourceFile, name: str, kept: Collection[str], notices: list[str]) -> Text:
    """With "" for what is missing. A word such as NA is a category if `kept`, or if declared."""
    cells = text_of(source.columns[name])
    if name in source.categorical:
        return cells.respelt(tidy)
    for word in sorted(MISSING_WORDS.intersection(cells.values)):
        reading = "a category" if word in kept else "a missing value"
        notices.append(f"In {name!r}, {word!r} is read as {reading}.")
    missing = MISSING.difference(kept)
    return cells.respelt(lambda value: "" if value in missing else tidy(value))


def is_numeric(values: Collection[str]) -> bool:
    return all(NUMBER.fullmatch(value) or value in MISSING for value in values)


def require_ids(source: SourceFile, name: str, role: str, literal: bool = False) -> Text:
    cells = text_of(source.columns[name])
    # Among words, NA may well be a region.
    missing = MISSING if is_numeric(cells.values) and not literal else {"", "?"}
    for value in (value for value in cells.values if value in missing):
        raise InputError(
            f"{source.where(cells.first_row(value))}: the {role} column {name!r} has no value."
        )
    return cells.respelt(tidy)


def identifiers(cells: Text, name: str, literal: bool, notices: list[str]) -> Cells:
    """Whole numbers if all are, and otherwise text.

    7, 007 and 7.0 are one id unless `literal`. Codes such as 1.1 and 1.10 always stay apart.
    """
    if not all(map(NUMBER.fullmatch, cells.values)):
        return cells
    keys = {value: number_key(value) for value in cells.values}
    first = {key: value for value, key in reversed(keys.items())}
    twins = [(first[key], value) for value, key in keys.items() if first[key] != value]
    for one, other in twins:
        if literal or not (_WHOLE.fullmatch(one) and _WHOLE.fullmatch(other)):
            notices.append(f"In {name!r}, {one!r} and {other!r} are read as different ids.")
            return cells
    notices.extend(f"In {name!r}, {a!r} and {b!r} are read as one id." for a, b in twins[:1])
    if all("." not in key and len(key) < 19 for key in keys.values()):
        return cells.map(lambda value: int(keys[value]), np.int64)
    return cells.respelt(keys.__getitem__)
