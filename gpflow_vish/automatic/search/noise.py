"""How the noise varies with the inputs."""

from typing import NamedTuple

import numpy as np

from gpflow_vish.automatic.search.groups import Group, Layout, as_kernel, prior_variances
from gpflow_vish.automatic.search.growth import Search, schedule, standard_error
from gpflow_vish.automatic.search.objectives import LogVariance
from gpflow_vish.automatic.search.spectrum import Fit
from gpflow_vish.data import Batch
from gpflow_vish.models import HarmonicNoise
from gpflow_vish.models.noise import NoiseProfile


class NoiseFit(NamedTuple):
    groups: list[Group]
    profile: NoiseProfile

    def as_function(self, level: float | np.ndarray) -> HarmonicNoise:
        stddevs = np.sqrt(prior_variances(self.groups))[:, None]
        coefficients = self.profile.log_factor.mean / stddevs
        return HarmonicNoise(as_kernel(self.groups), coefficients, self.profile.limits, level)


def search_noise(
    squares: Batch, held_out: Batch, num_features: int, layout: Layout
) -> NoiseFit | None:
    """A profile for rows whose targets are squared residuals, if held-out rows confirm it."""
    level = squares.Y.mean(axis=0) + 1e-300
    if held_out.num_rows < 30 or level.max() < 1e-12:
        return None
    squares, held_out = (
        Batch(X, np.mean(Y / level, axis=1, keepdims=True), np.ones((len(X), 1)))
        for X, Y, _ in (squares, held_out)
    )
    search = Search(LogVariance(), squares, held_out, layout)
    sizes = schedule(num_features, min_rounds=4)
    search.run(sizes[:2], num_features)
    if _confidence(search.best(), squares, held_out) < 0:
        return None
    search.run(sizes[2:], num_features)
    fit = search.best()
    return (
        NoiseFit(fit.groups, _profile(fit, squares))
        if _confidence(fit, squares, held_out) > 2
        else None
    )


def _profile(fit: Fit, rows: Batch) -> NoiseProfile:
    """An underestimate costs far more than an overestimate, so the lower limit is the tighter."""
    (values,) = fit.predictor(rows.X[:20_000], with_variance=False)
    return NoiseProfile(fit.predictor, np.clip(np.quantile(values, [0.02, 0.999]), -10, 10))


def _confidence(fit: Fit, rows: Batch, held_out: Batch) -> float:
    """The z-score of the held-out gain in log density over a constant variance."""
    ratios = _profile(fit, rows)(held_out.X)
    scaled = held_out.Y / ratios
    # Each side has its best level, and the cap keeps one wild residual from deciding.
    constant, varying = (
        np.log(values.mean() + 1e-300) + np.minimum(values / (values.mean() + 1e-300), 10)
        for values in (held_out.Y, scaled)
    )
    gains = (constant - varying - np.log(ratios))[:, 0]
    return gains.mean() / (standard_error(gains) + 1e-12)
