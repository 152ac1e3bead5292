"""Where a table starts in the rows of a text file or a sheet, and what its columns are called."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from polytask._text import NUMBER, folded, tidy
from polytask.io.readers._cells import MISSING
from polytask.io.readers._source import UNNAMED, Options

Row = tuple[int, Sequence[str]]  # A line number, and the cells there.

_SAMPLE_ROWS, _SAMPLE_CELLS, _MOST_COMMENTS = 50, 50_000, 1000


@dataclass(frozen=True, eq=False)
class Header:
    names: list[str]
    line: int  # The data start below it.
    sample: list[Row]  # The first rows of data.
    n_named: int  # How many of the user's columns it holds.
    numbered: bool  # The file gives no names.
    notices: list[str]


def has_content(cells: Sequence[str]) -> bool:
    return any(map(str.strip, cells))


def is_number(cell: str) -> bool:
    return NUMBER.fullmatch(cell.strip().replace(",", ".")) is not None


def is_comment(cells: Sequence[str]) -> bool:
    return cells[0].lstrip().startswith(("#", "!", "```")) and cells[0].strip() not in MISSING


def is_footnote(cells: Sequence[str], width: int) -> bool:
    """A comment that is no row of the table, as one whose id is #12 would be."""
    fits = len(cells) >= width and min(2, width) <= _width(cells) <= width
    return is_comment(cells) and (not fits or cells[0].startswith("# "))


def first_rows(rows: Iterable[Row], n_labels: int) -> list[Row]:
    """Without the comments above and below a table, but with a header such as #id,dose."""
    above: list[Row] = []
    sample: list[Row] = []
    n_cells = 0
    for row in (row for row in rows if has_content(row[1])):
        if not sample and is_comment(row[1]) and len(above) < _MOST_COMMENTS:
            above.append(row)
            continue
        sample.append(row)
        n_cells += len(row[1]) * (len(sample) > n_labels)
        if len(sample) == _SAMPLE_ROWS + n_labels or n_cells > _SAMPLE_CELLS + 5 * len(row[1]):
            break
    if not sample:
        return above[:_SAMPLE_ROWS]
    width = next((len(cells) for _, cells in reversed(sample) if not is_comment(cells)), 0)
    while len(sample) > 1 and is_footnote(sample[-1][1], width):
        sample.pop()
    has_header = not _starts_with_data(sample)
    return [row for row in above if not has_header and len(row[1]) == width] + sample


def _starts_with_data(rows: list[Row]) -> bool:
    """Names and labels are words that do not recur in their column."""
    first, *below = (cells for _, cells in rows)
    again = (a for cells in below for a, b in zip(first, cells, strict=False) if a == b)
    return any(map(is_number, first)) or any(map(str.strip, again))


def find_header(sample: list[Row], options: Options, *, may_be_short: bool = False) -> Header:
    named = options.folded_names
    position, n_named = _best_row(sample, frozenset() if options.header is False else named)
    line, cells = sample[position]
    notices = []
    above = position - bool(position and not n_named and any(map(is_number, cells)))
    if may_be_short and options.header is not False and _lacks_first_name(sample[above:]):
        position, line, cells = above, sample[above][0], ["", *sample[above][1]]
        notices.append("The header is one name short, so the first column has none.")
    names = [tidy(cell) or f"{UNNAMED}{j + 1}" for j, cell in enumerate(cells[: _width(cells)])]
    found, header = named.intersection(map(folded, names)), options.header
    if header is None and (n_named == len(names) or not all(map(str.isdecimal, found))):
        header = True
    # A value may happen to equal the number by which the user names a column.
    may_be_data = found <= {*map(str, options.numbers[: len(names)])} and not (
        found and _ascends(names)
    )
    if numbered := header is False or (
        header is None and may_be_data and _is_like(cells, sample[position + 1 :])
    ):
        position = next(i for i, (_, own) in enumerate(sample) if len(own) >= len(cells))
        width = max(_width(own) for _, own in sample[position:])
        names, line = [*map(str, options.numbers[:width])], sample[position][0] - 1
        n_named = len(named.intersection(names))
    if header is None and numbered:
        notices.append(
            "The first row looks like data, so the columns are numbered. If it is a header, give "
            "`header=True`."
        )
    elif header is None and 2 * sum(map(is_number, names)) >= len(names):
        notices.append("The first row is taken as the header. If it is data, give `header=False`.")
    if position:
        notices.append(f"What stands above line {sample[position][0]} is skipped as a title.")
    below = sample[position + (not numbered) :]
    labels, rest = below[: options.skip_rows], below[options.skip_rows :]
    if labels and not (options.may_lack_labels and _starts_with_data(labels[:1] + rest)):
        line, below = labels[-1][0], rest
    return Header(names, line, below, n_named, numbered, notices)


def _width(cells: Sequence[str]) -> int:
    return next(j + 1 for j in reversed(range(len(cells))) if cells[j].strip())


def _ascends(names: list[str]) -> bool:
    """As doses or days do."""
    return all(map(str.isdecimal, names)) and all(a < b for a, b in pairwise(map(float, names)))


def _best_row(sample: list[Row], named: frozenset[str]) -> tuple[int, int]:
    """The row with most of the `named`, and their count. In a tie, the first full row."""
    counts = [sum(bool(cell.strip()) for cell in cells) for _, cells in sample]
    usual = Counter(reversed(counts)).most_common(1)[0][0]
    best, best_rank, seen_wide = 0, (-1, False), False
    for position, ((_, cells), count) in enumerate(zip(sample, counts, strict=True)):
        wide = count >= usual - (usual > 1 and not cells[0].strip())  # Row names have no name.
        if seen_wide and wide and (any if usual > 2 else all)(map(is_number, cells)):
            break  # A value below may happen to equal a column's name.
        rank = (len(named.intersection(map(folded, cells))), wide)
        if rank > best_rank:
            best, best_rank = position, rank
        seen_wide |= wide
    return best, best_rank[0]


def _lacks_first_name(rows: list[Row]) -> bool:
    """R's write.table gives the row names no cell in the header."""
    header, *below = (cells for _, cells in rows)
    firsts = {cells[0].strip() for cells in below}
    return (
        all(len(cells) == len(header) + 1 for cells in below)
        and any(cells[-1].strip() for cells in below)
        and len(firsts) == len(below)
        and not any(is_number(first) and not first.isdecimal() for first in firsts)
    )


def _is_like(cells: Sequence[str], below: list[Row]) -> bool:
    """Whether a row could be one of those below. Years or wavelengths lie far from their values."""
    own = [cell.strip() for cell in cells[not is_number(cells[0]) :]]
    starts = [0, 1, *(int(cell) for cell in own[:1] if len(cell) == 4 and cell.isdecimal())]
    if any(own == [str(start + j) for j in range(len(own))] for start in starts):
        return False  # Years, or the names that pandas gives to the columns of an array.
    near = []
    for j, cell in enumerate(map(str.strip, cells)):
        column = [other[j].strip() for _, other in below if j < len(other)]
        values = [float(c.replace(",", ".")) for c in (cell, *column) if is_number(c)]
        if is_number(cell) and len(values) > 1:
            low, high = min(values[1:]), max(values[1:])
            margin = 3 * max(high - low, abs(high) / 10)
            only_whole = cell.isdecimal() and len(values) > 5 and all(v % 1 for v in values[1:])
            near.append(low - margin <= values[0] <= high + margin and not only_whole)
        elif cell not in MISSING and cell not in column:
            return False
    return sum(near) > 0.75 * len(near) or (any(near) and len({*cells}) < len(cells))
