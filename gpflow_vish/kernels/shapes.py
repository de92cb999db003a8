"""Zonal kernels defined by a function of the cosine, with a spectrum by the Funk-Hecke formula."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from gpflow.base import TensorData

from gpflow_vish.arrays import as_float64
from gpflow_vish.harmonics.zonal import funk_hecke_rule
from gpflow_vish.kernels.zonal import ZonalKernel, positive_scalar

_TINY = 1e-300


class ShapedKernel(ZonalKernel):
    """
    A kernel with s(t) = variance * shape(t). Subclasses define `shape`.

    Without `max_degree` the kernel is that closed form, and its features stop at the default
    degree. With `max_degree` it is truncated there, and rescaled to keep its value at t = 1.
    """

    def __init__(self, input_dim: int, max_degree: int | None = None, **kwargs: Any) -> None:
        super().__init__(input_dim, max_degree, **kwargs)
        self._is_truncated = max_degree is not None

    @abstractmethod
    def shape(self, cosine: tf.Tensor) -> tf.Tensor:
        """
        The shape function.

        :param cosine: float64 cosines, of any shape.
        :return: its values, of the same shape.
        """

    @property
    def is_truncated(self) -> bool:
        return self._is_truncated

    def degrees(self, max_degree: int) -> np.ndarray:
        with tf.init_scope():
            eigenvalues, rounding = (x.numpy() for x in self._integrate(max_degree))
        if not np.all(eigenvalues >= -rounding):
            degree = np.argmin(eigenvalues >= -rounding)
            raise ValueError(
                f"In ambient dimension {self.ambient_dim} the shape function is not positive "
                f"definite: its eigenvalue at degree {degree} is {eigenvalues[degree]:.3g}."
            )
        return np.flatnonzero(eigenvalues > rounding)

    def sphere_variance(self) -> tf.Tensor:
        return as_float64(self.variance) * self.shape(tf.ones((), tf.float64))

    def on_sphere(self, cosine: tf.Tensor) -> tf.Tensor:
        if self.is_truncated:
            return super().on_sphere(cosine)
        return as_float64(self.variance) * self.shape(tf.clip_by_value(cosine, -1, 1))

    def _integrate(self, max_degree: int) -> tuple[tf.Tensor, tf.Tensor]:
        """The eigenvalues of the shape, and a bound on their rounding error."""
        cosines, weights = funk_hecke_rule(self.ambient_dim, max_degree)
        integrand = self.shape(tf.constant(cosines)) * weights
        return tf.reduce_sum(integrand, 1), 1e-12 * tf.reduce_sum(abs(integrand), 1)

    def _log_spectrum(self, max_degree: int) -> tf.Tensor:
        eigenvalues, rounding = self._integrate(max_degree)
        return tf.math.log(tf.where(eigenvalues > rounding, eigenvalues, as_float64(_TINY)))


class ShapeFunction(ShapedKernel):
    """
    A kernel with your own shape function.

    :param shape: a TensorFlow function from float64 cosines to covariances, which is positive
        definite on the sphere. If it is a `gpflow.Module`, its parameters train with the kernel's.
    """

    def __init__(
        self,
        input_dim: int,
        max_degree: int | None = None,
        *,
        shape: Callable[[tf.Tensor], tf.Tensor],
        **kwargs: Any,
    ) -> None:
        super().__init__(input_dim, max_degree, **kwargs)
        self.function = shape
        self.degrees(self.max_degree)  # Refuses a shape that is not positive definite.

    def shape(self, cosine: tf.Tensor) -> tf.Tensor:
        return self.function(cosine)


class ChordalMatern32(ShapedKernel):
    """
    The Euclidean Matérn-3/2 kernel of the straight-line distance between points on the sphere.

    Its closed form has every degree at the cost of one, which suits exact inference on few rows.

    :param lengthscales: one initial lengthscale, for a sphere of radius 1.
    """

    def __init__(
        self,
        input_dim: int,
        max_degree: int | None = None,
        *,
        lengthscales: TensorData = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(input_dim, max_degree, **kwargs)
        self.lengthscales = positive_scalar("lengthscales", lengthscales)

    def shape(self, cosine: tf.Tensor) -> tf.Tensor:
        return _matern32((1 - cosine) * (6 / as_float64(self.lengthscales) ** 2))


@tf.custom_gradient
def _matern32(squared_distance: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
    # The chain rule through the root is singular at zero distance, but the derivative is not.
    distance = tf.sqrt(squared_distance)
    decay = tf.exp(-distance)
    return (1 + distance) * decay, lambda upstream: -0.5 * upstream * decay
