"""The linear solve by dense matrices, with one system of n equations for each distinct X_t."""

from itertools import pairwise

import numpy as np

from polytask._numerics.batched import add_diagonal, apply
from polytask._numerics.design import as_slice
from polytask._penalized.agile.data import AgileData, TaskStack, cells
from polytask._penalized.agile.form import Form, Rho, Solve, WorkingSet
from polytask._penalized.agile.roots import Root, inverse_root
from polytask._penalized.covariates import CovariateProjection
from polytask._typing import Array

# BLAS repacks a large matrix for every product, which takes longer than multiplying a few vectors
# with it. It reads a strip of this many columns in place.
_STRIP, _FEW_VECTORS, _LARGE_PRODUCT = 32, 36, 2 * 10**5


def _product(values: Array, matrices: Array, out: Array | None = None) -> Array:
    """`apply`, in strips where that is faster."""
    out = np.empty((len(values), matrices.shape[2]), values.dtype) if out is None else out
    if len(matrices) > 1:
        return np.matmul(values[:, None], matrices, out[:, None])[:, 0]
    matrix, end = matrices[0], 0
    if 1 < len(values) <= _FEW_VECTORS and len(values) * matrix.size > _LARGE_PRODUCT:
        end = matrix.shape[1] // _STRIP * _STRIP
        strips = (a[:, :end].reshape(len(a), -1, _STRIP).swapaxes(0, 1) for a in (matrix, out))
        np.matmul(values, *strips)
    np.matmul(values, matrix[:, end:], out[:, end:])
    return out


class _Design:
    """A matrix, and the column that each entry of x multiplies. The first k are W's, in order."""

    def __init__(self, matrices: Array, columns: Array, k: int) -> None:
        self.matrices, self._k = matrices, k
        self._columns, self._outliers = as_slice(columns), as_slice(columns[k:])

    def outlier_part(self, entries: Array) -> Array:
        """H's entries, by column."""
        coef = np.zeros((len(entries), self.matrices.shape[2]), entries.dtype)
        coef[:, self._outliers] = entries[:, self._k :]
        return coef

    def squares(self) -> Array:
        return np.einsum("bij,bij->bj", self.matrices, self.matrices)[:, self._columns]

    def transposed_dot(self, values: Array) -> Array:
        return _product(values, self.matrices)[:, self._columns]

    def dot(self, entries: Array) -> Array:
        if isinstance(self._columns, slice):  # No column serves both.
            return _product(entries, self.matrices.mT)
        coef = self.outlier_part(entries)
        coef[:, : self._k] += entries[:, : self._k]
        return _product(coef, self.matrices.mT)


class DirectForm(Form):
    """No block is much longer than its rank needs.

    H's block lies in the span of its view's labelled rows, and the predictions in that of the
    working set's columns. Orthonormal coordinates in those spans leave every norm as it is.
    """

    design: _Design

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
        self._roots = {
            view: stack.row_space(view)
            for view in chosen.views
            if data.block_width(view, n) < len(data.positions[view])
        }
        plain = [data.positions[v] for v in chosen.views if v not in self._roots]
        added = np.concatenate([own[place[own] < 0] for own in plain] or [place[:0]])
        place[added] = k + np.arange(len(added))
        blocks = [stack.labeled.dense(np.append(chosen.features, added), dtype)]
        columns = [np.arange(k)]
        for view in chosen.views:
            if view in self._roots:
                columns.append(sum(block.shape[2] for block in blocks) + np.arange(n))
                blocks.append(self._roots[view].matrices.mT)
            else:
                columns.append(place[data.positions[view]])
        matrices = np.concatenate(blocks, axis=2, dtype=dtype) if self._roots else blocks[0]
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
        self._root = None
        rows: Array = np.empty((1, 0, k), dtype)
        if self.runs and self._stack.agreement.height > 1.5 * k:
            self._rows = self._stack.agreement.dense(self._features)
            self._root = Root.of(self._rows.mT @ self._rows)
            rows = self._root.matrices.astype(dtype)
        elif self.runs:
            rows = self._stack.agreement.dense(self._features, dtype)
        self._views: list[Array] = [rows[:, :, run] for run in self.runs.values()]
        self.height = rows.shape[1]
        self.shares_agreement = len(rows) == 1

    def entries(self, parts: Array) -> Array:
        stack, pieces = self._stack, [parts[0][cells(self._stack.tasks, self._features)]]
        for view, run in self._outliers.items():
            root = self._roots.get(view)
            block = parts[1][cells(stack.tasks, self._data.views[view])]
            if root and block.any():
                block = root.divide(stack.labeled_views[view].dot(block))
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
                    block = stack.labeled_views[view].transposed_dot(root.divide_transposed(block))
                parts[1][cells(stack.tasks, self._data.views[view])] = block

    def squares(self) -> Array:
        squares, k = np.empty(self.groups.shape), len(self._features)
        squares[:] = self.design.squares()
        if self.runs and self.shares_agreement:  # The tasks share W's block of C, and so its ρ.
            squares[:, :k] = squares[:, :k].max(axis=0)
        return squares

    def from_rows(self, values: Array) -> Array:
        if not self._root:
            return values
        flat = apply(values.reshape(-1, values.shape[2]), self._rows)
        return self._root.divide(flat).reshape(*values.shape[:2], -1)

    def to_rows(self, values: Array) -> Array:
        if not self._root:
            return values
        flat = self._root.divide_transposed(values.reshape(-1, values.shape[2]))
        return apply(flat, self._rows.mT).reshape(*values.shape[:2], -1)

    def factorize(self, rho: Rho) -> tuple["_Covariance", Array]:
        """C, the inverse of the ties' Hessian, and (I + X C Xᵀ)⁻¹."""
        design, covariance = self.design.matrices, _Covariance(1 / rho.entries)
        k, systems = len(self._features), slice(1 if self.shares_system else None)
        deviations = np.sqrt(covariance.variances[: 1 if self.shares_agreement else None, None, :k])
        # The variance of each column's coefficient: H's, and W's where A(w) does not narrow it.
        diagonal = self.design.outlier_part(covariance.variances[systems])
        total = diagonal.copy()
        total[:, :k] += covariance.variances[systems, :k]
        scaled, narrowings = design * np.sqrt(total)[:, None], []
        for rows, (view, run) in zip(self._views, self.runs.items(), strict=True):
            own = deviations[:, :, run]
            rows = rows * (own * np.sqrt(rho.agreement[: len(rows), None, None]))
            # Woodbury's identity is quicker for few rows, but multiplies them with each other.
            if 2 * rows.shape[1] < rows.shape[2] and not self._data.units.is_swamped[view]:
                matrices = (rows * own).mT @ inverse_root(rows @ rows.mT)
                narrowings.append(design[:, :, run] @ matrices)
                covariance.narrowings.append((run, matrices))
            else:
                half = inverse_root(rows.mT @ rows) * own.mT
                matrices = half @ half.mT
                covariance.blocks.append((run, matrices))
                if diagonal[:, run].any():
                    both = matrices.repeat(len(diagonal) // len(matrices), axis=0)
                    half = Root.of(add_diagonal(both, diagonal[:, run])).matrices.mT
                np.matmul(design[:, :, run], half, out=scaled[:, :, run])
        products = scaled @ scaled.mT
        for narrowing in narrowings:
            products -= narrowing @ narrowing.mT
        half = inverse_root(products)
        return covariance, half @ half.mT

    def predictions(self, entries: Array) -> Array:
        result = np.empty((len(entries), len(self.runs), self.height), entries.dtype)
        for i, run in enumerate(self.runs.values()):
            _product(entries[:, run], self._views[i].mT, result[:, i])
        return result

    def adjoint(self, predictions: Array) -> Array:
        result = np.zeros(self.groups.shape, predictions.dtype)
        for i, run in enumerate(self.runs.values()):
            _product(predictions[:, i], self._views[i], result[:, run])
        return result


class _Covariance:
    """Diagonal, but for each view's run of W: a full block, or the diagonal less M Mᵀ."""

    def __init__(self, variances: Array) -> None:
        self.variances = variances
        self.blocks: list[tuple[slice, Array]] = []
        self.narrowings: list[tuple[slice, Array]] = []

    def dot(self, values: Array) -> Array:
        result = values * self.variances
        for run, matrices in self.blocks:
            _product(values[:, run], matrices, result[:, run])
        for run, matrices in self.narrowings:
            result[:, run] -= _product(_product(values[:, run], matrices), matrices.mT)
        return result


def direct_solve(
    forms: list[DirectForm],
    rhos: list[Rho],
    covariates: CovariateProjection,
    centers: list[Array],
    targets: list[Array],
) -> Solve:
    """By Woodbury's identity: minimise the proximal terms alone, then correct for the residual."""
    covariances, inverses = zip(*map(DirectForm.factorize, forms, rhos), strict=True)
    remove = covariates.remover(list(inverses))

    def solve() -> list[Array]:
        residuals = []
        for i, (form, rho, x) in enumerate(zip(forms, rhos, centers, strict=True)):
            if form.runs:
                linear = form.adjoint(rho.agreement[:, None, None] * targets[i])
                x[...] = covariances[i].dot(linear + rho.entries * x)
            residuals.append(_product(form.target - form.design.dot(x), inverses[i].mT))
        residuals = [own.astype(centers[0].dtype, copy=False) for own in remove(residuals)]
        for i, (form, x) in enumerate(zip(forms, centers, strict=True)):
            x += covariances[i].dot(form.design.transposed_dot(residuals[i]))
            targets[i][...] = form.predictions(x)
        return residuals

    return solve
