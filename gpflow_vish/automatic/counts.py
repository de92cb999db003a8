"""Predictions of counts: a Poisson whose log rate is Gaussian."""

import numpy as np
from scipy.special import gammaincc, ndtr, ndtri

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


def count_quantiles(marginals: Marginals, X: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """The least counts [N, 1, Q] that are at or above a new one with these probabilities."""
    log_rate, variance = marginals.log_rate(X, with_noise=True)
    stddev, scores = np.sqrt(variance), ndtri(probabilities)
    rate = mean_rate(log_rate + stddev * np.maximum(scores + 1, 1), np.zeros(1))
    low, high = np.full(rate.shape, -1.0), np.ceil(rate + 9 * np.sqrt(rate) + 20)
    for _ in range(int(np.log2(high.max(initial=1) + 1)) + 1):
        middle = np.ceil((low + high) / 2)
        is_enough = _share_up_to(middle, log_rate, stddev) >= probabilities
        low, high = np.where(is_enough, low, middle), np.where(is_enough, middle, high)
    return high[:, None]


def _share_up_to(counts: np.ndarray, log_rate: np.ndarray, stddev: np.ndarray) -> np.ndarray:
    """
    The chance of at most k is that of a rate below a Gamma(k + 1) variable.

    Quadrature is accurate over whichever of the two is the narrower.
    """
    nodes, weights = np.polynomial.hermite_e.hermegauss(12)
    size, log_rate, stddev = counts[..., None] + 1, log_rate[..., None], stddev[..., None]
    over_rates = gammaincc(size, mean_rate(log_rate + stddev * nodes, np.zeros(1)))
    cube_roots = np.maximum(
        1 - 1 / (9 * size) + nodes / (3 * np.sqrt(size)), 1e-9
    )  # Wilson-Hilferty
    over_gammas = ndtr((np.log(size * cube_roots**3) - log_rate) / (stddev + 1e-300))
    return np.where(stddev**2 * size < 1, over_rates, over_gammas) @ weights / weights.sum()


def _relative_covariance(of_logs: np.ndarray) -> np.ndarray:
    """The covariance of log-normal rates, over the product of their means."""
    return np.expm1(np.minimum(of_logs, MAX_LOG_RATE))
