"""The kernels of infinitely wide neural networks."""

from typing import Any

import numpy as np
import tensorflow as tf

from gpflow_vish.checks import check_integer
from gpflow_vish.kernels.shapes import ShapedKernel


def arc_cosine_shape(cosine: tf.Tensor, order: int) -> tf.Tensor:
    """Cho and Saul's J_order(angle) / pi, with finite gradients at cosines of 1 and -1."""
    interior = abs(cosine) < 1
    safe = tf.where(interior, cosine, tf.zeros_like(cosine))
    at_ends = np.pi * tf.cast(cosine > 0, cosine.dtype)
    supplement = tf.where(interior, tf.acos(-safe), at_ends)  # pi - angle
    if order == 0:
        return supplement / np.pi
    sine = tf.where(interior, tf.sqrt((1 - safe) * (1 + safe)), tf.zeros_like(cosine))
    if order == 1:
        return (sine + supplement * cosine) / np.pi
    return (3 * sine * cosine + supplement * (1 + 2 * cosine**2)) / np.pi


class ArcCosine(ShapedKernel):
    """
    The kernel of one wide layer of step (order 0), ReLU (1) or squared ReLU (2) units.

    Without `max_degree` it equals `gpflow.kernels.ArcCosine` with `weight_variances=weights**2`
    and `bias_variance=bias**2`. As there, order 2 has three times `variance` on the sphere.
    Degrees above the order with the same parity as it have no variance, and get no features.

    :param order: 0, 1 or 2. It is also the default `radial_power`.
    """

    def __init__(
        self, input_dim: int, max_degree: int | None = None, *, order: int = 1, **kwargs: Any
    ) -> None:
        self.order = check_integer("order", order, 0, 2)
        super().__init__(input_dim, max_degree, **{"radial_power": order, **kwargs})

    def shape(self, cosine: tf.Tensor) -> tf.Tensor:
        return arc_cosine_shape(cosine, self.order)


class _DeepKernel(ShapedKernel):
    """:param depth: the number of hidden ReLU layers."""

    def __init__(
        self, input_dim: int, max_degree: int | None = None, *, depth: int = 2, **kwargs: Any
    ) -> None:
        super().__init__(input_dim, max_degree, **kwargs)
        self.depth = check_integer("depth", depth, 1)


class DeepArcCosine(_DeepKernel):
    """The prior of a deep ReLU network: the order-1 arc-cosine shape, applied `depth` times."""

    def shape(self, cosine: tf.Tensor) -> tf.Tensor:
        for _ in range(self.depth):
            cosine = arc_cosine_shape(cosine, 1)
        return cosine


class NeuralTangent(_DeepKernel):
    """
    The neural tangent kernel of a deep ReLU network, scaled to `variance` on the sphere.

    :param closed_form: whether to keep the degrees above `max_degree`. They hold so much variance
        that, on a weak signal, the bound would then prefer to call everything noise.
    """

    def __init__(
        self,
        input_dim: int,
        max_degree: int | None = None,
        *,
        closed_form: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(input_dim, max_degree, **kwargs)
        self.closed_form = closed_form

    @property
    def is_truncated(self) -> bool:
        return not self.closed_form

    def shape(self, cosine: tf.Tensor) -> tf.Tensor:
        tangent = cosine
        for _ in range(self.depth):
            slope = arc_cosine_shape(cosine, 0)
            cosine = arc_cosine_shape(cosine, 1)
            tangent = tangent * slope + cosine
        return tangent / (self.depth + 1)
