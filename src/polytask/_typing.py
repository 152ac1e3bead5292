"""Names for the array types that pass between layers."""

from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Matrix: TypeAlias = Array | sparse.csr_array
Index: TypeAlias = Array | slice
