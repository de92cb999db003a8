"""
Stations: values of the continuous columns that many rows share.

Held out at random, such rows would only show how well a model knows its own stations.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.spatial import KDTree
from scipy.special import ndtri

from gpflow_vish.arrays import Array, largest
from gpflow_vish.automatic.candidate import Candidate
from gpflow_vish.automatic.distinct import DistinctRows, group_rows
from gpflow_vish.automatic.settings import Settings
from gpflow_vish.models.kriging import Remainder

_MIN_STATIONS = 100

_FEW_STATIONS = 1000
"""With more, a model's own variance holds at new ones."""


def stations_first(
    rows: DistinctRows, count: int, settings: Settings
) -> tuple[DistinctRows, np.ndarray]:
    """
    The rows, starting with about `count` from stations that the others lack, if there are stations.

    The second result numbers each row's station, or is empty.
    """
    is_continuous = np.any(rows.X[:1000] % 1 > 0, axis=0)
    is_continuous[[*settings.categories, *settings.times]] = False
    columns = rows.X[:, :2] if settings.inputs == "latlon" else rows.X[:, is_continuous]
    first, station = group_rows(columns)
    if not _MIN_STATIONS <= len(first) <= rows.num_rows / 3:
        return rows, station[:0]
    is_later = np.random.default_rng(0).random(len(first))[station] > count / rows.num_rows
    order = np.argsort(is_later, kind="stable")
    return rows.rows(order), station[order]


class NewStations(NamedTuple):
    """The variance [P] that a model was seen to lack away from the stations that it knows."""

    variance: np.ndarray
    known: np.ndarray  # A scaled row [S, D] from each.
    nearness: Remainder  # Falls from 1 to next to nothing on the way to the next one.

    @classmethod
    def fit(cls, candidate: Candidate, rows: DistinctRows, station: np.ndarray) -> Self | None:
        """
        So that 95% intervals cover those of the scaled `rows` whose stations the candidate lacks.

        A station's rows err together, so the quantile is conformal in the number of stations.
        """
        if not (0 < station.max(initial=0) < _FEW_STATIONS and candidate.family.is_gaussian):
            return None
        num_held_out = rows.num_rows - candidate.rows.num_rows
        unseen = np.flatnonzero(~np.isin(station[:num_held_out], station[num_held_out:]))
        known = rows.X[np.unique(station, return_index=True)[1]]
        is_fixed = np.all(rows.X[:20_000] == known[station[:20_000]], axis=0)
        if not (unseen.size and is_fixed.any()):
            return None
        tested = candidate.guided(rows.rows(unseen))
        mean, variance, nugget, _ = candidate.predict(tested.X)
        lack = ((tested.Y - mean) / ndtri(0.975)) ** 2 - variance - nugget / tested.weights
        level = min(0.95 * (1 + 1 / len(set(station[unseen]))), 1)
        lack = np.maximum(np.quantile(lack, level, axis=0), 0)
        spacing = np.median(KDTree(known * is_fixed).query(known * is_fixed, [2])[0])
        nearness = Remainder(is_fixed * 4 / (spacing + 1e-12), np.array([0.0, 0, 1, 1, 1]))
        return cls(lack, known, nearness) if lack.any() else None

    def knowing(self, X: np.ndarray) -> Self | None:
        """With the stations of these scaled rows known too."""
        X = np.vstack([self.known, X[:, : self.known.shape[1]]])
        first, _ = group_rows(self.nearness.points(X))
        return self._replace(known=X[first]) if len(first) <= _FEW_STATIONS else None

    def __call__(self, X: Array) -> Array:
        """The variance [n, P] to add at scaled rows."""
        nearness = self.nearness.between(X[:, : self.known.shape[1]], self.known)
        return abs(1 - largest(nearness, 1))[:, None] * self.variance
