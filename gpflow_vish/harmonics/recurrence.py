"""
Evaluation of any set of harmonics, on any number of spheres at once.

The polynomial of coordinate j is a Gegenbauer polynomial in z_j, made homogeneous with
rho_j^2 = z_1^2 + ... + z_j^2. Its parameter depends on j and on the *order*: the degree that the
earlier coordinates have used. Each (coordinate, order) pair is a *lane*. One three-term recurrence
advances all lanes together and fills a table, and a harmonic is a product of a few of its rows.
There is no division, root or angle, so values and gradients are finite at the poles.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import gammaln

from gpflow_vish.arrays import Array, concatenate, ones_like, take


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
        self._steps = []
        for step in range(1, lengths[0] + 1):
            live = lengths >= step
            self._steps.append(
                _coefficients(step, orders[live], position[live], dims[spheres][live])
            )

        # The table holds a row of ones, the T amplitudes, then the live lanes of each step.
        step_starts = 1 + len(dims) + np.cumsum([0, 0] + [len(a) for a, _ in self._steps])
        rows = np.where(degree == 0, 1 + sphere[coordinate], step_starts[degree] + lane)
        slot = np.arange(len(harmonic)) - np.searchsorted(harmonic, harmonic)
        factors = np.zeros((slot.max() + 1, harmonic[-1] + 1), np.int32)  # [slots, M]
        factors[slot, harmonic] = rows
        self._shared_products, self._factors = _share_products(factors, step_starts[-1])

    @property
    def num_harmonics(self) -> int:
        return self._factors.shape[1]

    def __call__(self, points: Array, amplitudes: Array) -> Array:
        """The harmonics [M, N] at unit `points` [C, N], times `amplitudes` [T, N], in float64."""
        table = self._table(points, amplitudes)
        for pairs in self._shared_products:
            table = concatenate([table, _multiply_rows(table, pairs)])
        return _multiply_rows(table, self._factors)

    def _table(self, points: Array, amplitudes: Array) -> Array:
        z = take(points, self._coordinates)  # [lanes, N]
        rho_squared = take(self._partial_sums @ (points * points), self._coordinates)
        blocks = [concatenate([ones_like(amplitudes[:1]), amplitudes])]
        previous, current = None, take(blocks[0], self._initial)
        for a, b in self._steps:
            live = len(a)
            following = z[:live] * current[:live] * a
            if previous is not None:
                following -= rho_squared[:live] * previous[:live] * b
            previous, current = current, following
            blocks.append(current)
        return concatenate(blocks)


def _multiply_rows(table: Array, factors: np.ndarray) -> Array:
    values = take(table, factors[0])
    for rows in factors[1:]:
        values *= take(table, rows)
    return values


def _share_products(factors: np.ndarray, table_size: int) -> tuple[list[np.ndarray], np.ndarray]:
    """
    Cut `factors` [slots, M] to two slots, by adding products of two rows to the table.

    Many harmonics share each product, so this saves passes over [M, N], in the gradient above all.
    Returns the pairs [2, K] that each round adds, and the factors that remain.
    """
    rounds = []
    while len(factors) > 2:
        is_long = factors[2] > 0  # Row 0 of the table is the ones that pad short harmonics.
        factors = np.pad(factors, [(0, len(factors) % 2), (0, 0)])
        left, right = factors[0::2].copy(), factors[1::2]
        merged = is_long & (right > 0)
        keys = left[merged].astype(np.int64) * table_size + right[merged]
        pairs, position = np.unique(keys, return_inverse=True)
        rounds.append(np.array(np.divmod(pairs, table_size), np.int32))
        left[merged] = table_size + position
        left[:2, ~is_long] = factors[:2, ~is_long]
        factors, table_size = left, table_size + len(pairs)
    return rounds, factors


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
    degree: int, order: np.ndarray, position: np.ndarray, ambient_dim: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """a and b [lanes, 1] in p_n = a z p_(n-1) - b rho^2 p_(n-2), for coordinates counted from 1."""
    alpha = order + position / 2 - 1

    def off_diagonal(n: int) -> np.ndarray:
        # The Jacobi matrix of the orthonormal Gegenbauer polynomials.
        if n <= 1:
            return np.sqrt(n / (2 * alpha + 2))
        return np.sqrt(n * (n + 2 * alpha - 1) / (4 * (n + alpha) * (n + alpha - 1)))

    def gain(n: int) -> np.ndarray:
        # These ratios telescope along a harmonic's factors into its normalising constant.
        def log_moment(m: np.ndarray) -> np.ndarray:
            return gammaln(position / 2 + m) - gammaln(ambient_dim / 2 + m)

        return np.exp((log_moment(order + max(n, 0)) - log_moment(order + degree)) / 2)

    a = gain(degree - 1) / off_diagonal(degree)
    b = gain(degree - 2) * off_diagonal(degree - 1) / off_diagonal(degree)
    return a[:, None], b[:, None]
