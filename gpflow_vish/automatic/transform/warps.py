"""Smooth monotone maps that give skewed and heavy-tailed columns a bell shape."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from gpflow_vish.arrays import Array, asinh, clip, elementary

UNLIMITED = 1e100
"""The reach of a column that is left straight."""

_LEVELS = np.linspace(0.005, 0.995, 100)
_REACH = 3.0
"""Beyond this many standard deviations a column grows only logarithmically."""


class Warps(NamedTuple):
    """
    Each column becomes u = (x - centre) / width, then asinh(u) if it is bent, and is standardised.
    """

    gap: np.ndarray  # An interval to cut out first: its start and length [2, D]. Only in old files.
    centre: np.ndarray
    width: np.ndarray
    is_bent: np.ndarray
    mean: np.ndarray
    spread: np.ndarray
    reach: np.ndarray | float = 5.0  # What files of formats 1 to 3 had.

    @classmethod
    def fit(cls, X: np.ndarray, may_bend: bool) -> Self:
        gap = np.zeros((2, X.shape[1]))
        quantiles = np.quantile(X, _LEVELS, axis=0).T
        shapes = np.reshape(
            [_choose(*pair, may_bend) for pair in zip(quantiles, X.T, strict=True)], (-1, 3)
        )
        centre, width, is_bent = shapes.T
        unscaled = cls(gap, centre, width, is_bent > 0, np.zeros(len(shapes)), np.ones(len(shapes)))
        bent = unscaled._bend(X)
        trimmed = np.clip(bent, *np.quantile(bent, [0.01, 0.99], axis=0))
        spread = _first_positive(trimmed.std(axis=0), bent.std(axis=0), 1.0)
        # Many outliers would inflate even the trimmed spread, and squeeze the bulk together.
        core = _first_positive(np.subtract(*np.quantile(bent, [0.9, 0.1], axis=0)), np.inf)
        mean = np.where(core < spread, np.median(bent, axis=0), trimmed.mean(axis=0))
        return cls(gap, centre, width, is_bent > 0, mean, np.minimum(spread, core), _REACH)

    def __call__(self, X: Array) -> Array:
        scaled, xp = (self._bend(X) - self.mean) / self.spread, elementary(X)
        inside = clip(scaled, -self.reach, self.reach)
        return inside + xp.sign(scaled) * xp.log1p(abs(scaled - inside))

    def _bend(self, X: Array) -> Array:
        X = X - clip(X - self.gap[0], 0, self.gap[1]) if self.gap[1].any() else X
        return asinh(clip((X - self.centre) / self.width, -1e100, 1e100), where=self.is_bent)

    def and_straight(self, X: np.ndarray) -> Self:
        """With the columns X after its own, which are only standardised."""
        more = self.fit(X, may_bend=False).sparing(np.arange(X.shape[1]))
        more = more._replace(centre=X.mean(axis=0), width=X.std(axis=0))
        return type(self)(*(np.concatenate(pair, -1) for pair in zip(self, more, strict=True)))

    def sparing(self, columns: np.ndarray) -> Self:
        """The same, but with these columns left as they are."""
        is_spared = np.isin(np.arange(len(self.centre)), columns)
        values = zip((0, 1, False, 0, 1, UNLIMITED), self[1:], strict=True)
        return type(self)(self.gap, *(np.where(is_spared, same, old) for same, old in values))


def _choose(quantiles: np.ndarray, column: np.ndarray, may_bend: bool) -> tuple[float, float, bool]:
    """The bend whose quantiles look most normal, or none if the column is near enough already."""
    median = quantiles[len(quantiles) // 2]
    ranges = quantiles[75] - quantiles[24], np.ptp(quantiles), np.ptp(column), abs(median), 1.0
    scale = float(_first_positive(*ranges))
    if not may_bend or len(np.unique(quantiles)) < 10:
        return median, scale, False
    grid = np.meshgrid(quantiles[[0, 10, 50, 89, -1]], scale * 2.0 ** np.arange(-4, 3))
    centres, widths = (values.reshape(-1, 1) for values in grid)
    shapes = np.vstack([(quantiles - median) / scale, np.arcsinh((quantiles - centres) / widths)])
    misfit = 1 - np.corrcoef(ndtri(_LEVELS), shapes)[0, 1:]
    best = np.argmin(misfit[1:])
    # A uniform column has a misfit of 0.02, and few rows add to that by chance.
    if misfit[0] < max(0.03 + 1 / len(column), 2 * misfit[1 + best]):
        return median, scale, False
    return centres[best, 0], widths[best, 0], True


def _first_positive(*options: np.ndarray | float) -> np.ndarray:
    return np.select([np.greater(option, 0) for option in options], options)
