"""
Counting and naming harmonics.

A harmonic in d coordinates is a product of d polynomials, one for each coordinate. Its *index*
lists their degrees, of which the first is 0 or 1. The harmonic's degree is the sum of its index.
"""

from collections.abc import Iterable
from itertools import combinations_with_replacement
from math import comb

import numpy as np

from gpflow_vish.checks import check_integer

MAX_DEGREE = 1000
"""The highest degree. The recurrence overflows float64 not far above it."""

MAX_HARMONICS = 50_000
"""The most harmonics in one basis or one set of features."""


def multiplicity(ambient_dim: int, degree: int) -> int:
    """The number of harmonics of exactly this degree."""
    return sum(comb(rest + ambient_dim - 2, rest) for rest in (degree, degree - 1) if rest >= 0)


def num_harmonics(ambient_dim: int, max_degree: int) -> int:
    """
    The number of harmonics up to some degree.

    :param ambient_dim: the number of coordinates d: 2 for the circle, 3 for the globe.
    :param max_degree: the highest degree L, inclusive.
    :return: C(L + d - 1, L) + C(L + d - 2, L - 1).

    >>> num_harmonics(9, 3)
    210
    """
    check_integer("ambient_dim", ambient_dim, 2)
    check_integer("max_degree", max_degree, 0, MAX_DEGREE)
    return multiplicity(ambient_dim + 1, max_degree)


def highest_degree(ambient_dim: int, budget: int) -> int:
    """The highest degree up to which there are at most `budget` harmonics."""
    degree = 0
    while degree < MAX_DEGREE and num_harmonics(ambient_dim, degree + 1) <= budget:
        degree += 1
    return degree


def check_count(count: int) -> None:
    if count > MAX_HARMONICS:
        raise ValueError(
            f"This asks for {count:,} harmonics, and the limit is {MAX_HARMONICS:,}. Lower "
            "max_degree, or use a sum of kernels over small groups of columns."
        )


def harmonic_indices(ambient_dim: int, degrees: Iterable[int]) -> np.ndarray:
    """
    The indices that name all the harmonics of some degrees.

    :param ambient_dim: the number of coordinates d: 2 for the circle, 3 for the globe.
    :param degrees: the degrees to list, in order.
    :return: [M, d]. Each row holds the degrees of one harmonic's factors.
    """
    degrees = list(degrees)
    check_count(sum(multiplicity(ambient_dim, degree) for degree in degrees))
    blocks = [np.zeros((0, ambient_dim), np.int32)]
    for degree in degrees:
        for first in range(min(degree, 1) + 1):
            choices = combinations_with_replacement(range(1, ambient_dim), degree - first)
            coordinates = np.array(list(choices), dtype=int)  # [K, degree - first]
            block = np.zeros((len(coordinates), ambient_dim), np.int32)
            block[:, 0] = first
            np.add.at(block, (np.arange(len(block))[:, None], coordinates), 1)
            blocks.append(block)
    return np.concatenate(blocks)


def check_indices(indices: np.ndarray, ambient_dim: int) -> np.ndarray:
    """`indices` as an int32 array, if its rows name distinct harmonics."""
    indices = np.asarray(indices)
    if indices.ndim != 2 or indices.shape[1] != ambient_dim or indices.dtype.kind not in "iu":
        raise ValueError(
            f"Harmonic indices must be integers of shape [M, {ambient_dim}], "
            f"not {indices.dtype} of shape {list(indices.shape)}."
        )
    check_count(len(indices))
    if (indices < 0).any() or (indices[:, 0] > 1).any():
        raise ValueError("A harmonic index has no negative entry, and starts with 0 or 1.")
    check_integer("The degree", indices.sum(1).max(initial=0), 0, MAX_DEGREE)
    if len(np.unique(indices, axis=0)) < len(indices):
        raise ValueError("Harmonic indices must be distinct.")
    return indices.astype(np.int32)
