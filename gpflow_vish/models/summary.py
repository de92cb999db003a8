"""The sums of a table, kept in step with the parameters that they depend on."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import gpflow
import numpy as np
import tensorflow as tf

from gpflow_vish.arrays import as_float64
from gpflow_vish.data import Batch, Rows
from gpflow_vish.kernels.expansion import Expansion
from gpflow_vish.models.noise import HarmonicNoise
from gpflow_vish.models.sums import Sums, accumulate

_STALE = (
    "The projection, mean function or noise profile has changed since the rows were summed, and "
    "the model no longer has those rows. Restore the parameters, or fit a new model."
)


class Reader:
    """How a model turns rows into sums: features, less the mean function, weighted by the noise."""

    def __init__(
        self,
        expansion: Expansion,
        width: int,
        mean_function: gpflow.functions.MeanFunction,
        noise: HarmonicNoise | None,
    ) -> None:
        self._expansion, self._width = expansion, width
        self._mean_function, self._noise = mean_function, noise
        learned = [term.projection for term in expansion.terms] + [mean_function]
        variables = {v.ref(): v for module in learned for v in module.variables}
        self.trainable = [v for v in variables.values() if v.trainable]
        self._variables = list(variables.values())
        if noise is not None:
            self._variables += [*noise.kernel.variables, *noise.coefficients.variables]

    def fingerprint(self) -> tf.Tensor:
        """The values of everything that the sums depend on, besides the rows."""
        values = [*self._variables, self._expansion.term_of, self._expansion.degrees]
        return tf.concat([tf.reshape(as_float64(value), [-1]) for value in values], 0)

    def read(self, rows: Rows, progress: bool) -> Sums:
        rows = self._weighted(rows)
        if not isinstance(self._mean_function, gpflow.functions.Zero):
            rows = rows.map(partial(_subtract, self._mean_function))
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
                Y = (batch.Y - _evaluate(self._mean_function, batch.X)) * root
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


def _evaluate(mean_function: gpflow.functions.MeanFunction, X: np.ndarray) -> tf.Tensor:
    return as_float64(mean_function(tf.constant(X, gpflow.default_float())))


def _subtract(mean_function: gpflow.functions.MeanFunction, batch: Batch) -> Batch:
    return batch._replace(Y=batch.Y - _evaluate(mean_function, batch.X).numpy())


class Summary(tf.Module):
    """Sums in variables, with the fingerprint of the reader that made them, and their rows."""

    def __init__(self, rows: Rows | None, shapes: Sums, reader: Reader, progress: bool) -> None:
        super().__init__()
        self.rows, self.progress = rows, progress
        self._sums = [tf.Variable(np.zeros(shape), trainable=False) for shape in shapes]
        self._fingerprint = tf.Variable(reader.fingerprint() * np.nan, trainable=False)

    def store(self, sums: Sums, reader: Reader) -> None:
        """Replace the sums. They count as out of date until the last of them is written."""
        self._fingerprint.assign(self._fingerprint * np.nan)
        for variable, value in zip(self._sums, sums, strict=True):
            variable.assign(value)
        self._fingerprint.assign(reader.fingerprint())

    @tf.autograph.experimental.do_not_convert
    def current(self, reader: Reader) -> Sums:
        """The sums, read again if the parameters have changed, and differentiable in them."""
        with tf.init_scope():
            self._refresh(reader)
        if self.rows is None or not reader.trainable:
            tf.debugging.Assert(self._is_fresh(reader), [_STALE])
            return Sums(*map(tf.convert_to_tensor, self._sums))
        if tf.executing_eagerly():
            return self._attach_gradient(self.rows, reader)
        refresh = partial(tf.numpy_function, lambda: self._refresh(reader), [], tf.bool)
        refreshed = tf.cond(self._is_fresh(reader), lambda: tf.constant(True), refresh)
        with tf.control_dependencies([refreshed]):
            return self._attach_gradient(self.rows, reader)

    def _is_fresh(self, reader: Reader) -> tf.Tensor:
        return tf.reduce_all(self._fingerprint == reader.fingerprint())

    def _refresh(self, reader: Reader) -> bool:
        if not self._is_fresh(reader):
            if self.rows is None:
                raise ValueError(_STALE)
            self.store(reader.read(self.rows, self.progress), reader)
        return True

    def _attach_gradient(self, rows: Rows, reader: Reader) -> Sums:
        values = [tf.convert_to_tensor(variable) for variable in self._sums]
        parameters = [tf.convert_to_tensor(variable) for variable in reader.trainable]

        def second_pass(*upstream: Any) -> list[np.ndarray]:
            return reader.backpropagate(rows, Sums(*map(np.asarray, upstream)))

        def gradient(*upstream: tf.Tensor) -> Sequence[tf.Tensor]:
            results = tf.py_function(second_pass, upstream, [p.dtype for p in parameters])
            return [tf.reshape(r, p.shape) for r, p in zip(results, parameters, strict=True)]

        @tf.custom_gradient
        def attach(*_: tf.Tensor) -> tuple[list[tf.Tensor], Callable]:
            return [tf.identity(value) for value in values], gradient

        return Sums(*attach(*parameters))
