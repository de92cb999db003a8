"""From rows to sums under a model's present parameters, and gradients back again."""

from dataclasses import dataclass
from zlib import crc32

import gpflow
import numpy as np
import tensorflow as tf

from gpflow_vish.arrays import as_float64
from gpflow_vish.data import Batch, Rows
from gpflow_vish.kernels.expansion import Expansion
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
        symmetric = upstream.gram + upstream.gram.T

        def gradients(batch: Batch) -> list[np.ndarray]:
            root = np.sqrt(batch.weights)
            with tf.GradientTape(watch_accessed_variables=False) as tape:
                tape.watch(self.trainable)
                scales = self._expansion.scales()
                features, amplitudes = feature_map(tf.constant(batch.X), scales, root[:, 0])
                Y = (batch.Y - self._mean(batch.X)) * root
            # The products are differentiated by hand, which spares computing them again.
            phi, y = np.asarray(features), np.asarray(Y)
            seeds = [
                symmetric @ phi + upstream.cross @ y.T,
                2 * upstream.amplitudes[:, None] * np.asarray(amplitudes),
                phi.T @ upstream.cross + 2 * upstream.squares * y,
            ]
            results = tape.gradient(
                [features, amplitudes, Y],
                self.trainable,
                output_gradients=[tf.constant(seed) for seed in seeds],
                unconnected_gradients="zero",
            )
            return [np.array(tf.convert_to_tensor(result)) for result in results]

        return self._weighted(rows).sum(gradients, max(2**21 // feature_map.num_features, 1024))

    def _weighted(self, rows: Rows) -> Rows:
        return rows if self._noise is None else rows.map(self._noise.profile(self._width).reweight)
