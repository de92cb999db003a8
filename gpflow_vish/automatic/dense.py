"""A remainder's parameters by the exact marginal likelihood of a few rows, with no features."""

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from gpflow_vish.automatic.distinct import DistinctRows
from gpflow_vish.automatic.settings import MIN_NOISE
from gpflow_vish.models.coefficients import inverse_factor
from gpflow_vish.models.kriging import Remainder, dense_jitter


def fit_dense(
    rows: DistinctRows, width: int, known: np.ndarray | float, is_smooth: bool, steps: int
) -> tuple[Remainder, float]:
    """
    A squared exponential kernel or else a Matérn-3/2 on the first columns, and the nugget.

    Each row's noise variance is the nugget over its weight, plus `known` [n].
    """
    rows = rows._replace(X=rows.X[:, :width])
    start = np.append(np.full(width, -np.log(width) / 2 - is_smooth / 2), [0, -2 - 2 * is_smooth])
    limits = [(-7, 4)] * width + [(-7, 4 + 6 * is_smooth), (np.log(MIN_NOISE), 1)]
    options = {"jac": True, "bounds": limits, "options": {"maxfun": steps, "ftol": 1e-7}}
    best = minimize(_loss, start, (rows, known, is_smooth), **options).x
    *rates, variance, nugget = np.exp(best)
    shape = np.full(3, 1e-20) + variance * np.eye(3)[1 + is_smooth]
    return Remainder(np.array(rates), np.append(shape, [1, 1])), nugget


def _loss(
    point: np.ndarray, rows: DistinctRows, known: np.ndarray | float, is_smooth: bool
) -> tuple[float, np.ndarray]:
    """
    The negative log posterior for each row, and its gradient.

    `point` holds the logs of the rates, the variance and the nugget. A prior draws a Matérn's
    rates together, since a column that is wrongly switched off would hide every gap in it.
    """
    *rates, variance, nugget = np.exp(point)
    X, Y, shares = rows.X, rows.Y, 1 / rows.weights[:, 0]
    points, offsets = X * rates, (point[:-2] - point[:-2].mean()) * (not is_smooth)
    distances = cdist(points, points)
    decay = variance * np.exp(-(distances**2) / 2 if is_smooth else -distances)
    covariance = decay if is_smooth else (1 + distances) * decay
    noise = nugget * shares + known + dense_jitter(len(X)) * variance
    whitening = inverse_factor(covariance + np.diag(noise))
    precision, Y = whitening.T @ whitening, Y / Y.shape[1] ** 0.5
    coefficients = precision @ Y
    slope = precision - coefficients @ coefficients.T  # Twice the derivative in the covariance.
    links = slope * decay
    by_rate = np.sum(points * (links @ points), axis=0) - links.sum(axis=0) @ points**2
    replicates, scatter = np.sum(rows.counts - 1), rows.scatter.mean(axis=1).sum() / nugget
    by_nugget = nugget * shares @ slope.diagonal() + replicates - scatter
    others = np.sum(slope * covariance) / 2, by_nugget / 2
    misfit = np.sum((whitening @ Y) ** 2) + offsets @ offsets + scatter + replicates * point[-1]
    loss = misfit / 2 - np.log(whitening.diagonal()).sum()
    return loss / len(X), np.append(by_rate + offsets, others) / len(X)
