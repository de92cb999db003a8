"""How every loop of the engine is compiled."""

from functools import partial

import numba
import numpy as np
from numpy.typing import ArrayLike

_njit = partial(
    numba.njit,
    cache=True,
    nogil=True,  # Threads work on blocks of rows side by side.
    error_model="numpy",  # A check for division by zero would stop loops from vectorising.
    fastmath={"contract", "reassoc", "nsz", "nnan"},  # Inputs are checked for NaN beforehand.
)

compiled = _njit()

inlined = _njit(forceinline=True)
"""For a small function in a hot loop, where a call would cost more than its work."""


def plain(values: ArrayLike, dtype: type = float) -> np.ndarray:
    """A writable C array. Any other type or layout would have a loop compiled again."""
    return np.require(values, dtype, ["C", "W", "E"])
