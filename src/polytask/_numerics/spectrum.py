"""Singular values of matrices with one short side, from the Gram matrix of that side."""

import numpy as np

from polytask._numerics.batched import row_dots
from polytask._typing import Array


class Spectrum:
    """The spectrum of a matrix, or of each in a stack, without any long singular vector."""

    def __init__(self, matrix: Array) -> None:
        self._is_tall = matrix.shape[-2] > matrix.shape[-1]
        self._wide = matrix.mT if self._is_tall else matrix
        # Unlike matmul, dot lets other threads run even if its result is small.
        product = np.dot if matrix.ndim == 2 else np.matmul
        squares, vectors = np.linalg.eigh(np.asarray(product(self._wide, self._wide.mT), float))
        self._vectors = np.ascontiguousarray(vectors[..., ::-1])
        # Descending. Those under 1e-8 of the largest are lost in rounding.
        self.values: Array = np.sqrt(np.maximum(squares[..., ::-1], 0.0))

    def precise_values(self) -> Array:
        """Right to rounding even when tiny, for one more product. Use these in a trace norm."""
        rotated = self._vectors.mT @ self._wide
        return -np.sort(-np.sqrt(row_dots(rotated, rotated)))

    def rescaled(self, factors: Array) -> Array:
        """The matrix with each singular value multiplied by its factor."""
        mixer = (self._vectors * factors[..., None, :]) @ self._vectors.mT
        mixer = mixer.astype(np.result_type(self._wide, np.float32), copy=False)
        return self._wide.mT @ mixer if self._is_tall else mixer @ self._wide

    def row_space(self, count: int) -> Array:
        """The leading right singular vectors of a single matrix, as orthonormal rows."""
        leading = self._vectors[:, :count]
        if not self._is_tall:
            leading = (leading.T @ self._wide).T
            if self.values[count - 1] > 1e-2 * self.values[0]:
                leading /= self.values[:count]
            else:  # Slower, but it mends rounding, and completes a basis of too low a rank.
                leading = np.linalg.qr(leading)[0]
        largest = leading[np.abs(leading).argmax(axis=0), np.arange(count)]
        return np.ascontiguousarray((leading * np.sign(largest)).T)


def shrinkage(norms: Array, threshold: float | Array) -> Array:
    """Factors that bring each norm closer to zero by `threshold`, and stop there."""
    return np.divide(norms - threshold, norms, out=np.zeros_like(norms), where=norms > threshold)
