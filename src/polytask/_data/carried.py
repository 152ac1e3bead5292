"""Columns that describe a task or a group, and are given in only some of its rows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from polytask._data.containers import column_at
from polytask._data.encoding import as_labels
from polytask._errors import InputError
from polytask._parameters import listed
from polytask._state import FEWEST_ROWS, record
from polytask._typing import Array


@record("Carried", "key", "cells", "labels", "values", "is_common")
@dataclass(frozen=True, eq=False)
class Carried:
    key: tuple[int, ...]  # The positions in X of the columns that name a row's group.
    cells: Array  # Positions among `Columns.sources`.
    labels: Array  # Of the groups.
    values: Array  # Groups by cells: NaN if none was given, and infinite if a file left it out.
    is_common: Array  # Likewise: whether five rows gave it.

    def __polytask_without_data__(self) -> dict[str, Any]:
        return {"values": np.where(self.is_common | np.isnan(self.values), self.values, np.inf)}

    def fill(self, table: Any, cells: Array, names: Array) -> Array:
        """A copy, with each blank filled from its group's other rows, or else from training."""
        labels, own = _labels(table, self.key), pd.DataFrame(cells[:, self.cells])
        known = pd.DataFrame(self.values, self.labels).reindex(labels).to_numpy()
        found = own.fillna(own.groupby(labels).transform("first")).to_numpy()
        if (is_lost := np.isnan(found) & np.isinf(known)).any():
            raise InputError(
                f"No row of {listed(pd.unique(labels[is_lost.any(axis=1)]), 3)} gives its "
                f"{listed(names[self.cells[is_lost.any(axis=0)]])}, and the model's file does not "
                "hold that. Include the rows that give it, or save with `keep_data=True`."
            )
        cells = cells.copy()
        cells[:, self.cells] = np.where(np.isnan(found), known, found)
        return cells

    def extended(self, table: Any, cells: Array) -> "Carried":
        """With the values that these rows are the first to give."""
        old = pd.DataFrame(self.values, self.labels)
        new = pd.DataFrame(cells[:, self.cells]).groupby(_labels(table, self.key)).first()
        values = old.where(np.isfinite(old)).combine_first(new).combine_first(old)
        common = pd.DataFrame(self.is_common, self.labels).reindex(values.index, fill_value=False)
        labels = values.index.to_numpy(object)
        return replace(self, labels=labels, values=values.to_numpy(), is_common=common.to_numpy())


def learn_carried(
    table: Any, cells: Array, keys: Iterable[tuple[int, ...]], rows: Array
) -> tuple[Carried, ...]:
    """A column with blanks goes to the first key within whose groups its values are the same."""
    found, open_ = [], np.flatnonzero(np.isnan(cells).any(axis=0))
    # One value in a handful of rows teaches nothing, and as a column's mean it would be saved.
    given = pd.DataFrame(cells[:, open_][rows])
    open_ = open_[(given.count() >= FEWEST_ROWS) | (given.min() < given.max())]
    for key in keys:
        labels = _labels(table, key)[rows]
        groups = pd.DataFrame(cells[:, open_][rows]).groupby(labels)
        low, counts = groups.min(), groups.count().to_numpy()
        is_partial = (counts > 0) & (counts < groups.size().to_numpy()[:, None])
        own = is_partial.any(axis=0) & ~(low < groups.max()).to_numpy().any(axis=0)
        if own.any():
            values, is_common = low.to_numpy()[:, own], counts[:, own] >= FEWEST_ROWS
            found.append(Carried(key, open_[own], low.index.to_numpy(object), values, is_common))
            open_ = open_[~own]
    return tuple(found)


def _labels(table: Any, key: tuple[int, ...]) -> Array:
    """None where a column of the key is blank."""
    first, *others = (pd.Series(as_labels(column_at(table, j)), dtype=object) for j in key)
    return (first.str.cat(others, sep="\x1f") if others else first).to_numpy(object)
