"""From raw inputs to the features r^p phi(z), for every term of a sum at once."""

from collections.abc import Sequence
from copy import copy
from functools import lru_cache
from typing import NamedTuple, Protocol, Self

import numpy as np

from gpflow_vish.arrays import Array, ones_like, transpose
from gpflow_vish.engine.compiler import plain
from gpflow_vish.engine.features import Plan, combined_features
from gpflow_vish.harmonics.recurrence import Recurrence
from gpflow_vish.projections import Sphere, Spheres, check_inputs

_CACHED_SIZE = 3000
"""The most indices in a plan that is kept. Larger ones seldom recur, and would hold memory."""


class InputTransform(Protocol):
    """A fixed map of rows, on arrays and on tensors."""

    @property
    def input_width(self) -> int: ...

    @property
    def width(self) -> int: ...

    def __call__(self, X: Array) -> Array: ...


class Term(NamedTuple):
    """The harmonics [M_t, d] on one sphere, and the power of the radius that multiplies them."""

    sphere: Sphere
    indices: np.ndarray
    radial_power: int


@lru_cache(maxsize=256)
def _planned(packed: tuple[tuple[int, bytes], ...]) -> tuple[Recurrence, tuple[np.ndarray, ...]]:
    """From each term's width and indices. A search tries the same harmonics on many columns."""
    recurrence = Recurrence([np.frombuffer(data, int).reshape(-1, d) for d, data in packed])
    return recurrence, recurrence.flattened()


class FeatureMap:
    """The fixed part of a set of features. It holds only NumPy arrays, so it can go anywhere."""

    _transform: InputTransform | None = None

    def __init__(self, terms: Sequence[Term]) -> None:
        self.terms = list(terms)
        packed = tuple((t.indices.shape[1], t.indices.astype(int).tobytes()) for t in terms)
        self._key: tuple = (packed, *((t.sphere, t.radial_power) for t in terms))
        self._spheres = Spheres([term.sphere for term in terms])
        self.indices = [term.indices for term in terms]
        is_small = sum(indices.size for indices in self.indices) <= _CACHED_SIZE
        self._recurrence, operations = (_planned if is_small else _planned.__wrapped__)(packed)
        powers = np.array([[term.radial_power] for term in terms])  # [T, 1]
        # r^p is a product of p factors, which is far quicker than a general power.
        self._has_factor = [1.0 * (powers > count) for count in range(powers.max())]
        self.num_features = self._recurrence.num_harmonics
        starts = self._spheres.starts.astype(np.uint32)
        self._plan = Plan(self._spheres.sources, starts, powers[:, 0], *operations)

    def after(self, transform: InputTransform | None) -> Self:
        """The map that applies `transform` to X first."""
        if transform is None:
            return self
        composed = copy(self)
        composed._transform, composed._key = transform, (self._key, id(transform))
        return composed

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
        if isinstance(X, np.ndarray):
            members, factors = np.arange(len(X))[:, None], np.full(len(X), row_factors)[:, None]
            return self._compiled(self._plan, self._read(X), scales, members, factors)
        points, amplitudes = self.project(X, scales, row_factors)
        return self._recurrence(points, amplitudes), amplitudes

    def combined(
        self, X: np.ndarray, scales: np.ndarray, members: np.ndarray, factors: np.ndarray
    ) -> np.ndarray:
        """The features [M, n] of weighted sums of checked rows, given by two arrays [n, k]."""
        sources = self._spheres.in_place()
        if sources is None or self._transform:
            sources, X = self._spheres.sources, self._read(X[members.ravel()])
            members = np.arange(members.size).reshape(members.shape)
        return self._compiled(self._plan._replace(sources=sources), X, scales, members, factors)[0]

    def _transformed(self, X: Array) -> Array:
        if self._transform is None:
            return X
        check_inputs(transpose(X))  # The transform would take an infinity for a large value.
        return self._transform(X)

    def _read(self, X: np.ndarray) -> np.ndarray:
        return self._spheres.read(self._transformed(X)).T

    def _compiled(
        self, plan: Plan, X: np.ndarray, scales: Array, members: np.ndarray, factors: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        arrays = plain(scales), plain(X), plain(members, np.int32), plain(factors)
        return combined_features(plan, *arrays)

    def project(self, X: Array, scales: Array, row_factors: Array = 1.0) -> tuple[Array, Array]:
        """The points [C, N] on all the spheres, and the same amplitudes."""
        points, radii = self._spheres(self._transformed(X), scales)
        amplitudes = ones_like(radii) * row_factors
        for has_factor in self._has_factor:
            amplitudes *= radii * has_factor + (1 - has_factor)
        return points, amplitudes
