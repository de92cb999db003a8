"""Targets and weights as a model sees them."""

from typing import NamedTuple, Self

import numpy as np

from gpflow_vish.data import Batch


class TargetScaler(NamedTuple):
    """Standardises targets, gives weights a mean of 1, and gives gross outliers no weight."""

    mean: np.ndarray  # [P]
    spread: np.ndarray  # [P]
    mean_weight: float
    fences: np.ndarray  # A row with a target outside these limits [2, P] is a gross outlier.

    @classmethod
    def fit(cls, batch: Batch, fences: np.ndarray) -> Self:
        kept = batch.rows(_inside(batch.Y, fences)[:, 0])
        weights = kept.weights[:, 0]
        mean = np.average(kept.Y, axis=0, weights=weights)
        size = np.maximum(abs(kept.Y - mean).max(axis=0), 1e-300)  # Keeps the squares finite.
        spread = size * np.sqrt(np.average(((kept.Y - mean) / size) ** 2, axis=0, weights=weights))
        spread = np.where(np.ptp(kept.Y, axis=0) > 0, spread, np.where(mean, abs(mean), 1))
        return cls(mean, spread, weights.mean(), fences)

    @classmethod
    def weights_only(cls, batch: Batch) -> Self:
        """Labels and counts stay as they are. Their weights count rows, unless they are tiny."""
        zeros = np.zeros(batch.Y.shape[1])
        return cls(zeros, zeros + 1, min(batch.weights.mean(), 1), zeros + [[-np.inf], [np.inf]])

    def __call__(self, batch: Batch) -> Batch:
        inside = _inside(batch.Y, self.fences)
        Y = np.where(inside, batch.Y - self.mean, 0) / self.spread
        return Batch(batch.X, Y, inside * batch.weights / self.mean_weight)


def _inside(Y: np.ndarray, fences: np.ndarray) -> np.ndarray:
    return ((fences[0] <= Y) & (fences[1] >= Y)).all(axis=1, keepdims=True)
