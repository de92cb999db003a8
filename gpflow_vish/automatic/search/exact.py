"""The hyperparameters of an exact GP, by L-BFGS with gradients in closed form."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from gpflow_vish.automatic.search.objectives import MIN_NOISE
from gpflow_vish.data import Batch
from gpflow_vish.data.rows import add_up
from gpflow_vish.models.exact import Chordal, add_noise, invert
from gpflow_vish.parallel import parallel_map

_WHOLE_ROWS, _BLOCK_ROWS = 1000, 700
_QUIET_START = 1e-4
_SPARSITY = 1.0
"""The rate of the exponential prior on inverse lengthscales, which switches off idle columns."""


class ExactFit(NamedTuple):
    """Hyperparameters, and how well each row is predicted from all the others."""

    kernel: Chordal
    noise: float
    residuals: np.ndarray  # [N, P]
    variances: np.ndarray  # [N, 1]

    @property
    def loss(self) -> float:
        """The rows' mean negative log density, at the best scale and less a constant."""
        scale = np.mean(self.residuals**2 / self.variances, axis=0) + 1e-300
        return np.mean(np.log(scale * self.variances)) / 2


def tune_exact(rows: Batch, on_sphere: bool, start: ExactFit | None = None) -> ExactFit:
    """The most probable hyperparameters."""
    D = 0 if on_sphere else rows.X.shape[1]
    if start is not None:
        scales, lengthscale, variance = start.kernel
        rates = scales[1 : D + 1] / lengthscale
        return _descend(rows, [variance, start.noise, lengthscale, *rates], 15)
    rates = np.full(D, 0.5 / np.sqrt(max(D, 1)))
    fit = _descend(rows, [1, 0.1, 0.3, *rates], 60)
    if not _QUIET_START < fit.noise < 100 * _QUIET_START:
        return fit
    # So little noise may be fine structure instead, which is a separate peak of the posterior.
    quiet = _descend(rows, [1, _QUIET_START, 0.3, *2 * rates], 60)
    return min(fit, quiet, key=lambda option: option.loss)


def _descend(rows: Batch, start: list[float], max_steps: int) -> ExactFit:
    """`start` is the variance, the noise, the lengthscale and each column's inverse lengthscale."""
    D = len(start) - 3
    limits = [(1e-4, 1e4), (MIN_NOISE, 10), (0.1 if D else 0.01, 10), *[(1e-4, 50)] * D]
    result = minimize(
        _loss,
        np.log(start),
        ([rows] if rows.num_rows <= _WHOLE_ROWS else _neighbourhoods(rows),),
        "L-BFGS-B",
        jac=True,
        bounds=np.log(limits),
        options={"maxiter": max_steps, "ftol": 1e-5},
    )
    kernel, noise = _unpack(result.x, rows.X.shape[1])
    covariance, _ = kernel.covariance(rows.X, rows.X)
    inverse, _ = invert(add_noise(covariance, noise / rows.weights[:, 0]))
    variances = 1 / inverse.diagonal()[:, None]
    return ExactFit(kernel, noise, inverse @ rows.Y * variances, variances)


def _neighbourhoods(rows: Batch) -> list[Batch]:
    """Blocks to treat as independent. A random subset would take fine structure for noise."""
    if rows.num_rows <= _BLOCK_ROWS:
        return [rows]
    centred = rows.X - rows.X.mean(axis=0)
    position = np.round(centred[:, np.argmax(np.round(centred.std(axis=0), 3))], 6)
    halves = np.array_split(np.argsort(position, kind="stable"), 2)
    return [block for half in halves for block in _neighbourhoods(rows.rows(half))]


def _unpack(logs: np.ndarray, width: int) -> tuple[Chordal, float]:
    variance, noise, lengthscale, *rates = np.exp(logs)
    scales = np.append(1, np.multiply(rates, lengthscale)) if rates else np.ones(width)
    return Chordal(scales, lengthscale, variance), noise


def _loss(logs: np.ndarray, blocks: Sequence[Batch]) -> tuple[float, np.ndarray]:
    """The negative log posterior and its gradient, per target value."""
    loss, gradient = add_up(parallel_map(partial(_misfit, logs), blocks))
    prior, size = _SPARSITY * np.exp(logs[3:]), sum(block.Y.size for block in blocks)
    return (loss + prior.sum()) / size, (gradient + np.pad(prior, (3, 0))) / size


def _misfit(logs: np.ndarray, rows: Batch) -> tuple[float, np.ndarray]:
    """The negative log marginal likelihood, less a constant, and its gradient."""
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

    gradient = [by_radius.sum() / 2, by_noise, by_lengthscale + by_scale.sum(), *by_scale]
    return loss, np.array(gradient)
