"""What `kriging.py` does, on tensors: differentiable, and for any stationary GPflow kernel."""

from collections.abc import Callable
from typing import NamedTuple

import gpflow
import numpy as np
import tensorflow as tf

from gpflow_vish.arrays import Array, as_float64, column_squares, concatenate, transpose
from gpflow_vish.engine.triangles import JITTER
from gpflow_vish.models.kriging import CHAIN_NOISE, dense_jitter
from gpflow_vish.models.neighbourhoods import Neighbourhoods
from gpflow_vish.models.paths import StationaryPaths
from gpflow_vish.projections import locate

Observe = Callable[[tf.Tensor], tuple[tf.Tensor, tf.Tensor]]
"""From row numbers [n] to those rows' values [n, V], and the variances [n] of their noise."""


class TensorConditional(NamedTuple):
    mean: tf.Tensor  # [n, V]
    variance: tf.Tensor  # [n], or [n, n]


class TensorKriging:
    """
    A stationary GP with kernel `remainder`, given noisy values at the rows X.

    :param is_located: whether the first two columns are a latitude and a longitude.
    :param rates: the inverse lengthscales that say which rows are near, if not the kernel's.
    """

    def __init__(
        self,
        X: np.ndarray,
        remainder: gpflow.kernels.Kernel,
        num_neighbors: int,
        is_located: bool,
        rates: np.ndarray | None,
    ) -> None:
        self._terms, self._count, self._is_located = _terms(remainder), num_neighbors, is_located
        self._points = self._located(X)
        self._is_exact = num_neighbors >= len(X)
        self.work_per_row = 0 if self._is_exact else num_neighbors + 1
        rates = _rates(self._terms, self._points.shape[1]) if rates is None else rates
        self.neighbourhoods = Neighbourhoods(self._points, rates)

    def in_order(self, rows: np.ndarray, observe: Observe) -> tuple[tf.Tensor, tf.Tensor]:
        """The errors [n, V] of these rows given earlier ones, and the errors' variances [n]."""
        if self._count == 0:
            return observe(tf.constant(rows))
        if self._is_exact:
            factor, whitened = self._whiten_all(observe)
            stddevs = tf.gather(tf.linalg.diag_part(factor), rows)
            return tf.gather(whitened, rows) * stddevs[:, None], stddevs**2
        neighbours = tf.constant(self.neighbourhoods.earlier(rows, self._count))
        values, noise = observe(tf.constant(rows))
        mean, variance = self._given(tf.constant(self._points[rows]), neighbours, observe)
        return values - mean, variance + noise

    def at(self, X: tf.Tensor, observe: Observe, full_cov: bool) -> TensorConditional:
        """The posterior at new rows."""
        points = self._located(X)
        if self._count == 0:
            zeros = tf.zeros_like(points[:, :1])
            variance = zeros * tf.transpose(zeros) if full_cov else zeros[:, 0]
            return TensorConditional(zeros * observe(tf.zeros(1, tf.int32))[0], variance)
        if self._is_exact:
            factor, whitened = self._whiten_all(observe)
            cross = tf.linalg.triangular_solve(factor, self._covariance(self._points, points))
            mean = tf.matmul(cross, whitened, transpose_a=True)
            if not full_cov:
                return TensorConditional(mean, self._variance() - column_squares(cross))
            explained = tf.matmul(cross, cross, transpose_a=True)
            return TensorConditional(mean, self._covariance(points, points) - explained)
        neighbours = tf.numpy_function(
            lambda points: self.neighbourhoods.around(points, self._count), [points], tf.int32
        )
        mean, variance = self._given(
            points, tf.ensure_shape(neighbours, [None, self._count]), observe
        )
        if not full_cov:
            return TensorConditional(mean, variance)
        stddevs = tf.sqrt(variance)
        return TensorConditional(
            mean, stddevs[:, None] * self._correlation(points, observe) * stddevs
        )

    def prior_paths(
        self, num_samples: int, num_waves: int, rng: np.random.Generator
    ) -> Callable[[tf.Tensor], tf.Tensor]:
        """A function from rows [n, D] to draws [n, S] of the GP at them, before any observation."""
        paths = StationaryPaths(self._terms, self._points.shape[1], num_samples, num_waves, rng)
        return lambda X: paths(self._located(X)) * float(self._count > 0)

    def _given(
        self, points: tf.Tensor, neighbours: tf.Tensor, observe: Observe
    ) -> TensorConditional:
        near, values, noise = self._observed(neighbours, observe)
        weights, variance = self._krige(points, near, noise, neighbours >= 0)
        return TensorConditional(tf.einsum("nk,nkv->nv", weights, values), variance)

    def _observed(self, neighbours: tf.Tensor, observe: Observe) -> list[tf.Tensor]:
        """The neighbours' points, values and noise. Each distinct row is evaluated once."""
        rows, places = tf.unique(tf.reshape(tf.maximum(neighbours, 0), [-1]))
        places = tf.reshape(places, tf.shape(neighbours))
        return [tf.gather(part, places) for part in (gather(self._points, rows), *observe(rows))]

    def _krige(
        self, points: tf.Tensor, near: tf.Tensor, noise: tf.Tensor, is_present: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Weights [n, k] and variances [n] at points [n, D], given near ones [n, k, D]."""
        mask = tf.cast(is_present, tf.float64)
        near -= points[:, None]  # Distances between small offsets lose no digits.
        covariance = self._covariance(near, near) * mask[:, None] * mask[..., None]
        diagonal = tf.linalg.diag(noise + JITTER * self._variance() + 1 - mask)
        factor = tf.linalg.cholesky(covariance + diagonal)
        cross = self._covariance(near, 0 * near[:, :1]) * mask[..., None]
        whitened = tf.linalg.triangular_solve(factor, cross)
        weights = tf.linalg.triangular_solve(factor, whitened, adjoint=True)[..., 0]
        variance = self._variance() * (1 + JITTER) - tf.reduce_sum(tf.square(whitened), [1, 2])
        return weights, tf.maximum(variance, JITTER * self._variance())

    def _correlation(self, points: tf.Tensor, observe: Observe) -> tf.Tensor:
        """Of the errors at new rows, each given old rows and earlier new ones."""
        N, k, n = len(self._points), self._count, tf.shape(points)[0]
        order, neighbours = tf.numpy_function(
            lambda points: self.neighbourhoods.chain(points, k), [points], [tf.int64, tf.int32]
        )
        order, neighbours = (
            tf.ensure_shape(order, [None]),
            tf.ensure_shape(neighbours, [None, 2 * k]),
        )
        points, earlier = tf.gather(points, order), tf.maximum(neighbours[:, k:] - N, 0)
        near, _, noise = self._observed(neighbours[:, :k], observe)
        near = tf.concat([near, tf.gather(points, earlier)], 1)
        noise = tf.concat([noise, CHAIN_NOISE * self._variance() + 0 * noise], 1)
        weights, variances = self._krige(points, near, noise, neighbours >= 0)
        places = tf.stack([tf.range(n)[:, None] + 0 * earlier, earlier], axis=-1)
        links = tf.eye(n, dtype=tf.float64) - tf.scatter_nd(places, weights[:, k:], [n, n])
        root = tf.linalg.triangular_solve(links, tf.linalg.diag(tf.sqrt(variances)))
        root = tf.gather(root / tf.norm(root, axis=1, keepdims=True), tf.argsort(order))
        return tf.matmul(root, root, transpose_b=True)

    def _whiten_all(self, observe: Observe) -> tuple[tf.Tensor, tf.Tensor]:
        values, noise = observe(tf.range(len(self._points)))
        jitter = dense_jitter(len(self._points)) * self._variance()
        covariance = self._covariance(self._points, self._points) + tf.linalg.diag(noise + jitter)
        factor = tf.linalg.cholesky(covariance)
        return factor, tf.linalg.triangular_solve(factor, values)

    def _covariance(self, points: Array, others: Array) -> tf.Tensor:
        """[..., n, m] for points [..., n, D] and [..., m, D], with the same leading axes."""
        total = 0
        for term in self._terms:
            a, b = (
                x / as_float64(term.lengthscales)
                for x in term.slice(as_float64(points), as_float64(others))
            )
            # GPflow expands the square, which rounding spoils for a rough kernel's near rows.
            columns = zip(tf.unstack(a, axis=-1), tf.unstack(b, axis=-1), strict=True)
            squared = sum(tf.square(x[..., :, None] - y[..., None, :]) for x, y in columns)
            total += as_float64(term.K_r2(tf.cast(squared, term.variance.dtype)))
        return total

    def _variance(self) -> tf.Tensor:
        return sum(as_float64(term.variance) for term in self._terms)

    def _located(self, X: Array) -> Array:
        if not self._is_located:
            return X
        return transpose(concatenate([locate(transpose(X[:, :2])), transpose(X[:, 2:])]))


def gather(array: np.ndarray, rows: tf.Tensor) -> tf.Tensor:
    """`array[rows]`, without a copy of the whole array in a tensor or a graph."""
    values = tf.numpy_function(lambda rows: array[rows], [rows], tf.float64, stateful=False)
    return tf.ensure_shape(values, [None, array.shape[1]])


def _terms(kernel: gpflow.kernels.Kernel) -> list[gpflow.kernels.IsotropicStationary]:
    if isinstance(kernel, gpflow.kernels.Sum):
        return [term for part in kernel.kernels for term in _terms(part)]
    if not isinstance(kernel, gpflow.kernels.IsotropicStationary):
        raise TypeError(
            "The remainder must be a stationary GPflow kernel such as gpflow.kernels.Matern32, "
            f"or a sum of them, not {type(kernel).__module__}.{type(kernel).__name__}."
        )
    return [kernel]


def _rates(terms: list[gpflow.kernels.IsotropicStationary], width: int) -> np.ndarray:
    """Each column's inverse lengthscale in the first term that reads it."""
    rates = np.zeros(width)
    for term in reversed(terms):
        columns, lengthscales = np.arange(width)[term.active_dims], term.lengthscales.numpy()
        if lengthscales.size not in (1, len(columns)):
            raise ValueError(
                f"The remainder has {lengthscales.size} lengthscales for {len(columns)} columns. A "
                "latitude and a longitude count as three."
            )
        rates[columns] = 1 / lengthscales
    return rates
