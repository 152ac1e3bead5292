"""MATLAB files: which variables are the features and the labels, and the table that they make."""

import re
from typing import IO, Any

import numpy as np
from scipy import sparse

from polytask._errors import InputError
from polytask._parameters import listed
from polytask._text import Names
from polytask.io.readers._cells import text_of
from polytask.io.readers._limits import check_shape
from polytask.io.readers._mat_cells import Arrangement, arrange, is_cell, is_matrix
from polytask.io.readers._mat_file import load_variables
from polytask.io.readers._source import Options, SourceFile

TASK_COLUMN = "task"
_FEATURE_NAMES = re.compile(r"xs?|data|fea|feats?|features?|views?", re.IGNORECASE)
_TARGET_NAMES = re.compile(r"ys?|(true_?)?labels?|targets?|gt|gnd|truth|class", re.IGNORECASE)
_PART = re.compile(
    r"(?P<before>train|test|valid)(?:ing|ation)?_?(?P<rest>.+)"
    r"|(?P<base>.+?)_?(?P<after>train|test|valid)(?:ing|ation)?"
    r"|(?P<letter>[xy])_?(?P<short>tr|te|ts)",
    re.IGNORECASE,
)
_SHORT_PARTS = {"tr": "train", "te": "test", "ts": "test"}
_MAX_GUESSED = 50  # Among more variables, only conventional names are tried.


def read_mat(stream: IO[bytes], options: Options) -> SourceFile:
    stored = {
        name: value
        for name, value in load_variables(stream.read()).items()
        if is_matrix(value) or is_cell(value)
    }
    shapes = [
        f"{name} ({'cell ' * is_cell(value)}{' x '.join(map(str, value.shape))})"
        for name, value in stored.items()
    ]
    inventory = f"The file holds {', '.join(shapes[:30]) or 'no matrix or cell'}."
    try:
        variables, features, named_target = _of_one_part(stored, options)
        features, target, arrangement = _choose(variables, features, named_target, options)
    except InputError as error:
        raise InputError(f"{error} {inventory}") from None
    source = _source(arrangement, features, target)
    source.hint = inventory
    source.variables = {
        "features": tuple(features),
        "target": (target,) if target else (),
        "cells": "tasks" if arrangement.by_task else "views",
    }
    return source


def _split_part(name: str) -> tuple[str | None, str]:
    """('train', 'data') for train_data."""
    match = _PART.fullmatch(name)
    if match is None:
        return None, name
    part = (match["before"] or match["after"] or match["short"]).lower()
    return _SHORT_PARTS.get(part, part), match["rest"] or match["base"] or match["letter"]


def _of_one_part(
    stored: dict[str, Any], options: Options
) -> tuple[dict[str, Any], list[str], list[str]]:
    """The variables without other parts', and the user's names, all less their part's mark."""
    index, given = Names(stored), (options.features, options.target)
    named = [[name for p in patterns for name in index.match(p) or [p]] for patterns in given]
    marks = {name: _split_part(name) for name in stored}
    chosen = {marks[name][0] for names in named for name in names if name in marks} - {None}
    chosen |= {options.part.lower()} if options.part else set()
    parts = sorted({part for part, _ in marks.values() if part})
    if len(chosen) > 1:
        raise InputError(f"The options mix the parts {listed(sorted(map(str, chosen)))}.")
    unmarked = named[0] and all(name in marks and not marks[name][0] for name in named[0])
    if not chosen and len(parts) > 1 and not unmarked:
        raise InputError(f"There are several parts: choose one of {listed(parts)} with `part`.")
    if not chosen <= set(parts):
        raise InputError(f"There is no part {options.part!r}.")
    variables = {name: stored[name] for name, (part, _) in marks.items() if part is None}
    for name, (part, base) in marks.items():
        if part in chosen or (part and not chosen and len(parts) == 1 and base not in variables):
            variables[base] = stored[name]
    features, target = ([marks[n][1] if n in marks else n for n in names] for names in named)
    return variables, features, target


def _choose(
    variables: dict[str, Any], features: list[str], target: list[str], options: Options
) -> tuple[list[str], str | None, Arrangement]:
    """The one pair of features and labels whose shapes agree; conventional names come first."""
    index = Names(variables)
    features = index.select(features, "`features`", "variable")
    # The target may be in another file, or absent from the data given for prediction.
    target = [name for pattern in target for name in index.match(pattern)]
    if len(target) > 1:
        raise InputError("`target` must name one variable.")
    everything = list(variables) if len(variables) <= _MAX_GUESSED else []
    usual_x = [name for name in variables if _FEATURE_NAMES.fullmatch(name)]
    usual_y = [name for name in variables if _TARGET_NAMES.fullmatch(name)]
    x_choices = [features] if features else [[name] for name in usual_x or everything]
    y_choices: list[Any] = target or ([None] if options.target else usual_y or everything)
    if not target and not usual_y and len(variables) == len(features or [None]):
        y_choices = [None]
    found = []
    for names in x_choices:
        views = np.fromiter((variables[name] for name in names), object).reshape(1, -1)
        values = views if len(names) > 1 else views[0, 0]
        for name in y_choices:
            if name not in names and (fit := arrange(values, variables.get(name), options.cells)):
                found.append((names, name, fit))
    if len(found) == 1:
        return found[0]
    if not found and len(x_choices) == len(y_choices) == 1:
        raise InputError(
            f"The shapes in {listed([*x_choices[0], *filter(None, y_choices)])} do not agree on "
            "the rows. Name other variables with `features` and `target`."
        )
    raise InputError(
        "It is not plain which variables to use: name them with `features` and `target`."
    )


def _source(arrangement: Arrangement, features: list[str], target: str | None) -> SourceFile:
    blocks = arrangement.blocks
    sizes, widths = [task[0].shape[0] for task in blocks], [b.shape[1] for b in blocks[0]]
    is_sparse = any(sparse.issparse(block) for task in blocks for block in task)
    check_shape(sum(sizes), sum(widths), dense=not is_sparse)
    source = SourceFile(columns={}, lines=np.arange(1, sum(sizes) + 1))
    names = [f"x{j + 1}" for j in range(widths[0])]
    if len(widths) > 1:
        titles = (
            features
            if len(features) == len(widths)
            else [f"view{v + 1}" for v in range(len(widths))]
        )
        source.views = {
            title: [f"{title}_{j + 1}" for j in range(width)]
            for title, width in zip(titles, widths, strict=True)
        }
        names = [name for view in source.views.values() for name in view]
    if is_sparse:
        rows = [[sparse.csr_array(block, dtype=float) for block in task] for task in blocks]
        source.matrix, source.matrix_names = sparse.block_array(rows, format="csr"), names
    else:
        source.columns = dict(zip(names, np.block(blocks).astype(float).T, strict=True))
    if arrangement.by_task:
        source.task = TASK_COLUMN
        source.columns[TASK_COLUMN] = np.repeat(np.arange(1, len(sizes) + 1), sizes)
    if arrangement.labels is not None and target is not None:
        width = arrangement.labels[0].shape[1]
        check_shape(sum(sizes), width, dense=True)
        parts = [y.toarray() if sparse.issparse(y) else y for y in arrangement.labels]
        source.targets = [target] if width == 1 else [f"{target}_{t + 1}" for t in range(width)]
        columns = [text_of(y) if y.dtype == object else y for y in np.concatenate(parts).T]
        source.columns |= zip(source.targets, columns, strict=True)
    return source
