"""
Cholesky factors far too small for LAPACK to pay, several at a time as `lanes`.

A matrix is held as its lower triangle, row after row.
"""

import numpy as np

from gpflow_vish.engine.compiler import inlined, inner
from gpflow_vish.engine.lanes import Lanes, maximum, sqrt

JITTER = 1e-12
"""The share by which a covariance's diagonal grows, to outweigh rounding."""


@inlined
def row_start(i: int) -> np.uint32:
    """Where row i starts. An unsigned index needs no test for wrapping round."""
    return np.uint32(i * (i + 1) >> 1)


@inner
def factorise(lower: Lanes, diagonal: Lanes) -> None:
    """
    The Cholesky factor L of `lower` plus `diagonal`, in place.

    `diagonal` becomes 1 / diag(L). The diagonal of `lower` becomes the conditional variances.
    """
    for j in range(len(diagonal)):
        own = row_start(j)
        least = JITTER * lower[own + j]
        variance = lower[own + j] + diagonal[j] + least
        for m in range(j):
            variance -= lower[own + m] * lower[own + m]
        lower[own + j] = maximum(maximum(variance, least), 1e-300)
        diagonal[j] = 1 / sqrt(lower[own + j])
        for i in range(j + 1, len(diagonal)):
            other = row_start(i)
            total = lower[other + j]
            for m in range(j):
                total -= lower[other + m] * lower[own + m]
            lower[other + j] = total * diagonal[j]


@inner
def solve(lower: Lanes, diagonal: Lanes, values: Lanes) -> None:
    """L^-1 `values` [k], in place, for the first k rows of the factor."""
    for i in range(len(values)):
        total = values[i]
        for j in range(i):
            total -= lower[row_start(i) + j] * values[j]
        values[i] = total * diagonal[i]


@inner
def solve_transposed(lower: Lanes, diagonal: Lanes, values: Lanes) -> None:
    """The same with L^-T."""
    for i in range(len(values) - 1, -1, -1):
        values[i] = solved = values[i] * diagonal[i]
        for j in range(i):
            values[j] -= lower[row_start(i) + j] * solved
