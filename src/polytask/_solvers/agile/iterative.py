"""The linear solve by conjugate gradients, where dense matrices would be too large."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy import sparse

from polytask._numerics.conjugate_gradient import conjugate_gradient
from polytask._solvers.agile.covariates import FreeColumns
from polytask._solvers.agile.data import AgileData, TaskStack
from polytask._solvers.agile.form import Form, Rho, Solve, WorkingSet
from polytask._solvers.agile.stacks import Stack
from polytask._typing import Array


class IterativeForm(Form):
    """x has a column for each of W's features, and then for each of H's.

    If each task has sparse rows of its own, x is one row, of the entries that those rows touch.
    """

    def __init__(self, data: AgileData, stack: TaskStack, chosen: WorkingSet) -> None:
        self.target, self.height, self.runs = (
            stack.labeled.target,
            stack.agreement.height,
            chosen.runs,
        )
        k, n_tasks = len(chosen.features), len(self.target)
        columns = np.concatenate([chosen.features, *(data.positions[v] for v in chosen.views)])
        if data.is_scattered:
            labeled = _stored(stack.labeled, columns)
            agreement = _stored(stack.agreement, chosen.features if self.runs else columns[:0])
            keys = np.union1d(labeled.col, agreement.col)
            places, tasks = np.divmod(keys[None], n_tasks)
            self.runs = {
                view: slice(*np.searchsorted(places[0], [run.start, run.stop]))
                for view, run in self.runs.items()
            }
            self.design = replace(stack.labeled, matrix=_Scattered(labeled, keys, n_tasks))
            self.agreement = [
                replace(stack.agreement, matrix=_Scattered(agreement, keys[run], n_tasks))
                for run in self.runs.values()
            ]
        else:
            tasks, places = np.ogrid[:n_tasks, : len(columns)]
            self.design = stack.labeled.select(columns)
            self.agreement = [stack.agreement.select(columns[run]) for run in self.runs.values()]
        self._tasks, is_outlier = tasks, places >= k
        owners = np.arange(data.shape[0])[stack.tasks][tasks]
        self._cells = is_outlier.astype(np.intp), owners, columns[places]
        ends = k + np.cumsum([len(data.positions[view]) for view in chosen.views], dtype=np.intp)
        blocks = k + len(chosen.views) * owners + np.searchsorted(ends, places, side="right")
        self.groups = np.where(is_outlier, blocks, places)
        self._loss_diagonal, self._agreement_diagonal = (
            rows.norms[tasks % len(rows.norms), columns[places]] ** 2
            for rows in (stack.labeled, stack.agreement)
        )
        self._agreement_diagonal *= ~is_outlier & bool(self.runs)

    def entries(self, parts: Array) -> Array:
        return parts[self._cells]

    def write(self, entries: Array, parts: Array) -> None:
        parts[self._cells] = entries

    def diagonal(self, rho: Rho) -> Array:
        return (
            self._loss_diagonal
            + rho.entries
            + rho.agreement[self._tasks] * self._agreement_diagonal
        )


class _Scattered:
    """A stack's rows, each task's in columns of their own."""

    def __init__(self, stored: sparse.coo_array, keys: Array, n_tasks: int) -> None:
        kept = np.isin(stored.col, keys)
        places = stored.row[kept], np.searchsorted(keys, stored.col[kept])
        self._matrix = sparse.csr_array((stored.data[kept], places), (stored.shape[0], len(keys)))
        self._transposed, self._shape = self._matrix.T, (n_tasks, stored.shape[0] // n_tasks)

    def dot(self, coef: Array) -> Array:
        return (self._matrix @ coef[0]).reshape(self._shape)

    def transposed_dot(self, values: Array) -> Array:
        return (self._transposed @ values.ravel())[None]


def _stored(stack: Stack, columns: Array) -> sparse.coo_array:
    """The rows' values, where task t's column j has become column j T + t."""
    design = stack.matrix.design
    chosen = sparse.coo_array(design.matrix[:, columns])
    keys = chosen.col.astype(np.int64) * design.n_tasks + chosen.row // max(stack.height, 1)
    shape = design.n_rows, len(columns) * design.n_tasks
    return sparse.coo_array((chosen.data, (chosen.row, keys)), shape=shape)


def iterative_solve(
    forms: list[IterativeForm], rhos: list[Rho], covariates: FreeColumns, start: list[Array]
) -> Solve:
    diagonal = np.concatenate(list(map(IterativeForm.diagonal, forms, rhos)), axis=None)
    bounds = list(pairwise(np.cumsum([0] + [form.groups.size for form in forms])))
    point = np.concatenate(start, axis=None)[None]

    def split(flat: Array) -> list[Array]:
        return [
            flat[0, a:b].reshape(f.groups.shape) for f, (a, b) in zip(forms, bounds, strict=True)
        ]

    def gradient(scores: list[Array], moves: list[Array], misses: list[Array]) -> Array:
        pieces = [
            form.design.transposed_dot(own)
            + rho.entries * move
            + form.adjoint(rho.agreement[:, None, None] * miss)
            for form, rho, own, move, miss in zip(forms, rhos, scores, moves, misses, strict=True)
        ]
        return np.concatenate(pieces, axis=None)[None]

    def product(flat: Array) -> Array:
        entries = split(flat)
        scores = covariates.remove([f.design.dot(x) for f, x in zip(forms, entries, strict=True)])
        return gradient(scores, entries, list(map(Form.predictions, forms, entries)))

    def evaluate() -> tuple[list[Array], list[Array], list[Array]]:
        entries = split(point)
        residuals = [f.target - f.design.dot(x) for f, x in zip(forms, entries, strict=True)]
        return entries, list(map(Form.predictions, forms, entries)), covariates.remove(residuals)

    last = evaluate()

    def solve(
        centers: list[Array], targets: list[Array]
    ) -> tuple[list[Array], list[Array], list[Array]]:
        # Each solve only has to improve on the last, since the centres move less and less.
        nonlocal point, last
        entries, predictions, residuals = last
        descent = gradient(
            residuals,
            list(map(np.subtract, centers, entries)),
            list(map(np.subtract, targets, predictions)),
        )
        point = point + conjugate_gradient(product, lambda r: r / diagonal, descent, reduction=0.1)
        last = evaluate()
        return last

    return solve
