"""How the columns of X become points on spheres."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import gpflow
import numpy as np
import tensorflow as tf
from gpflow.base import TensorData
from gpflow.utilities import positive

from gpflow_vish.arrays import (
    Array,
    as_float64,
    concatenate,
    library,
    ones_like,
    take,
    total,
    transpose,
)
from gpflow_vish.checks import check_finite, check_integer, check_positive, check_rows, is_unit
from gpflow_vish.sphere.coordinates import unit_vectors

INPUT_KINDS = ("euclidean", "sphere", "latlon")


def check_input_kind(inputs: str, kinds: Sequence[str] = INPUT_KINDS) -> None:
    if inputs not in kinds:
        raise ValueError(f"inputs must be one of {kinds}, not {inputs!r}.")


class Projection(gpflow.Module):
    """
    The parameters that lift an input x to a vector v, whose direction is a point on a sphere.

    - "euclidean": v = (bias, weights * (x - centre)).
    - "sphere": v = x, which has unit length.
    - "latlon": v = (the unit vector at latitude x[0], longitude x[1], weights * (x[2:] - centre)).
    - "periodic": v = (the point at x[0] / period turns round a circle, weights * (x[1:] - centre)).

    With the bias first, each later entry of a harmonic's index is a degree in one input.
    """

    def __init__(
        self,
        input_dim: int,
        inputs: str,
        weights: TensorData = 1.0,
        bias: TensorData = 1.0,
        centre: TensorData = 0.0,
        period: float | None = None,
    ) -> None:
        super().__init__()
        check_input_kind(inputs, (*INPUT_KINDS, "periodic"))
        if (inputs == "periodic") != (period is not None):
            raise ValueError('inputs="periodic" needs a period, and no other inputs take one.')
        special = {"euclidean": 0, "periodic": 1, "latlon": 2, "sphere": 2}[inputs]
        self.inputs, self.period = inputs, period
        self.input_dim = check_integer("input_dim", input_dim, max(special, 1))
        self.ambient_dim = self.input_dim + (inputs != "sphere")
        num_weights = (input_dim - special) * (inputs != "sphere")
        for name, values in {"weights": weights, "centre": centre}.items():
            if np.shape(values) not in ((), (num_weights,)):
                raise ValueError(f"{name} must be a scalar or {num_weights} values, not {values}.")
        self.centre = np.full(num_weights, centre, float)
        check_finite("centre", self.centre)
        check_positive("period", 1 if period is None else period)
        check_positive("weights", weights)
        check_positive("bias", bias)
        self.weights = self.bias = None
        if num_weights:
            self.weights = _positive_parameter(np.full(num_weights, weights))
        if inputs == "euclidean":
            self.bias = _positive_parameter(np.reshape(bias, ()))

    def sphere(self, columns: Sequence[int]) -> "Sphere":
        """The fixed part of the projection, for these columns of X."""
        centre = tuple(self.centre.tolist()) if self.centre.any() else ()
        return Sphere(tuple(columns), self.inputs, centre, self.period)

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
    centre: tuple[float, ...] = ()  # Of the ordinary columns, unless it is zero.
    period: float | None = None


class Spheres:
    """The projection of X to T spheres at once, with C coordinates in all."""

    def __init__(self, spheres: Sequence[Sphere]) -> None:
        self._columns = np.unique(np.concatenate([sphere.columns for sphere in spheres]))
        # Coordinates are read from the used columns, from what is derived from them, and a one.
        self._derived: list[tuple[Callable[[Array], Array], np.ndarray]] = []
        self._unit_vectors: list[np.ndarray] = []
        sources, count = [], len(self._columns)

        def derive(function: Callable[[Array], Array], rows: np.ndarray, size: int) -> np.ndarray:
            nonlocal count
            self._derived.append((function, rows))
            count += size
            return np.arange(count - size, count)

        for columns, inputs, centre, period in spheres:
            rows, first = np.searchsorted(self._columns, columns), np.array([-1])
            if inputs == "sphere":
                self._unit_vectors.append(rows)
                first = first[:0]
            elif inputs == "latlon":
                first, rows = derive(locate, rows[:2], 3), rows[2:]
            elif period:
                first, rows = derive(partial(on_circle, period=period), rows[:1], 2), rows[1:]
            if centre:
                rows = derive(partial(_centred, np.array(centre)), rows, len(rows))
            sources.append(np.append(first, rows))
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
        check_inputs(columns)
        for rows in self._unit_vectors:
            check_unit_vectors(take(columns, rows))
        derived = [function(take(columns, rows)) for function, rows in self._derived]
        return concatenate([columns, *derived]) if derived else columns

    def in_place(self) -> np.ndarray | None:
        """`sources` as columns of X itself, unless some must be converted first."""
        return None if self._derived else np.append(self._columns, -1)[self.sources]


def check_inputs(columns: Array) -> None:
    """Refuse inputs [D, N] whose squares are not finite."""
    check_rows(total(abs(columns), 0) < 1e150, "X contains NaN, infinity or a value near it.")


def check_unit_vectors(points: Array) -> None:
    """Refuse points [d, N] that are not on the unit sphere."""
    check_rows(
        is_unit(total(points * points, 0)),
        'X is not a unit vector, as inputs="sphere" requires.',
    )


def on_circle(values: Array, period: float) -> Array:
    """The unit vectors [2, N] for values [1, N] that come round again after `period`."""
    angles, xp = values % period * (2 * np.pi / period), library(values)
    return concatenate([xp.cos(angles), xp.sin(angles)])


def _centred(centre: np.ndarray, columns: Array) -> Array:
    return columns - centre[:, None]


def locate(latlon: Array) -> Array:
    """The unit vectors [3, N] at latitudes and longitudes [2, N], in degrees."""
    check_rows(
        abs(latlon[0]) <= 90,
        "the latitude is outside [-90, 90]. Are the columns swapped? Latitude comes first.",
    )
    return unit_vectors(latlon[0], latlon[1], axis=0)
