"""Predictions in the user's own units."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from gpflow_vish.arrays import Array
from gpflow_vish.automatic.adopted import AdoptedModel
from gpflow_vish.automatic.levels import Levels
from gpflow_vish.automatic.posterior import Posterior
from gpflow_vish.automatic.preparation import Transform
from gpflow_vish.automatic.unknowns import Unknowns

MAX_JOINT_ROWS = 20_000


@dataclass(frozen=True)
class Marginals:
    """The part of a fit that predicts. It never changes, and can go to a cluster."""

    transform: Transform
    posterior: Posterior | AdoptedModel
    levels: Sequence[Levels]

    def mean(self, X: np.ndarray) -> np.ndarray:
        """The mean [N, L] of the latent function."""
        inputs, targets = self.transform
        return targets.mean + targets.spread * self.posterior.mean(inputs(X))

    def __call__(self, X: np.ndarray, with_noise: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The mean and standard deviation [N, L] of the latent function."""
        mean, variance, own = self.moments(X, with_noise)
        targets = self.transform.targets
        return targets.mean + targets.spread * mean, targets.spread * np.sqrt(variance + own)

    def log_rate(self, X: np.ndarray, with_noise: bool) -> tuple[np.ndarray, np.ndarray]:
        """For counts, the log rate's mean and variance."""
        mean, variance, own = self.moments(X, with_noise)
        return mean - own / 2, variance + own  # Less that half, the mean rate stays as it was.

    def moments(self, X: np.ndarray, with_noise: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The scaled latent mean and variance [N, L], and the variance of unknowns and noise."""
        scaled, unknowns = self.unknowns(X)
        mean, variance, noise = self.posterior.moments(scaled)
        return mean, variance, unknowns.variance() + noise * with_noise

    def unknowns(self, X: Array) -> tuple[Array, Unknowns]:
        """The scaled rows, and what the training rows cannot tell of them. Tensors will do."""
        return Unknowns.at(X, self.transform.inputs, self.levels)

    def covariance(self, X: np.ndarray, with_noise: bool) -> np.ndarray:
        """The covariance [N, N, L] of the latent function."""
        if len(X) > MAX_JOINT_ROWS:
            raise ValueError(
                f"A covariance between {len(X):,} rows is too large: the limit is "
                f"{MAX_JOINT_ROWS:,}. Ask for standard deviations instead."
            )
        scaled, unknowns = self.unknowns(X)
        covariance = self.posterior.covariance(scaled)
        covariance += unknowns.shared_covariance()
        noise = self.posterior.moments(scaled)[2] if with_noise else 0
        covariance[np.diag_indices(len(X))] += unknowns.missing + noise
        return covariance * self.transform.targets.spread**2

    def draw(
        self, X: np.ndarray, count: int, with_noise: bool, rng: np.random.Generator
    ) -> np.ndarray:
        """Joint draws [N, L, count] of the latent function."""
        (scaled, unknowns), targets = self.unknowns(X), self.transform.targets
        mean, variance, noise = self.posterior.moments(scaled)
        errors = self.posterior.draw_errors(scaled, count, rng)
        errors += unknowns.draw(errors.shape, rng)
        if with_noise:  # The correlations are the Gaussian's, and each row has the real shape.
            errors += np.sqrt(noise)[..., None] * rng.normal(size=errors.shape)
            stddev = np.sqrt(variance + unknowns.variance() + noise)
            errors = self._shaped(mean, stddev, errors / stddev[..., None])
        return targets.mean[:, None] + targets.spread[:, None] * (mean[..., None] + errors)

    def quantiles(self, X: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """Those [N, P, Q] of a new observation."""
        targets, (mean, variance, own) = self.transform.targets, self.moments(X, with_noise=True)
        errors = self._shaped(mean, np.sqrt(variance + own), ndtri(probabilities))
        return targets.mean[:, None] + targets.spread[:, None] * (mean[..., None] + errors)

    def _shaped(self, mean: np.ndarray, stddev: np.ndarray, scores: np.ndarray) -> np.ndarray:
        shape = self.posterior.widths.shape if isinstance(self.posterior, Posterior) else None
        return stddev[..., None] * (shape(mean, stddev, scores) if shape else scores)
