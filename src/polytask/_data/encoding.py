"""From the cells of a column to numbers, and from categories and blanks to features.

A column first becomes one number a row: a date its days since 1970, a category its position among
the levels, and a blank NaN. `expand` then gives each level a 0/1 column, and fills the blanks.
"""

import datetime
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy import sparse

from polytask._data.spelling import distinct, respelt
from polytask._errors import InputError
from polytask._parameters import listed
from polytask._text import NUMBER, tidy
from polytask._typing import Array, Matrix

MANY_LEVELS = 200  # A text column with more makes the features sparse.
_FEW_LEVELS = 10  # So few are never taken for ids or measurements.
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d.*)?")
_CODE = re.compile(r"0\d+")
_TIMES = dict.fromkeys(("date", "datetime", "datetime64", "period"), "date") | dict.fromkeys(
    ("time", "timedelta", "timedelta64"), "duration"
)


def learn_kind(column: pd.Series) -> tuple[str, tuple[str, ...]]:
    """The kind of a column, as `Columns.kinds` names it, and the levels of text."""
    if column.dtype.kind in "Mm":
        return "date" if column.dtype.kind == "M" else "duration", ()
    found = distinct(column)[1]
    if not found:
        return "empty", ()
    if isinstance(column.dtype, pd.CategoricalDtype):
        present = set(found)
        used = (value for value in column.dtype.categories.tolist() if value in present)
        return "text", (*filter(None, dict.fromkeys(tidy(str(value)) for value in used)),)
    if infer_dtype(found) != "string":
        return _TIMES.get(infer_dtype(found), "number"), ()
    levels = sorted({tidy(value) for value in found})
    # Reading the column then refuses any stray word.
    if 2 * sum(bool(_ISO_DATE.fullmatch(level)) for level in levels) > len(levels):
        return "date", ()
    if _are_measurements(levels):
        return "number", ()
    return "text", tuple(levels)


def _are_measurements(levels: list[str]) -> bool:
    """Numbers written as text, unless they are codes: a few whole ones, or with leading zeros."""
    numerals = [level for level in levels if NUMBER.fullmatch(level)]
    if any(map(_CODE.fullmatch, numerals)):
        return False
    if len(numerals) == len(levels) and not all(map(str.isdecimal, numerals)):
        return True
    return len(numerals) > max(len(levels) / 2, _FEW_LEVELS)


def require_no_ids(column: pd.Series, name: str, n_levels: int) -> None:
    is_declared = isinstance(column.dtype, pd.CategoricalDtype)
    if not is_declared and n_levels > max(2 * _FEW_LEVELS, 0.9 * column.count()):
        raise InputError(
            f"Column {name!r} looks like ids: it has {n_levels:,} different values in "
            f"{column.count():,} rows. Drop it, convert it to numbers or dates or, if these are "
            "categories, give it the dtype 'category'."
        )


def as_numbers(column: pd.Series, name: str, kind: str, levels: Sequence[str] = ()) -> Array:
    if kind == "empty":  # Nothing was learnt of it.
        return np.full(len(column), np.nan)
    if kind == "number" and column.dtype.kind in "biuf":
        return column.to_numpy(dtype=float, na_value=np.nan)
    if (kind, column.dtype.kind) in (("date", "M"), ("duration", "m")):
        return _days(column, kind)
    codes, found = distinct(column)
    if kind in ("text", "old_text"):
        new = np.nan if kind == "text" else -1.0  # In formats 1 and 2 it is none of the levels.
        position = {level: float(at) for at, level in enumerate(levels)}
        spelt = found if position.keys() >= set(found) else respelt(found, levels)
        values: Any = [position.get(level, new) for level in spelt]
    elif strays := [cell for cell in found if not _is_of_kind(cell, kind)]:
        strays = [cell[:60] if isinstance(cell, str) else cell for cell in strays]
        raise InputError(
            f"{name!r} is a column of {kind}s, but has {listed(strays, 3)}. Correct or blank such "
            "cells or, if the column holds categories, fit with the dtype 'category'."
        )
    elif kind == "number":
        values = [float(cell) for cell in found]
    else:
        values = _days(pd.Series([*map(_as_time, found)], dtype=object), kind)
    return np.append(values, np.nan)[codes]


def _is_of_kind(cell: Any, kind: str) -> bool:
    if isinstance(cell, str):
        pattern = {"number": NUMBER, "date": _ISO_DATE}.get(kind)
        return bool(pattern and pattern.fullmatch(cell.strip()))
    if isinstance(cell, datetime.date | np.datetime64 | pd.Period):
        return kind == "date"
    if isinstance(cell, datetime.timedelta | np.timedelta64 | datetime.time):
        return kind == "duration"
    return kind == "number" and hasattr(cell, "__float__") and not np.iscomplexobj(cell)


def _as_time(cell: Any) -> Any:
    if isinstance(cell, pd.Period):
        return cell.start_time
    return str(cell).strip() if isinstance(cell, str | datetime.time) else cell


def _days(column: pd.Series, kind: str) -> Array:
    if kind == "date":
        moments = pd.to_datetime(column, utc=True, format="ISO8601")
        spans = moments.to_numpy("datetime64[us]") - np.datetime64(0, "us")
    else:
        spans = pd.to_timedelta(column).to_numpy("timedelta64[us]", na_value=np.timedelta64("NaT"))
    return spans / np.timedelta64(1, "D")


def as_labels(column: pd.Series) -> Array:
    """Text, in which 7, 7.0 and "7" are one label. A blank is None."""
    codes, found = distinct(column)
    whole = [int(cell) if isinstance(cell, float) and cell % 1 == 0 else cell for cell in found]
    return np.array([*(tidy(str(cell)) for cell in whole), None], dtype=object)[codes]


def find_blanks(cells: Any, names: Array) -> Any:
    """A sparse matrix of where the blanks are, or None if there is none."""
    is_dense = isinstance(cells, np.ndarray)
    values = cells if is_dense else cells.data
    if np.isfinite(values).all():
        return None
    if (infinite := np.isinf(values)).any():
        at = infinite.any(axis=0) if is_dense else np.unique(cells.indices[infinite])
        raise InputError(f"X contains infinity in column {listed(names[at])}.")
    if is_dense:
        return sparse.csr_array(np.isnan(cells))
    blanks = sparse.csr_array(
        (np.isnan(values), cells.indices, cells.indptr), cells.shape, copy=True
    )
    blanks.eliminate_zeros()
    return blanks


def known_means(cells: Matrix, blanks: Any, share: Array) -> Array:
    """Each column's mean over the cells that are not blank, or 0 if there is none."""
    if not share.all():
        cells, blanks, share = (values[share > 0] for values in (cells, blanks, share))
    if isinstance(cells, np.ndarray):
        low, high = np.fmin.reduce(cells), np.fmax.reduce(cells)
    else:
        low, high = cells.nanmin(axis=0).toarray().ravel(), cells.nanmax(axis=0).toarray().ravel()
    share = share / share.max()  # Equal weights then add up without rounding.
    known = np.maximum(share.sum() - share @ blanks, np.finfo(float).tiny)
    means = share @ fill_blanks(cells, np.zeros(cells.shape[1])) / known
    # Rounding must not make a constant column vary.
    return np.nan_to_num(np.clip(means, low, high))


def level_shares(codes: Array, n_levels: int, share: Array) -> Array:
    """What a blank of a text column becomes. Among many levels, that is none of them."""
    known = ~np.isnan(codes)
    totals = np.bincount(codes[known].astype(int), share[known], n_levels)
    return totals / totals.sum() * (n_levels <= MANY_LEVELS)


def expand(cells: Matrix, n_levels: Mapping[int, int], fill: Array, stay_dense: bool) -> Matrix:
    """The features. `n_levels` is by column of `cells`, and `fill` by feature."""
    if not n_levels:
        return fill_blanks(cells, fill)
    widths = np.array([n_levels.get(j, 1) for j in range(cells.shape[1])])
    starts = np.cumsum(widths) - widths
    if isinstance(cells, np.ndarray) and (stay_dense or widths.max() <= MANY_LEVELS):
        features = np.repeat(cells, widths, axis=1)
        for j, width in n_levels.items():
            block = features[:, starts[j] : starts[j] + width]
            np.copyto(block, block == np.arange(width), where=~np.isnan(block))
        return fill_blanks(features, fill)
    cells, blocks = sparse.csc_array(cells), []
    edges = sorted({0, len(widths), *n_levels, *(j + 1 for j in n_levels)})
    for j, end in pairwise(edges):
        own = fill[starts[j] : starts[j] + widths[j:end].sum()]
        if j in n_levels:
            blocks.append(_indicators(cells[:, [j]].toarray().ravel(), own))
        else:
            blocks.append(fill_blanks(cells[:, j:end].tocsr(), own))
    return sparse.hstack(blocks, format="csr").sorted_indices()


def _indicators(codes: Array, fill: Array) -> Any:
    choices = sparse.vstack(
        [sparse.eye_array(len(fill)), sparse.csr_array(np.array([fill, np.zeros(len(fill))]))],
        "csr",
    )
    return choices[np.nan_to_num(codes, nan=-2).astype(int)]


def fill_blanks(matrix: Matrix, fill: Array) -> Matrix:
    """A copy, with each column's value of `fill` in its blanks."""
    if isinstance(matrix, np.ndarray):
        return np.where(np.isnan(matrix), fill, matrix)
    values = np.where(np.isnan(matrix.data), fill[matrix.indices], matrix.data)
    return sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape, copy=True)
