"""
Correlations between the kriging errors at new rows.

Joint predictions multiply these by the marginal deviations, so the two always agree.
"""

from typing import NamedTuple

import numpy as np

from gpflow_vish.engine.vecchia import propagate

_PROBES = 256


class DenseCorrelation(NamedTuple):
    """The correlation of a covariance [n, n] that is known in full."""

    covariance: np.ndarray

    def matrix(self) -> np.ndarray:
        return _normalised(self.covariance)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draws [n, count] with unit variance."""
        # Rounding leaves the matrix a little indefinite, which Cholesky would refuse.
        strengths, axes = np.linalg.eigh(self.matrix())
        return axes * np.sqrt(np.maximum(strengths, 0)) @ rng.normal(size=(len(axes), count))


class ChainCorrelation(NamedTuple):
    """Each error in `order` is a weighted sum of earlier ones, plus an independent part."""

    order: np.ndarray  # [n]
    neighbours: np.ndarray  # Positions [n, k] in that order. Negative ones do not count.
    weights: np.ndarray  # [n, k]
    variances: np.ndarray  # Of the independent parts [n].

    def matrix(self) -> np.ndarray:
        half = self._propagated(np.diag(self.variances))
        places = np.argsort(self.order)
        return _normalised(self._propagated(half.T.copy()))[np.ix_(places, places)]

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draws [n, count] with unit variance, at a cost that is linear in n."""
        n, roots = len(self.order), np.sqrt(self.variances)[:, None]
        if n <= 8 * _PROBES:
            totals = np.sum(self._propagated(roots * np.eye(n)) ** 2, axis=1)
        else:  # The variances are estimated, which moves each deviation by a few percent.
            probes = (roots * rng.choice([-1.0, 1.0], (n, 16)) for _ in range(_PROBES // 16))
            totals = sum(np.sum(self._propagated(probe) ** 2, axis=1) for probe in probes) / _PROBES
        draws = self._propagated(roots * rng.normal(size=(n, count))) / np.sqrt(totals)[:, None]
        return draws[np.argsort(self.order)]

    def _propagated(self, values: np.ndarray) -> np.ndarray:
        propagate(self.weights, self.neighbours, values)
        return values


def _normalised(covariance: np.ndarray) -> np.ndarray:
    stddevs = np.sqrt(abs(covariance.diagonal()) + 1e-300)
    correlation = np.clip(covariance / stddevs / stddevs[:, None], -1, 1)
    np.fill_diagonal(correlation, 1)
    return correlation
