"""How every loop of the engine is compiled."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
from numpy.typing import ArrayLike


def compiled(function: Callable, **options: Any) -> Any:
    """A loop that is compiled when it is first called, and cached if there is a folder for that."""
    njit = partial(
        numba.njit,
        nogil=True,  # Threads work on blocks of rows side by side.
        error_model="numpy",  # A check for division by zero would stop loops from vectorising.
        fastmath={"contract", "reassoc", "nsz", "nnan"},  # Inputs are checked for NaN beforehand.
        **options,
    )
    try:
        return njit(cache=True)(function)
    except RuntimeError:  # Neither the package's folder nor the user's cache can be written to.
        return njit()(function)


inlined = partial(compiled, forceinline=True)
"""For a small function in a hot loop, where a call would cost more than its work."""


def plain(values: ArrayLike, dtype: type = float) -> np.ndarray:
    """A writable C array. Any other type or layout would have a loop compiled again."""
    array: np.ndarray = np.ascontiguousarray(values, dtype)
    return array if array.flags.writeable else array.copy()
