"""The model's rows in blocks, and the few rows a block that stand for them in a Gaussian fit."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack, solve_triangular

from polytask._numerics.batched import row_dots
from polytask._state import record
from polytask._typing import Array

# A column that earlier ones explain up to this share of its sum of squares adds no row to a root.
RANK_TOLERANCE = 1e-12


@dataclass(frozen=True, eq=False)
class ModelMatrix:
    """Block t has the rows from starts[t] up to starts[t + 1]. Any later rows are of no block."""

    dense: Array  # n x p
    starts: Array
    sparse: Any = None  # n x q, in CSR form

    def times(self, shared: Array, departures: Array | None = None) -> Array:
        p = self.dense.shape[1]
        scores = self.dense @ shared[:p]
        if self.sparse is not None:
            scores += self.sparse @ shared[p:]
        if departures is not None:
            own = np.repeat(departures, np.diff(self.starts), axis=0)
            scores[: len(own)] += row_dots(self.dense[: len(own), : own.shape[1]], own)
        return scores

    def scores(self, shared: Array, departures: Array, for_all: bool) -> Array:
        """n x 1 or, `for_all` tasks at every row, n x T."""
        if not for_all:
            return self.times(shared, departures)[:, None]
        return self.times(shared)[:, None] + self.dense[:, : departures.shape[1]] @ departures.T

    def sums(self, values: Array) -> Array:
        """The transpose times these values."""
        sums = values @ self.dense
        return sums if self.sparse is None else np.append(sums, self.sparse.T @ values)

    def weighted(self, weights: Array, targets: Array | None = None) -> "ModelMatrix":
        """With any targets as further dense columns, and times the roots of the weights."""
        factors, dense, own = np.sqrt(weights), self.dense, self.sparse
        if targets is not None:
            dense = np.ascontiguousarray(np.hstack([dense, targets]))
        if own is not None:
            values = own.data * np.repeat(factors, np.diff(own.indptr))
            own = sparse.csr_array((values, own.indices, own.indptr), own.shape)
        dense = dense if (factors == 1).all() else dense * factors[:, None]
        return ModelMatrix(dense, self.starts, own)


def model_matrix(
    dense: Array, levels: Sequence[Array], n_blocks: int, terms: Sequence[tuple[Array, int]]
) -> ModelMatrix:
    """`levels` is by term, −1 if unseen. The rows are in order of block, with the unseen last."""
    seen = levels[0][: np.count_nonzero(levels[0] >= 0)]
    starts = np.searchsorted(seen, np.arange(n_blocks + 1))
    if not terms:
        return ModelMatrix(dense, starts)
    values, places, q = [], [], 0
    for own, (columns, n_levels) in zip(levels[1:], terms, strict=True):
        values.append(dense[:, columns] * (own >= 0)[:, None])
        places.append(q + own.clip(0)[:, None] * len(columns) + np.arange(len(columns)))
        q += n_levels * len(columns)
    data = np.hstack(values)
    csr = data.ravel(), np.hstack(places).ravel(), np.arange(len(data) + 1) * data.shape[1]
    return ModelMatrix(dense, starts, sparse.csr_array(csr, (len(data), q)))


@record("HierarchicalBorder", "csr", "cross", "corner")
@dataclass(frozen=True, eq=False)
class Border:
    """The sparse columns of the roots, and those of their products that the roots leave out."""

    csr: tuple[Array, Array, Array]
    cross: Array  # With the dense columns and any target.
    corner: Array  # q x q

    def rows(self, values: Array | None = None) -> sparse.csr_array:
        csr = self.csr if values is None else (values, *self.csr[1:])
        return sparse.csr_array(csr, (len(csr[2]) - 1, len(self.corner)))

    def times(self, shared: Array) -> Array:
        p = len(shared) - len(self.corner)
        cross, mean, effects = self.cross[:, :p], shared[:p], shared[p:]
        return np.append(effects @ cross, cross @ mean + self.corner @ effects)


@record("HierarchicalRoots", "matrix", "starts", "repeats", "border")
@dataclass(frozen=True, eq=False)
class Roots:
    """Square roots of the blocks' Gram matrices.

    The rows after the last block's are zero in the varying columns, so they bear on μ alone. If
    `repeats` is above 1, there is one block of rows, which that many tasks share.
    """

    matrix: Array  # The p columns, and then any targets: one for each of the repeats.
    starts: Array
    repeats: int = 1
    border: Border | None = None

    @property
    def n_blocks(self) -> int:
        return (len(self.starts) - 1) * self.repeats

    def for_storage(self, p: int) -> "Roots":
        """Without targets."""
        border = self.border and replace(self.border, cross=self.border.cross[:, :p])
        return replace(self, matrix=np.ascontiguousarray(self.matrix[:, :p]), border=border)

    def block_sums(self, values: Array) -> Array:
        """Of values by row. The rows of no block count for the first, as in `by_row`."""
        sums, sizes = np.zeros((len(self.starts) - 1, *values.shape[1:])), np.diff(self.starts)
        sums[sizes > 0] = np.add.reduceat(values[: self.starts[-1]], self.starts[:-1][sizes > 0])
        sums[0] += values[self.starts[-1] :].sum(axis=0)
        return sums

    def by_row(self) -> tuple[Array, Array]:
        """The rows with shared ones repeated, and their blocks. Those of none go to the first."""
        sizes = np.diff(self.starts)
        sizes = np.append(sizes, len(self.matrix) - self.starts[-1])
        blocks = np.repeat(np.append(np.arange(len(sizes) - 1), 0), sizes)
        every = (blocks + np.arange(self.repeats)[:, None]).ravel()
        return np.tile(self.matrix, (self.repeats, 1)), every


def from_rows(chunks: Iterable[ModelMatrix], p: int, k: int) -> Roots:
    """From consecutive chunks of weighted rows, which have p dense columns and then any targets."""
    parts: list[ModelMatrix] = []
    products: list[Array] = []
    for chunk in chunks:
        is_wide = len(chunk.dense) <= p and not parts  # Then there is nothing to gain.
        parts.append(_compress(chunk, k, keep=is_wide))
        own = _products(chunk, p if is_wide else k, p)
        products = [a + b for a, b in zip(products, own, strict=True)] if products else own
    root = parts[0] if len(parts) == 1 else _compress(_stack(parts), k)
    matrix, (total, *of_border) = root.dense, products
    if len(total):
        rest = _root(total - matrix[:, k:p].T @ matrix[:, k:], total.diagonal())
        matrix = np.vstack([matrix, np.pad(rest, [(0, 0), (k, 0)])])
    roots = Roots(np.ascontiguousarray(matrix), root.starts, max(matrix.shape[1] - p, 1))
    if root.sparse is None:
        return roots
    from polytask._latent.sparse_kernels import add_gram

    (values, columns, pointers), (cross, corner) = as_csr(root.sparse), of_border
    csr = values, columns, np.pad(pointers, (0, len(matrix) - len(root.dense)), "edge")
    add_gram(csr, root.starts, -1.0, corner)
    return replace(roots, border=Border(csr, cross - root.sparse.T @ root.dense, corner))


def cholesky_rows(grams: Array) -> tuple[Array, Array]:
    """Stacked roots and their starts, from each block's products of d columns with all columns."""
    blocks, d, width = grams.shape
    rows = ModelMatrix(grams.reshape(-1, width), d * np.arange(blocks + 1))
    root = _compress(rows, d, is_gram=True)
    return root.dense, root.starts


def as_csr(matrix: sparse.csr_array) -> tuple[Array, Array, Array]:
    """Always of the same types, so that each kernel compiles once. Unsigned ones index fastest."""
    return matrix.data, matrix.indices.astype(np.uint32), matrix.indptr.astype(np.int64)


def _products(rows: ModelMatrix, k: int, p: int) -> list[Array]:
    """Of the columns that do not vary by block."""
    dense = [rows.dense[:, k:p].T @ rows.dense[:, k:]]
    if rows.sparse is None:
        return dense
    return [*dense, rows.sparse.T @ rows.dense, (rows.sparse.T @ rows.sparse).toarray(order="C")]


def _compress(rows: ModelMatrix, k: int, is_gram: bool = False, keep: bool = False) -> ModelMatrix:
    from polytask._latent import kernels, sparse_kernels

    dense, starts = rows.dense, rows.starts if k else 0 * rows.starts
    pivots = np.full(len(dense) if keep else np.minimum(np.diff(starts), k).sum(), -1)
    if not keep:
        dense, starts = np.zeros((len(pivots), dense.shape[1])), np.zeros_like(starts)
        if k:
            kernels.compress(
                rows.dense, rows.starts, k, is_gram, RANK_TOLERANCE, dense, starts, pivots
            )
        dense = dense[: starts[-1]]
    if rows.sparse is None:
        return ModelMatrix(dense, starts)
    given, q = (rows.dense, as_csr(rows.sparse), rows.starts), rows.sparse.shape[1]
    csr = sparse_kernels.compress(*given, dense, starts, pivots, q)
    return ModelMatrix(dense, starts, sparse.csr_array(csr, (len(dense), q)))


def _stack(parts: list[ModelMatrix]) -> ModelMatrix:
    own = None if parts[0].sparse is None else sparse.vstack([part.sparse for part in parts], "csr")
    starts = np.sum([part.starts for part in parts], axis=0)
    return ModelMatrix(np.vstack([part.dense for part in parts]), starts, own)


def _root(gram: Array, squares: Array) -> Array:
    """Rows with these products. `squares` gives each column's size, against which rank is told."""
    norms = np.sqrt(np.where(squares > 0, squares, 1.0))
    scaled = gram / norms[:, None]
    square = scaled[:, : len(gram)] / norms
    if square.diagonal().max() <= RANK_TOLERANCE:
        return gram[:0]
    factor, pivots, rank, _ = lapack.dpstrf(square, tol=RANK_TOLERANCE)
    return solve_triangular(factor[:rank, :rank], scaled[pivots[:rank] - 1], trans="T")
