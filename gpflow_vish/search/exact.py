"""The hyperparameters of an exact GP, by L-BFGS with gradients in closed form."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from gpflow_vish.data import Batch
from gpflow_vish.models.exact import Chordal, add_noise, invert
from gpflow_vish.search.objectives import MIN_NOISE

_TUNING_ROWS = 1000
_SPARSITY = 1.0
"""The rate of the exponential prior on inverse lengthscales, which switches off idle columns."""


class ExactFit(NamedTuple):
    kernel: Chordal
    noise: float


def tune_exact(rows: Batch, on_sphere: bool, start: ExactFit | None = None) -> ExactFit:
    """The most probable hyperparameters, from the first thousand rows."""
    rows = rows.rows(slice(_TUNING_ROWS))
    D = 0 if on_sphere else rows.X.shape[1]
    # The logs of the variance, the noise, the lengthscale and each column's inverse lengthscale.
    initial = np.log([1, 0.1, 0.3, *[0.5 / np.sqrt(max(D, 1))] * D])
    if start is not None:
        (scales, lengthscale, variance), noise = start
        initial = np.log([variance, noise, lengthscale, *scales[1 : D + 1] / lengthscale])
    limits = np.log(
        [(1e-4, 1e4), (MIN_NOISE, 10), (0.01 if on_sphere else 0.1, 10), *[(1e-4, 50)] * D]
    )
    options = {"maxiter": 60 if start is None else 15, "ftol": 1e-5}
    result = minimize(_loss, initial, (rows,), "L-BFGS-B", jac=True, bounds=limits, options=options)
    return _unpack(result.x, rows.X.shape[1])


def leave_one_out(fit: ExactFit, rows: Batch) -> tuple[np.ndarray, np.ndarray]:
    """Each row's residual [N, P] and predictive variance [N, 1], given all the other rows."""
    covariance, _ = fit.kernel.covariance(rows.X, rows.X)
    inverse, _ = invert(add_noise(covariance, fit.noise / rows.weights[:, 0]))
    variance = 1 / inverse.diagonal()[:, None]
    return inverse @ rows.Y * variance, variance


def _unpack(logs: np.ndarray, width: int) -> ExactFit:
    variance, noise, lengthscale, *rates = np.exp(logs)
    scales = np.append(1, np.multiply(rates, lengthscale)) if rates else np.ones(width)
    return ExactFit(Chordal(scales, lengthscale, variance), noise)


def _loss(logs: np.ndarray, rows: Batch) -> tuple[float, np.ndarray]:
    """The negative log posterior and its gradient, per target value."""
    X, Y, weights = rows
    kernel, noise = _unpack(logs, X.shape[1])
    covariance, decay = kernel.covariance(X, X)
    inverse, log_det = invert(add_noise(covariance.copy(), noise / weights[:, 0]))
    coefficients = np.einsum("ij,jp->ip", inverse, Y)
    loss = (np.sum(coefficients * Y) + Y.shape[1] * log_det) / 2

    slope = Y.shape[1] * inverse - np.einsum("ip,jp->ij", coefficients, coefficients)  # 2 dL/dK
    by_radius = np.einsum("ij,ij->i", slope, covariance)  # dL / d log r
    z, _ = kernel.project(X)
    by_point = (slope * decay) @ z * (3 / kernel.lengthscale**2)  # dL/dz
    along = np.sum(by_point * z, axis=1)
    by_scale = np.sum(z * (by_point + z * (by_radius - along)[:, None]), axis=0)[1 : len(logs) - 2]
    by_lengthscale = np.sum(slope * decay) * (3 / kernel.lengthscale**2) - along.sum()
    by_noise = noise * np.sum(slope.diagonal() / weights[:, 0]) / 2

    prior = _SPARSITY * np.exp(logs[3:])
    gradient = [by_radius.sum() / 2, by_noise, by_lengthscale + by_scale.sum(), *by_scale + prior]
    return (loss + prior.sum()) / Y.size, np.array(gradient) / Y.size
