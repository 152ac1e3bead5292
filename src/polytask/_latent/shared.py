"""The posterior covariance of the shared coefficients, which is the inverse of S."""

import numpy as np
from scipy import sparse
from scipy.linalg import blas, lapack

from polytask._latent.sparse_kernels import mirror_upper
from polytask._numerics.batched import add_diagonal
from polytask._typing import Array


def shared_covariance(rows: Array, repeats: int, precision: Array, flat: Array) -> "_Tall | _Wide":
    """For Y made of `rows`, that many times over. Only `flat` columns may have a λ of zero.

    It has the `log_det` of S, the `diagonal` of S⁻¹, and `times`, which multiplies rows by S⁻¹.
    """
    if 2 * len(rows) < rows.shape[1]:
        return _Wide(rows, repeats, precision, flat)
    return _Tall(add_diagonal((repeats * (rows.T @ rows))[None], precision)[0])


class _Tall:
    def __init__(self, matrix: Array) -> None:
        half, self.log_det = inverse_root(matrix)
        self._inverse = half.T @ half
        self.diagonal = self._inverse.diagonal()

    def times(self, rows: Array) -> Array:
        return rows @ self._inverse


class _Wide:
    """By Woodbury's identity, with no p x p matrix: S⁻¹ = diag(1/λ) − AᵀA + BᵀB."""

    def __init__(self, rows: Array, repeats: int, precision: Array, flat: Array) -> None:
        self._variance = np.divide(1.0, precision, out=np.zeros(len(flat)), where=~flat)
        scaled = rows * np.sqrt(repeats * self._variance)
        half, log_kernel = inverse_root(add_diagonal((scaled @ scaled.T)[None], 1.0)[0])
        scaled *= np.sqrt(self._variance)
        self._a, free = half @ scaled, np.sqrt(repeats) * half @ rows[:, flat]
        # The flat columns enter through their Schur complement.
        half, log_schur = inverse_root(free.T @ free + np.diag(precision[flat]))
        leak = -free.T @ self._a
        leak[np.arange(len(leak)), np.flatnonzero(flat)] = 1.0
        self._b = half @ leak
        self.log_det = log_kernel + log_schur + float(np.log(precision[~flat]).sum())
        lost, gained = (np.einsum("ij,ij->j", part, part) for part in (self._a, self._b))
        self.diagonal = self._variance - lost + gained

    def times(self, rows: Array) -> Array:
        product = rows * self._variance
        product -= rows @ self._a.T @ self._a
        product += rows @ self._b.T @ self._b
        return product


class Bordered:
    """With the sparse columns too, which enter through their Schur complement M.

    As in lme4, LᵀML + I is factorised, where LLᵀ is their prior covariance, so `log_det` includes
    that prior's. `diagonal` is of the dense columns alone.
    """

    def __init__(
        self, dense: _Tall | _Wide, cross: Array, corner: Array, factor: sparse.csr_array
    ) -> None:
        self._dense, self._solved = dense, dense.times(cross)
        schur = blas.dgemm(-1.0, self._solved, cross, 1.0, corner.T, trans_b=True, overwrite_c=True)
        root, log_det = _cholesky(add_diagonal(_congruence(factor.T, schur)[None], 1.0)[0])
        self.whitened = lapack.dpotri(root, lower=True, overwrite_c=True)[0].T  # (LᵀML + I)⁻¹
        mirror_upper(self.whitened)
        corner[:] = self.whitened  # Its memory is free, and fresh pages cost as much as a pass.
        self.of_sparse = np.ascontiguousarray(_congruence(factor, corner))
        self.with_dense = -(self.of_sparse @ self._solved)  # q x p
        self.log_det = dense.log_det + log_det
        self.diagonal = dense.diagonal - np.einsum("ij,ij->j", self._solved, self.with_dense)

    def times(self, rows: Array) -> Array:
        """Rows of only the dense columns get only those columns of the product."""
        own, others = np.split(rows, [len(self.diagonal)], axis=-1)
        if not others.size:
            through_sparse = np.linalg.multi_dot([own, self.with_dense.T, self._solved])
            return self._dense.times(own) - through_sparse
        effects = own @ self.with_dense.T + others @ self.of_sparse
        return np.append(self._dense.times(own) - effects @ self._solved, effects, axis=-1)


def _congruence(factor: sparse.csr_array, matrix: Array) -> Array:
    """It may overwrite the matrix."""
    if factor.nnz > len(matrix):
        return factor @ (factor @ matrix).T
    matrix *= factor.diagonal()
    matrix *= factor.diagonal()[:, None]
    return matrix


def inverse_root(matrix: Array) -> tuple[Array, float]:
    """C⁻¹ for the Cholesky factor C of a definite matrix, and that matrix's log determinant."""
    if not len(matrix):
        return matrix, 0.0
    factor, log_det = _cholesky(matrix)
    return lapack.dtrtri(factor, lower=True)[0], log_det


def _cholesky(matrix: Array) -> tuple[Array, float]:
    factor, failed = lapack.dpotrf(matrix, lower=True)
    if failed:  # Definite in exact arithmetic only.
        factor = np.linalg.cholesky(matrix + np.diag(1e-10 * matrix.diagonal()))
    return factor, 2 * float(np.log(factor.diagonal()).sum())
