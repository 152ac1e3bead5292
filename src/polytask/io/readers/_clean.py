"""Each file's cells in one spelling, and checked, before the files are combined."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from polytask._text import NUMBER, Names, number_key
from polytask.io.readers import _guesses
from polytask.io.readers._cells import Text
from polytask.io.readers._dates import holds_dates, respell_dates
from polytask.io.readers._layout import Layout
from polytask.io.readers._locale import respell_numbers
from polytask.io.readers._source import ColumnNames, Options, SourceFile, patterns


def clean(sources: list[SourceFile], layout: Layout, options: Options, *, fitted: bool) -> Layout:
    """Returns the layout with the dates. If `fitted`, it is a model's and already has them."""
    text, features = set(layout.categorical), set(layout.features)
    values = features.union(layout.targets)
    doubts = not (fitted or options.features)  # Who names the features vouches for them.
    dates = dict.fromkeys(layout.dates)
    for source in sources:
        source.make_dense({*layout.non_features, *text})
        measured = [name for name in source.columns if name in values and name not in text]
        respell_numbers(source, measured)
        _blank_codes(source, options.missing, values)
        _guesses.check_totals(source, measured, text, unmarked=doubts)
        for name in [] if fitted else filter(features.__contains__, measured):
            if holds_dates(cells := source.columns[name]):
                dates[name] = None
            elif doubts and not isinstance(cells, Text):
                _guesses.check_numeric_ids(cells, source, name)
        for name in [] if fitted else {*layout.levels}.intersection(source.columns) - text:
            _guesses.check_leading_zeros(source, name)
    orders = {respell_dates(source, dates, options.date_order) for source in sources} - {None}
    order = {"date_order": orders.pop() if len(orders) == 1 else options.date_order}
    return layout if fitted else replace(layout, dates=(*dates,), choices=layout.choices | order)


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


def _blank_codes(source: SourceFile, codes: Collection[str], values: Collection[str]) -> None:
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
