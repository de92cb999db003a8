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
        """For counts, the log rate's mean and variance. A row's own part keeps the mean rate."""
        mean, variance, own = self.moments(X, with_noise)
        return mean - own / 2, variance + own

    def moments(self, X: np.ndarray, with_noise: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """
        The scaled latent mean and variance [N, L], and the variance that each row has on its own.

        That is the noise, the effect of a level that no training row had, and an allowance for
        lying outside the range of the training rows. Harmonics were kept for what they add inside
        that range, so outside they are overconfident.
        """
        inputs = self.transform.inputs
        scaled, excess = inputs.with_excess(X)
        mean, variance, noise = self.posterior.moments(scaled)
        return mean, variance, self.allowance(X, scaled, excess) + noise * with_noise

    def allowance(self, X: Array, scaled: Array, excess: Array) -> Array:
        """The part of a row's own variance that is not noise, on arrays or on tensors."""
        inputs = self.transform.inputs
        own = excess * float(np.isfinite(inputs.margin)) / 4
        own = own + inputs.columns.variance(X) if inputs.columns else own
        return own + sum(levels(scaled) for levels in self.levels)

    def covariance(self, X: np.ndarray, with_noise: bool) -> np.ndarray:
        """The covariance [N, N, L] of the latent function."""
        if len(X) > MAX_JOINT_ROWS:
            raise ValueError(
                f"A covariance between {len(X):,} rows is too large: the limit is "
                f"{MAX_JOINT_ROWS:,}. Ask for standard deviations instead."
            )
        covariance = self.posterior.covariance(self.transform.inputs(X))
        covariance[np.diag_indices(len(X))] += self.moments(X, with_noise)[2]
        return covariance * self.transform.targets.spread**2

    def draw(
        self, X: np.ndarray, count: int, with_noise: bool, rng: np.random.Generator
    ) -> np.ndarray:
        """Joint draws [N, L, count] of the latent function."""
        (inputs, targets), (mean, variance, own) = self.transform, self.moments(X, with_noise)
        errors = self.posterior.draw_errors(inputs(X), count, rng)
        errors += np.sqrt(own)[..., None] * rng.normal(size=errors.shape)
        if with_noise:  # The correlations are the Gaussian's, and each row has the real shape.
            stddev = np.sqrt(variance + own)
            errors = self._shaped(mean, stddev, errors / stddev[..., None])
        return targets.mean[:, None] + targets.spread[:, None] * (mean[..., None] + errors)

    def quantiles(self, X: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """Those [N, P, Q] of a new observation."""
        targets, (mean, variance, own) = self.transform.targets, self.moments(X, with_noise=True)
        errors = self._shaped(mean, np.sqrt(variance + own), ndtri(levels))
        return targets.mean[:, None] + targets.spread[:, None] * (mean[..., None] + errors)

    def _shaped(self, mean: np.ndarray, stddev: np.ndarray, scores: np.ndarray) -> np.ndarray:
        shape = self.posterior.widths.shape if isinstance(self.posterior, Posterior) else None
        return stddev[..., None] * (shape(mean, stddev, scores) if shape else scores)
