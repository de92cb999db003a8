"""The first step of the transform: gaps, categories, cycles and times, as ordinary numbers."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from gpflow_vish.arrays import (
    Array,
    columns_of,
    elementary,
    library,
    side_by_side,
    total,
    transpose,
)
from gpflow_vish.automatic.settings import Settings
from gpflow_vish.automatic.transform.categories import Category
from gpflow_vish.checks import check_rows
from gpflow_vish.projections import on_circle

CALENDAR = {1.0: "day", 7.0: "week", 365.2425: "year"}
"""The cycles that a time offers, by their length in days."""

_KNOTS = np.sqrt(12) * (np.arange(1, 6) / 6 - 0.5)
"""Where a trend may change its slope, in the deviations of times that are spread evenly."""


class Columns(NamedTuple):
    """
    The result has, in order:

    1. each column of X: filled in, standardised if it is a time, or as a category's place;
    2. a flag for each pattern of missing values that the training rows had;
    3. a cosine and a sine for each cycle;
    4. for each time, how far it is past each of a few knots;
    5. the effects of each category's level;
    6. a flag for each threshold at which the target jumps.
    """

    fills: np.ndarray  # [D]: NaN for a location, which may not be missing.
    centre: np.ndarray  # [D]
    factors: np.ndarray  # [D]: zero for a column that has only its cycle.
    flags: list[tuple[list[int], float]]  # Columns with the same gaps, and how familiar those are.
    cycles: list[tuple[int, float]]  # A column, and its period.
    times: list[int]
    categories: list[Category]
    doubts: np.ndarray  # The latent variance [D] that an unfamiliar gap adds.
    jumps: Sequence[tuple[int, float]] = ()  # A column, and a threshold in it.

    @classmethod
    def fit(
        cls, X: np.ndarray, counts: np.ndarray, location_width: int, settings: Settings
    ) -> Self:
        """For rows X that occur `counts` times. The categories have no effects yet."""
        D, is_missing = X.shape[1], np.isnan(X)
        is_missing[:, [*range(location_width), *settings.categories]] = False
        known = [column[~np.isnan(column)] for column in X[:20_000].T]
        fills = np.array([np.median(values) if len(values) else 0 for values in known])
        fills[:location_width] = np.nan
        patterns, num_gaps = defaultdict(list), counts @ is_missing
        for column in np.flatnonzero(num_gaps).tolist():
            patterns[is_missing[:, column].tobytes()].append(column)
        # Ten gaps begin to show what a gap means.
        flags = [(own, float(1 - np.exp(-num_gaps[own[0]] / 10))) for own in patterns.values()]
        cycles, centre, factors = list(settings.periods), np.zeros(D), np.ones(D)
        factors[[column for column, _ in cycles]] = 0
        # A few dates, such as that of an export, show no trend that could be carried on.
        varied = [column for column in settings.times if len(set(known[column])) > len(_KNOTS)]
        cycles += [(c, period) for c in varied for period in CALENDAR if _shows(known[c], period)]
        times = [column for column in varied if not _has_strays(X[:, column])]
        for column in times:
            low, high = np.quantile(np.append(known[column], fills[column]), [0.001, 0.999])
            centre[column], factors[column] = (low + high) / 2, np.sqrt(12) / (high - low or 1)
        categories = [Category.fit(column, X[:, column], counts) for column in settings.categories]
        doubts = 1.0 - np.isin(np.arange(D), settings.categories)  # There a gap is one more level.
        return cls(fills, centre, factors, flags, cycles, times, categories, doubts)

    def __call__(self, X: Array, folds: np.ndarray | None = None) -> Array:
        """`folds` [N] are those of training rows, whose targets must not reach their effects."""
        is_missing, xp = elementary(X).isnan(X), library(X)
        if np.isnan(self.fills[0]):
            check_rows(
                ~elementary(X).any(is_missing & np.isnan(self.fills), 1), "the location is missing."
            )
        filled = xp.where(is_missing, self.fills, X)
        own, effects = (filled - self.centre) * self.factors, []
        if self.categories:
            parts = [own[:, column, None] for column in range(len(self.fills))]
            for category in self.categories:
                parts[category.column], effect = category(X, folds)
                effects.append(effect)
            own = side_by_side(parts)
        extras = [_share(columns_of(is_missing, own)) for own, _ in self.flags]
        extras += [transpose(on_circle(filled[None, :, c], period)) for c, period in self.cycles]
        extras += [xp.maximum(own[:, column, None] - _KNOTS, 0) for column in self.times]
        extras += effects + [_as_floats(filled[:, c, None] > at, X) for c, at in self.jumps]
        return side_by_side([own, *extras]) if extras else own

    def variance(self, X: Array) -> Array:
        """The latent variance [N, 1] that missing values, and rare or new levels, add."""
        return self.missing_variance(X) + sum(category.variance(X) for category in self.categories)

    def missing_variance(self, X: Array) -> Array:
        """The part [N, 1] that is owed to missing values."""
        is_missing = elementary(X).isnan(X)
        unknown = _as_floats(is_missing, X) @ self.doubts[:, None]
        for own, familiarity in self.flags:
            is_familiar = library(X).floor(_share(columns_of(is_missing, own)))
            unknown -= is_familiar * familiarity * self.doubts[own].sum()
        return abs(unknown)

    @property
    def sources(self) -> list[int]:
        """For each column of the result, the column of X that it is made from."""
        extras = [
            *(own[0] for own, _ in self.flags),
            *np.repeat([column for column, _ in self.cycles], 2),
        ]
        extras += [*np.repeat(self.times, len(_KNOTS))]
        extras += [c.column for c in self.categories for _ in range(c.effects.shape[-1])]
        extras += [column for column, _ in self.jumps]
        return [*range(len(self.fills)), *map(int, extras)]

    @property
    def circles(self) -> np.ndarray:
        """The places [C, 2] of the cycles in the result."""
        return len(self.fills) + len(self.flags) + np.arange(2 * len(self.cycles)).reshape(-1, 2)

    @property
    def hinges(self) -> np.ndarray:
        first = len(self.fills) + len(self.flags) + 2 * len(self.cycles)
        return first + np.arange(len(self.times) * len(_KNOTS))

    @property
    def trends(self) -> np.ndarray:
        """The columns that go on into the future. Harmonics would go astray there."""
        return np.append(self.times, self.hinges).astype(int)

    @property
    def places(self) -> Sequence[int]:
        return [category.column for category in self.categories]


def _shows(days: np.ndarray, period: float) -> bool:
    """Whether these times go round a cycle more than once, and meet it at more than one phase."""
    phases = np.exp(2j * np.pi * days / period)
    return len(days) > 0 and np.ptp(days) > 1.5 * period and abs(phases.mean()) < 0.99


def _has_strays(days: np.ndarray) -> bool:
    """Whether a few dates, such as 1900 or 9999 for "none", are so far off as to rule any line."""
    distinct = np.unique(days[~np.isnan(days)])
    return np.ptp(distinct) > 10 * np.ptp(np.quantile(distinct, [0.1, 0.9], method="nearest"))


def _as_floats(flags: Array, like: Array) -> Array:
    return library(like).where(flags, np.float64(1), np.float64(0))


def _share(flags: Array) -> Array:
    """The share [N, 1] of each row's flags that are set."""
    return total(_as_floats(flags, flags), 1)[:, None] / flags.shape[1]
