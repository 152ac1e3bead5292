"""Codes for a missing value: those that the user declares, and those that the user must."""

from collections.abc import Collection, Iterator

import numpy as np

from polytask._errors import InputError
from polytask._text import NUMBER, Names, as_text, number_key
from polytask._typing import Array
from polytask.io.readers._cells import Text
from polytask.io.readers._source import ColumnNames, SourceFile, patterns

_NINES = {-9, *(sign * (10**n - 1) for n in range(2, 10) for sign in (1, -1)), 99.9, 999.9, 9999.9}
# Codes for "refused" or "not asked", which would hide how far the nines are from the values.
_CODES = [*_NINES, *(c * k // 9 for c in _NINES for k in (7, 8) if c == int(c))]
_CODES += [c - np.sign(c) * k for c in _NINES for k in (1, 2, 3)]


def as_codes(missing: ColumnNames) -> tuple[str, ...]:
    """Each as `code` or `column=code`. `column=` says that the column has none."""
    codes = patterns(missing.split(",") if isinstance(missing, str) else missing)
    return codes or ("*=",) * (missing is not None)


def _declared(codes: Collection[str], names: list[str]) -> Iterator[tuple[list[str] | None, str]]:
    """Each code, with its columns if it names any."""
    index = Names(names)
    for entry in codes:
        column, named, code = entry.partition("=")
        columns = index.match(column) or index.match(f"*__{column}") if named else None
        yield columns, (code if named else entry).strip()


def columns_without_codes(codes: Collection[str], names: list[str]) -> set[str]:
    return {name for own, code in _declared(codes, names) if not code for name in own or ()}


def blank_codes(source: SourceFile, codes: Collection[str], values: Collection[str]) -> None:
    """A code that names no column holds for those of `values`: patient 999 is a patient."""
    for columns, code in _declared(codes, source.names):
        names = {*(values if columns is None else columns)} if code else set()
        source.make_dense(names)
        for name in names.intersection(source.columns):
            if isinstance(cells := source.columns[name], Text):
                kept = [value * (_key(value) != _key(code)) for value in cells.values]
                source.columns[name] = cells.replaced(kept)
            elif NUMBER.fullmatch(code) and (found := cells == float(code)).any():
                source.columns[name] = np.where(found, np.nan, cells)


def _key(value: str) -> str:
    return number_key(value) if NUMBER.fullmatch(value) else value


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
