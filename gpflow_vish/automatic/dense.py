"""A remainder's parameters by the exact marginal likelihood of a few rows, with no features."""

from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from gpflow_vish.automatic.distinct import DistinctRows
from gpflow_vish.automatic.quasi_newton import Evaluation, minimise
from gpflow_vish.automatic.settings import MIN_NOISE
from gpflow_vish.blas import row_products
from gpflow_vish.models.coefficients import inverse_factor
from gpflow_vish.models.kriging import Remainder, dense_jitter

_ROUGH_RATE = 0.5
"""Gives the Matérn-1/2 term about the range of the other two."""

# A point holds the logs of the rates, of the three variances, and of the nugget above its floor.
_RATES, _VARIANCES = slice(-4), slice(-4, -1)


def fit_dense(rows: DistinctRows, known: np.ndarray) -> tuple[Remainder, float]:
    """The kernel and the nugget. A row's noise variance is that over its weight, plus `known`."""
    width, loss = rows.X.shape[1], partial(negative_log_posterior, rows, known)
    start = np.append(np.full(width, -np.log(width) / 2), [-2, -1, -1, -2])
    point, _ = minimise(loss, start, loss(start), max_steps=30, tolerance=0.05)
    return unpack(point)


def unpack(point: np.ndarray) -> tuple[Remainder, float]:
    values = np.exp(point)
    shape = np.append(values[_VARIANCES], [_ROUGH_RATE, 1])
    return Remainder(values[_RATES], shape), values[-1] + MIN_NOISE


def negative_log_posterior(rows: DistinctRows, known: np.ndarray, point: np.ndarray) -> Evaluation:
    """
    With priors that draw the rates together, and likewise the variances.

    A column that is wrongly switched off would hide every gap in it, and so would a kernel that is
    too smooth. Their pull is bounded, so that enough rows overrule them.
    """
    loss, gradient, curvature = _negative_log_likelihood(rows, known, point)
    for part, weight in (_RATES, 1), (_VARIANCES, 0.5):
        centring = np.eye(len(point[part])) - 1 / len(point[part])
        offsets = centring @ point[part]
        costs = np.hypot(offsets, 1)
        loss += weight * costs.sum()
        gradient[part] += weight * centring @ (offsets / costs)
        curvature[part, part] += weight * centring / costs @ centring
    return Evaluation(loss, gradient, curvature)


def _negative_log_likelihood(
    rows: DistinctRows, known: np.ndarray, point: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """Also its gradient, and the average information, which stands in for its Hessian."""
    (kernel, nugget), shares = unpack(point), 1 / rows.weights[:, 0]
    points, Y = rows.X * kernel.rates, rows.Y / rows.Y.shape[1] ** 0.5
    d, (v0, v1, v2) = cdist(points, points), kernel.shape[:3]
    rough, middle, smooth = v0 * np.exp(-_ROUGH_RATE * d), v1 * np.exp(-d), v2 * np.exp(-d * d / 2)
    terms = rough, (1 + d) * middle, smooth
    decay = _ROUGH_RATE * rough / np.where(d > 1e-9, d, np.inf) + middle + smooth  # -k'(d) / d
    noise = nugget * shares + known + dense_jitter(len(d)) * kernel.variance
    whitening = inverse_factor(sum(terms) + np.diag(noise))
    precision = row_products(whitening.T)
    coefficients = precision @ Y
    replicates, scatter = np.sum(rows.counts - 1), rows.scatter.mean(axis=1).sum() / nugget
    misfit = np.sum((whitening @ Y) ** 2) + scatter + replicates * np.log(nugget)

    slope = (precision - coefficients @ coefficients.T) / 2  # The derivative in the covariance.
    links, free = 2 * slope * decay, 1 - MIN_NOISE / nugget
    by_rate = np.sum(points * (links @ points), axis=0) - links.sum(axis=0) @ points**2
    by_nugget = free * (nugget * shares @ slope.diagonal() + (replicates - scatter) / 2)
    gradient = np.array([*by_rate, *(np.vdot(slope, term) for term in terms), by_nugget])

    curvature = np.diag(np.append(np.zeros(len(point) - 1), free**2 * replicates / 2))
    for own in coefficients.T[:, :, None]:  # Times each parameter's derivative of the covariance.
        plain, first, second = (decay @ (points**power * own) for power in range(3))
        moves = [2 * points * first - points**2 * plain - second, *(term @ own for term in terms)]
        whitened = whitening @ np.hstack([*moves, free * nugget * shares[:, None] * own])
        curvature += whitened.T @ whitened / 2
    return misfit / 2 - np.log(whitening.diagonal()).sum(), gradient, curvature
