"""How kernels are compiled.

Numba's cache watches only a kernel's own file. After editing a helper that kernels in other files
call, delete the `__pycache__` folders.

Importing Numba takes longer than a prediction. So a module of kernels holds nothing else, and is
imported inside the function that calls it.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numba import config, njit
from numba.core.caching import FunctionCache

# Sums may be reordered, so that they vectorise; NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


class _OptionalCache(FunctionCache):
    """A cache only saves time, so one that is damaged or cannot be written is emptied."""

    def load_overload(self, *args: Any) -> Any:
        return self._attempt(super().load_overload, *args)

    def save_overload(self, *args: Any) -> None:
        self._attempt(super().save_overload, *args)

    def _attempt(self, method: Callable[..., Any], *args: Any) -> Any:
        try:
            return method(*args)
        except Exception:  # Unpickling a damaged file can raise almost anything.
            with suppress(OSError):
                self.flush()
            return None


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and keep it on disk for later processes."""
    if config.DISABLE_JIT:  # type: ignore[attr-defined]
        return np.errstate(all="ignore")(function)  # As silent as compiled arithmetic.
    dispatcher: Any = njit(**_OPTIONS)(function)
    with suppress(RuntimeError, OSError):  # No folder is writable.
        dispatcher._cache = _OptionalCache(function)  # noqa: SLF001
    return dispatcher


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    options: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}
    return njit(**options)(function)
