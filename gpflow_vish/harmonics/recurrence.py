"""
Evaluation of any set of harmonics, on any number of spheres at once.

The polynomial of coordinate j is a Gegenbauer polynomial in z_j, made homogeneous with
rho_j^2 = z_1^2 + ... + z_j^2. Its parameter depends on j and on the *order*: the degree that the
earlier coordinates have used. Each (coordinate, order) pair is a *lane*. One three-term recurrence
advances all lanes together and fills a table, and a harmonic is a product of a few of its rows.
There is no division, root or angle, so values and gradients are finite at the poles.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.special import gammaln

from gpflow_vish.arrays import Array, concatenate, distinct_rows, ones_like, take


class Recurrence:
    """
    The plan for evaluating the harmonics `indices`: one array [M_t, d_t] for each of T spheres.

    The spheres' coordinates are stacked, C = sum of d_t in all, as are the harmonics.
    """

    def __init__(self, indices: Sequence[np.ndarray]) -> None:
        dims = np.array([index.shape[1] for index in indices])
        sphere = np.repeat(np.arange(len(dims)), dims)  # [C]
        starts = np.cumsum(dims) - dims
        self._partial_sums = np.tril(sphere[:, None] == sphere).astype(float)  # [C, C]

        harmonic, coordinate, order, degree = _list_factors(indices, starts)
        lane, first_use, lengths = _assign_lanes(coordinate, order, degree)
        self._coordinates, orders = coordinate[first_use], order[first_use]
        spheres = sphere[self._coordinates]
        # Every harmonic has exactly one factor of order 0, so those lanes carry the amplitude.
        self._initial = np.where(orders == 0, 1 + spheres, 0)

        position = self._coordinates - starts[spheres] + 1
        steps, lanes = np.nonzero(lengths > np.arange(lengths[0])[:, None])  # [R]
        self._coefficients = _coefficients(
            steps + 1, orders[lanes], position[lanes], dims[spheres][lanes]
        )

        # The table holds a row of ones, the T amplitudes, then the live lanes of each step.
        step_starts = 1 + len(dims) + np.searchsorted(steps, np.arange(-1, lengths[0] + 1))
        self._step_starts, self._lanes, self._steps = step_starts, lanes, steps
        rows = np.where(degree == 0, 1 + sphere[coordinate], step_starts[degree] + lane)
        # Slots count back from each harmonic's last factor, and unused ones point at the ones.
        slot = np.arange(len(harmonic)) - np.searchsorted(harmonic, harmonic, side="right")
        self.num_harmonics = int(harmonic[-1]) + 1
        factors = np.zeros((-slot.min(), self.num_harmonics), np.int32)  # [slots, M]
        factors[slot, harmonic] = rows
        self._first_factors, self._stages = _share_prefixes(factors)

    def __call__(self, points: Array, amplitudes: Array) -> Array:
        """The harmonics [M, N] at unit `points` [C, N], times `amplitudes` [T, N], in float64."""
        table = self._table(points, amplitudes)
        values = take(table, self._first_factors)
        for prefixes, rows in self._stages:
            values = take(values, prefixes)
            values *= take(table, rows)
        return values

    def flattened(self) -> tuple[np.ndarray, ...]:
        """The same work as a list of operations on one table: the last four fields of a `Plan`."""

        def table_rows(degrees: np.ndarray) -> np.ndarray:
            later = self._step_starts[np.maximum(degrees, 0)] + self._lanes
            return np.where(degrees > 0, later, self._initial[self._lanes])

        lower_degrees = table_rows(self._steps), table_rows(self._steps - 1)
        polynomials = np.column_stack([self._coordinates[self._lanes], *lower_degrees])
        current, size = self._first_factors, self._step_starts[-1]
        pairs = [] if self._stages else [np.column_stack([current, 0 * current])]
        for prefixes, rows in self._stages:
            pairs.append(np.column_stack([current[prefixes], rows]))
            current, size = size + np.arange(len(rows)), size + len(rows)
        products, harmonics = np.split(np.vstack(pairs).astype(np.uint32), [-self.num_harmonics])
        return polynomials.astype(np.uint32), self._coefficients, products, harmonics

    def _table(self, points: Array, amplitudes: Array) -> Array:
        z = take(points, self._coordinates)  # [lanes, N]
        rho_squared = take(self._partial_sums @ (points * points), self._coordinates)
        blocks = [concatenate([ones_like(amplitudes[:1]), amplitudes])]
        previous, current = None, take(blocks[0], self._initial)
        for start, stop in pairwise(self._step_starts[1:] - self._step_starts[0]):
            (a, b), live = self._coefficients[start:stop].T[..., None], stop - start
            if live < z.shape[0]:  # Slices take most of the time of tracing.
                z, rho_squared, current = z[:live], rho_squared[:live], current[:live]
                previous = None if previous is None else previous[:live]
            following = z * current * a
            if previous is not None:
                following -= rho_squared * previous * b
            previous, current = current, following
            blocks.append(current)
        return concatenate(blocks)


def _share_prefixes(factors: np.ndarray) -> tuple[np.ndarray, list[tuple[np.ndarray, np.ndarray]]]:
    """
    Plan the products of `factors` [slots, M] so that each distinct prefix is computed once.

    Prefixes are far fewer than harmonics, so only the last stage makes a pass over [M, N].
    Returns the first factors, then for each stage the prefixes to extend and their next factors.
    """
    stages = []
    while len(factors) > 1:
        first, position = distinct_rows(factors[:-1].T)
        stages.append((position.astype(np.int32), factors[-1]))
        factors = factors[:-1, first]
    return factors[0], stages[::-1]


def _list_factors(indices: Sequence[np.ndarray], starts: np.ndarray) -> np.ndarray:
    """Harmonic, coordinate, order and degree [4, F] of each factor that is not a constant."""
    factors, first_harmonic = [], 0
    for index, start in zip(indices, starts, strict=True):
        used = index > 0
        used[:, 0] |= ~used.any(axis=1)  # The constant harmonic keeps one factor, of degree 0.
        row, column = np.nonzero(used)
        order = np.cumsum(index, axis=1) - index
        factors.append([first_harmonic + row, start + column, order[used], index[used]])
        first_harmonic += len(index)
    return np.concatenate(factors, axis=1)


def _assign_lanes(
    coordinate: np.ndarray, order: np.ndarray, degree: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each factor's lane, then each lane's first factor and highest degree, longest lane first."""
    keys = coordinate * (order.max() + 1) + order
    _, first_use, lane = np.unique(keys, return_index=True, return_inverse=True)
    lengths = np.zeros(len(first_use), int)
    np.maximum.at(lengths, lane, degree)
    ranking = np.argsort(-lengths, kind="stable")
    return np.argsort(ranking)[lane], first_use[ranking], lengths[ranking]


def _coefficients(
    degree: np.ndarray, order: np.ndarray, position: np.ndarray, ambient_dim: np.ndarray
) -> np.ndarray:
    """a and b [R, 2] in p_n = a z p_(n-1) - b rho^2 p_(n-2), for coordinates counted from 1."""
    alpha = order + position / 2 - 1

    def off_diagonal(n: np.ndarray) -> np.ndarray:
        # The Jacobi matrix of the orthonormal Gegenbauer polynomials.
        numerator = np.where(n > 1, n * (n + 2 * alpha - 1), n)
        return np.sqrt(
            numerator / np.where(n > 1, 4 * (n + alpha) * (n + alpha - 1), 2 * alpha + 2)
        )

    def gain(n: np.ndarray) -> np.ndarray:
        # These ratios telescope along a harmonic's factors into its normalising constant.
        def log_moment(m: np.ndarray) -> np.ndarray:
            return gammaln(position / 2 + m) - gammaln(ambient_dim / 2 + m)

        return np.exp((log_moment(order + np.maximum(n, 0)) - log_moment(order + degree)) / 2)

    a = gain(degree - 1) / off_diagonal(degree)
    b = gain(degree - 2) * off_diagonal(degree - 1) / off_diagonal(degree)
    return np.column_stack([a, b])
