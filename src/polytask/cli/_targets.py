"""Whether the targets are classes or quantities, and which class is positive."""

from typing import Any

import pandas as pd

from polytask._data.labels import Coding, learn_coding, read_targets
from polytask._data.spelling import respelt
from polytask._errors import InputError
from polytask._parameters import check_choice, listed, named, plural
from polytask._text import as_text
from polytask._typing import Array

MAX_CLASSES = 20  # A target with more whole values than this is a quantity.


def are_classes(labels: pd.DataFrame, kind: str | None) -> bool:
    """`labels` shows the values that each target takes, and `kind` is the user's word on them."""
    if kind is not None:
        check_choice("kind", kind.lower(), ("classification", "regression"))
    values = {name: column.dropna().unique().tolist() for name, column in labels.items()}
    if empty := [name for name, own in values.items() if not own]:
        verb = plural(len(empty), "has", "have")
        raise InputError(f"The {named('target', empty)} {verb} no value in any row.")
    text = [name for name, own in values.items() if isinstance(own[0], str)]
    fractions = [n for n, own in values.items() if n not in text and any(v % 1 for v in own)]
    classes = {*text, *(name for name, own in values.items() if len(own) <= 2)}
    quantities = {*fractions, *(n for n, own in values.items() if len(own) > MAX_CLASSES)} - classes
    for name in text:
        if len(values[name]) > max(MAX_CLASSES, labels[name].count() / 2) and kind is None:
            raise InputError(
                f"The target {name!r} is text with {len(values[name]):,} distinct values, such as "
                f"{listed(values[name][:3])}. If these are classes, give --kind classification."
            )
    if kind is None and (len(classes) == len(values) or (quantities and not classes)):
        return not quantities
    if kind is None:
        name = next(name for name in values if name not in classes)
        unclear = f"{name!r} has {len(values[name])} whole values: classes or a quantity"
        fault = "The targets mix classes and quantities" if quantities else unclear
        raise InputError(f"{fault}. Give --kind classification or --kind regression.")
    classify = kind.lower() == "classification"
    if unfit := [n for n in fractions if n in quantities] if classify else text:
        verb = plural(len(unfit), "holds", "hold")
        raise InputError(
            f"--kind {kind}, but {listed(unfit)} {verb} {'fractions' if classify else 'text'}."
        )
    return classify


def positive_class(labels: pd.DataFrame, typed: str | None, classify: bool) -> Any:
    if typed is None:
        return None
    known = list(dict.fromkeys(v for _, column in labels.items() for v in column.dropna().tolist()))
    if not classify or (labels.shape[1] == 1 and len(known) > 2):
        raise InputError("--positive is for targets with two classes.")
    (label,) = respelt([typed], known)
    if label not in known:
        raise InputError(f"--positive {typed!r} is not among the labels {listed(known)}.")
    return label


def coding_of(labels: pd.DataFrame, classify: bool, positive: Any) -> Coding:
    counts = labels.nunique()
    if classify and len(counts) > 1 and counts.max() > 2:
        raise InputError(
            f"Targets that are fitted together have two classes each, but {counts.idxmax()!r} has "
            f"{counts.max()}. Fit it on its own with --target. The targets are {listed([*labels])}."
        )
    return learn_coding(read_targets(labels), classify=classify, pos_label=positive)


def in_words(coding: Coding) -> str:
    if coding.classes is not None:
        return f"classification, {len(coding.classes)} classes"
    if coding.pairs is None:
        return "regression"
    return f"classification, positive class {positives(coding.pairs)}"


def positives(pairs: Array) -> str:
    return listed(dict.fromkeys(as_text(pairs[:, 1]).tolist()), 5)
