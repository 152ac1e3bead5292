"""y in any container and coding, read as numbers by task, and the way back."""

from dataclasses import dataclass, replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from polytask._errors import InputError
from polytask._parameters import listed
from polytask._state import record
from polytask._typing import Array

# Of two classes, one that is named so is the positive one, wherever it sorts.
_POSITIVE = ("case", "cases", "positive", "true", "yes")


@dataclass(frozen=True, eq=False)
class Targets:
    """The user's labels as n x c, still in their coding."""

    values: Array
    known: Array
    names: Array  # The columns' names, or 0 to c − 1.
    is_frame: bool = False  # Whether numbers among the names are labels, and not just positions.

    def select(self, rows: Array) -> "Targets":
        return replace(self, values=self.values[rows], known=self.known[rows])

    def in_order_of(self, names: Array) -> "Targets":
        """Named columns are matched by name, and others by position."""
        given, wanted = self.names.tolist(), names.tolist()
        has_names = self.is_frame or all(isinstance(name, str) for name in given)
        if given == wanted or not has_names or len(given) != len(wanted) or len(given) == 1:
            return self
        if set(given) != set(wanted):
            if list(range(len(given))) in (given, wanted):  # One side had no names of its own.
                return self
            given, wanted = list(map(str, given)), list(map(str, wanted))
        if set(given) != set(wanted):
            raise InputError(f"The columns {listed(given)} are not the tasks {listed(wanted)}.")
        position_of = {name: j for j, name in enumerate(given)}
        order = [position_of[name] for name in wanted]
        return replace(self, values=self.values[:, order], known=self.known[:, order], names=names)


@record("Coding", "wide", "pairs", "classes")
@dataclass(frozen=True, eq=False)
class Coding:
    """How labels become the targets of tasks. Regression has neither pairs nor classes."""

    wide: bool
    pairs: Array | None = None  # Binary: the negative and the positive label of each column.
    classes: Array | None = None  # Multi-class: one task each.

    @property
    def labels(self) -> Array | None:
        """One row for each column of y: its pair, or all its classes."""
        return self.pairs if self.classes is None else self.classes[None]

    @property
    def unsorted(self) -> Array:
        """For each pair, whether the positive label is the earlier one."""
        pairs = [] if self.pairs is None else self.pairs.tolist()
        return np.array(
            [isinstance(a, str) == isinstance(b, str) and b < a for a, b in pairs], dtype=bool
        )

    def encode(self, targets: Targets) -> Array:
        """n x k numbers, ±1 for classes, with NaN where the label is unknown."""
        known = targets.known
        if self.pairs is None and self.classes is None:
            return _as_numbers(targets)
        values = targets.values
        if values.dtype == object:
            values = np.where(known, values, np.nan)  # pandas' NA cannot be compared.
        if self.pairs is None:
            positive = values == self.classes
            recognised = positive.any(axis=1, keepdims=True)
        else:
            positive = values == self.pairs[:, 1]
            recognised = positive | (values == self.pairs[:, 0])
        if (known & ~recognised).any():
            strange = dict.fromkeys(values[known & ~recognised].tolist())
            raise InputError(f"y has labels that are not among the classes: {listed(strange)}.")
        return np.where(known, np.where(positive, 1.0, -1.0), np.nan)

    def decode(self, scores: Array) -> Array:
        """Predictions in the user's coding and shape, from n x k scores less their thresholds."""
        if self.classes is not None:
            return self.classes[scores.argmax(axis=1)]
        if self.pairs is not None:
            scores = self.pairs[np.arange(len(self.pairs)), (scores > 0).astype(np.intp)]
        return scores if self.wide else scores[:, 0]


def read_targets(y: Any) -> Targets:
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    names = None
    if type(y) is np.ndarray:  # Asking narwhals is slow.
        values = y
    elif nw.dependencies.is_into_series(y):
        series = nw.from_native(y, series_only=True)
        names = [series.name] if isinstance(series.name, str) and series.name else None
        values = _column_values(series)
    elif nw.dependencies.is_into_dataframe(y):
        frame = nw.from_native(y, eager_only=True)
        names = frame.columns
        parts = [_column_values(column) for column in frame.iter_columns()]
        alike = len({part.dtype.kind for part in parts}) == 1 or all(
            p.dtype.kind in "iuf" for p in parts
        )
        values = np.stack(parts, axis=1, dtype=None if alike else object)
    elif sparse.issparse(y):
        values = y.toarray()
    else:
        values = np.asarray(y)
        if values.dtype.kind == "U" and not isinstance(y, np.ndarray):
            values = np.array(y, dtype=object)  # Else a NaN among strings reads "nan".
    if values.ndim not in (1, 2) or values.size == 0:
        raise InputError(f"y must be a non-empty vector or matrix; its shape is {values.shape}.")
    if values.dtype.kind in "cmM":
        raise InputError("Complex data not supported in y, nor are dates.")
    values = values.reshape(len(values), -1)
    ids = np.arange(values.shape[1]) if names is None else _tightest(names)
    return Targets(values, _is_known(values), ids, names is not None)


def learn_coding(targets: Targets, *, classify: bool, pos_label: Any = None) -> Coding:
    wide = targets.values.shape[1] > 1
    if not classify:
        return Coding(wide)
    by_column = [
        _distinct(values[known])
        for values, known in zip(targets.values.T, targets.known.T, strict=True)
    ]
    labels = list(dict.fromkeys(label for column in by_column for label in column))
    if len(labels) <= 2 and len({isinstance(label, str) for label in labels}) <= 1:
        # One coding for all, so that a column that shows one class still knows the other.
        by_column = [sorted(labels)] * len(by_column)
    elif any(isinstance(label, float) and not label.is_integer() for label in labels):
        raise InputError("Unknown label type: continuous. Use a regressor for such a y.")
    dtype = None if targets.values.dtype == object else targets.values.dtype
    if not wide and len(labels) > 2:
        if pos_label is not None:
            raise InputError(f"pos_label needs two classes, but y has {len(labels)}.")
        return Coding(wide, classes=_tightest(by_column[0], dtype))
    pairs = [
        _pair(column, name, pos_label)
        for column, name in zip(by_column, targets.names.tolist(), strict=True)
    ]
    return Coding(
        wide, pairs=_tightest([label for pair in pairs for label in pair], dtype).reshape(-1, 2)
    )


def _pair(labels: list[Any], name: Any, pos_label: Any) -> list[Any]:
    if len(labels) > 2:
        raise InputError(
            f"Each column of a wide y must be binary, but {name!r} has {listed(labels)}. "
            "Mark an unknown label with NaN or None."
        )
    if len(labels) == 1:
        if pos_label is not None and pos_label != labels[0]:
            return [labels[0], pos_label]
        if pos_label is None and labels[0] in (0, -1):
            return [labels[0], type(labels[0])(1)]
        return labels * 2
    if pos_label is None:
        first, second = (str(label).strip().casefold() in _POSITIVE for label in labels)
        return labels[::-1] if first and not second else labels
    if pos_label not in labels:
        raise InputError(f"pos_label={pos_label!r} is not among the labels {listed(labels)}.")
    return labels[::-1] if pos_label == labels[0] else labels


def _distinct(values: Array) -> list[Any]:
    try:
        labels = (
            sorted(set(values.tolist())) if values.dtype == object else np.unique(values).tolist()
        )
    except TypeError as error:
        raise InputError("Unknown label type: a column of y mixes text and numbers.") from error
    return [label.item() if isinstance(label, np.generic) else label for label in labels]


def _tightest(values: list[Any], dtype: Any = None) -> Array:
    """An array of numbers or booleans where the values allow it, else of objects."""
    kinds = {type(value) for value in values}
    if dtype is None and not (kinds <= {int, float} or kinds == {bool}):
        return np.fromiter(values, dtype=object)
    return np.array(values, dtype=dtype)


def _column_values(column: Any) -> Array:
    # With a null among them, integers would come out as floats.
    if column.dtype.is_integer() and column.null_count():
        return np.array(column.to_list(), dtype=object)
    return column.to_numpy()


def _is_known(values: Array) -> Array:
    if values.dtype == object:
        return pd.notna(values)
    if values.dtype.kind == "f" and np.isinf(values).any():
        raise InputError("y contains infinity. Mark an unknown label with NaN.")
    return values == values


def _as_numbers(targets: Targets) -> Array:
    numbers = np.full(targets.values.shape, np.nan)
    try:
        np.copyto(numbers, targets.values, "unsafe", where=targets.known)
    except (TypeError, ValueError) as error:
        raise InputError(f"A regressor needs numbers in y ({error}). Use a classifier.") from error
    if (np.isfinite(numbers) != targets.known).any():
        raise InputError("y contains infinity, or the text 'nan'. Mark an unknown label with NaN.")
    return numbers
