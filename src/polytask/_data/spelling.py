"""Categories, classes and task ids of new rows, spelt as they were in training."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from polytask._text import NUMBER, loose_key, number_key, tidy
from polytask._typing import Array


def distinct(values: Any) -> tuple[Array, list[Any]]:
    """Each value's position among the distinct ones, or -1 if it is blank; and those values."""
    try:
        column = values if isinstance(values, pd.Series) else pd.Series(values, copy=False)
        codes, found = pd.factorize(column)
    except TypeError as error:
        message = f"Each cell of an argument must be a string, a number or a date ({error})."
        raise TypeError(message) from None
    found = found.tolist()
    filled = np.array([not (isinstance(v, str) and not v.strip()) for v in found], dtype=bool)
    renumbered = np.append(np.where(filled, np.cumsum(filled) - 1, -1), -1)
    return renumbered[codes], [*compress(found, filled)]


def respelt(values: Any, known: Sequence[Any]) -> Array:
    """Each value as `known` spells it, where only case, spacing or a number's form differs.

    A blank becomes None, and a value that matches none of `known`, or several, stays as it is.
    """
    codes, found = distinct(values)
    exact = {_text(value): value for value in known}
    loose: dict[str, list[Any]] = {}
    if any(_text(value) not in exact for value in found):
        for text, value in exact.items():
            loose.setdefault(loose_key(text), []).append(value)

    def spelling(value: Any) -> Any:
        text = _text(value)
        matches = [exact[text]] if text in exact else loose.get(loose_key(text), [])
        return matches[0] if len(matches) == 1 else value

    return np.fromiter([*map(spelling, found), None], dtype=object)[codes]


def respelt_ids(ids: Any, tasks: Array) -> Array:
    """As `respelt`, but a new id also takes the type of the known ones, if it can."""
    if tasks.dtype.kind in "iu" and np.asarray(ids).dtype.kind in "iu":
        return np.asarray(ids)
    known = tasks.tolist()
    codes, found = distinct(respelt(ids, known))
    if isinstance(known[0], str):
        return np.array([*map(_as_word, found), None], dtype=object)[codes]
    spelt = np.array([*map(_as_whole, found), None], dtype=object)[codes]
    all_whole = pd.api.types.infer_dtype(spelt, skipna=False) == "integer"
    return np.array(spelt.tolist()) if all_whole else spelt


def _text(value: Any) -> str:
    return tidy(str(value))


def _as_word(value: Any) -> str:
    return value if isinstance(value, str) else str(_as_whole(value))


def _as_whole(value: Any) -> Any:
    text = _text(value)
    return int(key) if NUMBER.fullmatch(text) and "." not in (key := number_key(text)) else value
