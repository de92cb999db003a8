"""
Columns that take only a few values, as codes and the factors of a designed experiment do.

Held-out rows have those values too, so they say nothing of the ones in between. Instead a model is
followed along the column, to see how well its values at some levels foretell the others.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gpflow_vish.arrays import Array, interpolate, library
from gpflow_vish.automatic.distinct import DistinctRows
from gpflow_vish.automatic.transform.inputs import InputScaler
from gpflow_vish.models.kriging import Remainder

_MAX_LEVELS, _WINDOW, _PROBES = 300, 5, 100


class Factor(NamedTuple):
    """A column of X with few levels, and some rows moved along it."""

    column: int  # Among the scaled columns.
    levels: np.ndarray  # Scaled, in ascending order.
    is_whole: bool  # Whole numbers may be codes, of which neighbours need not be alike.
    probes: np.ndarray  # Scaled [W + 1, n, D']: at W adjacent levels, then between the middle two.

    def errors(self, mean: Callable[[np.ndarray], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Mean squares [P] of a level, and of a midpoint, less the polynomial through the rest."""
        values = mean(np.vstack(list(self.probes))).reshape(*self.probes.shape[:2], -1)
        level, between = np.tensordot(_contrasts(len(values) - 1), values, 1)
        return np.mean(level**2, axis=0), np.mean(between**2, axis=0)

    def midpoint_share(self, kernel: Remainder) -> float:
        """The ratio of a midpoint's error to a level's, for a polynomial and a GP's draws."""
        points = kernel.points(self.probes[:, 0, : len(kernel.rates)])
        level, between = _contrasts(len(points) - 1)
        covariance = kernel.covariance(points, points)
        rounding = 1e-14 * kernel.variance
        return abs(between @ covariance @ between) / (abs(level @ covariance @ level) + rounding)


class Levels(NamedTuple):
    """The variance [P] of the function at a scaled column's values that no training row had."""

    column: int
    levels: np.ndarray
    is_whole: bool
    variance: np.ndarray

    @classmethod
    def of(
        cls, factor: Factor, mean: Callable[[np.ndarray], np.ndarray], kernel: Remainder | None
    ) -> "Levels":
        """A `kernel` of the scaled columns says how smooth the function is between levels."""
        level, between = factor.errors(mean)
        # Half of a code's error is that of the others.
        share = factor.midpoint_share(kernel) if kernel and not factor.is_whole else 0.5
        return cls(*factor[:3], share * level + between)

    def __call__(self, X: Array) -> Array:
        """The variance [N, P] at scaled rows. It grows from zero at each known level."""
        places, xp = np.arange(len(self.levels)), library(X)
        place = interpolate(X[:, self.column, None], self.levels, places)
        distance = abs(place - xp.round(place))
        if not self.is_whole:
            return xp.sin(np.pi * distance) ** 2 * 2 * self.variance
        beyond = abs(X[:, self.column, None] - interpolate(place, places, self.levels))
        return xp.minimum(1e3 * (distance + beyond), 1) ** 2 * self.variance


def find_factors(inputs: InputScaler, sample: DistinctRows) -> list[Factor]:
    """The columns with several rows for each value that are codes, or vary on their own."""
    assert inputs.columns is not None
    X, most = inputs.columns(sample.X), min(_MAX_LEVELS, sample.counts.sum() // 4)
    ordinary = set(range(inputs.location_width, inputs.input_width)) - set(inputs.columns.times)
    few = {c: np.unique(X[:, c]) for c in sorted(ordinary) if len(set(X[:2000, c])) <= most}
    few = {column: levels for column, levels in few.items() if 2 < len(levels) <= most}
    flags = inputs.position(np.arange(X.shape[1] - len(inputs.columns.jumps), X.shape[1]))
    inputs = inputs._replace(columns=None)
    scaled = inputs(X[:5000])[:, : inputs.num_columns]
    scaled -= scaled.mean(axis=0)
    scaled[:, flags] = 0  # A jump's flag only repeats its own column.
    rows, factors = np.resize(X, (_PROBES, X.shape[1])), []
    for source, levels in few.items():
        column, is_whole = inputs.position(source), bool(np.all(levels % 1 == 0))
        overlaps = np.sort((scaled[:, column] @ scaled) ** 2 / (np.sum(scaled**2, 0) + 1e-300))
        if is_whole or overlaps[:-1].max(initial=0) < overlaps[-1] / 10:
            size = min(_WINDOW, len(levels))
            window = levels[
                np.arange(size)[:, None] + np.arange(_PROBES) % (len(levels) - size + 1)
            ]
            values = np.vstack([window, window[size // 2 - 1 : size // 2 + 1].mean(axis=0)])
            probes = np.stack([_moved(inputs, rows, source, v) for v in values])
            known = _moved(inputs, np.resize(X, (len(levels), X.shape[1])), source, levels)
            factors.append(Factor(column, known[:, column], is_whole, probes))
    return factors


def swing(factors: Sequence[Factor], mean: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The squared error [P] that a model adds by straying between continuous columns' levels."""
    strays = (factor.errors(mean)[1] for factor in factors if not factor.is_whole)
    return sum(strays, np.zeros(1))


def _contrasts(num_levels: int) -> np.ndarray:
    """The weights [2, W + 1] of the probes in the errors at the middle level and at a midpoint."""
    middle, places = num_levels // 2, np.arange(num_levels) - num_levels // 2
    level = np.insert(-np.linalg.inv(np.vander(np.delete(places, middle)))[-1], middle, 1)
    return np.array([[*level, 0], [*-np.linalg.inv(np.vander(places + 0.5))[-1], 1]])


def _moved(inputs: InputScaler, X: np.ndarray, column: int, values: np.ndarray) -> np.ndarray:
    return inputs(np.where(np.arange(X.shape[1]) == column, values[:, None], X))
