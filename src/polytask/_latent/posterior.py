"""The Gaussian posterior of all coefficients, given the variances. All is in units of σ²."""

from typing import Any

import numpy as np

from polytask._latent import kernels, sparse_kernels
from polytask._latent.prior import Prior, products
from polytask._latent.roots import ModelMatrix, Roots, as_csr
from polytask._latent.shared import Bordered, shared_covariance
from polytask._numerics.batched import row_dots
from polytask._numerics.caching import cached_property
from polytask._typing import Array

_NO_BORDER = np.zeros(0), np.zeros(0, np.uint32), np.zeros(0, np.int64)


class Posterior:
    """It holds each block's root Y_t of P_t, and the inverse of S."""

    def __init__(self, roots: Roots, prior: Prior) -> None:
        self.roots, self.prior, border, starts = roots, prior, roots.border, roots.starts
        p, k, end = len(prior.precision), len(prior.covariance), starts[-1]
        whitened, csr = np.empty_like(roots.matrix), border.csr if border else _NO_BORDER
        whitened[end:], self._csr = roots.matrix[end:], (np.empty_like(csr[0]), *csr[1:])
        varying = np.ascontiguousarray(roots.matrix[:end, :k])
        log_det = kernels.whiten(
            varying, prior.spread(varying), roots.matrix, csr, starts, whitened, self._csr[0]
        )
        dense, self.targets = np.ascontiguousarray(whitened[:, :p]), whitened[:, p:]
        self.rows = ModelMatrix(dense, starts, border and border.rows(self._csr[0]))
        self.varying = np.ascontiguousarray(dense[:end, :k])
        self.mean: Any = shared_covariance(dense, roots.repeats, prior.precision, prior.flat)
        if border:
            cross, corner = border.cross[:, :p] + self.rows.sparse.T @ dense, border.corner.copy()
            sparse_kernels.add_gram(self._csr, starts, 1.0, corner)
            self.mean = Bordered(self.mean, cross, corner, prior.factor)
        log_prior = float(np.log(prior.precision[~prior.flat]).sum())
        self.log_det = roots.repeats * log_det + self.mean.log_det - log_prior

    @cached_property
    def solved(self) -> Array:
        """The dense columns of Y S⁻¹, for the rows that belong to blocks."""
        solved = self.mean.times(self.rows.dense[: self.roots.starts[-1]])
        return solved + self._crossed if self.prior.terms else solved

    @cached_property
    def _crossed(self) -> Array:
        return (self.rows.sparse @ self.mean.with_dense)[: self.roots.starts[-1]]

    @cached_property
    def information(self) -> list[Array]:
        """For each term, the sum over its levels of P, shaped as its Σ is."""
        prior = self.prior
        found = [self.roots.repeats * products(prior.covariance, self.varying, self.varying)]
        for term, span in zip(prior.terms, prior.spans, strict=True):
            own = self.mean.whitened[span, span].reshape((term.n_levels, len(term.columns)) * 2)
            learnt = term.n_levels * np.eye(len(term.columns)) - np.einsum("lilj->ij", own)
            found.append(products(term.covariance, term.whitener, learnt @ term.whitener))
        return found

    def log_det_gradient(self) -> tuple[list[Array], Array]:
        """The derivatives of `log_det` by each Σ and by log λ."""
        prior, (blocks, *others) = self.prior, self.information
        lost = products(prior.covariance, self.varying, self.leveraged(self.varying))
        by_term = [blocks - self.roots.repeats * lost, *others]
        return by_term, prior.precision * self.mean.diagonal - 1

    def leveraged(self, values: Array) -> Array:
        """Y_t S⁻¹ Y_tᵀ times each block's values."""
        starts, dense = self.roots.starts, self.rows.dense
        found = kernels.triple_products(self.solved, starts, dense, values, starts)
        if self.prior.terms:
            found += kernels.triple_products(dense, starts, self._crossed, values, starts)
            found += sparse_kernels.leverage(self._csr, starts, self.mean.of_sparse, values)
        return found

    def solve(self, on_shared: Array, on_blocks: Array) -> tuple[Array, Array]:
        """The inverse Hessian times a gradient by β and by the δ_t (T x k).

        The answer is β and the duals g_t, where δ_t = Σ g_t, so that Σ need not have an inverse.
        """
        starts, absorbed = self.roots.starts, np.zeros(len(self.rows.dense))
        spread = np.repeat(self.prior.spread(on_blocks), np.diff(starts), axis=0)
        absorbed[: len(spread)] = row_dots(self.varying, spread)
        shared = self.mean.times(on_shared - self.rows.sums(absorbed))
        absorbed += self.rows.times(shared)
        return shared, on_blocks - kernels.task_sums(absorbed, self.varying, starts)

    def score_variances(self, rows: ModelMatrix) -> Array:
        """Rows of no block get the whole variance of an unseen one."""
        spread, starts = self.prior.spread(rows.dense), rows.starts

        def absorbed(values: Array) -> Array:
            return kernels.triple_products(spread, starts, self.varying, values, self.roots.starts)

        left, end, k = rows.dense.copy(), starts[-1], spread.shape[1]
        left[:end] -= absorbed(self.rows.dense)
        variances = row_dots(spread, left[:, :k]) + row_dots(self.mean.times(left), left)
        if self.prior.terms:
            root = self._csr, self.roots.starts, self.mean.of_sparse
            crossed = rows.sparse @ self.mean.with_dense
            crossed[:end] -= absorbed(self._crossed)
            variances += 2 * row_dots(left, crossed)
            given = as_csr(rows.sparse), starts, spread, self.varying
            variances += sparse_kernels.row_variances(*given, *root)
            through = absorbed(sparse_kernels.leverage(*root, self.varying))
            variances[:end] += row_dots(spread[:end], through)
        return np.maximum(variances, 0)
