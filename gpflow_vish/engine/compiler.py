"""How every loop of the engine is compiled."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import ArrayLike

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",  # A check for division by zero would stop loops from vectorising.
    "fastmath": {"contract", "reassoc", "nsz", "nnan"},  # Inputs are checked for NaN beforehand.
    "no_cfunc_wrapper": True,  # No loop is passed as a pointer, so that need not be compiled.
}


def compiled(function: Callable) -> Any:
    """
    A loop that is compiled when it is first called, and cached if there is a folder for that.

    It releases Python's lock, so that threads can work on blocks of rows side by side.
    """
    try:
        return numba.njit(nogil=True, cache=True, **_OPTIONS)(function)
    except RuntimeError:  # Neither the package's folder nor the user's cache can be written to.
        return numba.njit(nogil=True, **_OPTIONS)(function)


inner: Any = register_jitable(**_OPTIONS)
"""For a function that only compiled code calls. With no way in from Python it compiles sooner."""

inlined: Any = register_jitable(forceinline=True, **_OPTIONS)
"""The same for a small one in a hot loop, where a call would cost more than its work."""


def plain(values: ArrayLike, dtype: type = float) -> np.ndarray:
    """A writable C array. Any other type or layout would have a loop compiled again."""
    array: np.ndarray = np.ascontiguousarray(values, dtype)
    return array if array.flags.writeable else array.copy()
