"""Targets and weights as a model sees them."""

from typing import NamedTuple, Self

import numpy as np

from gpflow_vish.automatic.distinct import DistinctRows
from gpflow_vish.data import Batch

_SHARES = 0.1
"""Weights with a lower mean are shares of a total, as boosting gives, and not numbers of rows."""


class TargetScaler(NamedTuple):
    """Standardises targets, and gives weights a mean of 1."""

    mean: np.ndarray  # [P]
    spread: np.ndarray  # [P]
    mean_weight: float

    @classmethod
    def fit(cls, rows: DistinctRows) -> Self:
        total = rows.weights.sum()
        mean = rows.Y[0] + np.sum(rows.weights / total * (rows.Y - rows.Y[0]), axis=0)
        size = np.maximum(abs(rows.Y - mean).max(axis=0), 1e-300)  # Keeps the squares finite.
        between = size * np.sqrt(
            np.sum(rows.weights / total * ((rows.Y - mean) / size) ** 2, axis=0)
        )
        spread = np.hypot(between, np.sqrt(rows.scatter.sum(axis=0) / total))
        spread = np.where(spread > 0, spread, np.where(mean, abs(mean), 1))
        return cls(mean, spread, total / rows.counts.sum())

    @classmethod
    def robust(cls, rows: DistinctRows) -> Self:
        """By the median and the range of the central 80%, which gross outliers do not move."""
        plain, (low, median, high) = cls.fit(rows), np.quantile(rows.Y, [0.1, 0.5, 0.9], axis=0)
        return cls(
            median, np.where(high > low, (high - low) / 2.5, plain.spread), plain.mean_weight
        )

    @classmethod
    def weights_only(cls, rows: DistinctRows) -> Self:
        """Labels and counts stay as they are. Their weights count rows, unless they are tiny."""
        zeros, mean_weight = np.zeros(rows.Y.shape[1]), rows.weights.sum() / rows.counts.sum()
        return cls(zeros, zeros + 1, mean_weight if mean_weight < _SHARES else 1.0)

    def __call__(self, batch: Batch) -> Batch:
        return Batch(batch.X, (batch.Y - self.mean) / self.spread, batch.weights / self.mean_weight)
