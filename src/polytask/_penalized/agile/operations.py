"""Array operations that are laid out once, and run in every iteration."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from polytask._typing import Array

# BLAS repacks a large matrix for every product, which takes longer than multiplying a few vectors
# with it. It reads a strip of this many columns in place.
_STRIP, _FEW_VECTORS, _LARGE_PRODUCT = 32, 36, 2 * 10**5


class Operations:
    """NumPy calls on fixed arrays. On small data, making arrays and views is most of the work."""

    def __init__(self) -> None:
        self._calls: list[Callable[[], Any]] = []

    def run(self) -> None:
        for call in self._calls:
            call()

    def call(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._calls.append(partial(function, *arguments))

    def product(self, values: Array, matrices: Array, out: Array | None = None) -> Array:
        """Where `apply(values, matrices)` will be after each run."""
        (n_tasks, p), q = values.shape, matrices.shape[2]
        out = np.empty((n_tasks, q), values.dtype) if out is None else out
        if len(matrices) > 1:
            self.call(np.matmul, values[:, None], matrices, out[:, None])
            return out
        matrix, end = matrices[0], 0
        if 1 < n_tasks <= _FEW_VECTORS and n_tasks * p * q > _LARGE_PRODUCT:
            end = q - q % _STRIP
            self.call(np.matmul, values, _strips(matrix[:, :end]), _strips(out[:, :end]))
        if end < q:
            self.call(np.matmul, values, matrix[:, end:], out[:, end:])
        return out


def _strips(matrix: Array) -> Array:
    return matrix.reshape(len(matrix), -1, _STRIP).swapaxes(0, 1)
