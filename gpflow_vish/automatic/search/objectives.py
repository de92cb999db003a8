"""What the search optimises. Each objective becomes weighted regression around the present fit."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import gpflow
import numpy as np

from gpflow_vish.automatic.search.spectrum import NoiseLimits
from gpflow_vish.data import Batch
from gpflow_vish.models import Predictor
from gpflow_vish.models.sites import Sites, expected_sites

MIN_NOISE = 2e-6
"""The least noise variance of a standardised target. GPflow's likelihood allows 1e-6."""

_MAX_SEPARATE_TARGETS = 12
"""A target with a noise level of its own needs M x M matrices of its own."""


class Objective(ABC):
    noise_limits: NoiseLimits = (MIN_NOISE, np.inf)
    min_gain = 1.1  # What a feature must add, in half nats. Chance alone would add 1.
    tuning_steps = 2  # For the spectra, in each round.

    @abstractmethod
    def linearise(self, batch: Batch, predictor: Predictor | None) -> list[Batch]:
        """Regression problems whose solutions, side by side, improve on `predictor`."""

    @abstractmethod
    def losses(self, batch: Batch, predictor: Predictor) -> np.ndarray:
        """The loss [N] of each held-out row."""

    def target_levels(self, batch: Batch, predictor: Predictor) -> np.ndarray:
        """The targets' relative noise variances [P], or a single 1 if they share theirs."""
        return np.ones(1)


class LeastSquares(Objective):
    def linearise(self, batch: Batch, predictor: Predictor | None) -> list[Batch]:
        return [batch]

    def losses(self, batch: Batch, predictor: Predictor) -> np.ndarray:
        (mean,) = predictor(batch.X, with_variance=False)
        return residual_losses(batch.Y - mean, batch.weights)

    def target_levels(self, batch: Batch, predictor: Predictor) -> np.ndarray:
        if not 1 < batch.Y.shape[1] <= _MAX_SEPARATE_TARGETS:
            return np.ones(1)
        X, Y, weights = batch.rows(slice(10_000))
        (mean,) = predictor(X, with_variance=False)
        levels = np.mean(weights * (Y - mean) ** 2, axis=0) + MIN_NOISE
        return levels / levels.mean() if levels.max() > 4 * levels.min() else np.ones(1)


def residual_losses(residuals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Gaussian losses [N], with the noise variance that suits each target's residuals [N, P]."""
    squares = weights * residuals**2
    noise = squares.mean(axis=0) + MIN_NOISE
    return np.sum(squares / noise + np.log(noise), axis=1) / 2


class LogVariance(Objective):
    """Fisher scoring for the log of a variance, from squared residuals whose mean is 1."""

    noise_limits = (1.0, np.inf)

    def linearise(self, batch: Batch, predictor: Predictor | None) -> list[Batch]:
        log_variance = 0.0 if predictor is None else self._predict(batch, predictor)
        # The cap stops one wild residual from throwing the step.
        ratio = np.minimum(batch.Y * np.exp(-log_variance), 40)
        return [batch._replace(Y=log_variance + ratio - 1)]

    def losses(self, batch: Batch, predictor: Predictor) -> np.ndarray:
        log_variance = self._predict(batch, predictor)
        return (log_variance + batch.Y * np.exp(-log_variance))[:, 0] / 2

    def _predict(self, batch: Batch, predictor: Predictor) -> np.ndarray:
        return np.clip(predictor(batch.X, with_variance=False)[0], -10, 10)


@dataclass
class Variational(Objective):
    """Natural-gradient steps for a GPflow likelihood, from latent values `start` [L]."""

    likelihood: gpflow.likelihoods.Likelihood
    start: np.ndarray
    noise_limits: NoiseLimits = (1.0, 1.0)

    # Rows that are already on the right side have flat sites, which understate every gain.
    min_gain = 0.4
    tuning_steps = 4

    def linearise(self, batch: Batch, predictor: Predictor | None) -> list[Batch]:
        if predictor is None:
            mean = np.tile(self.start, (batch.num_rows, 1))
            variance = np.full_like(mean, 0.1)
        else:
            mean, variance = predictor(batch.X)
        variance = np.minimum(variance, 4)
        values, slope, curvature = expected_sites(self.likelihood, batch, mean, variance)
        # Nothing checks these steps, so they are kept short. Latent functions that compete for
        # one row move at once, and overshoot up to twofold. More damping would shrink the spectra.
        curvature = np.maximum(curvature * min(len(self.start), 1.3), abs(slope) / 4)
        return Sites(values, slope, curvature).problems(batch, mean)

    def losses(self, batch: Batch, predictor: Predictor) -> np.ndarray:
        (mean,) = predictor(batch.X, with_variance=False)
        sites = expected_sites(self.likelihood, batch, mean, np.full_like(mean, 1e-2))
        return -sites.values * batch.weights[:, 0]
