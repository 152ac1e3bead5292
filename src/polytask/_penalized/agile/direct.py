"""The linear solve by dense matrices, with one system of n equations for each distinct X_t."""

from itertools import pairwise, starmap

import numpy as np

from polytask._numerics.batched import add_diagonal, apply
from polytask._numerics.design import as_slice
from polytask._penalized.agile.cholesky import Cholesky, inverse_cholesky
from polytask._penalized.agile.data import AgileData, TaskStack, cells
from polytask._penalized.agile.subproblem import Point, Solve, StackRho, Subproblem, WorkingSet
from polytask._penalized.covariates import CovariateProjection
from polytask._typing import Array

# BLAS repacks a large matrix for every product, which takes longer than multiplying a few vectors
# with it. It reads a strip of this many columns in place.
_STRIP, _FEW_VECTORS, _LARGE_PRODUCT = 32, 36, 2 * 10**5


def _product(values: Array, matrices: Array, out: Array | None = None) -> Array:
    """`apply`, in strips where that is faster."""
    if len(matrices) > 1:
        return np.matmul(values[:, None], matrices, None if out is None else out[:, None])[:, 0]
    matrix = matrices[0]
    if not (1 < len(values) <= _FEW_VECTORS and len(values) * matrix.size > _LARGE_PRODUCT):
        return np.matmul(values, matrix, out)
    out = np.empty((len(values), matrix.shape[1]), values.dtype) if out is None else out
    end = matrix.shape[1] // _STRIP * _STRIP
    strips = (a[:, :end].reshape(len(a), -1, _STRIP).swapaxes(0, 1) for a in (matrix, out))
    np.matmul(values, *strips)
    np.matmul(values, matrix[:, end:], out[:, end:])
    return out


class _OverlappingDesign:
    """A matrix, and the column that each entry of x multiplies. The first k are W's, in order."""

    def __init__(self, matrices: Array, columns: Array, k: int) -> None:
        self.matrices, self._k = matrices, k
        self.columns, self._outliers = as_slice(columns), as_slice(columns[k:])

    def outlier_part(self, entries: Array) -> Array:
        """H's entries, by column."""
        coef = np.zeros((len(entries), self.matrices.shape[2]), entries.dtype)
        coef[:, self._outliers] = entries[:, self._k :]
        return coef

    def transposed_dot(self, values: Array) -> Array:
        product, columns = _product(values, self.matrices), self.columns
        return product[:, columns] if isinstance(columns, slice) else product.take(columns, axis=1)

    def dot(self, entries: Array) -> Array:
        if isinstance(self.columns, slice):  # No column serves both.
            return _product(entries, self.matrices.mT)
        coef = self.outlier_part(entries)
        coef[:, : self._k] += entries[:, : self._k]
        return _product(coef, self.matrices.mT)


class DirectSubproblem(Subproblem):
    """Each block is reduced to about its rank.

    H's block lies in the span of its view's labelled rows, and the predictions in that of the
    working set's columns. Orthonormal coordinates in those spans leave every norm as it is.
    """

    design: _OverlappingDesign

    def __init__(self, data: AgileData, stack: TaskStack, chosen: WorkingSet, dtype: type) -> None:
        self._data, self._stack, self._features = data, stack, chosen.features
        self.target, self.runs = stack.labeled.target.astype(dtype, order="C"), chosen.runs
        self._lay_out_entries(chosen, dtype)
        self._lay_out_predictions(dtype)
        self.shares_system = len(self.design.matrices) == 1 and self.shares_agreement

    def _lay_out_entries(self, chosen: WorkingSet, dtype: type) -> None:
        data, stack = self._data, self._stack
        k, n = len(chosen.features), stack.labeled.height
        # A feature of both W and H has two entries of x, but one column of the matrix.
        place = np.full(data.shape[1], -1)
        place[chosen.features] = np.arange(k)
        self._row_factors = {
            view: stack.row_space(view)
            for view in chosen.views
            if data.block_width(view, n) < len(data.positions[view])
        }
        plain = [data.positions[v] for v in chosen.views if v not in self._row_factors]
        added = np.concatenate([own[place[own] < 0] for own in plain] or [place[:0]])
        place[added] = k + np.arange(len(added))
        blocks = [stack.labeled.dense(np.append(chosen.features, added), dtype)]
        columns = [np.arange(k)]
        for view in chosen.views:
            if view in self._row_factors:
                columns.append(sum(block.shape[2] for block in blocks) + np.arange(n))
                blocks.append(self._row_factors[view].matrices.mT)
            else:
                columns.append(place[data.positions[view]])
        matrices = np.concatenate(blocks, axis=2, dtype=dtype) if self._row_factors else blocks[0]
        self.design = _OverlappingDesign(matrices, np.concatenate(columns), k)
        bounds = np.cumsum(list(map(len, columns))).tolist()
        self._outliers = dict(zip(chosen.views, starmap(slice, pairwise(bounds)), strict=True))
        self.groups = np.empty((len(self.target), bounds[-1]), dtype=np.intp)
        self.groups[:, :k] = np.arange(k)
        first = k + len(chosen.views) * np.arange(data.shape[0])[stack.tasks, None]
        for i, run in enumerate(self._outliers.values()):
            self.groups[:, run] = first + i

    def _lay_out_predictions(self, dtype: type) -> None:
        k = len(self._features)
        self._cholesky = None
        rows: Array = np.empty((1, 0, k), dtype)
        if self.runs and self._stack.agreement.height > 1.5 * k:
            self._rows = self._stack.agreement.dense(self._features)
            self._cholesky = Cholesky.of(self._rows.mT @ self._rows)
            rows = self._cholesky.matrices.astype(dtype)
        elif self.runs:
            rows = self._stack.agreement.dense(self._features, dtype)
        self._views: list[Array] = [rows[:, :, run] for run in self.runs.values()]
        self.height = rows.shape[1]
        self.shares_agreement = len(rows) == 1

    def entries(self, parts: Array) -> Array:
        stack, pieces = self._stack, [parts[0][cells(self._stack.tasks, self._features)]]
        for view, run in self._outliers.items():
            factor = self._row_factors.get(view)
            block = parts[1][cells(stack.tasks, self._data.views[view])]
            if factor and block.any():
                block = factor.divide(stack.labeled_views[view].dot(block))
            pieces.append(block[:, : run.stop - run.start])
        return np.hstack(pieces)

    def write(self, entries: Array, parts: Array) -> None:
        stack = self._stack
        parts[0][cells(stack.tasks, self._features)] = entries[:, : len(self._features)]
        for view, run in self._outliers.items():
            factor = self._row_factors.get(view)
            block = entries[:, run]
            if block.any():
                if factor:
                    block = factor.divide(block, transposed=True)
                    block = stack.labeled_views[view].transposed_dot(block)
                parts[1][cells(stack.tasks, self._data.views[view])] = block

    def squares(self) -> Array:
        squares, k = np.empty(self.groups.shape), len(self._features)
        matrices = self.design.matrices
        squares[:] = np.einsum("bij,bij->bj", matrices, matrices)[:, self.design.columns]
        if self.runs and self.shares_agreement:  # The tasks share W's block of C, and so its ρ.
            squares[:, :k] = squares[:, :k].max(axis=0)
        return squares

    def from_rows(self, values: Array) -> Array:
        if not self._cholesky:
            return values
        flat = apply(values.reshape(-1, values.shape[2]), self._rows)
        return self._cholesky.divide(flat).reshape(*values.shape[:2], -1)

    def to_rows(self, values: Array) -> Array:
        if not self._cholesky:
            return values
        flat = self._cholesky.divide(values.reshape(-1, values.shape[2]), transposed=True)
        return apply(flat, self._rows.mT).reshape(*values.shape[:2], -1)

    def factorize(self, rho: StackRho) -> tuple["_InverseHessian", Array]:
        """C, the inverse Hessian of the proximal terms, and (I + X C Xᵀ)⁻¹."""
        design, inverse_hessian = self.design.matrices, _InverseHessian(1 / rho.entries)
        k, systems = len(self._features), slice(1 if self.shares_system else None)
        diagonal = inverse_hessian.diagonal
        sqrt_diagonal = np.sqrt(diagonal[: 1 if self.shares_agreement else None, None, :k])
        # C's diagonal by column: H's part, and W's where A(w) adds no block.
        h_part = self.design.outlier_part(diagonal[systems])
        total = h_part.copy()
        total[:, :k] += diagonal[systems, :k]
        scaled, downdates = design * np.sqrt(total)[:, None], []
        for rows, (view, run) in zip(self._views, self.runs.items(), strict=True):
            own = sqrt_diagonal[:, :, run]
            rows = rows * (own * np.sqrt(rho.agreement[: len(rows), None, None]))
            # Woodbury's identity is quicker for few rows, but squares their condition number.
            if 2 * rows.shape[1] < rows.shape[2] and not self._data.scales.is_ill_conditioned[view]:
                matrices = (rows * own).mT @ inverse_cholesky(rows @ rows.mT)
                downdates.append(design[:, :, run] @ matrices)
                inverse_hessian.downdates.append((run, matrices))
            else:
                half = inverse_cholesky(rows.mT @ rows) * own.mT
                matrices = half @ half.mT
                inverse_hessian.blocks.append((run, matrices))
                if h_part[:, run].any():
                    both = matrices.repeat(len(h_part) // len(matrices), axis=0)
                    half = Cholesky.of(add_diagonal(both, h_part[:, run])).matrices.mT
                np.matmul(design[:, :, run], half, out=scaled[:, :, run])
        products = scaled @ scaled.mT
        for downdate in downdates:
            products -= downdate @ downdate.mT
        half = inverse_cholesky(products)
        return inverse_hessian, half @ half.mT

    def predictions(self, entries: Array, out: Array | None = None) -> Array:
        if out is None:
            out = np.empty((len(entries), len(self.runs), self.height), entries.dtype)
        for i, run in enumerate(self.runs.values()):
            _product(entries[:, run], self._views[i].mT, out[:, i])
        return out

    def adjoint(self, predictions: Array) -> Array:
        result = np.zeros(self.groups.shape, predictions.dtype)
        for i, run in enumerate(self.runs.values()):
            _product(predictions[:, i], self._views[i], result[:, run])
        return result


class _InverseHessian:
    """Diagonal, but for each view's slice of W: a full block, or a low-rank downdate M Mᵀ."""

    def __init__(self, diagonal: Array) -> None:
        self.diagonal = diagonal
        self.blocks: list[tuple[slice, Array]] = []
        self.downdates: list[tuple[slice, Array]] = []

    def dot(self, values: Array) -> Array:
        result = values * self.diagonal
        for run, matrices in self.blocks:
            _product(values[:, run], matrices, result[:, run])
        for run, matrices in self.downdates:
            result[:, run] -= _product(_product(values[:, run], matrices), matrices.mT)
        return result


def direct_solve(
    subs: list[DirectSubproblem], rhos: list[StackRho], covariates: CovariateProjection, at: Point
) -> Solve:
    """By Woodbury's identity: minimise the proximal terms alone, then correct for the residual."""
    hessian_inverses, inverses = zip(*map(DirectSubproblem.factorize, subs, rhos), strict=True)
    remove, (centers, targets) = covariates.remover(list(inverses)), at

    def solve() -> list[Array]:
        residuals = []
        for i, (sub, rho, x) in enumerate(zip(subs, rhos, centers, strict=True)):
            if sub.runs:
                targets[i] *= rho.agreement[:, None, None]
                x[...] = hessian_inverses[i].dot(sub.adjoint(targets[i]) + rho.entries * x)
            residuals.append(_product(sub.target - sub.design.dot(x), inverses[i].mT))
        if not covariates.is_empty:
            residuals = [own.astype(centers[0].dtype) for own in remove(residuals)]
        for i, (sub, x) in enumerate(zip(subs, centers, strict=True)):
            x += hessian_inverses[i].dot(sub.design.transposed_dot(residuals[i]))
            sub.predictions(x, out=targets[i])
        return residuals

    return solve
