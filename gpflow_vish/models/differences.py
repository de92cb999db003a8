"""Rows less weighted sums of others. The right weights make correlated rows independent."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from gpflow_vish.blas import product
from gpflow_vish.data import ArrayRows, Batch
from gpflow_vish.data.rows import add_up
from gpflow_vish.feature_map import FeatureMap
from gpflow_vish.models import device
from gpflow_vish.models.prediction import Predictor, moments
from gpflow_vish.models.sums import Sums, accumulate, gram_in
from gpflow_vish.parallel import parallel_map

BLOCK = 1024
"""Rows that are differenced at a time. Their neighbours and features then stay in cache."""


class Differences(NamedTuple):
    """Row i stands for `factors[i] f(X[i]) - sum_j weights[i, j] f(others[neighbours[i, j]])`."""

    X: np.ndarray  # [n, D]
    factors: np.ndarray  # [n, 1]
    others: np.ndarray  # [N, D]
    neighbours: np.ndarray | None  # [n, k], or None for all the others in order.
    weights: np.ndarray  # [n, k]

    @classmethod
    def plain(cls, X: np.ndarray) -> Self:
        none = np.zeros((len(X), 0))
        return cls(X, np.ones((len(X), 1)), X[:0], none.astype(np.int32), none)

    def rows(self, rows: slice) -> Self:
        neighbours = None if self.neighbours is None else self.neighbours[rows]
        return type(self)(
            self.X[rows], self.factors[rows], self.others, neighbours, self.weights[rows]
        )

    def times(self, factors: np.ndarray) -> Self:
        return self._replace(factors=self.factors * factors, weights=self.weights * factors)

    def weighted_sum(self, values: np.ndarray) -> np.ndarray:
        """The part [n, P] that is subtracted, given values [N, P] at the others."""
        if self.neighbours is None:
            return self.weights @ values
        return np.einsum("nk,nkp->np", self.weights, values[self.neighbours])

    def features(self, feature_map: FeatureMap, scales: np.ndarray) -> np.ndarray:
        """The differenced features [M, n]."""
        features, _ = feature_map(self.X, scales, self.factors[:, 0])
        if self.neighbours is None:
            features -= product(feature_map(self.others, scales)[0], self.weights.T)
        elif self.neighbours.size:
            features -= feature_map.combined(self.others, scales, self.neighbours, self.weights)
        return features

    def total(self, weights: np.ndarray, feature_map: FeatureMap, scales: np.ndarray) -> np.ndarray:
        """`features` times `weights` [n], for which each neighbour is evaluated only once."""
        if self.neighbours is None:
            shares = weights @ self.weights
        else:
            terms = self.weights * weights[:, None]
            shares = np.bincount(np.maximum(self.neighbours, 0).ravel(), terms.ravel())
        used = np.flatnonzero(shares)
        X = np.vstack([self.X, self.others[used]])
        factors = np.append(weights * self.factors[:, 0], -shares[used])
        blocks = (slice(start, start + BLOCK) for start in range(0, len(X), BLOCK))
        return np.sum([feature_map(X[b], scales)[0] @ factors[b] for b in blocks], axis=0)

    def moments(self, predictor: Predictor, with_variance: bool = True) -> tuple[np.ndarray, ...]:
        """The mean and variance [n, P] of the differenced harmonic part."""
        features = self.features(predictor.feature_map, predictor.scales)
        return moments(features, None, *predictor.parameters(with_variance))


class Regression(NamedTuple):
    """Differences and their targets [n, P], scaled so that the noise is independent and unit."""

    differences: Differences
    Y: np.ndarray

    @classmethod
    def weighted(cls, batch: Batch) -> Self:
        root = np.sqrt(batch.weights)
        return cls(Differences.plain(batch.X).times(root), batch.Y * root)

    @property
    def num_rows(self) -> int:
        return len(self.Y)

    def rows(self, rows: slice) -> Self:
        return type(self)(self.differences.rows(rows), self.Y[rows])

    def sums(self, feature_map: FeatureMap, scales: np.ndarray, dtype: type = np.float64) -> Sums:
        """The sufficient statistics, with the features' products formed in this type."""
        X, factors, *_, weights = self.differences
        if not weights.size:  # The ordinary pass also knows the grid.
            rows = ArrayRows(X, self.Y / factors, factors**2)
            return accumulate(rows, feature_map, scales, dtype=dtype)
        gpu = device.gpu_for(self.num_rows, feature_map.num_features, dtype)
        summand = partial(_block_sums, feature_map, scales, partial(gram_in, dtype, gpu))
        return Sums(
            *add_up(parallel_map(summand, self._blocks(device.PRODUCT_BATCH if gpu else BLOCK)))
        )

    def less(self, predictor: Predictor, columns: slice) -> Self:
        """The same problem for what these columns of the predictor's mean leave."""

        def mean(block: Regression) -> np.ndarray:
            return block.differences.moments(predictor, with_variance=False)[0][:, columns]

        means = parallel_map(mean, self._blocks(BLOCK))
        return self._replace(Y=self.Y - np.concatenate(list(means)))

    def _blocks(self, size: int) -> list[Self]:
        return [self.rows(slice(start, start + size)) for start in range(0, self.num_rows, size)]


def _block_sums(
    feature_map: FeatureMap, scales: np.ndarray, gram: Callable, block: Regression
) -> Sums:
    features, Y = block.differences.features(feature_map, scales), block.Y
    no_amplitudes = np.zeros(len(feature_map.indices))  # What features miss is the remainder's.
    log_weights, count = 2 * np.log(block.differences.factors).sum(), np.float64(len(Y))
    squares = np.sum(Y * Y, axis=0)
    return Sums(gram(features), features @ Y, squares, no_amplitudes, log_weights, count)
