"""How kernels are compiled.

Numba's cache watches only a kernel's own file. After editing a helper that kernels in other files
call, delete the `__pycache__` folders.

Importing Numba takes longer than a prediction. So a module of kernels holds nothing else, and is
imported inside the function that calls it.
"""

from collections.abc import Callable
from typing import Any

from numba import njit

# Sums may be reordered, so that they vectorise; NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and keep it on disk for later processes."""
    try:
        return njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # No folder is writable.
        return njit(**_OPTIONS)(function)


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    options: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}
    return njit(**options)(function)
