"""Harmonic features of rows, and of weighted sums of rows."""

from typing import NamedTuple

import numpy as np

from gpflow_vish.engine.compiler import compiled
from gpflow_vish.engine.lanes import WIDTH, every, lanes, sqrt


class Plan(NamedTuple):
    """
    The projection and the recurrence of a `FeatureMap`, as arrays. One compiled loop runs any plan.

    The loop fills a table: ones, then T amplitudes, then R polynomials, then Q partial products.
    Positions in it are unsigned, so that the loop need not test them for wrapping round.
    """

    sources: np.ndarray  # The column [C] that each coordinate is read from, or -1 for a one.
    starts: np.ndarray  # Each sphere's first coordinate [T + 1].
    powers: np.ndarray  # Of each sphere's radius [T].
    polynomials: np.ndarray  # A coordinate and the table's rows of the two lower degrees [R, 3].
    coefficients: np.ndarray  # Of those two rows [R, 2].
    products: np.ndarray  # Pairs of the table's rows [Q, 2].
    harmonics: np.ndarray  # The same [M, 2].


def combined_features(
    plan: Plan, scales: np.ndarray, X: np.ndarray, members: np.ndarray, factors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """
    Column i of the features [M, n] is `sum_j factors[i, j] * phi(X[members[i, j]])`.

    :return: also the same sum of each sphere's r^p [T, n].
    """
    (n, k), M = members.shape, len(plan.harmonics)
    if n < WIDTH / 2 < k:  # So few rows would leave most lanes idle, which their members can fill.
        parts = combined_features(plan, scales, X, members.reshape(-1, 1), factors.reshape(-1, 1))
        features, amplitudes = (part.reshape(len(part), n, k).sum(axis=2) for part in parts)
        return features, amplitudes
    # An odd number of blocks keeps a column's entries from competing for one place in the cache.
    results = np.empty((M + len(plan.powers), -(-n // WIDTH) | 1, WIDTH))
    _fill(plan, scales, X, members, factors, results)
    results = results.reshape(len(results), -1)[:, :n]
    return results[:M], results[M:]


@compiled
def _fill(
    plan: Plan,
    scales: np.ndarray,
    X: np.ndarray,
    members: np.ndarray,
    factors: np.ndarray,
    results: np.ndarray,
) -> None:
    sources, starts, powers, polynomials, coefficients, products, harmonics = plan
    (n, k), C, T, M = members.shape, len(scales), len(powers), len(harmonics)
    first_product = 1 + T + len(polynomials)
    gathered = np.empty((C + 1, WIDTH))  # The coordinates, and last the factor.
    points, partial_norms = lanes(gathered), lanes(np.empty((C, WIDTH)))
    table = lanes(np.empty((first_product + len(products), WIDTH)))
    totals, blocks = lanes(np.empty((M + T, WIDTH))), lanes(results)
    table[0] = every(1.0)
    for start in range(0, n, WIDTH):
        for member in range(k):
            for lane in range(WIDTH):
                i = min(start + lane, n - 1)
                row, gathered[C, lane] = members[i, member], factors[i, member]
                for c in range(C):
                    gathered[c, lane] = X[row, sources[c]] if sources[c] >= 0 else 1.0
            for t in range(T):
                # Onto the sphere, with the sum of the squares up to each coordinate.
                squares = every(0.0)
                for c in range(starts[t], starts[t + 1]):
                    points[c] *= scales[c]
                    partial_norms[c] = squares = squares + points[c] * points[c]
                radius, amplitude = sqrt(squares), points[C]
                inverse = 1 / radius
                for c in range(starts[t], starts[t + 1]):
                    points[c] *= inverse
                    partial_norms[c] *= inverse * inverse
                for _ in range(powers[t]):
                    amplitude *= radius
                table[1 + t] = amplitude
                totals[M + t] = totals[M + t] + table[1 + t] if member else table[1 + t]
                blocks[M + t, start // WIDTH] = totals[M + t]
            for r in range(len(polynomials)):
                c, current, previous = polynomials[r, 0], polynomials[r, 1], polynomials[r, 2]
                table[1 + T + r] = (
                    coefficients[r, 0] * points[c] * table[current]
                    - coefficients[r, 1] * partial_norms[c] * table[previous]
                )
            for q in range(len(products)):
                table[first_product + q] = table[products[q, 0]] * table[products[q, 1]]
            for m in range(M):
                value = table[harmonics[m, 0]] * table[harmonics[m, 1]]
                if member > 0:
                    value += totals[m]
                if member < k - 1:
                    totals[m] = value
                else:
                    blocks[m, start // WIDTH] = value
