"""Names, ids and numbers as text, and matching them as people retype them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from difflib import get_close_matches
from fnmatch import translate

import numpy as np

from polytask._errors import InputError
from polytask._parameters import listed
from polytask._typing import Array

TEXT = np.dtypes.StringDType()
NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?")


def as_text(values: Array) -> Array:
    """Cells as text: whole numbers without a point, and NaN as an empty cell."""
    if values.dtype.kind != "f":
        return values.astype(TEXT, copy=False)
    text = values.astype(TEXT)
    whole = (np.abs(values) < 2**53) & (values == np.round(values))
    text[whole] = values[whole].astype(np.int64).astype(TEXT)
    text[np.isnan(values)] = ""
    return text


def tidy(text: str) -> str:
    """One spelling for accents and for spaces."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def folded(name: str) -> str:
    return tidy(unicodedata.normalize("NFKC", name).replace("_", " ")).casefold()


def number_key(text: str) -> str:
    """One spelling for 7, 007 and 7.0, exact for ids too long for a float."""
    if text.isdecimal():
        return text.lstrip("0") or "0"
    number = Decimal(text)
    return str(int(number)) if number == int(number) else format(number, "f").rstrip("0")


def loose_key(value: str) -> str:
    return number_key(value) if NUMBER.fullmatch(value) else folded(value).rstrip(".")


def is_glob(pattern: str) -> bool:
    return any(mark in pattern for mark in "*?[")


class Names:
    """Finds a name exactly or, failing that, whatever its letter case and spacing."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = dict.fromkeys(names)
        self._by_fold: dict[str, list[str]] = defaultdict(list)

    def find(self, name: str) -> str | None:
        if name in self.names:
            return name
        if not self._by_fold:
            for known in self.names:
                self._by_fold[folded(known)].append(known)
        matches = self._by_fold.get(folded(name), [])
        if len(matches) > 1:
            raise InputError(f"{name!r} could mean any of {listed(matches)}; spell it exactly.")
        return matches[0] if matches else None

    def match(self, pattern: str) -> list[str]:
        """The names that a name, a glob, or a comma-separated list of them stands for."""
        if (name := self.find(pattern)) is not None:
            return [name]
        if "," in pattern:
            parts = [self.match(part) for part in pattern.split(",") if part.strip()]
            return [name for part in parts for name in part] if all(parts) else []
        if not is_glob(pattern):
            return []
        glob = re.compile(translate(tidy(pattern)))
        loose = re.compile(glob.pattern, re.IGNORECASE)
        return [*filter(glob.match, self.names)] or [*filter(loose.match, self.names)]

    def select(
        self, patterns: Iterable[str], option: str, noun: str = "column", hint: str = ""
    ) -> list[str]:
        chosen: list[str] = []
        for pattern in patterns:
            matches = self.match(pattern)
            if not matches:
                part = next((part for part in pattern.split(",") if not self.match(part)), pattern)
                close = get_close_matches(part, list(self.names)[:10_000], n=1)
                guess = f" Did you mean {close[0]!r}?" if close else ""
                raise InputError(
                    f"{option}: no {noun} matches {part!r}.{guess} "
                    f"The {noun}s are {listed(self.names, 25)}. {hint}".rstrip()
                )
            chosen += matches
        return list(dict.fromkeys(chosen))
