"""The cells below a header, parsed by pandas, and tables that have their samples in columns."""

import csv
import os
import re
import warnings
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from io import BufferedReader, TextIOWrapper
from itertools import takewhile
from tempfile import TemporaryFile
from typing import Any, TextIO

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from polytask._errors import InputError
from polytask._parameters import counted, listed
from polytask._text import is_glob, tidy
from polytask._typing import Array
from polytask.io.readers._cells import MISSING, Cells, Text, is_empty, text_of
from polytask.io.readers._header import Header, Row, has_content, is_footnote, is_number
from polytask.io.readers._limits import check_shape
from polytask.io.readers._source import (
    ROW_NAMES,
    UNNAMED,
    Options,
    SourceFile,
    matches,
    numbered_names,
    require_distinct,
)

_ANNOTATION = re.compile(
    r"(.*[ _.])?(id|entrez\w*|geneid|length|start|end|stop|pos(ition)?|chr(om(osome)?)?)", re.I
)
_NO_MARK = "\x01"  # With this decimal mark, a number that has a point or a comma stays text.
# pandas makes an array for each column of each chunk, which in a wide table costs more time and
# memory than the cells do.
_MANY_COLUMNS, _MOST_CELLS_AT_ONCE = 2000, 10_000_000
# Older versions round the last digits unless told not to, and newer ones warn if told.
_EXACT = {"float_precision": "round_trip"} if pd.__version__ < "3.1" else {}


@dataclass(frozen=True, eq=False)
class CellParser:
    header: Header
    options: Options
    decimal: str | None  # None if the first rows do not show the mark.

    def from_rows(self, rows: Iterable[Row], unit: str = "Line") -> SourceFile:
        """Check each row, and copy it to a plain file for pandas."""
        width, lines, blank_lines = len(self.header.names), array("I"), array("I")
        with TemporaryFile() as stream, TextIOWrapper(stream, "utf-8", newline="") as copy:
            writer, note = csv.writer(copy, delimiter="\t"), 0
            for line, cells in (row for row in rows if row[0] > self.header.line):
                if not has_content(cells):
                    blank_lines.append(line)
                    continue
                if is_footnote(cells, width):
                    if len(cells) == width and any(map(is_number, cells)):
                        raise InputError(f"{unit} {line} may be data. Delete it, or only its #.")
                    note = note or line
                    continue
                if note:
                    raise InputError(f"{unit} {note} is a comment between rows of data. Delete it.")
                if len(cells) < width or has_content(cells[width:]):
                    raise InputError(
                        f"{unit} {line} has {counted(len(cells), 'cell')}, but the table has "
                        f"{counted(width, 'column')}. Look for a missing name or cell, a stray "
                        "separator, or a note below the table that does not start with #."
                    )
                lines.append(line)
                check_shape(len(lines), width, dense=True)
                writer.writerow(cells[:width])
            if not lines:
                raise InputError("There are no rows of data.")
            copy.flush()
            columns = self.parse(copy, 0, "\t", (len(lines), width))
        return self.source(columns, np.asarray(lines), np.asarray(blank_lines))

    def parse(self, text: TextIO, skip: int, separator: str, shape: tuple[int, int]) -> list[Cells]:
        """Numbers where a column holds nothing else, and otherwise cells as spelt."""
        names, stream, (n_rows, width) = self.header.names, text.buffer, shape
        is_one_chunk = width > _MANY_COLUMNS and n_rows * width <= _MOST_CELLS_AT_ONCE
        # Given a path, pandas may parse on several threads. Our temporary copies have none.
        file = os.path.abspath(stream.name) if isinstance(stream, BufferedReader) else stream

        def parse(**choices: Any) -> dict[int, pd.Series]:
            stream.seek(0)
            with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
                frame = pd.read_csv(
                    file,
                    compression=None,
                    encoding=text.encoding,
                    sep=separator,
                    decimal=_NO_MARK if self.decimal in (None, separator) else self.decimal,
                    names=range(width),
                    skiprows=skip,
                    skipinitialspace=True,
                    keep_default_na=False,
                    low_memory=not is_one_chunk,
                    **_EXACT,
                    **choices,
                )
            return dict(frame.items())

        spelt = self.options.spelt_columns(names)
        is_text = {j for j, name in enumerate(names) if self.options.all_text or name in spelt}
        blanks = {"", "NA"}
        has_words: set[int] = set()
        for _, cells in self.header.sample:
            for j, cell in enumerate(map(str.strip, cells[:width])):
                if cell in MISSING:
                    blanks.add(cell)
                elif not is_number(cell):
                    (is_text if cell.lower() in ("true", "false") else has_words).add(j)
        # pandas is quicker if it finds for itself that a column is text.
        forced = dict.fromkeys(is_text - has_words, object)
        is_text |= has_words
        # Text keeps its NA, which may be a category.
        missing = {j: blanks for j in range(width) if j not in is_text} if is_text else blanks
        columns = parse(dtype=forced or None, na_values=missing)
        if mixed := [
            j
            for j, cells in columns.items()
            if not (infer_dtype(cells) == "string" if j in is_text else cells.dtype.kind in "iuf")
        ]:
            columns |= parse(dtype=object, na_filter=False, usecols=mixed)
        return [_cells(columns.pop(j)) for j in range(width)]

    def source(self, columns: list[Cells], lines: Array, blank_lines: Array) -> SourceFile:
        names, repeats = numbered_names(self.header.names)
        return SourceFile(
            columns={
                name: cells
                for name, cells in zip(names, columns, strict=True)
                if not (name.startswith(UNNAMED) and is_empty(cells).all())
            },
            lines=lines,
            repeats=repeats,
            blank_lines=blank_lines if len(columns) == 1 else None,
            decimal=self.decimal,
            numbered=self.header.numbered,
            notices=[*self.header.notices],
            hint=" ".join(self.header.notices),
        )


def _cells(column: pd.Series) -> Cells:
    return column.to_numpy() if column.dtype.kind in "iuf" else text_of(column).respelt(str.strip)


def transposed(source: SourceFile, drop: Sequence[str]) -> SourceFile:
    """The first column names the features, and the header becomes the row names."""
    if source.matrix is not None or source.targets or len(source.columns) < 2:
        raise InputError("`transpose` is for a table whose first column names its rows.")
    (_, first), *samples = source.columns.items()
    names = [tidy(name) or f"{UNNAMED}{j + 2}" for j, name in enumerate(text_of(first).map())]
    names, repeats = numbered_names(names)
    require_distinct([source.repeats.get(name, name) for name in source.columns], "sample")
    # Such as each gene's symbol, number or length, which stand before the samples.
    leading = {name for name, _ in takewhile(lambda sample: _describes(*sample), samples)}
    notes = leading if len(leading) < len(samples) else set()
    notes |= matches([name for name, _ in samples], [name for name in drop if not is_glob(name)])
    if skipped := [name for name, _ in samples if name in notes]:
        source.notices.append(f"Columns that are not samples are skipped: {listed(skipped)}.")
    lines = np.array([j + 2 for j, (name, _) in enumerate(samples) if name not in notes])
    if not (samples := [sample for sample in samples if sample[0] not in notes]):
        raise InputError("No column is left as a sample.")
    check_shape(len(samples), len(names), dense=True)
    columns: dict[str, Cells] = {} if source.numbered else {ROW_NAMES: text_of(dict(samples))}
    numbers = [cells for _, cells in samples if not isinstance(cells, Text)]
    if len(numbers) < len(samples):
        grid = np.column_stack([text_of(cells).map() for _, cells in samples])
        columns |= zip(names, map(text_of, grid), strict=True)
    else:
        columns |= zip(names, np.column_stack(numbers), strict=True)
    source.repeats, source.skipped, source.blank_lines = repeats, skipped, None
    return replace(source, columns=columns, lines=lines, unit="column")


def _describes(name: str, cells: Cells) -> bool:
    words = set(cells.values) - MISSING if isinstance(cells, Text) else ()
    return bool(_ANNOTATION.fullmatch(name) or (words and not any(map(is_number, words))))
