"""Dates in their usual spellings, respelt as ISO 8601."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from polytask._errors import InputError
from polytask.io.readers._cells import MISSING, Cells, Text, text_of
from polytask.io.readers._source import SourceFile

_MONTH = (
    r"(?=(?P<m>[a-z]{3}))(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?"
    r"|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|(?:nov|dec)(?:ember)?)"
)
_DAY, _YEAR = r"(?P<d>\d\d?)(?:st|nd|rd|th)?", r"(?P<y>\d{4}|\d\d)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
_TIME = r"(?:[ ,T:]+(?P<time>\d\d?:\d\d.{0,20}))?"
_SPELLINGS = [
    re.compile(_WEEKDAY + date + _TIME, re.IGNORECASE | re.ASCII)
    for date in (
        r"(?P<y>\d{4})[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?)",
        rf"(?P<first>\d\d?)(?P<mark>[-/.]) ?(?P<second>\d\d?)(?P=mark) ?{_YEAR}",
        rf"{_DAY}[-./ ]*{_MONTH}[-.,/ ]*{_YEAR}",
        rf"{_MONTH}[-. ]+(?:{_DAY}[-, ]+)?(?P<y>\d{{4}})",
        rf"(?P<y>\d{{4}})[-, ]+{_MONTH}(?:[-. ]+{_DAY})?",
        r"(?P<y>(?:19|20)\d\d)(?P<m>0[1-9]|1[0-2])(?P<d>0[1-9]|[12]\d|3[01])",
    )
]
_LAST_SHORT_YEAR = 2035


def _fields(value: str) -> dict[str, str]:
    return next((m.groupdict("") for form in _SPELLINGS if (m := form.fullmatch(value))), {})


def holds_dates(cells: Cells) -> bool:
    if not isinstance(cells, Text):  # Numbers such as 20240131.
        values = text_of(cells).values if 19e6 < np.fmax.reduce(cells[:50]) < 21e6 else []
        return len(values) > 2 and all(_fields(value) for value in values if value)
    values = [value for value in cells.values[:50] if value not in MISSING]
    return 2 * sum(bool(_fields(value)) for value in values) > len(values)


def respell_dates(source: SourceFile, names: Collection[str], order: str | None) -> str | None:
    """Returns the order of day and month: that which the file shows, or else the one given."""
    columns = {name: text_of(source.columns[name]) for name in names if name in source.columns}
    fields = {name: [*map(_fields, cells.values)] for name, cells in columns.items()}
    told = _orders([f for own in fields.values() for f in own], order)
    for name, cells in columns.items():
        # Where the columns of a file differ in their order, each must show its own.
        orders = told or _orders(fields[name], order)
        dates, *others = (_parsed(fields[name], own) for own in sorted(orders) or ["dmy"])
        for value, date in zip(cells.values, dates, strict=True):
            if value not in MISSING and not date:
                raise InputError(
                    f"{source.where(cells.first_row(value))}: {name!r} is a column of dates, but "
                    f"{value[:60]!r} is none, or is spelt unlike the others. Correct the cell, "
                    "declare it with `missing`, or name the column with `categorical` or `drop`."
                )
        for value, *readings in zip(cells.values, dates, *others, strict=True):
            if len(set(readings)) > 1:
                ways = " or ".join(f'`date_order="{own}"`' for own in sorted(orders))
                raise InputError(
                    f"{source.where(cells.first_row(value))}: {name!r} has {value!r}, and no date "
                    f"shows which part is the day and which the month. Give {ways}."
                )
        years = [
            d[:4] for d, f in zip(dates, fields[name], strict=True) if len(f.get("y", "")) == 2
        ]
        if years and min(years) < "1945" and max(years) >= "2030":
            raise InputError(
                f"{source.file}: {name!r} needs years of four digits to show their century."
            )
        source.columns[name] = cells.replaced(dates)
    return told.pop() if len(told) == 1 else order


def _orders(fields: list[dict[str, str]], given: str | None) -> set[str]:
    """Those that fit every date. Only in the form 24-01-31 is the year likely to be first."""
    short = [f for f in fields if "first" in f]
    fits = {"dmy": all(int(f["first"]) <= 31 and int(f["second"]) <= 12 for f in short)}
    fits["mdy"] = all(int(f["first"]) <= 12 and int(f["second"]) <= 31 for f in short)
    fits["ymd"] = all(
        int(f["second"]) <= 12 and 0 < int(f["y"]) <= 31 and (f["mark"] == "-" or given == "ymd")
        for f in short
    )
    return {given} if given and fits[given] else {order for order in fits if fits[order]}


def _parsed(fields: list[dict[str, str]], order: str) -> list[str]:
    """In UTC if a zone is given, and "" for what is no date."""

    def spelt(f: dict[str, str]) -> str:
        if "first" in f:
            f = f | dict(zip(order, (f["first"], f["second"], f["y"]), strict=True))
        year = int(f["y"])
        year = year if len(f["y"]) == 4 else _LAST_SHORT_YEAR - (_LAST_SHORT_YEAR - year) % 100
        # A year such as 9999 stands for no date, and pandas would take month 13 for a day.
        valid = 1700 <= year <= 2200 and not (f["m"].isdecimal() and int(f["m"]) > 12)
        return f"{year}-{f['m']:0>2}-{f['d'] or 1:0>2} {f['time']}".strip() if valid else ""

    texts = pd.Series([spelt(f) if f else "" for f in fields], dtype=object)
    dates = pd.to_datetime(texts, format="mixed", utc=True, errors="coerce").dt.tz_localize(None)
    return [text.replace("NaT", "") for text in dates.to_numpy("M8[us]").astype(str).tolist()]
