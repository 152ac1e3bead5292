"""What a summary remembers of y, so that labels can be coded once all rows have been seen."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pandas import factorize

from polytask._data.labels import Coding, Targets, learn_coding
from polytask._errors import InputError
from polytask._parameters import listed
from polytask._state import record
from polytask._typing import Array

MAX_CLASSES = 1000


@record("Labels", "names", "seen", "declared", "dtype")
@dataclass(frozen=True)
class Labels:
    names: tuple[Any, ...]  # Of y's columns.
    seen: tuple[tuple[Any, ...], ...] | None  # Each column's labels; None if y is no classes.
    dtype: str | None  # None until a label is known.
    # Numbers that were not declared to be classes are kept as such only while there are two.
    declared: bool

    @property
    def is_text(self) -> bool:
        return any(isinstance(label, str) for column in self.seen or () for label in column)

    def __add__(self, other: "Labels") -> "Labels":
        # A single column without a name may be anything.
        names = self.names if self.names != (0,) else other.names
        if len(self.names) != len(other.names) or other.names not in (names, (0,)):
            remedy = "Give a task without labels as a column of NaN."
            if len(self.names + other.names) == 2:
                remedy = "If both are one target, give it one name."
            raise InputError(
                "Summaries need the same columns of y, in the same order; got "
                f"{listed(self.names)} against {listed(other.names)}. {remedy}"
            )
        dtypes = [labels.dtype for labels in (self, other) if labels.dtype]
        seen = None
        if self.seen is not None and other.seen is not None:
            pairs = zip(self.seen, other.seen, strict=True)
            seen = tuple(tuple(dict.fromkeys(mine + theirs)) for mine, theirs in pairs)
        # Several columns of classes may each have their own kind of label.
        conflict = seen is None or (len(dtypes) == 2 and len(names) == 1)
        if conflict and self.is_text != other.is_text:
            raise InputError("y is text in some rows and numbers in others.")
        dtype = np.result_type(*dtypes).name if dtypes else None
        return Labels(names, seen, dtype, self.declared or other.declared).within_limits()

    def within_limits(self) -> "Labels":
        most = max(map(len, self.seen or [()]))
        if most > 2 and not (self.declared or self.is_text):
            return replace(self, seen=None)
        if most > MAX_CLASSES:
            raise InputError(
                f"y has over {MAX_CLASSES} distinct labels, which is more classes than a summary "
                "holds. If y is continuous, give it as numbers, to a regressor."
            )
        return self

    def as_targets(self) -> Targets:
        """A y that has each label of each column once."""
        are_positions = all(type(name) is int for name in self.names)
        names = np.fromiter(self.names, int if are_positions else object)
        seen = self.seen or [()] * len(names)
        shape = (max(1, *map(len, seen)), len(names))
        values, known = np.zeros(shape, self.dtype), np.zeros(shape, bool)
        for j, column in enumerate(seen):
            values[: len(column), j], known[: len(column), j] = column, True
        return Targets(values, known, names)

    def coding(self, *, classify: bool, pos_label: Any = None) -> Coding:
        if classify and self.seen is None:
            raise InputError(
                "y was summarised as numbers, since it has more than two values. For a classifier, "
                "pass its labels to Summary.from_data as classes=; else use a regressor."
            )
        if not classify and self.is_text:
            raise InputError("A regressor needs numbers in y, but y is text. Use a classifier.")
        return learn_coding(self.as_targets(), classify=classify, pos_label=pos_label)


def read_labels(
    targets: Targets, *, classify: bool | None, classes: Any
) -> tuple[Labels, Array | None]:
    """Also each label's position in its column's `seen`, −1 where unknown.

    With `classify=None`, the values decide whether they are classes.
    """
    names = tuple(targets.names.tolist())
    dtype = None
    if targets.known.any() or classes is not None:
        values = targets.values if targets.known.any() else np.asarray(classes)
        dtype = values.dtype.name if values.dtype.kind in "biuf" else "object"
    if classify is False or (classify is None and _starts_with_many_numbers(targets)):
        return Labels(names, None, dtype, declared=False), None

    codes, seen = np.full(targets.values.shape, -1, dtype=np.int32), []
    for j, known in enumerate(targets.known.T):
        codes[known, j], found = factorize(targets.values[known, j])
        seen.append(_with_classes(_plain(found), classes, wide=len(names) > 1))
    labels = Labels(names, tuple(seen), dtype, declared=bool(classify)).within_limits()
    if labels.declared and len(seen) == 1 and len(seen[0]) > 2:
        labels.coding(classify=True)  # It refuses measurements now, not after the pass.
    return labels, None if labels.seen is None else codes


def _starts_with_many_numbers(targets: Targets) -> bool:
    """A look that saves listing every value of a continuous y."""
    first = targets.values[:100, 0][targets.known[:100, 0]]
    return first.dtype.kind in "iuf" and len(np.unique(first)) > 2


def _with_classes(found: tuple[Any, ...], classes: Any, wide: bool) -> tuple[Any, ...]:
    if classes is None:
        return found
    given = _plain(np.asarray(classes, dtype=object)) if np.ndim(classes) == 1 else ()
    if not given or any(label is None or label != label for label in given):
        raise InputError(f"classes must list y's labels, without NaN or None; got {classes!r}.")
    strange = [label for label in found if label not in given]
    if strange:
        raise InputError(f"y has labels that are not among the classes: {listed(strange)}.")
    # The columns of a wide y are binary, so a longer list spans several codings.
    return found if wide and len(given) > 2 else tuple(dict.fromkeys(found + given))


def _plain(labels: Array) -> tuple[Any, ...]:
    if labels.dtype != object:
        return tuple(labels.tolist())
    return tuple(label.item() if isinstance(label, np.generic) else label for label in labels)
