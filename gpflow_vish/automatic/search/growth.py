"""One round of the search: offer harmonics and groups, tune their spectra, and keep the best."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.linalg import LinAlgError

from gpflow_vish.automatic.search.candidates import degree_limits, widen
from gpflow_vish.automatic.search.groups import (
    Group,
    Layout,
    feature_map,
    linear_group,
    prior_variances,
    split_by_group,
)
from gpflow_vish.automatic.search.proposals import Proposer
from gpflow_vish.automatic.search.selection import select
from gpflow_vish.automatic.search.spectrum import (
    Fit,
    NoiseLimits,
    by_target,
    condition,
    revive,
    tune,
)
from gpflow_vish.models import Sums
from gpflow_vish.models.differences import Regression
from gpflow_vish.models.sums import float32_suffices
from gpflow_vish.parallel import blas_for

_GROWTH = 1.6
_MIN_GROUP_GAIN = 10.0
_MAX_OFFER = 2.3
"""The most features on offer in a round, as a multiple of the number that it may keep."""


def schedule(num_features: int, min_rounds: int = 3) -> list[int]:
    """The room for features in each round."""
    rounds = max(int(np.log(num_features / 30) / np.log(_GROWTH)) + 1, min_rounds)
    sizes = num_features / _GROWTH ** np.arange(rounds)[::-1]
    return np.maximum(sizes, min(num_features, 20)).astype(int).tolist()


class Growth:
    """
    A sum of groups that grows a round at a time.

    :param min_gain: what a feature must add, in half nats. Chance alone would add 1.
    """

    def __init__(self, X: np.ndarray, layout: Layout, min_gain: float = 1.1) -> None:
        self._min_gain = min_gain
        self._limits = degree_limits(X)
        for column, limit in layout.limits:
            self._limits[column] = min(self._limits[column], limit)
        self._propose = Proposer(self._limits, layout)
        self._seeds = [linear_group(layout.num_ordinary), *layout.seeds]

    def round(
        self, problems: Sequence[Regression], last: Fit, size: int, limits: NoiseLimits
    ) -> Fit:
        """A fit with at most `size` features, for problems that share their rows."""
        groups = self._offer(last.groups, _residual(problems, last), size)
        # A harmonic's mean square is about 1, so the weights foretell the products' diagonal.
        weight = max(np.sum(problem.differences.factors**2) for problem in problems)
        if float32_suffices(weight / last.noise, prior_variances(groups)):
            with suppress(LinAlgError):  # Equal values round alike, so errors can add up further.
                tuned = _tuned(groups, problems, last, limits, np.float32)
                if _is_precise(*tuned):
                    return self._selected(*tuned, size, last.target_levels)
        tuned = _tuned(groups, problems, last, limits, np.float64)
        return self._selected(*tuned, size, last.target_levels)

    def _selected(
        self, groups: list[Group], sums: list[Sums], noise: float, size: int, levels: np.ndarray
    ) -> Fit:
        with blas_for(len(sums[0].gram)):
            gains = select(sums, np.sqrt(prior_variances(groups)), noise, size, self._min_gain)
        groups, kept = _keep(groups, gains - self._min_gain)
        predictor = condition(groups, [_subset(problem, kept) for problem in sums], noise)
        return Fit(groups, noise, predictor, levels)

    def _offer(self, in_use: Sequence[Group], residual: Regression, size: int) -> list[Group]:
        groups = {_key(group): group for group in (*self._seeds, *in_use)}
        new = self._propose(
            list(groups.values()), residual, int(np.clip(size // 3, 30, 80)), max(size // 2, 100)
        )
        seeds = {_key(seed) for seed in self._seeds}
        room = max(_MAX_OFFER * size, 200) - sum(len(group.indices) for group in new)
        for reach in (3.0, 2.0, 1.0):
            offered = [
                widen(
                    g, self._limits, int(reach * max(len(g.indices), (key in seeds) * size / 7)) + 6
                )
                for key, g in groups.items()
            ]
            if sum(len(group.indices) for group in offered) <= room:
                break
        return offered + new


def standard_error(values: np.ndarray) -> np.ndarray:
    """Of the mean over the last axis."""
    return values.std(axis=-1) / np.sqrt(values.shape[-1])


def _tuned(
    groups: list[Group], problems: Sequence[Regression], last: Fit, limits: NoiseLimits, dtype: type
) -> tuple[list[Group], list[Sums], float]:
    """Spectra are tuned before the selection. After it, chance fits would inflate them."""
    features, levels = feature_map(groups), last.target_levels
    sums = [part for p in problems for part in by_target(p.sums(*features, dtype), levels)]
    groups, noise = tune(revive(groups, sums, last.noise), sums, last.noise, limits, steps=2)
    return groups, sums, noise


def _is_precise(groups: list[Group], sums: list[Sums], noise: float) -> bool:
    return all(float32_suffices(s.gram.diagonal() / noise, prior_variances(groups)) for s in sums)


def _key(group: Group) -> tuple:
    return group.columns, group.is_linear, group.inputs


def _residual(problems: Sequence[Regression], fit: Fit) -> Regression:
    """What is left to explain, as one problem with average weights, on the last of the rows."""
    rows = slice(-max(problems[0].num_rows // 5, 5000), None)
    columns = [slice(i, i + 1) for i in range(len(problems))] if problems[1:] else [slice(None)]
    left = [p.rows(rows).less(fit.predictor, c) for p, c in zip(problems, columns, strict=True)]
    factors = np.hstack([problem.differences.factors for problem in left])
    shared = np.sqrt(np.mean(factors**2, axis=1, keepdims=True))
    weights = sum(p.differences.weights * p.differences.factors for p in left) / len(left) / shared
    Y = np.hstack([problem.Y for problem in left]) * factors / shared / np.sqrt(fit.target_levels)
    return Regression(left[0].differences._replace(factors=shared, weights=weights), Y)


def _subset(sums: Sums, kept: np.ndarray) -> Sums:
    return sums._replace(gram=sums.gram[np.ix_(kept, kept)], cross=sums.cross[kept])


def _keep(groups: Sequence[Group], gains: np.ndarray) -> tuple[list[Group], np.ndarray]:
    """The chosen harmonics and their positions, less the groups that hardly pay for a sphere."""
    masks = [
        ~np.isnan(part) & (group.is_linear or np.nansum(part) > _MIN_GROUP_GAIN)
        for group, part in zip(groups, split_by_group(gains, groups), strict=True)
    ]
    pairs = zip(groups, masks, strict=True)
    kept = [replace(group, indices=group.indices[mask]) for group, mask in pairs if mask.any()]
    return kept, np.flatnonzero(np.concatenate(masks))
