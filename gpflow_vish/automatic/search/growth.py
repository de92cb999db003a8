"""The search itself: offer harmonics and groups, keep the best, tune, and repeat with more room."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpflow_vish.automatic.search.candidates import degree_limits, widen
from gpflow_vish.automatic.search.groups import (
    Group,
    Layout,
    feature_map,
    linear_group,
    prior_variances,
    split_by_group,
)
from gpflow_vish.automatic.search.objectives import Objective
from gpflow_vish.automatic.search.proposals import Proposer
from gpflow_vish.automatic.search.selection import select
from gpflow_vish.automatic.search.spectrum import Fit, by_target, condition, revive, tune
from gpflow_vish.data import ArrayRows, Batch
from gpflow_vish.models import Sums
from gpflow_vish.models.sums import accumulate
from gpflow_vish.progress import progress_bar

_GROWTH = 1.6
_MIN_GROUP_GAIN = 10.0
_MAX_OFFER = 2.3
"""The most features on offer in a round, as a multiple of the number that it may keep."""


def schedule(num_features: int, min_rounds: int = 3) -> list[int]:
    """The room for features in each round."""
    rounds = max(int(np.log(num_features / 30) / np.log(_GROWTH)) + 1, min_rounds)
    sizes = num_features / _GROWTH ** np.arange(rounds)[::-1]
    return np.maximum(sizes, min(num_features, 20)).astype(int).tolist()


class Search:
    """
    A sum of groups that grows a round at a time.

    :param rows: training rows in random order. Early rounds read only the first of them.
    :param held_out: rows that only judge each round.
    """

    def __init__(self, objective: Objective, rows: Batch, held_out: Batch, layout: Layout) -> None:
        self.objective, self.rows, self.held_out = objective, rows, held_out
        self._limits = degree_limits(rows.X)
        self._propose = Proposer(self._limits, layout)
        self._seeds = [linear_group(layout.num_ordinary), *layout.seeds]
        self._fits: list[Fit] = []

    @property
    def latest(self) -> Fit | None:
        return self._fits[-1] if self._fits else None

    def best(self) -> Fit:
        """The latest fit that the held-out rows do not show to be worse than another."""
        if self.held_out.num_rows < 2:
            return self._fits[-1]
        losses = np.array([self.objective.losses(self.held_out, f.predictor) for f in self._fits])
        excess = losses - losses[np.argmin(losses.mean(axis=1))]
        is_good = excess.mean(axis=1) <= standard_error(excess)
        return self._fits[np.flatnonzero(is_good)[-1]]

    def run(self, sizes: Sequence[int], final_size: int, progress: bool = False) -> None:
        """One round for each of `sizes`, on all the rows once that reaches `final_size`."""
        with progress_bar("Choosing features", len(sizes), "rounds", progress) as bar:
            for size in sizes:
                num_rows = max(20_000, int(self.rows.num_rows * np.sqrt(size / final_size)))
                self._fits.append(self._round(self.rows.rows(slice(num_rows)), size))
                bar.update()

    def _round(self, rows: Batch, size: int) -> Fit:
        fit, objective, limits = self.latest, self.objective, self.objective.noise_limits
        problems = objective.linearise(rows, fit and fit.predictor)
        levels = objective.target_levels(rows, fit.predictor) if fit else np.ones(1)
        groups = self._offer(_residual(problems, fit, levels), size)
        features = feature_map(groups)
        sums = [accumulate(ArrayRows(*problem), *features) for problem in problems]
        sums = [part for whole in sums for part in by_target(whole, levels)]

        noise = fit.noise if fit else float(np.clip(1, *limits))
        # Spectra are tuned before the selection. After it, chance fits would inflate them.
        groups = revive(groups, sums, noise)
        groups, noise = tune(groups, sums, noise, limits, objective.tuning_steps)
        gains = select(sums, np.sqrt(prior_variances(groups)), noise, size, objective.min_gain)
        groups, kept = _keep(groups, gains - objective.min_gain)
        predictor = condition(groups, [_subset(problem, kept) for problem in sums], noise)
        return Fit(groups, noise, predictor, levels)

    def _offer(self, residual: Batch, size: int) -> list[Group]:
        groups = {_key(g): g for g in self._seeds} | {
            _key(g): g for g in (self.latest.groups if self.latest else [])
        }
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


def _key(group: Group) -> tuple:
    return group.columns, group.is_linear, group.inputs


def _residual(problems: Sequence[Batch], fit: Fit | None, levels: np.ndarray) -> Batch:
    """What is left to explain, as one regression problem on the last third of the rows."""
    rows = slice(-max(problems[0].num_rows // 3, 8000), None)
    X = problems[0].X[rows]
    Y = np.hstack([problem.Y[rows] for problem in problems])
    weights = np.hstack([problem.weights[rows] for problem in problems])
    shared = weights.mean(axis=1, keepdims=True)
    mean = fit.predictor(X, with_variance=False)[0] if fit else Y.mean(axis=0)
    return Batch(X, (Y - mean) * weights / shared / np.sqrt(levels), shared)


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
