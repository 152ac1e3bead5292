"""How kernels lay out tasks in memory. Unlike the kernels, this imports no compiler."""

import numpy as np
from numpy.typing import DTypeLike

from polytask._typing import Array

LANES = 8  # Tasks that share rows are taken this many at a time, as one panel.

# (data, indices, indptr) of a CSR or a CSC matrix. A dense matrix has no indices.
Compressed = tuple[Array, Array, Array]


def panel_width(group_tasks: int) -> int:
    return 1 if group_tasks == 1 else LANES


def aligned_zeros(size: int, dtype: DTypeLike = float) -> Array:
    """Zeros that start where no run of lanes will straddle two cache lines."""
    spare = np.zeros(size + LANES, dtype)
    skip = -spare.ctypes.data // spare.itemsize % LANES
    return spare[skip : skip + size]
