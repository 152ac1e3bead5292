"""MATLAB files: which variables are the features and the labels, and the table that they make."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from polytask._errors import InputError
from polytask._parameters import listed
from polytask._text import Names
from polytask._typing import Array
from polytask.io._files import import_extra
from polytask.io.readers._bytes import load_isolated
from polytask.io.readers._cells import text_of
from polytask.io.readers._limits import check_shape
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


@dataclass(frozen=True, eq=False)
class _Arrangement:
    blocks: list[list[Any]]  # By task and then by view, each with its examples as rows.
    labels: list[Any] | None  # By task, each n x k.
    by_task: bool


def read_mat(content: bytes, options: Options) -> SourceFile:
    is_hdf5 = content[512:516] == b"\x89HDF"
    if is_hdf5:
        import_extra("h5py", "mat")
    loaded = load_isolated("a MATLAB file", content, "matlab_hdf5" if is_hdf5 else "matlab")
    arrays = {name: value for name, value in loaded.items() if _is_matrix(value) or _is_cell(value)}
    stored = {name: value for name, value in arrays.items() if not name.startswith("__")}
    shapes = [
        f"{name} ({'cell ' * _is_cell(value)}{' x '.join(map(str, value.shape))})"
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
) -> tuple[list[str], str | None, _Arrangement]:
    """The one pair of features and labels whose shapes agree, among those of usual names."""
    index = Names(variables)
    features = index.select(features, "`features`", "variable")
    # The target may be in another file, or absent from the data given for prediction.
    target = [name for pattern in target for name in index.match(pattern)]
    if len(target) > 1:
        raise InputError("`target` must name one variable.")
    usual_x = [name for name in variables if _FEATURE_NAMES.fullmatch(name) or len(variables) == 1]
    usual_y = [name for name in variables if _TARGET_NAMES.fullmatch(name) and not options.target]
    x_choices = [features] if features else [[name] for name in usual_x]
    y_choices: list[Any] = target or usual_y or [None]
    found = []
    for names in x_choices:
        views = np.fromiter((variables[name] for name in names), object).reshape(1, -1)
        values = views if len(names) > 1 else views[0, 0]
        for name in y_choices:
            if name not in names and (fit := _arrange(values, variables.get(name), options.cells)):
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


def _is_matrix(value: Any) -> bool:
    is_array = isinstance(value, np.ndarray) or sparse.issparse(value)
    return is_array and value.ndim == 2 and value.dtype.kind in "biuf" and 0 not in value.shape


def _is_cell(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == object and value.size > 0


def _arrange(features: Any, target: Any, cells: str | None) -> _Arrangement | None:
    """The arrangement in which the shapes agree, if there is one."""
    grid = _grid(features)
    labels = None if target is None else _label_list(target)
    if grid is None or (target is not None and labels is None):
        return None
    if min(grid.shape) > 1:
        return _oriented(grid, labels, True) or _oriented(grid.T, labels, True)
    if _holds_tasks(list(grid.flat), labels, cells):
        return _oriented(grid.reshape(-1, 1), labels, True)
    return _oriented(grid.reshape(1, -1), labels and labels[:1], False)


def _grid(features: Any) -> Array | None:
    """The matrices as a two-dimensional array of objects."""
    if not _is_cell(features):
        grid = np.empty((1, 1), dtype=object)
        grid[0, 0] = features
    elif all(map(_is_cell, features.flat)) and len({cell.size for cell in features.flat}) == 1:
        grid = np.stack([cell.ravel() for cell in features.flat])
    else:
        grid = features
    return grid if grid.ndim == 2 and all(map(_is_matrix, grid.flat)) else None


def _label_list(target: Any) -> list[Any] | None:
    if _is_matrix(target):
        return [target]
    if not _is_cell(target) or max(target.shape) != target.size:
        return None
    entries = list(target.flat)
    if all(map(_is_matrix, entries)):
        return entries
    if all(isinstance(e, np.ndarray) and e.dtype.kind == "U" and e.size <= 1 for e in entries):
        return [np.array([["".join(entry.flat).strip()] for entry in entries], dtype=object)]
    return None


def _holds_tasks(matrices: list[Any], labels: list[Any] | None, cells: str | None) -> bool:
    if len(matrices) == 1:
        return cells == "tasks"
    if cells is not None:
        return cells == "tasks"
    shapes = {matrix.shape for matrix in matrices}
    if labels is None:
        if len(shapes) > 1:
            return len({rows for rows, _ in shapes}) > 1
    elif len(labels) != len(matrices) or not all(_equal(y, labels[0]) for y in labels):
        return len(labels) > 1
    elif len(shapes) > 1:
        return False  # Views, each with a copy of the labels.
    raise InputError(
        "The cells all have one shape, so they could be views or tasks. "
        'Give `cells="views"` or `cells="tasks"`.'
    )


def _equal(first: Any, second: Any) -> bool:
    return first.shape == second.shape and not (first != second).sum()


def _oriented(grid: Array, labels: list[Any] | None, by_task: bool) -> _Arrangement | None:
    """Examples are rows if the shapes allow it, else columns, alike in all cells."""
    for blocks in (grid.tolist(), [[block.T for block in task] for task in grid]):
        heights = [{block.shape[0] for block in task} for task in blocks]
        widths = {tuple(block.shape[1] for block in task) for task in blocks}
        if len(widths) > 1 or any(len(height) > 1 for height in heights):
            continue
        if labels is None:
            return _Arrangement(blocks, None, by_task)
        sizes = [height.pop() for height in heights]
        by_vector = [y.T if y.shape[0] == 1 else y for y in labels]
        for turned in (labels, [y.T for y in labels], by_vector):
            counts = {y.shape[1] for y in turned}
            alike = counts == {1} or not by_task
            if alike and [y.shape[0] for y in turned] == sizes:
                return _Arrangement(blocks, turned, by_task)
    return None


def _source(arrangement: _Arrangement, features: list[str], target: str | None) -> SourceFile:
    blocks = arrangement.blocks
    sizes, widths = [task[0].shape[0] for task in blocks], [b.shape[1] for b in blocks[0]]
    is_sparse = any(sparse.issparse(block) for task in blocks for block in task)
    check_shape(sum(sizes), sum(widths), dense=not is_sparse)
    source = SourceFile(columns={}, lines=np.arange(1, sum(sizes) + 1))
    names = [f"x{j + 1}" for j in range(widths[0])]
    if len(widths) > 1:
        numbered = [f"view{v + 1}" for v in range(len(widths))]
        titles = features if len(features) == len(widths) else numbered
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
