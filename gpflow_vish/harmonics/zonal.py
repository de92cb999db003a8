"""
Zonal functions, which depend only on the cosine t between two points, and their spectra.

P_l is the Gegenbauer polynomial of the sphere with P_l(1) = 1. By the addition theorem the N_l
harmonics of degree l satisfy sum_k phi_lk(z) phi_lk(z') = N_l P_l(t).
"""

from collections.abc import Iterator
from functools import lru_cache
from math import log

import numpy as np
from scipy.special import roots_legendre

from gpflow_vish.arrays import Array, ones_like
from gpflow_vish.harmonics.indices import multiplicity


def log_multiplicities(ambient_dim: int, max_degree: int) -> np.ndarray:
    """log N_l for l = 0, ..., max_degree."""
    return np.array([log(multiplicity(ambient_dim, degree)) for degree in range(max_degree + 1)])


def zonal_polynomials(cosine: Array, ambient_dim: int, max_degree: int) -> Iterator[Array]:
    """P_0(cosine), ..., P_max_degree(cosine)."""
    previous, current = ones_like(cosine), cosine
    yield previous
    for degree in range(1, max_degree + 1):
        yield current
        weight = degree / (degree + ambient_dim - 2)
        previous, current = current, (1 + weight) * cosine * current - weight * previous


@lru_cache(maxsize=16)
def funk_hecke_rule(ambient_dim: int, max_degree: int) -> tuple[np.ndarray, np.ndarray]:
    """
    Cosines [Q] and weights [L + 1, Q] such that `weights @ shape(cosines)` are the eigenvalues.

    The Gauss rule is in the angle, in which arc-cosine and Matérn shapes are smooth up to the ends.
    """
    nodes, weights = roots_legendre(2 * max_degree + ambient_dim + 256)
    angles = np.pi * (nodes + 1) / 2
    weights = weights * np.sin(angles) ** (ambient_dim - 2)
    polynomials = np.stack(list(zonal_polynomials(np.cos(angles), ambient_dim, max_degree)))
    return np.cos(angles), polynomials * weights / weights.sum()
