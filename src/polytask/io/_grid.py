"""Rows of text cells, from delimited text or a spreadsheet, as named columns."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from polytask._errors import InputError
from polytask.io._limits import check_shape
from polytask.io._names import NUMBER, folded, tidy
from polytask.io._source import TEXT, Source, require_distinct

Row = tuple[int, Sequence[str]]  # A line number, and the cells there.

HEADER_ROWS = 50  # The header is among the first rows that hold anything.
UNNAMED = "unnamed column "
_CHUNK_CELLS = 100_000


def has_content(cells: Sequence[str]) -> bool:
    return any(map(str.strip, cells))


def first_rows(rows: Iterable[Row]) -> list[Row]:
    return list(islice((row for row in rows if has_content(row[1])), HEADER_ROWS))


def is_number(cell: str) -> bool:
    return NUMBER.fullmatch(cell.strip().replace(",", ".")) is not None


def find_header(sample: list[Row], named: set[str]) -> tuple[int, int]:
    """The header's position in `sample`, and how many of the folded `named` it holds.

    Among rows that hold equally many, it is the first that is as wide as the data.
    """
    counts = [sum(bool(cell.strip()) for cell in cells) for _, cells in sample]
    usual = Counter(reversed(counts)).most_common(1)[0][0]
    best, best_rank, seen_wide = 0, (-1, False), False
    for position, ((_, cells), count) in enumerate(zip(sample, counts, strict=True)):
        wide = count >= usual - (usual > 2 and not cells[0].strip())  # Row names have no name.
        is_data = wide and usual > 2 and any(map(is_number, cells))
        if is_data and seen_wide:
            break  # A value below may happen to equal a column's name.
        rank = (len(named.intersection(map(folded, cells))), wide)
        if rank > best_rank:
            best, best_rank = position, rank
        seen_wide |= wide
    return best, best_rank[0]


def grid_source(header: Row, rows: Iterable[Row], unit: str) -> Source:
    """The table below `header`. One column alone keeps its empty rows, for they may be values."""
    start, names = header[0], [tidy(cell) for cell in header[1]]
    n_named = max(j for j, name in enumerate(names) if name) + 1
    lines: list[int] = []
    blocks = []
    cells = _even_rows((row for row in rows if row[0] > start), n_named, lines, unit)
    while chunk := list(islice(cells, _CHUNK_CELLS // n_named + 1)):
        check_shape(len(lines), n_named, dense=True)
        blocks.append(np.strings.strip(np.array(chunk, dtype=TEXT)))
    columns = {}
    names = [name or f"{UNNAMED}{j + 1}" for j, name in enumerate(names[:n_named])]
    require_distinct(names)
    grid = np.concatenate(blocks) if blocks else np.empty((0, n_named), dtype=TEXT)
    for name, values in zip(names, grid.T, strict=True):
        if not name.startswith(UNNAMED) or (values != "").any():
            columns[name] = values
    source = Source(columns=columns, lines=np.array(lines), unit=unit)
    if all(is_number(name) for name in columns):
        source.notices.append(f"{unit} {start} holds only numbers, and was read as the header.")
    return source


def _even_rows(
    rows: Iterable[Row], width: int, lines: list[int], unit: str
) -> Iterator[Sequence[str]]:
    for line, cells in rows:
        if not has_content(cells):
            if width > 1:
                continue
            cells = [""]
        if len(cells) < width or has_content(cells[width:]):
            raise InputError(
                f"{unit.capitalize()} {line} has {len(cells)} cells, but the header names {width} "
                "columns. Look for a missing name or cell, a stray separator, or a note below "
                "the table."
            )
        lines.append(line)
        yield cells[:width]
