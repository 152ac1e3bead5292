"""Preconditioned conjugate gradients on one positive definite system a task, all at once."""

from collections.abc import Callable

import numpy as np

from polytask._numerics.batched import row_dots
from polytask._typing import Array


def conjugate_gradient(
    product: Callable[[Array], Array],
    precondition: Callable[[Array], Array],
    residual: Array,
    *,
    reduction: float,
    max_steps: int = 200,
) -> Array:
    """The x with `product(x)` near `residual`, to `reduction` of its preconditioned norm."""
    solution = np.zeros_like(residual)
    residual = residual.copy()
    direction = precondition(residual)
    sizes = row_dots(residual, direction)
    target = reduction**2 * sizes.sum()
    for _ in range(max_steps):
        if sizes.sum() <= target:
            break
        image = product(direction)
        step = _ratio(sizes, row_dots(direction, image))
        solution += step * direction
        residual -= step * image
        preconditioned = precondition(residual)
        sizes, last_sizes = row_dots(residual, preconditioned), sizes
        direction = preconditioned + _ratio(sizes, last_sizes) * direction
    return solution


def _ratio(top: Array, bottom: Array) -> Array:
    """A column of quotients, zero for a task that is already solved."""
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)[:, None]
