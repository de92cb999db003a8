"""Spectra and the noise level by MacKay's fixed point for the marginal likelihood."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gpflow_vish.automatic.search.groups import (
    Group,
    feature_map,
    linear_group,
    log_degrees,
    prior_variances,
    split_by_group,
)
from gpflow_vish.models import Predictor, Sums
from gpflow_vish.models.coefficients import natural_parameters, solve, unscale

LOG_EIGENVALUE_LIMITS = (-30, 4)

NoiseLimits = tuple[float, float]


class Fit(NamedTuple):
    """Groups with tuned spectra, the noise variance of a row of weight 1, and the posterior."""

    groups: list[Group]
    noise: float
    predictor: Predictor
    target_levels: np.ndarray  # Factors of the noise variance, [P] or [1].

    @classmethod
    def zero(cls, num_targets: int) -> "Fit":
        """The fit from which a search starts."""
        predictor = Predictor(*feature_map([linear_group(1)]), np.zeros((2, num_targets)))
        return cls([], 1.0, predictor, np.ones(1))


def by_target(sums: Sums, levels: np.ndarray) -> list[Sums]:
    """A problem for each target, weighted by its noise level, or one for all if they share one."""
    if len(levels) == 1:
        return [sums]
    return [
        sums._replace(
            gram=sums.gram / level,
            cross=sums.cross[:, [target]] / level,
            squares=sums.squares[[target]] / level,
        )
        for target, level in enumerate(levels)
    ]


def tune(
    groups: Sequence[Group], sums: Sequence[Sums], noise: float, limits: NoiseLimits, steps: int
) -> tuple[list[Group], float]:
    """Better spectra and noise, for the regression problems `sums`, which share them."""
    for _ in range(steps):
        variances = prior_variances(groups)
        determined, energy = np.zeros((2, len(variances)))
        misfit = count = 0.0
        for problem in sums:
            mean, root = solve(*natural_parameters(problem, np.sqrt(variances), noise))
            # The share of each coefficient that the data determine, rather than the prior.
            determined += mean.shape[1] * np.maximum(1 - np.einsum("ij,ij->j", root, root), 1e-12)
            energy += variances * (mean**2).sum(axis=1)
            explained = np.sum(np.sqrt(variances)[:, None] * mean * problem.cross)
            misfit += problem.squares.sum() - explained - noise * np.sum(mean**2)
            count += problem.count * mean.shape[1]
        parts = split_by_group(determined, groups), split_by_group(energy, groups)
        groups = list(map(_smooth_spectrum, groups, *parts))
        noise = float(np.clip(misfit / max(count - determined.sum(), 1), *limits))
    return list(groups), noise


def condition(groups: Sequence[Group], sums: Sequence[Sums], noise: float) -> Predictor:
    stddevs = np.sqrt(prior_variances(groups))
    solutions = [solve(*natural_parameters(problem, stddevs, noise)) for problem in sums]
    return Predictor(*feature_map(groups), *unscale(solutions, stddevs))


def revive(groups: Sequence[Group], sums: Sequence[Sums], noise: float) -> list[Group]:
    """Raise eigenvalues that are too small for the data to show whether they should be larger."""
    norms = split_by_group(np.mean([problem.gram.diagonal() for problem in sums], axis=0), groups)
    floors = [np.log(noise / max(norm.mean(), noise)) for norm in norms]
    return [
        replace(group, log_spectrum=np.maximum(group.extended_spectrum(), floor))
        for group, floor in zip(groups, floors, strict=True)
    ]


@lru_cache(maxsize=64)
def _roughness(size: int) -> tuple[np.ndarray, np.ndarray]:
    """The weights [size] that give a log spectrum's mean slope, and the matrix of its penalty."""
    spacing = np.diff(log_degrees(size))[:, None]
    slopes = np.diff(np.eye(size), axis=0) / spacing
    bends = np.diff(slopes, axis=0) / np.sqrt(spacing[1:])
    slope = (slopes * spacing).sum(axis=0) / spacing.sum()
    return slope, 0.03 * bends.T @ bends + 0.1 * np.outer(slope, slope)


def _smooth_spectrum(group: Group, determined: np.ndarray, energy: np.ndarray) -> Group:
    """Each eigenvalue tends to energy / determined, and a penalty keeps them near a power law."""
    spectrum = group.extended_spectrum()
    size = len(spectrum)
    determined, energy = (np.bincount(group.degrees, v, size) for v in (determined, energy))
    slope, penalty = _roughness(size)
    pull = 0 if group.is_linear else 0.1 * slope * group.indices.shape[1]
    for _ in range(6):
        observed = energy * np.exp(-spectrum)
        curvature = penalty + np.diag((observed + determined) / 2 + 1e-3)
        step = np.linalg.solve(curvature, determined - observed + penalty @ spectrum + pull)
        spectrum = spectrum - np.clip(step, -2, 2)
    return replace(group, log_spectrum=np.clip(spectrum, *LOG_EIGENVALUE_LIMITS))
