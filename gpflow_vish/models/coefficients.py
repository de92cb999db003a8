"""The posterior of the coefficients, by LAPACK, for loops that cannot wait for a graph."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, lapack

from gpflow_vish.models.bound import ROUNDING
from gpflow_vish.models.sums import Sums
from gpflow_vish.parallel import blas_for


class Solution(NamedTuple):
    """A Gaussian over coefficients that are scaled to unit prior variance."""

    mean: np.ndarray  # [M, P]
    root: np.ndarray  # Upper triangular R [M, M]; the covariance is R^T R.


def natural_parameters(
    sums: Sums, stddevs: np.ndarray, noise: float
) -> tuple[np.ndarray, np.ndarray]:
    """The precision [M, M], and the precision times the mean [M, P]."""
    precision = sums.gram * (stddevs / noise)
    precision *= stddevs[:, None]
    np.fill_diagonal(precision, precision.diagonal() * (1 + ROUNDING) + 1)
    return precision, sums.cross * (stddevs / noise)[:, None]


def inverse_factor(matrix: np.ndarray) -> np.ndarray:
    """The inverse of the lower Cholesky factor."""
    with blas_for(len(matrix)):
        factor = cholesky(matrix.T, lower=True, check_finite=False)
        return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]


def solve(precision: np.ndarray, shift: np.ndarray) -> Solution:
    # Factorising back to front makes the inverse of the factor upper triangular.
    root = np.ascontiguousarray(inverse_factor(precision[::-1, ::-1])[::-1, ::-1])
    return Solution(np.einsum("ji,jp->ip", root, np.einsum("ij,jp->ip", root, shift)), root)


def unscale(solutions: Sequence[Solution], stddevs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean [M, L] and root [K, M, M] that a `Predictor` takes."""
    means, roots = zip(*solutions, strict=True)
    return stddevs[:, None] * np.hstack(means), np.stack(roots) * stddevs
