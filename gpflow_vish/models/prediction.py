"""Means and variances at any number of points, in bounded memory and with nothing to compile."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from gpflow.base import TensorType

from gpflow_vish.arrays import Array, concatenate, total, transpose
from gpflow_vish.checks import RowError
from gpflow_vish.feature_map import FeatureMap
from gpflow_vish.kernels.expansion import Expansion
from gpflow_vish.models.sums import cpu_batch_size
from gpflow_vish.parallel import parallel_map


@dataclass(frozen=True)
class Predictor:
    """A snapshot, in NumPy arrays, of a Gaussian over the coefficients of the features."""

    feature_map: FeatureMap
    scales: np.ndarray  # [C]
    mean: np.ndarray  # [M, P]
    root: np.ndarray | None = None  # Upper triangular R [1 or P, M, M]; the covariance is R^T R.
    prior: tuple[np.ndarray, np.ndarray] | None = None  # Variances of terms [T] and features [M].

    @classmethod
    def of(
        cls, expansion: Expansion, width: int, q_mu: TensorType, q_sqrt: TensorType | None = None
    ) -> Self:
        """The predictor for q(u), with q_sqrt [1 or P, M, M], at inputs `width` columns wide."""
        stddevs, variances = expansion.stddevs().numpy(), expansion.sphere_variances()
        return cls(
            expansion.feature_map(width),
            expansion.scales().numpy(),
            stddevs[:, None] * np.asarray(q_mu),
            None if q_sqrt is None else np.tril(q_sqrt).transpose(0, 2, 1) * stddevs,
            None if variances is None else (variances.numpy(), stddevs**2),
        )

    def __call__(self, X: np.ndarray, with_variance: bool = True) -> tuple[np.ndarray, ...]:
        """The mean [N, P] of f at X [N, D] and, if asked for, its variance [N, P]."""
        size = cpu_batch_size(self.feature_map.num_features)

        def predict(start: int) -> tuple[np.ndarray, ...]:
            try:
                return self.marginals(np.asarray(X[start : start + size], float), with_variance)
            except RowError as error:
                raise RowError(error.problem, start + error.row) from None

        results = parallel_map(predict, range(0, max(len(X), 1), size))
        return tuple(np.concatenate(parts) for parts in zip(*results, strict=True))

    def marginals(self, X: Array, with_variance: bool = True) -> tuple[Array, ...]:
        """The same for one batch, which is a float64 NumPy array or tensor."""
        features, amplitudes = self.feature_map(X, self.scales)
        mean = transpose(self.mean.T @ features)
        if not with_variance:
            return (mean,)
        variance = 0 * mean
        if self.root is not None:
            parts = [sum(_squared_blocks(root, features))[None] for root in self.root]
            variance += transpose(concatenate(parts))
        if self.prior is not None:
            terms, captured = (variances[None] for variances in self.prior)
            variance += transpose(abs(terms @ amplitudes**2 - captured @ features**2))
        return mean, variance


def _squared_blocks(upper: np.ndarray, features: Array) -> Iterator[Array]:
    """Parts [N] of the squared length of `upper @ features`, skipping most of the zero triangle."""
    size = max(-(-len(upper) // 6), 64)
    for start in range(0, len(upper), size):
        block = upper[start : start + size, start:] @ features[start:]
        block *= block
        yield total(block, 0)
