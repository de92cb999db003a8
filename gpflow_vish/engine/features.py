"""Harmonic features of rows, and of weighted sums of rows."""

from typing import NamedTuple

import numpy as np

from gpflow_vish.engine.compiler import compiled

_BLOCK = 64
"""Rows that advance together: enough to fill vector registers, and few enough to stay in cache."""


class Plan(NamedTuple):
    """
    The projection and the recurrence of a `FeatureMap`, as arrays. One compiled loop runs any plan.

    The loop fills a table: ones, then T amplitudes, then R polynomials, then Q partial products.
    """

    sources: np.ndarray  # The column [C] that each coordinate is read from, or -1 for a one.
    starts: np.ndarray  # Each sphere's first coordinate [T + 1].
    powers: np.ndarray  # Of each sphere's radius [T].
    polynomials: np.ndarray  # A coordinate and the table's rows of the two lower degrees [R, 3].
    coefficients: np.ndarray  # Of those two rows [R, 2].
    products: np.ndarray  # Pairs of the table's rows [Q, 2].
    harmonics: np.ndarray  # The same [M, 2].


@compiled
def add_features(
    plan: Plan,
    scales: np.ndarray,
    X: np.ndarray,
    members: np.ndarray,
    factors: np.ndarray,
    features: np.ndarray,
    amplitudes: np.ndarray,
) -> None:
    """
    Add `sum_j factors[i, j] * phi(X[members[i, j]])` to column i of `features` [M, N].

    `amplitudes` [T, N] gets the same sum of r^p.
    """
    T, first_product = len(plan.powers), 1 + len(plan.powers) + len(plan.polynomials)
    points, partial_norms = np.empty((len(scales), _BLOCK)), np.empty((len(scales), _BLOCK))
    table, radii = np.ones((first_product + len(plan.products), _BLOCK)), np.empty(_BLOCK)
    for start in range(0, len(members), _BLOCK):
        width = min(_BLOCK, len(members) - start)
        for member in range(members.shape[1]):
            for i in range(width):
                row = members[start + i, member]
                for c in range(len(scales)):
                    points[c, i] = X[row, plan.sources[c]] if plan.sources[c] >= 0 else 1.0
            for t in range(T):
                _project(points, partial_norms, radii, scales, plan.starts[t : t + 2], width)
                for i in range(width):
                    table[1 + t, i] = factors[start + i, member]
                for _ in range(plan.powers[t]):
                    for i in range(width):
                        table[1 + t, i] *= radii[i]
                for i in range(width):
                    amplitudes[t, start + i] += table[1 + t, i]
            for r in range(len(plan.polynomials)):
                c, a, b = plan.polynomials[r, 0], plan.coefficients[r, 0], plan.coefficients[r, 1]
                current, previous = plan.polynomials[r, 1], plan.polynomials[r, 2]
                for i in range(width):
                    table[1 + T + r, i] = (
                        a * points[c, i] * table[current, i]
                        - b * partial_norms[c, i] * table[previous, i]
                    )
            for q in range(len(plan.products)):
                left, right = plan.products[q, 0], plan.products[q, 1]
                for i in range(width):
                    table[first_product + q, i] = table[left, i] * table[right, i]
            for m in range(len(plan.harmonics)):
                left, right = plan.harmonics[m, 0], plan.harmonics[m, 1]
                total = features[m, start:]
                for i in range(width):
                    total[i] += table[left, i] * table[right, i]


@compiled
def _project(
    points: np.ndarray,
    partial_norms: np.ndarray,
    radii: np.ndarray,
    scales: np.ndarray,
    span: np.ndarray,
    width: int,
) -> None:
    """Move one sphere's coordinates onto it, and sum their squares up to each coordinate."""
    for i in range(width):
        radii[i] = 0.0
    for c in range(span[0], span[1]):
        scale = scales[c]
        for i in range(width):
            points[c, i] *= scale
            radii[i] += points[c, i] * points[c, i]
            partial_norms[c, i] = radii[i]
    for i in range(width):
        radii[i] = 1 / np.sqrt(radii[i])
    for c in range(span[0], span[1]):
        for i in range(width):
            points[c, i] *= radii[i]
            partial_norms[c, i] *= radii[i] * radii[i]
    for i in range(width):
        radii[i] = 1 / radii[i]
