"""The linear solve by conjugate gradients, where dense matrices would be too large."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse

from polytask._numerics.batched import apply
from polytask._numerics.conjugate_gradient import conjugate_gradient
from polytask._penalized.agile.cholesky import inverse_cholesky
from polytask._penalized.agile.data import AgileData, TaskStack
from polytask._penalized.agile.stacks import Stack
from polytask._penalized.agile.subproblem import Point, Solve, StackRho, Subproblem, WorkingSet
from polytask._penalized.covariates import CovariateProjection
from polytask._typing import Array

# Woodbury's identity costs a product for each of a task's rows, and saves some 20 an iteration.
_MOST_FOR_WOODBURY = 300


class CGSubproblem(Subproblem):
    """x has a column for each of W's features, and then for each of H's.

    If each task has sparse rows of its own, x is one row, of the entries that those rows touch.
    """

    def __init__(self, data: AgileData, stack: TaskStack, chosen: WorkingSet) -> None:
        self.target, self.height = stack.labeled.target, stack.agreement.height
        self.runs, self._max_entries = chosen.runs, data.max_entries
        k, n_tasks = len(chosen.features), len(self.target)
        columns = np.concatenate([chosen.features, *(data.positions[v] for v in chosen.views)])
        if data.is_block_sparse:
            labeled = _stored(stack.labeled, columns)
            agreement = _stored(stack.agreement, chosen.features if self.runs else columns[:0])
            keys = np.union1d(labeled.col, agreement.col)
            places, tasks = np.divmod(keys[None], n_tasks)
            self.runs = {
                view: slice(*np.searchsorted(places[0], [run.start, run.stop]))
                for view, run in self.runs.items()
            }
            self.design = replace(stack.labeled, matrix=_BlockDiagonal(labeled, keys, n_tasks))
            self.agreement = [
                replace(stack.agreement, matrix=_BlockDiagonal(agreement, keys[run], n_tasks))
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

    def predictions(self, entries: Array) -> Array:
        result = np.empty((len(self.target), len(self.runs), self.height))
        for i, run in enumerate(self.runs.values()):
            result[:, i] = self.agreement[i].dot(entries[:, run])
        return result

    def adjoint(self, predictions: Array) -> Array:
        result = np.zeros(self.groups.shape)
        for i, run in enumerate(self.runs.values()):
            result[:, run] = self.agreement[i].transposed_dot(predictions[:, i])
        return result

    def squares(self) -> Array:
        return np.broadcast_to(self._loss_diagonal, self.groups.shape)

    def gradient(self, rho: StackRho, scores: Array, move: Array, violation: Array) -> Array:
        agreement = self.adjoint(rho.agreement[:, None, None] * violation)
        return self.design.transposed_dot(scores) + rho.entries * move + agreement

    def preconditioner(self, rho: StackRho) -> Callable[[Array], Array]:
        """The Hessian's inverse without covariates, or that of its diagonal if tasks are large.

        The Hessian is diag(ρ) + MᵀM, where M gives a task's few scores and predictions.
        """
        (n_tasks, n), weights = self.target.shape, np.sqrt(rho.agreement)[:, None]
        order = n + len(self.runs) * self.height
        squares = self._loss_diagonal + rho.agreement[self._tasks] * self._agreement_diagonal
        is_large = order > _MOST_FOR_WOODBURY or n_tasks * order**2 > self._max_entries
        # Woodbury's identity cancels digits if the system is ill-conditioned.
        if is_large or (squares > 1e10 * rho.entries).any():
            diagonal = rho.entries + squares
            return lambda values: values / diagonal

        def product(entries: Array) -> Array:
            predictions = self.predictions(entries).reshape(n_tasks, order - n)
            return np.hstack([self.design.dot(entries), weights * predictions])

        def scaled_adjoint(values: Array) -> Array:
            predictions = (weights * values[:, n:]).reshape(n_tasks, len(self.runs), self.height)
            entries = self.design.transposed_dot(values[:, :n]) + self.adjoint(predictions)
            return entries / rho.entries

        # No two tasks share an entry of x, so one product gives a column of every task's system.
        systems = np.empty((n_tasks, order, order))
        for i, unit in enumerate(np.eye(order)):
            systems[:, i] = product(scaled_adjoint(np.tile(unit, (n_tasks, 1))))
        factors = inverse_cholesky(systems)

        def solve(values: Array) -> Array:
            entries = values / rho.entries
            return entries - scaled_adjoint(apply(apply(product(entries), factors), factors.mT))

        return solve


class _BlockDiagonal:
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
    subs: list[CGSubproblem], rhos: list[StackRho], covariates: CovariateProjection, at: Point
) -> Solve:
    """The first solve starts from what `at` holds now."""
    centers, targets = at
    inverses = list(map(CGSubproblem.preconditioner, subs, rhos))
    ends = np.cumsum([sub.groups.size for sub in subs])
    point = np.concatenate(centers, axis=None)[None]

    def split(flat: Array) -> list[Array]:
        pieces = np.split(flat[0], ends[:-1])
        return [own.reshape(sub.groups.shape) for sub, own in zip(subs, pieces, strict=True)]

    def gradient(scores: list[Array], moves: list[Array], violations: list[Array]) -> Array:
        pieces = map(CGSubproblem.gradient, subs, rhos, scores, moves, violations)
        return np.concatenate(list(pieces), axis=None)[None]

    def product(flat: Array) -> Array:
        entries = split(flat)
        scores = covariates.remove([f.design.dot(x) for f, x in zip(subs, entries, strict=True)])
        return gradient(scores, entries, list(map(CGSubproblem.predictions, subs, entries)))

    def precondition(flat: Array) -> Array:
        pieces = [inverse(own) for inverse, own in zip(inverses, split(flat), strict=True)]
        return np.concatenate(pieces, axis=None)[None]

    def evaluate() -> tuple[list[Array], list[Array], list[Array]]:
        entries = split(point)
        residuals = [f.target - f.design.dot(x) for f, x in zip(subs, entries, strict=True)]
        predictions = list(map(CGSubproblem.predictions, subs, entries))
        return entries, predictions, covariates.remove(residuals)

    last = evaluate()

    def solve() -> list[Array]:
        # An inexact, warm-started solve will do, since the centres converge.
        nonlocal point, last
        entries, predictions, residuals = last
        moves = list(map(np.subtract, centers, entries))
        descent = gradient(residuals, moves, list(map(np.subtract, targets, predictions)))
        point = point + conjugate_gradient(product, precondition, descent, reduction=0.1)
        entries, predictions, residuals = last = evaluate()
        for out, solved in zip(centers + targets, entries + predictions, strict=True):
            out[...] = solved
        return residuals

    return solve
