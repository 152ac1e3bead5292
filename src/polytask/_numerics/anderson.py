"""Anderson acceleration of a fixed-point iteration x ← F(x), with a safeguard."""

import sys

import numpy as np
from scipy.linalg.lapack import dgesv

from polytask._typing import Array


class Anderson:
    def __init__(self, memory: int = 10) -> None:
        self._memory = memory
        self._products = np.zeros((memory, memory))
        self._overlaps = np.zeros(memory)  # Of each change with the present residual.
        self._image_changes = self._residual_changes = np.empty((memory, 0))
        self._slack, self._least = 3.0, 1e-10
        self.reset()

    def reset(self) -> None:
        """Forget the past; call it whenever F changes."""
        self._count = 0
        self._last: tuple[Array, Array, float] | None = None

    def next_point(self, image: Array, residual: Array) -> Array:
        """Where to evaluate F next, given F(x) and F(x) − x, weighted in any fixed way."""
        residual = residual.ravel()
        size = float(residual @ residual)
        last, self._last = self._last, (image, residual, size)
        if last is None:
            return image
        last_image, last_residual, last_size = last
        # A small rise often comes before a large fall. The allowance fades, so that in the end
        # only descent is kept.
        self._slack *= 0.995
        if self._count and size > (1 + self._slack) * last_size:
            self.reset()
            return last_image  # The plain step that the extrapolation had replaced.

        if self._image_changes.shape[1] != image.size:
            self._image_changes = np.empty((self._memory, image.size), image.dtype)
            self._residual_changes = np.empty((self._memory, residual.size), image.dtype)
            self._least = max(self._least, float(np.finfo(image.dtype).eps))
        slot = self._count % self._memory
        self._count += 1
        used = min(self._count, self._memory)
        np.subtract(image.ravel(), last_image.ravel(), out=self._image_changes[slot])
        np.subtract(residual, last_residual, out=self._residual_changes[slot])
        changes = self._residual_changes[:used]
        products, overlaps = self._products[:used, :used], self._overlaps[:used]
        products[slot] = products[:, slot] = changes @ changes[slot]
        overlaps += products[slot]  # It saves a pass over the history.
        overlaps[slot] = changes[slot] @ residual
        # Tikhonov regularisation by the residual bounds the step where F is a translation.
        system = products.copy()
        diagonal = system.ravel()[:: used + 1]
        diagonal += self._least * (sum(diagonal.tolist()) + size) + sys.float_info.min
        mix = dgesv(system.T, overlaps, overwrite_a=True)[2]
        point = (mix.astype(image.dtype) @ self._image_changes[:used]).reshape(image.shape)
        return np.subtract(image, point, out=point)
