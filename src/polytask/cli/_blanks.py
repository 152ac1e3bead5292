"""Notices on the empty cells that a model will fill."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from polytask._parameters import counted
from polytask._typing import Array
from polytask.io import FileDataset

_LISTED = 30


def blank_notices(read: FileDataset, by_view: bool) -> list[str]:
    """`by_view` says that a row that lacks a whole view gets it from its other views."""
    names = pd.Index(read.feature_names)
    rows, columns = blank_cells(read.X, len(names))
    in_lacking_view = np.zeros(len(rows), dtype=bool)
    for members in read.layout.views.values() if by_view and len(rows) else ():
        own = names.isin(members)[columns]
        in_lacking_view |= own & (np.bincount(rows, own)[rows] == len(members))
    notices = []
    if n_rows := len(np.unique(rows[in_lacking_view])):
        notices.append(
            f"In {counted(n_rows, 'row')} a whole view is missing. It is estimated from the "
            "row's other views."
        )
    counts = np.bincount(columns[~in_lacking_view], minlength=len(names))
    is_text = names.isin(read.layout.categorical)
    for kind, sentence in (
        (~is_text, "Empty cells are filled with the training mean"),
        (is_text, "An empty cell of text gets each category's share of the training rows"),
    ):
        if found := [f"{names[j]!r} ({counts[j]:,})" for j in np.flatnonzero(counts * kind)]:
            notices.append(f"{sentence}: {first_columns(found)}.")
    return notices


def first_columns(entries: list[str]) -> str:
    rest = len(entries) - _LISTED
    return ", ".join(entries[:_LISTED]) + f" and {counted(rest, 'more column')}" * (rest > 0)


def blank_cells(X: Any, n_features: int) -> tuple[Array, ...]:
    """Their rows and columns."""
    if not sparse.issparse(X):
        X = X.iloc[:, :n_features]
        if not any(isinstance(dtype, pd.SparseDtype) for dtype in X.dtypes):
            return np.nonzero(X.isna().to_numpy())
        found = [np.flatnonzero(column.isna()) for _, column in X.items()]
        return np.concatenate(found), np.repeat(np.arange(n_features), [*map(len, found)])
    entries = X.tocoo()
    blank = np.isnan(entries.data)
    return entries.row[blank], entries.col[blank]
