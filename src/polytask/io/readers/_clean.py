"""Each file's cells in one spelling, and checked, before the files are combined."""

from dataclasses import replace

from polytask.io.readers import _guesses
from polytask.io.readers._cells import Text
from polytask.io.readers._dates import holds_dates, respell_dates
from polytask.io.readers._layout import Layout
from polytask.io.readers._locale import respell_numbers
from polytask.io.readers._missing import blank_codes
from polytask.io.readers._source import Options, SourceFile
from polytask.io.readers._totals import check_totals


def clean(
    sources: list[SourceFile], layout: Layout, options: Options, notices: list[str], *, fitted: bool
) -> Layout:
    """Returns the layout with the dates. If `fitted`, it is a model's and already has them."""
    text, features = set(layout.categorical), set(layout.features)
    values = features.union(layout.targets)
    doubts = not (fitted or options.features)  # Who names the features vouches for them.
    dates = dict.fromkeys(layout.dates)
    for source in sources:
        source.make_dense({*layout.non_features, *text})
        measured = [name for name in source.columns if name in values and name not in text]
        respell_numbers(source, measured)
        blank_codes(source, options.missing, values)
        check_totals(source, measured, text, unmarked=doubts)
        for name in [] if fitted else filter(features.__contains__, measured):
            if holds_dates(cells := source.columns[name]):
                dates[name] = None
            elif doubts and not isinstance(cells, Text):
                _guesses.check_numeric_ids(cells, source, name, notices)
        for name in [] if fitted else {*layout.levels}.intersection(source.columns) - text:
            _guesses.check_leading_zeros(source, name)
    orders = {respell_dates(source, dates, options.date_order) for source in sources} - {None}
    order = {"date_order": orders.pop() if len(orders) == 1 else options.date_order}
    return layout if fitted else replace(layout, dates=(*dates,), choices=layout.choices | order)
