"""Counts: a Poisson likelihood, whose log rate has noise of its own."""

from collections.abc import Callable
from typing import Any

import gpflow
import numpy as np

from gpflow_vish.automatic.generalised import fit_latent, one_target, prepare
from gpflow_vish.automatic.result import Fitted, Marginals, in_float64
from gpflow_vish.automatic.search.objectives import Variational
from gpflow_vish.checks import Seed, check_rows
from gpflow_vish.data import Batch, as_rows

_MAX_LOG_RATE = 40.0


def fit_counts(
    data: Any,
    *,
    num_features: int | None = None,
    inputs: str = "euclidean",
    seed: Seed = 0,
    progress: bool = True,
) -> Fitted:
    """`fit_regression` for counts, which may vary more than a Poisson's."""
    table = prepare(as_rows(data).map(_check_counts), num_features, inputs, seed)
    logs = np.log1p(table.sample.Y)
    table = table.extended(lambda Y: (np.log1p(Y) - logs.mean()) / (logs.std() + 1e-12))
    with in_float64():
        start = np.log(table.sample.Y.mean(axis=0) + 1 / table.sample.num_rows)
        objective = Variational(gpflow.likelihoods.Poisson(), start, noise_limits=(1.0, np.inf))
        model, predictor, held_out = fit_latent(table, objective, num_features, progress)
        return table.fitted(model, log_rate_noise=_log_rate_noise(held_out, predictor))


def count_moments(marginals: Marginals, X: np.ndarray, with_noise: bool) -> tuple[np.ndarray, ...]:
    """The mean and standard deviation [N, 1] of a count or, without noise, of its expectation."""
    log_rate, variance = marginals.log_rate(X, with_noise)
    mean = _mean_rate(log_rate, variance)
    return mean, np.sqrt(mean * with_noise + mean**2 * _relative_covariance(variance))


def count_covariance(fitted: Fitted, X: np.ndarray, with_noise: bool) -> np.ndarray:
    """The covariance [N, N, 1] of the same."""
    relative = _relative_covariance(fitted.covariance(X, with_noise)[..., 0])
    mean = count_moments(fitted.marginals, X, with_noise)[0][:, 0]
    return (np.outer(mean, mean) * relative + np.diag(mean * with_noise))[..., None]


def draw_counts(
    fitted: Fitted, X: np.ndarray, count: int, with_noise: bool, rng: np.random.Generator
) -> np.ndarray:
    """Joint draws [N, 1, count] of the same."""
    _, own = fitted.marginals.scale(X, with_noise)
    rates = _mean_rate(fitted.draw(X, count, with_noise, rng), -own[..., None])
    return rng.poisson(rates).astype(float) if with_noise else rates


def _mean_rate(log_rate: np.ndarray, variance: np.ndarray) -> np.ndarray:
    return np.exp(np.minimum(log_rate + variance / 2, _MAX_LOG_RATE))


def _relative_covariance(of_logs: np.ndarray) -> np.ndarray:
    """The covariance of log-normal rates, over the product of their means."""
    return np.expm1(np.minimum(of_logs, _MAX_LOG_RATE))


def _log_rate_noise(held_out: Batch, predictor: Callable) -> float:
    """The variance to add to log rates, so that the held-out counts vary as much as predicted."""
    if held_out.num_rows == 0:
        return 0.0
    mean, variance = predictor(held_out.X)
    options = np.append(0, np.geomspace(1e-4, 4, 200))
    rate = _mean_rate(mean, variance)
    spread = rate + rate**2 * _relative_covariance(variance + options)
    ratios = np.average((held_out.Y - rate) ** 2 / spread, axis=0, weights=held_out.weights[:, 0])
    return float(options[np.argmin(abs(ratios - 1))])


def _check_counts(batch: Batch) -> Batch:
    check_rows(one_target(batch) >= 0, "y is negative, and a Poisson likelihood needs counts.")
    return batch
