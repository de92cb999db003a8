"""
The small differences between columns that nearly determine each other.

When a journey's end is nearly its start plus its length, the little that is left over may matter
most. It is far too thin a direction for harmonics of the columns themselves to resolve.
"""

from itertools import combinations
from typing import NamedTuple, Self

import numpy as np

from gpflow_vish.arrays import Array, clip, side_by_side

_MAX_CONTRASTS = 4
_MAX_ROWS = 5000
_MIN_VALUES = 20
_SHARES = (1e-8, 0.05)
"""The part of a column's variance that the others may leave. Any less is rounding."""


class Contrasts(NamedTuple):
    """K linear combinations of the columns that vary far less than the columns do."""

    centre: np.ndarray  # [D]
    spread: np.ndarray  # [D]
    weights: np.ndarray  # [D, K]

    @classmethod
    def none(cls, width: int) -> Self:
        return cls(np.zeros(width), np.ones(width), np.zeros((width, 0)))

    @classmethod
    def fit(cls, X: np.ndarray) -> Self:
        X = X[:_MAX_ROWS]
        low, centre, high = np.quantile(X, [0.25, 0.5, 0.75], axis=0)
        is_varied = np.array([len(np.unique(column)) >= _MIN_VALUES for column in X.T], bool)
        columns = np.flatnonzero(is_varied & (low < centre) & (centre < high))
        if not 2 <= len(columns) <= len(X) / 20:
            return cls.none(X.shape[1])
        blank = cls(centre, np.where(high > low, high - low, 1), np.eye(X.shape[1])[:, columns])
        thin = blank._replace(weights=blank.weights @ _thin_directions(_robust_scatter(blank(X))))
        return thin._replace(weights=thin.weights @ _sharpest_axes(thin(X)))

    def __call__(self, X: Array) -> Array:
        return clip((X - self.centre) / self.spread, -1e6, 1e6) @ self.weights

    def append(self, X: Array) -> Array:
        return side_by_side([X, self(X)]) if self.weights.size else X

    def copying(self, X: np.ndarray, columns: np.ndarray) -> Self:
        """With these columns of X themselves as further ones."""
        is_used = self.weights.any(axis=1)  # The others have had no need of a scale.
        centre = np.where(is_used, self.centre, X[0])
        spread = np.where(is_used, self.spread, np.where(np.ptp(X, axis=0), np.ptp(X, axis=0), 1))
        return type(self)(
            centre, spread, np.hstack([self.weights, np.eye(len(centre))[:, columns]])
        )

    def main_columns(self) -> list[np.ndarray]:
        """The columns that have a large part in each contrast."""
        return [np.flatnonzero(sizes > sizes.max() / 10) for sizes in abs(self.weights.T)]


def _robust_scatter(X: np.ndarray) -> np.ndarray:
    """The scatter matrix of a multivariate Cauchy distribution, by expectation maximisation."""
    weights = 1 / (1 + np.mean(X**2, axis=1))
    for _ in range(15):
        centred = X - np.average(X, axis=0, weights=weights)
        scatter = (centred.T * weights) @ centred / weights.sum()
        scatter += np.diag(1e-11 * (1 + scatter.diagonal()))  # For columns that are copies.
        whitened = centred @ np.linalg.inv(np.linalg.cholesky(scatter)).T
        weights = 1 / (1 + np.sum(whitened**2, axis=1))
    return scatter


def _thin_directions(scatter: np.ndarray) -> np.ndarray:
    """The residuals [D, K] of the best explained column, the best of the rest, and so on."""
    precision = np.linalg.inv(scatter)
    directions: list[np.ndarray] = []
    while len(directions) < _MAX_CONTRASTS:
        inflation = precision.diagonal() * scatter.diagonal()
        column = np.argmax(inflation)
        if inflation[column] * _SHARES[1] < 1:
            break
        residual = precision[column] / np.sqrt(precision[column, column])  # Of unit spread.
        if inflation[column] * _SHARES[0] < 1:
            directions.append(residual)
        precision = precision - np.outer(residual, residual)
    return np.reshape(directions, (-1, len(scatter))).T


def _sharpest_axes(residuals: np.ndarray) -> np.ndarray:
    """A rotation [K, K] that gives each axis in turn the least entropy, so that causes unmix."""
    axes, angles = np.eye(residuals.shape[1]), np.linspace(0, np.pi, 120, endpoint=False)
    turns = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    for pair in map(list, combinations(range(len(axes)), 2)):
        ordered = np.sort(turns @ (residuals @ axes[:, pair]).T, axis=1)
        spacings = np.diff(ordered[:, :: int(np.sqrt(len(residuals)))], axis=1)
        cos, sin = turns[np.argmin(np.log(spacings + 1e-3).sum(axis=1))]
        axes[:, pair] = axes[:, pair] @ [[cos, -sin], [sin, cos]]
    return axes
