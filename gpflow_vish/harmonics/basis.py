"""The harmonics of one sphere, as a function of points."""

import numpy as np
import tensorflow as tf
from gpflow.base import TensorType

from gpflow_vish.checks import check_rows, is_unit
from gpflow_vish.harmonics.indices import check_indices, harmonic_indices, num_harmonics
from gpflow_vish.harmonics.recurrence import Recurrence


class SphericalHarmonics:
    """
    Real spherical harmonics, orthonormal under the uniform probability measure.

    :param ambient_dim: the number of coordinates: 2 for the circle, 3 for the globe.
    :param max_degree: the highest degree, inclusive.
    :param indices: the harmonics to evaluate [M, d]. By default all of them, ordered by degree.
        The `indices` attribute of a full basis lists the choices.
    """

    def __init__(
        self, ambient_dim: int, max_degree: int, *, indices: np.ndarray | None = None
    ) -> None:
        num_harmonics(ambient_dim, max_degree)  # Checks both arguments.
        if indices is None:
            indices = harmonic_indices(ambient_dim, range(max_degree + 1))
        self.ambient_dim, self.max_degree = ambient_dim, max_degree
        self.indices = check_indices(indices, ambient_dim)
        self.degrees = self.indices.sum(axis=1)
        if len(self) == 0 or self.degrees.max() > max_degree:
            raise ValueError(f"indices must name some harmonics of degree up to {max_degree}.")
        self._recurrence = Recurrence([self.indices])

    def __len__(self) -> int:
        return len(self.indices)

    @tf.autograph.experimental.do_not_convert
    def __call__(self, points: TensorType) -> tf.Tensor:
        """The values [M, batch..., N] at unit vectors [batch..., N, d], in their float type."""
        points = tf.convert_to_tensor(points, dtype_hint=tf.float64)
        if points.shape.rank == 0 or points.shape[-1] not in (None, self.ambient_dim):
            raise ValueError(f"points must have shape [N, {self.ambient_dim}], not {points.shape}.")
        # Factors of high-degree harmonics overflow float32 even where their product does not.
        z = tf.transpose(tf.reshape(tf.cast(points, tf.float64), [-1, self.ambient_dim]))  # [d, N]
        squared_length = tf.reduce_sum(z * z, axis=0)
        check_rows(is_unit(squared_length), "the point is not a unit vector.")
        values = self._recurrence(z * tf.math.rsqrt(squared_length), tf.ones_like(z[:1]))
        values = tf.cast(values, points.dtype if points.dtype.is_floating else tf.float64)
        return tf.reshape(values, tf.concat([[len(self)], tf.shape(points)[:-1]], 0))
