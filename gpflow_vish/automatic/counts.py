"""Predictions of counts: a Poisson whose log rate is Gaussian."""

import numpy as np

from gpflow_vish.automatic.families import MAX_LOG_RATE, mean_rate
from gpflow_vish.automatic.marginals import Marginals


def count_moments(marginals: Marginals, X: np.ndarray, with_noise: bool) -> tuple[np.ndarray, ...]:
    """The mean and standard deviation [N, 1] of a count or, without noise, of its expectation."""
    log_rate, variance = marginals.log_rate(X, with_noise)
    mean = mean_rate(log_rate, variance)
    return mean, np.sqrt(mean * with_noise + mean**2 * _relative_covariance(variance))


def count_covariance(marginals: Marginals, X: np.ndarray, with_noise: bool) -> np.ndarray:
    """The covariance [N, N, 1] of the same."""
    relative = _relative_covariance(marginals.covariance(X, with_noise)[..., 0])
    mean = count_moments(marginals, X, with_noise)[0][:, 0]
    return (np.outer(mean, mean) * relative + np.diag(mean * with_noise))[..., None]


def draw_counts(
    marginals: Marginals, X: np.ndarray, count: int, with_noise: bool, rng: np.random.Generator
) -> np.ndarray:
    """Joint draws [N, 1, count] of the same."""
    own = marginals.moments(X, with_noise)[2]
    rates = mean_rate(marginals.draw(X, count, with_noise, rng), -own[..., None])
    return rng.poisson(rates).astype(float) if with_noise else rates


def _relative_covariance(of_logs: np.ndarray) -> np.ndarray:
    """The covariance of log-normal rates, over the product of their means."""
    return np.expm1(np.minimum(of_logs, MAX_LOG_RATE))
