"""
Any number of rows on one 2-sphere, replaced by a small grid that has exactly their sums.

A product of two harmonics of degree up to L is a trigonometric polynomial of degree 2L in each of
the sphere's two angles. Its values on a grid fix it, so its sum over the rows is a weighted sum
over that grid. The weights cost L^2 for each row, where the products themselves cost L^4.
"""

from collections.abc import Iterator

import numpy as np

from gpflow_vish.data import Batch
from gpflow_vish.feature_map import FeatureMap, Term
from gpflow_vish.harmonics import harmonic_indices
from gpflow_vish.harmonics.recurrence import Recurrence
from gpflow_vish.projections import Sphere


def grid_pays(feature_map: FeatureMap, num_rows: int, num_targets: int) -> bool:
    """Whether the features are those of one 2-sphere, and a grid takes fewer operations."""
    (indices, *others), M = feature_map.indices, feature_map.num_features
    side = _side(indices)
    per_row = 2 * (1 + num_targets) * side**2 + 700 * side  # The products, and the waves.
    is_cheaper = side**2 // 2 * M**2 + num_rows * per_row < num_rows * M**2
    return not others and indices.shape[1] == 3 and side < 2000 and is_cheaper


def _side(indices: np.ndarray) -> int:
    """The number of grid points on a full turn of each angle."""
    return 4 * int(indices.sum(axis=1).max(initial=0)) + 2


class Grid:
    """The grid for a feature map of which `grid_pays` holds."""

    def __init__(self, feature_map: FeatureMap) -> None:
        (indices,) = feature_map.indices
        self._source, self._side = feature_map, _side(indices)
        self._waves = Recurrence([harmonic_indices(2, range(self._side // 2))])
        self.feature_map = FeatureMap([Term(Sphere((0, 1, 2), "sphere"), indices, 0)])

    def moments(self, scales: np.ndarray, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """The sums [1 + P, K, K] of waves in both angles, and that of the squared amplitudes."""
        (x, y, z), amplitudes = self._source.project(batch.X, scales)
        polar, azimuthal = map(self._waves_at, (np.arctan2(np.hypot(x, y), z), np.arctan2(y, x)))
        factors = np.vstack([amplitudes, batch.Y.T]) * amplitudes * batch.weights.T
        return np.stack([polar * factor @ azimuthal.T for factor in factors]), factors[:1].sum(1)

    def rows(self, moments: np.ndarray) -> Iterator[tuple[int, Batch]]:
        """Rows of unit vectors whose sums are to be added, and others to be subtracted."""
        angles, half = 2 * np.pi * (np.arange(self._side) + 0.5) / self._side, self._side // 2
        interpolation = self._waves_at(angles) / self._side
        weights = interpolation.T @ moments @ interpolation
        # The second half of a polar turn meets the same points again, from the opposite meridian.
        weights = weights[:, :half] + np.roll(weights[:, : half - 1 : -1], half, axis=2)
        weights = weights.reshape(len(moments), -1).T  # [G, 1 + P]
        polar, azimuth = (a.ravel() for a in np.meshgrid(angles[:half], angles, indexing="ij"))
        radius = np.sin(polar)
        points = np.c_[radius * np.cos(azimuth), radius * np.sin(azimuth), np.cos(polar)]
        for sign in (1, -1):
            kept = sign * weights[:, 0] > 0
            own, with_targets = weights[kept, :1], weights[kept, 1:]
            yield sign, Batch(points[kept], with_targets / own, sign * own)

    def _waves_at(self, angles: np.ndarray) -> np.ndarray:
        """The harmonics [K, N] of the circle, up to degree 2L."""
        return self._waves(np.stack([np.cos(angles), np.sin(angles)]), np.ones((1, len(angles))))
