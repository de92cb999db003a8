"""Latitude and longitude, in degrees, to and from points of the 2-sphere."""

import numpy as np
import tensorflow as tf

from gpflow_vish.arrays import Array, library
from gpflow_vish.sphere.geometry import project
from gpflow_vish.sphere.validation import TensorLike, as_float_tensors, check_values

_RADIANS_PER_DEGREE = np.pi / 180


def from_latlon(latlon: TensorLike) -> tf.Tensor:
    """
    Points of the globe as unit vectors.

    Longitudes a whole turn apart give exactly the same point, as does a pole at any longitude.

    :param latlon: latitudes and longitudes `[..., 2]`, in degrees.
    :return: (cos lat cos lon, cos lat sin lon, sin lat) `[..., 3]`.
    """
    (latlon,) = as_float_tensors(latlon)
    _check_columns("latlon", latlon, 2)
    values = tf.get_static_value(latlon)
    if values is not None:
        check_values("latlon", np.isfinite(values).all(axis=-1), values, "it must be finite.")
        check_values(
            "latlon",
            np.abs(values[..., 0]) <= 90,
            values,
            "a latitude must lie between -90 and 90 degrees. Are the columns swapped? "
            "The order is latitude, longitude.",
        )
    return unit_vectors(latlon[..., 0], latlon[..., 1], axis=-1)


def unit_vectors(latitude: Array, longitude: Array, axis: int) -> Array:
    """`from_latlon` without its checks, on arrays or tensors. The coordinates go along `axis`."""
    cos_lat, sin_lat = _cos_and_sin_of_degrees(latitude)
    cos_lon, sin_lon = _cos_and_sin_of_degrees(longitude)
    return library(latitude).stack([cos_lat * cos_lon, cos_lat * sin_lon, sin_lat], axis)


def to_latlon(x: TensorLike) -> tf.Tensor:
    """
    The places on the globe that vectors point to.

    :param x: non-zero vectors `[..., 3]`.
    :return: latitudes and longitudes `[..., 2]`, in degrees. A pole has longitude 0.
    """
    (x,) = as_float_tensors(x)
    _check_columns("x", x, 3)
    greenwich, east, north = tf.unstack(project(x), num=3, axis=-1)
    at_pole = tf.equal(greenwich**2 + east**2, 0)
    greenwich = tf.where(at_pole, tf.ones_like(greenwich), greenwich)  # keeps gradients finite
    from_axis = tf.where(at_pole, tf.zeros_like(east), tf.sqrt(greenwich**2 + east**2))
    radians = tf.stack([tf.atan2(north, from_axis), tf.atan2(east, greenwich)], axis=-1)
    return radians / _RADIANS_PER_DEGREE


def _cos_and_sin_of_degrees(degrees: Array) -> tuple[Array, Array]:
    # Quarter turns come off in degrees, where that is exact; sin(π) in radians is not 0.
    quarters = library(degrees).round(degrees / 90)
    rest = (degrees - 90 * quarters) * _RADIANS_PER_DEGREE
    quarter_cos = abs(quarters % 4 - 2) - 1  # 1, 0, −1, 0
    quarter_sin = abs((quarters - 1) % 4 - 2) - 1  # 0, 1, 0, −1
    cos, sin = library(rest).cos(rest), library(rest).sin(rest)
    return quarter_cos * cos - quarter_sin * sin, quarter_sin * cos + quarter_cos * sin


def _check_columns(name: str, values: tf.Tensor, count: int) -> None:
    if values.shape.rank == 0 or not values.shape[-1:].is_compatible_with([count]):
        raise ValueError(f"{name} must have shape [..., {count}], but has shape {values.shape}.")
