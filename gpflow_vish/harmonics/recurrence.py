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
from scipy.linalg.blas import dtbsv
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

        self._band = _Band(self._steps, lengths)

        # The table holds a row of ones, the T amplitudes, then the live lanes of each step.
        step_starts = 1 + len(dims) + np.cumsum([0, 0] + [len(a) for a, _ in self._steps])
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

    def _table(self, points: Array, amplitudes: Array) -> Array:
        z = take(points, self._coordinates)  # [lanes, N]
        rho_squared = take(self._partial_sums @ (points * points), self._coordinates)
        blocks = [concatenate([ones_like(amplitudes[:1]), amplitudes])]
        previous, current = None, take(blocks[0], self._initial)
        if (
            isinstance(z, np.ndarray)
            and z.dtype == float
            and 0 < z.shape[1] <= self._band.max_points
        ):
            return concatenate([blocks[0], self._band.solve(z, rho_squared, current)])
        for a, b in self._steps:
            live = len(a)
            following = z[:live] * current[:live] * a
            if previous is not None:
                following -= rho_squared[:live] * previous[:live] * b
            previous, current = current, following
            blocks.append(current)
        return concatenate(blocks)


class _Band:
    """
    The recurrence as one banded triangular system, with each lane's degrees side by side.

    For a few points, one BLAS call is far quicker than several NumPy calls for every degree.
    """

    def __init__(self, steps: Sequence[tuple[np.ndarray, np.ndarray]], lengths: np.ndarray) -> None:
        self._lanes = np.repeat(np.arange(len(lengths)), lengths + 1)
        self._starts = np.searchsorted(self._lanes, np.arange(len(lengths)))
        self.max_points = 300 * len(steps) // len(self._lanes)
        self._a, self._b = np.zeros((2, len(self._lanes)))
        places = [self._starts[:0]]
        for degree, (a, b) in enumerate(steps, 1):
            places.append(self._starts[: len(a)] + degree)
            self._a[places[-1] - 1] = a[:, 0]
            if degree > 1:
                self._b[places[-1] - 2] = b[:, 0]
        self._places = np.concatenate(places)  # Of the table's rows.

    def solve(self, z: np.ndarray, rho_squared: np.ndarray, initial: np.ndarray) -> np.ndarray:
        """The table's rows from degree 1 on, given arrays [lanes, N]."""
        values = np.zeros((z.shape[1], len(self._lanes)))
        values[:, self._starts] = initial.T
        band = np.empty((*values.shape, 3))  # The unit diagonal is never read.
        band[..., 1] = -self._a * z[self._lanes].T
        band[..., 2] = self._b * rho_squared[self._lanes].T
        solution = dtbsv(2, band.reshape(-1, 3).T, values.ravel(), lower=True, diag=True)
        return solution.reshape(values.shape).T[self._places]


def _share_prefixes(factors: np.ndarray) -> tuple[np.ndarray, list[tuple[np.ndarray, np.ndarray]]]:
    """
    Plan the products of `factors` [slots, M] so that each distinct prefix is computed once.

    Prefixes are far fewer than harmonics, so only the last stage makes a pass over [M, N].
    Returns the first factors, then for each stage the prefixes to extend and their next factors.
    """
    stages = []
    while len(factors) > 1:
        prefixes, position = np.unique(factors[:-1], axis=1, return_inverse=True)
        stages.append((position.ravel().astype(np.int32), factors[-1]))
        factors = prefixes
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
