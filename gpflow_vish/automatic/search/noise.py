"""How a variance changes with the inputs."""

from typing import NamedTuple

import numpy as np

from gpflow_vish.automatic.search.groups import Group, Layout, as_kernel, prior_variances
from gpflow_vish.automatic.search.growth import Growth, schedule, standard_error
from gpflow_vish.automatic.search.spectrum import Fit
from gpflow_vish.data import Batch
from gpflow_vish.models import HarmonicNoise
from gpflow_vish.models.differences import Regression
from gpflow_vish.models.noise import NoiseProfile


class NoiseFit(NamedTuple):
    groups: list[Group]
    profile: NoiseProfile

    def as_function(self, level: float | np.ndarray) -> HarmonicNoise:
        stddevs = np.sqrt(prior_variances(self.groups))[:, None]
        coefficients = self.profile.log_factor.mean / stddevs
        return HarmonicNoise(as_kernel(self.groups), coefficients, self.profile.limits, level)


def search_noise(squares: Batch, num_features: int, layout: Layout) -> NoiseFit | None:
    """
    A profile for rows, in random order, whose targets are squared errors.

    Each round is a step of Fisher scoring for the log variance. A quarter of the rows only judge,
    and must prefer the profile to a constant by 2.5 standard errors, since each round has a try.
    """
    level, split = squares.Y.mean(axis=0) + 1e-300, squares.num_rows // 4
    if split < 30 or level.max() < 1e-12:
        return None
    ratios = np.mean(squares.Y / level, axis=1, keepdims=True)
    squares = Batch(squares.X, ratios, np.ones_like(ratios))
    rows, held_out = squares.rows(slice(split, None)), squares.rows(slice(split))
    growth, fit = Growth(rows.X, layout), Fit.zero(1)
    best, best_gains = None, np.zeros(1)
    for number, size in enumerate(schedule(num_features, min_rounds=4)):
        log_variance = np.clip(fit.predictor(rows.X, with_variance=False)[0], -10, 10)
        # The cap stops one wild error from throwing the step.
        targets = log_variance + np.minimum(rows.Y * np.exp(-log_variance), 40) - 1
        fit = growth.round(
            [Regression.weighted(rows._replace(Y=targets))], fit, size, (1.0, np.inf)
        )
        profile = _profile(fit, rows)
        gains = _gains(profile, held_out)
        if gains.mean() > best_gains.mean():
            best, best_gains = NoiseFit(fit.groups, profile), gains
        elif number:
            break
    # A flat profile gains the same rounding error on every row, which has no standard error.
    return best if best_gains.mean() > 2.5 * standard_error(best_gains) + 1e-9 else None


def _profile(fit: Fit, rows: Batch) -> NoiseProfile:
    """An underestimate costs far more than an overestimate, so the lower limit is the tighter."""
    (values,) = fit.predictor(rows.X[:20_000], with_variance=False)
    limits = np.clip(np.quantile(values, [0.02, 0.999]), -10, 10)
    return NoiseProfile(fit.predictor.with_mean(fit.predictor.mean), limits)


def _gains(profile: NoiseProfile, held_out: Batch) -> np.ndarray:
    """Each row's gain [N] in log density over a constant variance."""
    ratios = profile(held_out.X)
    # Each side has its best level, and the cap keeps one wild error from deciding.
    constant, varying = (
        np.log(values.mean() + 1e-300) + np.minimum(values / (values.mean() + 1e-300), 10)
        for values in (held_out.Y, held_out.Y / ratios)
    )
    return (constant - varying - np.log(ratios))[:, 0]
