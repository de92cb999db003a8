"""The remainder, a stationary GP, conditioned on near rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from scipy.spatial.distance import cdist

from gpflow_vish.arrays import Array
from gpflow_vish.blas import product, row_products
from gpflow_vish.engine import vecchia
from gpflow_vish.engine.compiler import plain
from gpflow_vish.engine.triangles import JITTER
from gpflow_vish.models.coefficients import inverse_factor
from gpflow_vish.models.correlations import ChainCorrelation, DenseCorrelation
from gpflow_vish.models.differences import Differences
from gpflow_vish.models.neighbourhoods import Neighbourhoods, scaled_columns

CHAIN_NOISE = 1e-9
"""A share of the variance that keeps new rows that nearly coincide from being singular."""


def dense_jitter(num_rows: int) -> float:
    """The share of the variance that outweighs rounding in one factorisation of all the rows."""
    return num_rows * JITTER / 30


class Remainder(NamedTuple):
    """A Matérn-1/2, a Matérn-3/2 and a squared exponential kernel, added up, on one metric."""

    rates: np.ndarray  # The inverse lengthscale [D] of each column, or 0 if it is ignored.
    shape: np.ndarray  # Three variances and two relative rates, as `engine.vecchia` takes them.

    @property
    def variance(self) -> float:
        return float(self.shape[:3].sum())

    def points(self, X: np.ndarray) -> np.ndarray:
        """The rows in coordinates in which the metric is Euclidean."""
        return scaled_columns(X, self.rates)

    def covariance(self, points: np.ndarray, others: np.ndarray) -> np.ndarray:
        values = cdist(points, others, "sqeuclidean")
        vecchia.covariances(self.shape, values.reshape(-1))
        return values

    def between(self, X: Array, others: np.ndarray) -> Array:
        """The covariance [n, N] of rows, which may be tensors, with other rows."""
        if isinstance(X, np.ndarray):
            return self.covariance(self.points(X), self.points(others))
        v0, v1, v2, r0, r2 = self.shape.tolist()
        d = tf.sqrt(tf.reduce_sum(tf.square((X[:, None] - others) * self.rates), 2) + 1e-36)
        return v0 * tf.exp(-r0 * d) + v1 * (1 + d) * tf.exp(-d) + v2 * tf.exp(-r2 * r2 / 2 * d * d)

    def times(self, factor: float) -> "Remainder":
        """The remainder with its variance multiplied by `factor`."""
        return self._replace(shape=self.shape * [factor, factor, factor, 1, 1])


class Conditional(NamedTuple):
    """Some rows given their neighbours, for all latent functions or for one."""

    differences: Differences  # The rows, less their kriging means.
    variance: np.ndarray  # What is left [n, 1] of the remainder's.
    scatter: np.ndarray  # Of the neighbours' values [n, P + 1], as `engine.vecchia.krige` has it.

    @classmethod
    def plain(cls, X: np.ndarray, num_values: int = 0) -> "Conditional":
        """Rows with no neighbours and no remainder."""
        return cls(Differences.plain(X), np.zeros((len(X), 1)), np.zeros((len(X), num_values + 1)))


@dataclass(frozen=True)
class Kriging:
    """
    Rows that observe a(x) h(x) with independent noise, for a remainder h and a local scale a.

    Methods return K conditionals: one for each column of `noise`.

    :param scales: a at each row [N, 1].
    :param noise: the noise variance [N, K] of each row: for all targets at once, or for each.
    """

    X: np.ndarray
    scales: np.ndarray
    noise: np.ndarray
    remainder: Remainder
    neighbourhoods: Neighbourhoods
    num_neighbors: int

    @property
    def is_exact(self) -> bool:
        """Whether every row is a neighbour, so that one factorisation serves all."""
        return self.num_neighbors >= len(self.X)

    def warm(self) -> "Kriging":
        """Fill the caches that every conditional needs."""
        _ = self._points, self._relative_noise, self.is_exact and self._inverse_factors
        return self

    def at(
        self, X: np.ndarray, scales: np.ndarray, values: np.ndarray | None = None
    ) -> list[Conditional]:
        """New rows. `values` [N, P] of the old ones, over their scales, give the scatter."""
        points = self.remainder.points(X)
        if not self.is_exact:
            neighbours = self.neighbourhoods.around(X, self.num_neighbors)
            return self._given(X, scales, points, neighbours, values)
        cross, prior = self.remainder.covariance(points, self._points), self.remainder.variance
        whitened = [(product(cross, root.T), root) for root in self._inverse_factors]
        results = [(product(w, root), abs(prior - np.sum(w * w, axis=1))) for w, root in whitened]
        return self._exact(X, scales, results, values)

    def exact_mean(self, X: np.ndarray, scales: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Of a h at new rows [n, P], if `is_exact`. Each row's weights would cost N times more."""
        roots, parts = self._inverse_factors, np.hsplit(values / self.scales, self.noise.shape[1])
        solved = [root.T @ (root @ part) for root, part in zip(roots, parts, strict=True)]
        cross = self.remainder.covariance(self.remainder.points(X), self._points)
        return scales * (cross @ np.hstack(solved))

    def left_out(self, rows: np.ndarray, values: np.ndarray | None = None) -> list[Conditional]:
        """Some of the model's own rows, each given the others."""
        if self.is_exact:
            precisions = [product(root.T[rows], root) for root in self._inverse_factors]
            return self._from_precisions(rows, precisions, values)
        return self._own(rows, self.neighbourhoods.others(rows, self.num_neighbors), values)

    def in_order(self, rows: np.ndarray) -> list[Conditional]:
        """Some of the model's own rows, each given earlier ones."""
        if self.is_exact:
            precisions = [root[rows] * root[rows, rows, None] for root in self._inverse_factors]
            return self._from_precisions(rows, precisions, None)
        return self._own(rows, self.neighbourhoods.earlier(rows, self.num_neighbors), None)

    def correlation(self, X: np.ndarray, latent: int) -> DenseCorrelation | ChainCorrelation:
        """How the kriging errors at new rows are correlated."""
        points, latent = self.remainder.points(X), latent % len(self._relative_noise)
        if self.is_exact:
            cross = self.remainder.covariance(points, self._points)
            whitened = product(cross, self._inverse_factors[latent].T)
            return DenseCorrelation(
                self.remainder.covariance(points, points) - row_products(whitened)
            )
        order, neighbours = self.neighbourhoods.chain(X, self.num_neighbors)
        noise = np.append(
            self._relative_noise[latent], np.full(len(X), CHAIN_NOISE * self.remainder.variance)
        )
        known = np.vstack([self._points, points[order]])
        (weights,), (variances,), _ = vecchia.krige(
            self.remainder.shape,
            known,
            noise[None],
            known[:, :0].copy(),
            known[len(self.X) :],
            neighbours,
        )
        return ChainCorrelation(order, neighbours - len(self.X), weights, variances)

    @cached_property
    def _points(self) -> np.ndarray:
        return self.remainder.points(self.X)

    @cached_property
    def _relative_noise(self) -> np.ndarray:
        return plain((self.noise / self.scales**2).T)

    @cached_property
    def _inverse_factors(self) -> list[np.ndarray]:
        covariance = self.remainder.covariance(self._points, self._points)
        jitter = dense_jitter(len(covariance)) * self.remainder.variance
        return [inverse_factor(covariance + np.diag(v + jitter)) for v in self._relative_noise]

    def _own(
        self, rows: np.ndarray, neighbours: np.ndarray, values: np.ndarray | None
    ) -> list[Conditional]:
        return self._given(self.X[rows], self.scales[rows], self._points[rows], neighbours, values)

    def _given(
        self,
        X: np.ndarray,
        scales: np.ndarray,
        points: np.ndarray,
        neighbours: np.ndarray,
        values: np.ndarray | None,
    ) -> list[Conditional]:
        values, conditionals = np.zeros((len(self.X), 0)) if values is None else values, []
        ratios = scales / self.scales[neighbours, 0]
        results = vecchia.krige(
            self.remainder.shape, self._points, self._relative_noise, values, points, neighbours
        )
        for weights, variances, scatter in zip(*results, strict=True):
            differences = Differences(X, np.ones_like(scales), self.X, neighbours, weights * ratios)
            conditionals.append(Conditional(differences, variances[:, None] * scales**2, scatter))
        return conditionals

    def _from_precisions(
        self, rows: np.ndarray, precisions: list[np.ndarray], values: np.ndarray | None
    ) -> list[Conditional]:
        """The conditionals that these rows [n, N] of a precision matrix describe."""
        results, own = [], (np.arange(len(rows)), rows)
        for precision, noise in zip(precisions, self._relative_noise, strict=True):
            weights = -precision / precision[own][:, None]
            weights[own] = 0
            results.append((weights, abs(1 / precision[own] - noise[rows])))
        return self._exact(self.X[rows], self.scales[rows], results, values)

    def _exact(
        self,
        X: np.ndarray,
        scales: np.ndarray,
        results: list[tuple[np.ndarray, np.ndarray]],
        values: np.ndarray | None,
    ) -> list[Conditional]:
        """From weights and variances for h to those for a h. No row is local, so none scatters."""
        ones, scatter = (
            np.ones_like(scales),
            np.zeros((len(X), 1 + np.size(values, 1) if values is not None else 1)),
        )
        return [
            Conditional(
                Differences(X, ones, self.X, None, weights * scales / self.scales.T),
                variances[:, None] * scales**2,
                scatter,
            )
            for weights, variances in results
        ]
