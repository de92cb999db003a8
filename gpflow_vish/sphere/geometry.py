"""Geometry of the unit sphere in any ambient dimension d.

Points and tangent vectors are `[..., d]`, and leading axes broadcast. Values and gradients are
finite at coincident and antipodal points: the input of each singular operation is masked, since
masking its output alone would still send NaN backwards.
"""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from gpflow_vish.sphere.validation import (
    TensorLike,
    as_float_tensors,
    check_same_length,
    check_unit_length,
    check_values,
)


def project(x: TensorLike) -> tf.Tensor:
    """
    The nearest point of the sphere to each vector.

    :param x: non-zero vectors `[..., d]`.
    :return: unit vectors `[..., d]`.
    """
    (x,) = as_float_tensors(x)
    check_same_length(x=x)
    # Dividing by the largest coordinate first keeps the squares from overflowing or vanishing.
    scale = tf.stop_gradient(tf.reduce_max(tf.abs(x), axis=-1, keepdims=True))
    values = tf.get_static_value(x)
    if values is not None:
        valid = np.isfinite(values).all(axis=-1) & values.any(axis=-1)
        check_values("x", valid, values, "only a finite, non-zero vector has a direction.")
    return _normalise(x / scale)


def to_tangent(x: TensorLike, v: TensorLike) -> tf.Tensor:
    """
    The part of `v` that is tangent to the sphere at `x`.

    :param x: unit vectors `[..., d]`.
    :param v: vectors `[..., d]` at `x`.
    :return: tangent vectors `[..., d]`.
    """
    x, v = _as_vectors(x=x, v=v)
    return _reject(_as_points("x", x), v)


def exp(x: TensorLike, v: TensorLike) -> tf.Tensor:
    """
    The point reached from `x` along the geodesic with velocity `to_tangent(x, v)`.

    :param x: unit vectors `[..., d]`.
    :param v: vectors `[..., d]` at `x`.
    :return: unit vectors `[..., d]`.
    """
    x, v = _as_vectors(x=x, v=v)
    x = _as_points("x", x)
    return _Arc(x, _reject(x, v)).end()


def log(x: TensorLike, y: TensorLike) -> tf.Tensor:
    """
    The shortest tangent vector at `x` that `exp` takes to `y`.

    Every direction leads to the antipode. There the result has length π and points towards the
    first coordinate axis along which `x` is smallest in magnitude.

    :param x: unit vectors `[..., d]`.
    :param y: other unit vectors, which broadcast with `x`.
    :return: tangent vectors `[..., d]`.
    """
    x, y = _as_vectors(x=x, y=y)
    return _log(_as_points("x", x), _as_points("y", y))


def distance(x: TensorLike, y: TensorLike, radius: TensorLike = 1.0) -> tf.Tensor:
    """
    The great-circle distance.

    :param x: unit vectors `[..., d]`.
    :param y: other unit vectors, which broadcast with `x`.
    :param radius: the sphere's radius.
    :return: distances `[...]`.
    """
    x, y = _as_vectors(x=x, y=y)
    x, y = _as_points("x", x), _as_points("y", y)
    (radius,) = as_float_tensors(radius)
    radii = tf.get_static_value(radius)
    if radii is not None:
        check_values("radius", np.isfinite(radii) & (radii > 0), radii, "it must be positive.")
    # Unlike arccos of the inner product, this keeps its precision near 0 and π.
    angle = 2 * tf.atan2(_norm(x - y), _norm(x + y))
    return tf.cast(radius, x.dtype) * angle[..., 0]


def geodesic(x: TensorLike, y: TensorLike, t: TensorLike) -> tf.Tensor:
    """
    The point a fraction of the way from `x` to `y`.

    :param x: unit vectors `[..., d]`.
    :param y: other unit vectors, which broadcast with `x`.
    :param t: fractions, which broadcast with the leading axes.
    :return: unit vectors `[..., d]`.
    """
    x, y = _as_vectors(x=x, y=y)
    x, y = _as_points("x", x), _as_points("y", y)
    (t,) = as_float_tensors(t)
    return _Arc(x, tf.cast(t, x.dtype)[..., None] * _log(x, y)).end()


def transport(x: TensorLike, y: TensorLike, v: TensorLike) -> tf.Tensor:
    """
    Carry `to_tangent(x, v)` in parallel from `x` to `y`, along the geodesic of `log(x, y)`.

    :param x: unit vectors `[..., d]`.
    :param y: other unit vectors, which broadcast with `x`.
    :param v: vectors `[..., d]` at `x`.
    :return: tangent vectors `[..., d]` at `y`.
    """
    x, y, v = _as_vectors(x=x, y=y, v=v)
    x, y = _as_points("x", x), _as_points("y", y)
    return _Arc(x, _log(x, y)).transport(_reject(x, v))


def random_uniform(
    shape: Sequence[int], seed: int | None = None, dtype: tf.DType = tf.float64
) -> tf.Tensor:
    """
    Uniformly random points of the sphere.

    :param shape: that of the result, `[..., d]`.
    :param seed: equal seeds give equal points.
    :param dtype: the float type.
    :return: unit vectors `[..., d]`.
    """
    if seed is None:
        return project(tf.random.normal(shape, dtype=dtype))
    return project(tf.random.stateless_normal(shape, seed=[seed, 0], dtype=dtype))


class _Arc:
    """The geodesic from a unit vector with a tangent velocity, for unit time."""

    def __init__(self, start: tf.Tensor, velocity: tf.Tensor) -> None:
        self._start = start
        self._velocity = velocity
        squared_angle = _dot(velocity, velocity)
        # Every coefficient follows from one sine and one cosine of half the angle.
        half_cos, half_sinc = _cos_and_sinc(squared_angle / 4)
        self._sinc = half_sinc * half_cos  # sin θ / θ
        self._versinc = half_sinc * half_sinc / 2  # (1 − cos θ) / θ²
        self._cos = 1 - self._versinc * squared_angle

    def end(self) -> tf.Tensor:
        return self._cos * self._start + self._sinc * self._velocity

    def transport(self, tangent: tf.Tensor) -> tf.Tensor:
        """Carry a tangent vector from the start to the end."""
        turn = self._versinc * self._velocity + self._sinc * self._start
        return tangent - _dot(self._velocity, tangent) * turn


def _dot(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """Inner products of rows, `[..., 1]`."""
    return tf.reduce_sum(a * b, axis=-1, keepdims=True)


def _normalise(x: tf.Tensor) -> tf.Tensor:
    return x / tf.sqrt(_dot(x, x))


def _reject(x: tf.Tensor, v: tf.Tensor) -> tf.Tensor:
    return v - _dot(x, v) * x


def _log(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    cos = _dot(x, y)
    # Subtracting the nearer of ±x first is exact where the projection alone would cancel.
    tangent = _reject(x, y - tf.sign(cos) * x)
    sin = _norm(tangent)
    aligned = sin < np.finfo(x.dtype.as_numpy_dtype).eps
    one = tf.ones_like(sin)
    safe_sin = tf.where(aligned, one, sin)
    stretch = tf.where(aligned, one, tf.atan2(safe_sin, cos) / safe_sin)
    return tf.where(aligned & (cos < 0), np.pi * _any_unit_tangent(x), stretch * tangent)


def _any_unit_tangent(x: tf.Tensor) -> tf.Tensor:
    axis = tf.one_hot(tf.argmin(tf.abs(x), axis=-1), tf.shape(x)[-1], dtype=x.dtype)
    return _normalise(_reject(x, axis))


def _norm(v: tf.Tensor) -> tf.Tensor:
    """Lengths of rows, `[..., 1]`, with a zero gradient at zero."""
    squared = _dot(v, v)
    zero = tf.equal(squared, 0)
    return tf.where(zero, tf.zeros_like(squared), tf.sqrt(squared + tf.cast(zero, v.dtype)))


def _cos_and_sinc(squared_angle: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """cos θ and sin θ / θ as smooth functions of θ²."""
    # Below this the next terms of both series are lost in rounding.
    small = squared_angle < np.sqrt(np.finfo(squared_angle.dtype.as_numpy_dtype).eps)
    angle = tf.sqrt(tf.where(small, tf.ones_like(squared_angle), squared_angle))
    return (
        tf.where(small, 1 - squared_angle / 2, tf.cos(angle)),
        tf.where(small, 1 - squared_angle / 6, tf.sin(angle) / angle),
    )


def _as_vectors(**values: TensorLike) -> list[tf.Tensor]:
    vectors = as_float_tensors(*values.values())
    check_same_length(**dict(zip(values, vectors, strict=True)))
    return vectors


def _as_points(name: str, x: tf.Tensor) -> tf.Tensor:
    values = tf.get_static_value(x)
    if values is not None:
        check_unit_length(name, values)
    return _normalise(x)
