"""A column's cells: an array of numbers, or `Text`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from polytask._text import as_text
from polytask._typing import Array

_ERROR_CELLS = ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"]
BLANKS = frozenset(["", "?", "<NA>", "NaN", "nan", "NAN", "-nan", *_ERROR_CELLS])
MISSING_WORDS = frozenset(["NA", "na", "N/A", "n/a", "NULL", "null", "."])  # May be categories.
MISSING = BLANKS | MISSING_WORDS


@dataclass(frozen=True, eq=False)
class Text:
    """Cells of text, kept so that each distinct value is looked at once."""

    values: list[str]  # In the order of their first rows.
    codes: Array  # Each row's position in `values`.

    def __len__(self) -> int:
        return len(self.codes)

    @cached_property
    def counts(self) -> dict[str, int]:
        return dict(zip(self.values, np.bincount(self.codes).tolist(), strict=True))

    def first_row(self, value: str) -> int:
        return int(np.argmax(self.codes == self.values.index(value)))

    def map(self, convert: Callable[[str], Any] = str, dtype: Any = object) -> Array:
        return np.array([*map(convert, self.values)], dtype=dtype)[self.codes]

    def for_frame(self, empty: str | None = None) -> Any:
        """In pandas' own type for text, which it would otherwise work out cell by cell."""
        return pd.Series([value or empty for value in self.values]).array.take(self.codes)

    def respelt(self, spell: Callable[[str], str]) -> "Text":
        return self.replaced([*map(spell, self.values)])

    def replaced(self, spelt: list[str]) -> "Text":
        if spelt == self.values:
            return self
        merged = text_of(spelt)
        return Text(merged.values, merged.codes[self.codes])


Cells = Array | Text


def text_of(cells: Cells | Iterable[str]) -> Text:
    if isinstance(cells, Text):
        return cells
    array = cells if isinstance(cells, np.ndarray | pd.Series) else np.array([*cells], dtype=object)
    is_text = array.dtype.kind == "O"  # Which has no NaN to look for.
    codes, values = pd.factorize(array, use_na_sentinel=is_text)
    spelt = values if is_text else as_text(values)
    return Text(spelt.tolist(), codes.astype(np.min_scalar_type(len(values))))


def take(cells: Cells, rows: Array) -> Cells:
    """The cells of these rows. Row -1 gives an empty cell."""
    if isinstance(cells, Text):
        return text_of(np.append(cells.map(), "")[rows])
    return np.where(rows < 0, np.nan, cells[rows]) if (rows < 0).any() else cells[rows]


def concatenate(parts: list[Cells]) -> Cells:
    numbers = [part for part in parts if not isinstance(part, Text)]
    if len(numbers) == len(parts):
        return np.concatenate(numbers)
    return text_of(np.concatenate([text_of(part).map() for part in parts]))


def is_empty(cells: Cells) -> Array:
    if not isinstance(cells, Text):
        return np.isnan(cells)
    return cells.codes == (cells.values.index("") if "" in cells.values else len(cells.values))
