"""From rows to sums under a model's present parameters, and gradients back again."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from zlib import crc32

import gpflow
import numpy as np
import tensorflow as tf

from gpflow_vish.arrays import Array, as_float64
from gpflow_vish.data import Batch, Rows
from gpflow_vish.feature_map import FeatureMap
from gpflow_vish.kernels.expansion import Expansion
from gpflow_vish.models.device import TRACING
from gpflow_vish.models.noise import HarmonicNoise
from gpflow_vish.models.sums import Sums, accumulate


@dataclass(frozen=True)
class Mean:
    """A mean function in float64. It knows its own float type, which another process would not."""

    function: gpflow.functions.MeanFunction
    dtype: type

    def __call__(self, X: np.ndarray) -> tf.Tensor:
        return as_float64(self.function(tf.constant(X, self.dtype)))

    def subtract(self, batch: Batch) -> Batch:
        return batch._replace(Y=batch.Y - self(batch.X).numpy())


class Reader:
    """How a model turns rows into sums: features, less the mean function, weighted by the noise."""

    def __init__(
        self,
        expansion: Expansion,
        width: int,
        mean: Mean,
        noise: HarmonicNoise | None,
    ) -> None:
        self._expansion, self._width = expansion, width
        self._mean, self._noise = mean, noise
        learned = [term.projection for term in expansion.terms] + [mean.function]
        variables = {v.ref(): v for module in learned for v in module.variables}
        self.trainable = [v for v in variables.values() if v.trainable]
        self._variables = list(variables.values())
        if noise is not None:
            self._variables += noise.profile_variables

    def fingerprint(self) -> tf.Tensor:
        """The values of everything that the sums depend on, besides the rows."""
        kind = crc32(type(self._mean.function).__name__.encode())  # Some have no parameters.
        values = [*self._variables, self._expansion.term_of, self._expansion.degrees, kind]
        return tf.concat([tf.reshape(as_float64(value), [-1]) for value in values], 0)

    def read(self, rows: Rows, progress: bool) -> Sums:
        rows = self._weighted(rows)
        if not isinstance(self._mean.function, gpflow.functions.Zero):
            rows = rows.map(self._mean.subtract)
        feature_map = self._expansion.feature_map(self._width)
        return accumulate(rows, feature_map, self._expansion.scales().numpy(), progress)

    def backpropagate(self, rows: Rows, upstream: Sums) -> list[np.ndarray]:
        """Carry gradients for the sums back to `trainable`, in a second pass."""
        feature_map = self._expansion.feature_map(self._width)
        with tf.GradientTape() as tape:
            scales = self._expansion.scales()
        seeds = [tf.constant(seed) for seed in (upstream.gram + upstream.gram.T, *upstream[1:4])]
        summand = partial(self._batch_gradients, feature_map, scales, seeds)
        size = max(2**21 // feature_map.num_features, 1024)
        by_scale, *through_mean = self._weighted(rows).sum(summand, size)
        through_scales = self._gradients(tape, scales, by_scale)
        return [first + second for first, second in zip(through_scales, through_mean, strict=True)]

    def _batch_gradients(
        self, feature_map: FeatureMap, scales: tf.Tensor, seeds: list[tf.Tensor], batch: Batch
    ) -> list[np.ndarray]:
        """The gradient in the scales, then what reaches `trainable` through the mean function."""
        root = np.sqrt(batch.weights)
        with tf.GradientTape() as tape:
            Y = (batch.Y - self._mean(batch.X)) * root
        with TRACING:
            pullback = _pullback(feature_map)
        X, root = tf.constant(batch.X), tf.constant(root[:, 0])
        by_scale, by_target = pullback(scales, X, root, Y, *seeds)
        return [np.array(by_scale), *self._gradients(tape, Y, by_target)]

    def _gradients(self, tape: tf.GradientTape, value: tf.Tensor, seed: Array) -> list[np.ndarray]:
        seed = tf.convert_to_tensor(seed)
        results = tape.gradient(value, self.trainable, seed, unconnected_gradients="zero")
        return [np.array(tf.convert_to_tensor(result)) for result in results]

    def _weighted(self, rows: Rows) -> Rows:
        return rows if self._noise is None else rows.map(self._noise.profile(self._width).reweight)


@lru_cache(maxsize=16)
def _pullback(feature_map: FeatureMap) -> Callable:
    """The gradients of `weighted_products`, traced: the recurrence has many small operations."""

    def gradients(
        scales: tf.Tensor, X: tf.Tensor, root: tf.Tensor, Y: tf.Tensor, *upstream: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        by_gram, by_cross, by_squares, by_amplitudes = upstream
        features, amplitudes = feature_map(X, scales, root)
        # The products are differentiated by hand, which spares computing them again.
        seeds = [
            by_gram @ features + tf.matmul(by_cross, Y, transpose_b=True),
            2 * by_amplitudes[:, None] * amplitudes,
        ]
        (by_scale,) = tf.gradients(
            [features, amplitudes], [scales], seeds, unconnected_gradients="zero"
        )
        return by_scale, tf.matmul(features, by_cross, transpose_a=True) + 2 * by_squares * Y

    specs = [tf.TensorSpec([None] * rank, tf.float64) for rank in (1, 2, 1, 2, 2, 2, 1, 1)]
    return tf.function(gradients, autograph=False).get_concrete_function(*specs)
