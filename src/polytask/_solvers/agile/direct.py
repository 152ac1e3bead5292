"""The linear solve by dense matrices, with one system of n equations for each distinct X_t."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from polytask._numerics.batched import add_diagonal, apply
from polytask._numerics.design import as_slice
from polytask._solvers.agile.covariates import FreeColumns
from polytask._solvers.agile.data import AgileData, TaskStack, cells
from polytask._solvers.agile.form import Form, Rho, Solve, Solved, WorkingSet
from polytask._solvers.agile.roots import Root, inverse_root
from polytask._typing import Array


class _Matrices:
    """A shared matrix is also kept transposed: BLAS then multiplies a few rows twice as fast."""

    def __init__(self, matrices: Array) -> None:
        self.matrices = np.ascontiguousarray(matrices)
        self._transposed = self.matrices.mT
        if len(matrices) == 1:
            self._transposed = np.ascontiguousarray(self._transposed)

    def dot(self, coef: Array) -> Array:
        return _times(coef, self._transposed)

    def transposed_dot(self, values: Array) -> Array:
        return _times(values, self.matrices)


class _Design(_Matrices):
    """A matrix, and the column that each entry of x multiplies. The first k are W's, in order."""

    def __init__(self, matrices: Array, columns: Array, k: int) -> None:
        super().__init__(matrices)
        self._columns, self._outliers, self._k = as_slice(columns), as_slice(columns[k:]), k

    def outlier_part(self, entries: Array) -> Array:
        """H's entries, by column."""
        coef = np.zeros((len(entries), self.matrices.shape[2]), entries.dtype)
        coef[:, self._outliers] = entries[:, self._k :]
        return coef

    def dot(self, entries: Array) -> Array:
        if isinstance(self._columns, slice):  # No column serves both.
            return super().dot(entries)
        coef = self.outlier_part(entries)
        coef[:, : self._k] += entries[:, : self._k]
        return super().dot(coef)

    def transposed_dot(self, values: Array) -> Array:
        return super().transposed_dot(values)[:, self._columns]


class DirectForm(Form):
    """No block is much longer than its rank needs.

    H's block lies in the span of its view's labelled rows, and the predictions in that of the
    working set's columns. Orthonormal coordinates in those spans leave every norm as it is.
    """

    design: _Design

    def __init__(self, data: AgileData, stack: TaskStack, chosen: WorkingSet, dtype: type) -> None:
        self._data, self._stack, self._features = data, stack, chosen.features
        self.target, self.runs = stack.labeled.target.astype(dtype), chosen.runs
        self._lay_out_entries(chosen, dtype)
        self._lay_out_predictions(dtype)
        self.shares_system = len(self.design.matrices) == 1 and self.shares_agreement

    def _lay_out_entries(self, chosen: WorkingSet, dtype: type) -> None:
        data, stack = self._data, self._stack
        k, n = len(chosen.features), stack.labeled.height
        # A feature of both W and H has two entries of x, but one column of the matrix.
        place = np.full(data.shape[1], -1)
        place[chosen.features] = np.arange(k)
        self._roots = {
            v: stack.row_space(v) for v in chosen.views if len(data.positions[v]) > 1.5 * n
        }
        plain = [data.positions[v] for v in chosen.views if v not in self._roots]
        added = np.concatenate([own[place[own] < 0] for own in plain] or [place[:0]])
        place[added] = k + np.arange(len(added))
        blocks = [stack.labeled.dense(np.append(chosen.features, added))]
        columns = [np.arange(k)]
        for view in chosen.views:
            if view in self._roots:
                columns.append(sum(block.shape[2] for block in blocks) + np.arange(n))
                blocks.append(self._roots[view].matrices.mT)
            else:
                columns.append(place[data.positions[view]])
        matrices: Array = np.concatenate(blocks, axis=2, dtype=dtype)
        self.design = _Design(matrices, np.concatenate(columns), k)
        bounds = np.cumsum(list(map(len, columns))).tolist()
        self._outliers = {
            view: slice(*run) for view, run in zip(chosen.views, pairwise(bounds), strict=True)
        }
        self.groups = np.empty((len(self.target), bounds[-1]), dtype=np.intp)
        self.groups[:, :k] = np.arange(k)
        first = k + len(chosen.views) * np.arange(data.shape[0])[stack.tasks, None]
        for i, run in enumerate(self._outliers.values()):
            self.groups[:, run] = first + i

    def _lay_out_predictions(self, dtype: type) -> None:
        k = len(self._features)
        self._root, rows = None, np.empty((1, 0, k))
        if self.runs:
            self._rows = rows = self._stack.agreement.dense(self._features)
        if rows.shape[1] > 1.5 * k:
            self._root = Root.of(rows.mT @ rows)
            rows = self._root.matrices
        self._views: list[Array] = [rows[:, :, run].astype(dtype) for run in self.runs.values()]
        self.agreement = list(map(_Matrices, self._views))
        self.height = rows.shape[1]
        self.shares_agreement = len(rows) == 1

    def entries(self, parts: Array) -> Array:
        stack, pieces = self._stack, [parts[0][cells(self._stack.tasks, self._features)]]
        for view, run in self._outliers.items():
            root = self._roots.get(view)
            block = parts[1][cells(stack.tasks, self._data.views[view])]
            if root and block.any():
                block = apply(stack.labeled_views[view].dot(block), root.inverses)
            pieces.append(block[:, : run.stop - run.start])
        return np.hstack(pieces)

    def write(self, entries: Array, parts: Array) -> None:
        stack = self._stack
        parts[0][cells(stack.tasks, self._features)] = entries[:, : len(self._features)]
        for view, run in self._outliers.items():
            root = self._roots.get(view)
            block = entries[:, run]
            if block.any():
                if root:
                    block = stack.labeled_views[view].transposed_dot(apply(block, root.inverses.mT))
                parts[1][cells(stack.tasks, self._data.views[view])] = block

    def from_rows(self, values: Array) -> Array:
        if self._root:
            return _each_view(_each_view(values, self._rows), self._root.inverses)
        return values

    def to_rows(self, values: Array) -> Array:
        if self._root:
            return _each_view(_each_view(values, self._root.inverses.mT), self._rows.mT)
        return values

    def factorize(self, rho: Rho) -> tuple[Callable[[Array], Array], Array]:
        """With C the inverse of the ties' Hessian: the product with C, and (I + X C Xᵀ)⁻¹."""
        design, variances = self.design.matrices, 1 / rho.entries
        k, systems = len(self._features), slice(1 if self.shares_system else None)
        deviations = np.sqrt(variances[:1, None, :k])
        # The variance of each column's coefficient: H's, and W's where A(w) does not narrow it.
        diagonal = self.design.outlier_part(variances[systems])
        total = diagonal.copy()
        total[:, :k] += variances[0, :k]
        blocks: list[tuple[slice, _Matrices | Array]] = []
        scaled, narrowings = design * np.sqrt(total)[:, None], []
        for rows, run in zip(self._views, self.runs.values(), strict=True):
            own = deviations[:, :, run]
            rows = rows * (own * np.sqrt(rho.agreement[: len(rows), None, None]))
            if 2 * rows.shape[1] < rows.shape[2]:  # Woodbury's identity.
                matrices = (rows * own).mT @ inverse_root(rows @ rows.mT)
                narrowings.append(design[:, :, run] @ matrices)
                blocks.append((run, _Matrices(matrices)))
            else:
                half = inverse_root(rows.mT @ rows) * own.mT
                matrices = half @ half.mT
                blocks.append((run, matrices))
                if diagonal[:, run].any():
                    both = add_diagonal(matrices + 0 * diagonal[:, :1, None], diagonal[:, run])
                    half = Root.of(both).matrices.mT
                np.matmul(design[:, :, run], half, out=scaled[:, :, run])
        products = scaled @ scaled.mT
        for narrowing in narrowings:
            products -= narrowing @ narrowing.mT
        half = inverse_root(products)

        def covariance(values: Array) -> Array:
            result = values * variances
            for run, block in blocks:
                if isinstance(block, _Matrices):
                    result[:, run] -= block.dot(block.transposed_dot(values[:, run]))
                else:
                    result[:, run] = _times(values[:, run], block)
            return result

        return covariance, half @ half.mT


def direct_solve(forms: list[DirectForm], rhos: list[Rho], covariates: FreeColumns) -> Solve:
    factors = [form.factorize(rho) for form, rho in zip(forms, rhos, strict=True)]
    remove = covariates.remover([inverse for _, inverse in factors])

    def solve(centers: list[Array], targets: list[Array]) -> Solved:
        # First the minimum of the ties alone, and from there the move that the residual asks for.
        solved, residuals = [], []
        for i, (covariance, inverse) in enumerate(factors):
            form, entries = forms[i], centers[i]
            if form.runs:
                pull = rhos[i].agreement[:, None] * form.adjoint(targets[i])
                entries = covariance(rhos[i].entries * entries + pull)
            solved.append(entries)
            residuals.append(_times(form.target - form.design.dot(entries), inverse))
        residuals = remove(residuals)
        for i, (covariance, _) in enumerate(factors):
            solved[i] = solved[i] + covariance(forms[i].design.transposed_dot(residuals[i]))
        return solved, list(map(Form.predictions, forms, solved)), residuals

    return solve


def _times(values: Array, matrices: Array) -> Array:
    """As `apply`, with less overhead."""
    return values @ matrices[0] if len(matrices) == 1 else (values[:, None] @ matrices)[:, 0]


def _each_view(values: Array, matrices: Array) -> Array:
    """Each task's V x p values times its matrix."""
    return apply(values.reshape(-1, values.shape[2]), matrices).reshape(*values.shape[:2], -1)
