"""MATLAB features and labels, arranged by task and view."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from polytask._errors import InputError
from polytask._typing import Array


@dataclass(frozen=True, eq=False)
class Arrangement:
    blocks: list[list[Any]]  # By task and then by view, each with its examples as rows.
    labels: list[Any] | None  # By task, each n x k.
    by_task: bool


def is_matrix(value: Any) -> bool:
    is_array = isinstance(value, np.ndarray) or sparse.issparse(value)
    return is_array and value.ndim == 2 and value.dtype.kind in "biuf" and 0 not in value.shape


def is_cell(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == object and value.size > 0


def arrange(features: Any, target: Any, cells: str | None) -> Arrangement | None:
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
    if not is_cell(features):
        grid = np.empty((1, 1), dtype=object)
        grid[0, 0] = features
    elif all(map(is_cell, features.flat)) and len({cell.size for cell in features.flat}) == 1:
        grid = np.stack([cell.ravel() for cell in features.flat])
    else:
        grid = features
    return grid if grid.ndim == 2 and all(map(is_matrix, grid.flat)) else None


def _label_list(target: Any) -> list[Any] | None:
    if is_matrix(target):
        return [target]
    if not is_cell(target) or max(target.shape) != target.size:
        return None
    entries = list(target.flat)
    if all(map(is_matrix, entries)):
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


def _oriented(grid: Array, labels: list[Any] | None, by_task: bool) -> Arrangement | None:
    """Examples are rows if the shapes allow it, else columns, alike in all cells."""
    for blocks in (grid.tolist(), [[block.T for block in task] for task in grid]):
        heights = [{block.shape[0] for block in task} for task in blocks]
        widths = {tuple(block.shape[1] for block in task) for task in blocks}
        if len(widths) > 1 or any(len(height) > 1 for height in heights):
            continue
        if labels is None:
            return Arrangement(blocks, None, by_task)
        sizes = [height.pop() for height in heights]
        by_vector = [y.T if y.shape[0] == 1 else y for y in labels]
        for turned in (labels, [y.T for y in labels], by_vector):
            counts = {y.shape[1] for y in turned}
            alike = counts == {1} or not by_task
            if alike and [y.shape[0] for y in turned] == sizes:
                return Arrangement(blocks, turned, by_task)
    return None
