"""Points on spheres, and SciPy's account of their harmonics."""

import numpy as np
from scipy.special import comb, eval_chebyt, eval_gegenbauer


def unit_vectors(count, ambient_dim, seed=0):
    points = np.random.default_rng(seed).normal(size=(count, ambient_dim))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def count_of_degree(ambient_dim, degree):
    """Homogeneous polynomials of the degree, less those that are |z|^2 times another."""
    return int(
        sum(
            s * comb(n + ambient_dim - 1, n, exact=True) for s, n in [(1, degree), (-1, degree - 2)]
        )
    )


def zonal_sum(ambient_dim, degree, cosine):
    """The sum of phi(z) phi(z') over one degree, by the addition theorem."""
    if ambient_dim == 2:
        return eval_chebyt(degree, cosine) * (2 if degree else 1)
    alpha = ambient_dim / 2 - 1
    return (1 + degree / alpha) * eval_gegenbauer(degree, alpha, cosine)
