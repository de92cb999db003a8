"""From raw inputs to the features r^p phi(z), for every term of a sum at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpflow_vish.arrays import Array, ones_like
from gpflow_vish.harmonics.recurrence import Recurrence
from gpflow_vish.projections import Sphere, Spheres


class Term(NamedTuple):
    """The harmonics [M_t, d] on one sphere, and the power of the radius that multiplies them."""

    sphere: Sphere
    indices: np.ndarray
    radial_power: int


class FeatureMap:
    """The fixed part of a set of features. It holds only NumPy arrays, so it can go anywhere."""

    def __init__(self, terms: Sequence[Term]) -> None:
        self._key = tuple(
            (t.sphere, t.indices.astype(int).tobytes(), t.radial_power) for t in terms
        )
        self._spheres = Spheres([term.sphere for term in terms])
        self.indices = [term.indices for term in terms]
        self._recurrence = Recurrence(self.indices)
        powers = np.array([[term.radial_power] for term in terms])  # [T, 1]
        # r^p is a product of p factors, which is far quicker than a general power.
        self._has_factor = [1.0 * (powers > count) for count in range(powers.max())]
        self.num_features = self._recurrence.num_harmonics
        self.recurrence_steps = max(int(term.indices.max(initial=0)) for term in terms)

    def __eq__(self, other: object) -> bool:
        """Equal maps share their traced programs, as when a cluster sends one for each pass."""
        return isinstance(other, FeatureMap) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __call__(self, X: Array, scales: Array, row_factors: Array = 1.0) -> tuple[Array, Array]:
        """
        The features [M, N] and each term's amplitude r^p [T, N], both times `row_factors` [N].

        :param X: float64 inputs [N, D].
        :param scales: the projections' weights and biases [C], of the same kind of array as X.
        """
        points, amplitudes = self.project(X, scales, row_factors)
        return self._recurrence(points, amplitudes), amplitudes

    def project(self, X: Array, scales: Array, row_factors: Array = 1.0) -> tuple[Array, Array]:
        """The points [C, N] on all the spheres, and the same amplitudes."""
        points, radii = self._spheres(X, scales)
        amplitudes = ones_like(radii) * row_factors
        for has_factor in self._has_factor:
            amplitudes *= radii * has_factor + (1 - has_factor)
        return points, amplitudes
