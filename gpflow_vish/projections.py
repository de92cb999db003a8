"""How the columns of X become points on spheres."""

from collections.abc import Sequence
from typing import NamedTuple

import gpflow
import numpy as np
import tensorflow as tf
from gpflow.base import TensorData
from gpflow.utilities import positive

from gpflow_vish.arrays import Array, as_float64, concatenate, ones_like, take, total, transpose
from gpflow_vish.checks import check_integer, check_positive, check_rows, is_unit
from gpflow_vish.sphere.coordinates import unit_vectors

INPUT_KINDS = ("euclidean", "sphere", "latlon")


def check_input_kind(inputs: str) -> None:
    if inputs not in INPUT_KINDS:
        raise ValueError(f"inputs must be one of {INPUT_KINDS}, not {inputs!r}.")


class Projection(gpflow.Module):
    """
    The parameters that lift an input x to a vector v, whose direction is a point on a sphere.

    - "euclidean": v = (bias, weights * x).
    - "sphere": v = x, which has unit length.
    - "latlon": v = (the unit vector at latitude x[0] and longitude x[1], weights * x[2:]).

    With the bias first, each later entry of a harmonic's index is a degree in one input.
    """

    def __init__(
        self, input_dim: int, inputs: str, weights: TensorData = 1.0, bias: TensorData = 1.0
    ) -> None:
        super().__init__()
        check_input_kind(inputs)
        self.inputs = inputs
        self.input_dim = check_integer("input_dim", input_dim, 1 if inputs == "euclidean" else 2)
        self.ambient_dim = self.input_dim + (inputs != "sphere")
        num_weights = {"euclidean": input_dim, "sphere": 0, "latlon": input_dim - 2}[inputs]
        if np.shape(weights) not in ((), (num_weights,)):
            raise ValueError(f"weights must be a scalar or {num_weights} values, not {weights}.")
        check_positive("weights", weights)
        check_positive("bias", bias)
        self.weights = self.bias = None
        if num_weights:
            self.weights = _positive_parameter(np.full(num_weights, weights))
        if inputs == "euclidean":
            self.bias = _positive_parameter(np.reshape(bias, ()))

    def scales(self) -> tf.Tensor:
        """The factor [d] of each coordinate of v, in float64."""
        parts = [
            tf.reshape(as_float64(p), [-1]) for p in (self.bias, self.weights) if p is not None
        ]
        num_fixed = self.ambient_dim - sum(part.shape[0] for part in parts)
        return tf.concat([tf.ones(num_fixed, tf.float64), *parts], 0)


def _positive_parameter(values: np.ndarray) -> gpflow.Parameter:
    return gpflow.Parameter(values, transform=positive(), dtype=gpflow.default_float())


class Sphere(NamedTuple):
    """The columns of X that feed one sphere, and what kind of input they are."""

    columns: tuple[int, ...]
    inputs: str = "euclidean"


class Spheres:
    """The projection of X to T spheres at once, with C coordinates in all."""

    def __init__(self, spheres: Sequence[Sphere]) -> None:
        self._columns = np.unique(np.concatenate([sphere.columns for sphere in spheres]))
        # Coordinates are read from the used columns, a unit vector for each location, and a one.
        self._locations: list[np.ndarray] = []
        self._unit_vectors: list[np.ndarray] = []
        sources = []
        for columns, inputs in spheres:
            rows = np.searchsorted(self._columns, columns)
            if inputs == "euclidean":
                rows = np.append(-1, rows)
            elif inputs == "sphere":
                self._unit_vectors.append(rows)
            else:
                vector = len(self._columns) + 3 * len(self._locations) + np.arange(3)
                self._locations.append(rows[:2])
                rows = np.append(vector, rows[2:])
            sources.append(rows)
        self.sources = np.concatenate(sources)  # [C]
        self.starts = np.cumsum([0, *map(len, sources)])  # [T + 1]
        self._sphere = np.repeat(np.arange(len(sources)), np.diff(self.starts))  # [C]
        self._membership = np.eye(len(sources))[:, self._sphere]  # [T, C]

    def __call__(self, X: Array, scales: Array) -> tuple[Array, Array]:
        """Unit points [C, N] and radii [T, N] for float64 inputs [N, D] and `scales` [C]."""
        columns = self.read(X)
        columns = concatenate([ones_like(columns[:1]), columns])
        lifted = take(columns, self.sources + 1) * scales[:, None]
        radii = (self._membership @ (lifted * lifted)) ** 0.5
        return lifted * take(1 / radii, self._sphere), radii

    def read(self, X: Array) -> Array:
        """The checked values [S, N] that `sources` refers to. A source of -1 is a one."""
        columns = take(transpose(X), self._columns)
        check_rows(total(abs(columns), 0) < 1e150, "X contains NaN, infinity or a value near it.")
        for rows in self._unit_vectors:
            check_unit_vectors(take(columns, rows))
        vectors = [locate(take(columns, rows)) for rows in self._locations]
        return concatenate([columns, *vectors]) if vectors else columns

    def in_place(self) -> np.ndarray | None:
        """`sources` as columns of X itself, unless a location must be converted first."""
        return None if self._locations else np.append(self._columns, -1)[self.sources]


def check_unit_vectors(points: Array) -> None:
    """Refuse points [d, N] that are not on the unit sphere."""
    check_rows(
        is_unit(total(points * points, 0)),
        'X is not a unit vector, as inputs="sphere" requires.',
    )


def locate(latlon: Array) -> Array:
    """The unit vectors [3, N] at latitudes and longitudes [2, N], in degrees."""
    check_rows(
        abs(latlon[0]) <= 90,
        "the latitude is outside [-90, 90]. Are the columns swapped? Latitude comes first.",
    )
    return unit_vectors(latlon[0], latlon[1], axis=0)
