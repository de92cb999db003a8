"""
Uncertainty where there are no training rows nearby.

Held-out rows lie where the others do, so they cannot vouch for a model in a gap or away from
clusters. There a small exact GP says how little is known.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from gpflow_vish.arrays import Array, library, total
from gpflow_vish.automatic.candidate import Candidate
from gpflow_vish.automatic.distinct import DistinctRows
from gpflow_vish.automatic.settings import MIN_NOISE
from gpflow_vish.automatic.steps import some_rows
from gpflow_vish.models.coefficients import inverse_factor
from gpflow_vish.models.kriging import Remainder


@dataclass(frozen=True)
class GapModel:
    """An exact GP with the kernel `remainder`, given a few scaled rows and their noise."""

    remainder: Remainder
    X: np.ndarray  # [n, D]
    Y: np.ndarray  # [n, P]
    noise: np.ndarray  # [n]
    usual: float  # The full model's latent variance over its noise, up to which it is trusted.

    @classmethod
    def fit(cls, candidate: Candidate, width: int, num_rows: int) -> Self:
        """By the marginal likelihood of the candidate's first rows, in their first columns."""
        rows, known = candidate.rows.rows(slice(num_rows)), candidate.sites.variances[:num_rows, 0]
        X, Y, shares = rows.X[:, :width].copy(), rows.Y.copy(), 1 / rows.weights[:, 0]
        start = np.append(np.full(width, -np.log(width) / 2), [0, -2])
        limits = [(-7, 4)] * (width + 1) + [(np.log(MIN_NOISE), 1)]
        arguments = {"jac": True, "bounds": limits, "options": {"maxfun": 25, "ftol": 1e-4}}
        *rates, variance, nugget = np.exp(
            minimize(_loss, start, (X, Y, shares, known), **arguments).x
        )
        remainder = Remainder(np.array(rates), np.array([0, variance, 0, 1, 1]))
        left_out = candidate.cavities(some_rows(candidate, 3 * num_rows))
        usual = 2 * np.quantile(left_out.variance / left_out.nugget, 0.97)
        return cls(remainder, X, Y, nugget * shares + known, float(usual))

    def on(self, rows: DistinctRows) -> Self:
        """The same GP, given as many rows from all along `rows`."""
        rows = rows.rows(np.linspace(0, rows.num_rows - 1, len(self.X)).astype(int))
        noise = np.median(self.noise) * np.median(rows.weights) / rows.weights[:, 0]
        return replace(self, X=rows.X[:, : self.X.shape[1]].copy(), Y=rows.Y, noise=noise)

    def __call__(self, X: Array, mean: Array, variance: Array, noise: Array) -> Array:
        """What the full model lacks in variance [n, P], given its moments at the scaled rows X."""
        whitening, coefficients, typical, inflation = self._solution
        cross = self.remainder.between(X[:, : self.X.shape[1]], self.X)
        whitened, maximum = cross @ whitening.T, library(X).maximum
        own = abs(self.remainder.variance - total(whitened * whitened, 1))[:, None]
        error = inflation * own + (mean - cross @ coefficients) ** 2
        # Either model may find a row unusual. If this one does not, its error comes as much from
        # having so few of the rows, and counts half.
        doubts = (
            1 - typical / maximum(own, typical),
            1 - self.usual / maximum(variance / noise, self.usual),
        )
        return maximum(doubts[0], doubts[1] / 2) * maximum(error - variance, 0)

    def __reduce__(self) -> tuple:
        return type(self), (self.remainder, self.X, self.Y, self.noise, self.usual)

    @cached_property
    def _solution(self) -> tuple[np.ndarray, np.ndarray, float, float]:
        """The inverse factor and the coefficients; a typical variance; and its factor."""
        covariance = self.remainder.between(self.X, self.X)
        whitening = inverse_factor(covariance + np.diag(self.noise + 1e-10 * covariance[0, 0]))
        precisions = np.sum(whitening**2, axis=0)
        typical = 2 * np.quantile(abs(1 / precisions - self.noise), 0.97) + 1e-300
        # Clusters and smooth functions leave few independent values to set the parameters by.
        inflation = overfit_factor(self.X.shape[1] + 2, np.sum(1 - precisions * self.noise))
        return whitening, whitening.T @ (whitening @ self.Y), typical, inflation


def _loss(
    point: np.ndarray, X: np.ndarray, Y: np.ndarray, shares: np.ndarray, known: np.ndarray
) -> tuple[float, np.ndarray]:
    """
    A Matérn-3/2 GP's negative log posterior for each row, and its gradient.

    `point` holds the logs of the rates, variance and nugget. A prior draws the rates
    together, since a column that is wrongly switched off would hide every gap in it.
    """
    *rates, variance, nugget = np.exp(point)
    points, offsets = X * rates, point[:-2] - point[:-2].mean()
    distances = cdist(points, points)
    decay = variance * np.exp(-distances)
    covariance = (1 + distances) * decay
    whitening = inverse_factor(covariance + np.diag(nugget * shares + known))
    precision = whitening.T @ whitening
    coefficients = precision @ Y / Y.shape[1] ** 0.5
    misfit = np.sum(coefficients * Y) / Y.shape[1] ** 0.5 + offsets @ offsets
    slope = precision - coefficients @ coefficients.T  # Twice the derivative in the covariance.
    links = slope * decay
    by_rate = np.sum(points * (links @ points), axis=0) - links.sum(axis=0) @ points**2
    others = np.sum(slope * covariance) / 2, nugget * shares @ slope.diagonal() / 2
    loss = misfit / 2 - np.log(whitening.diagonal()).sum()
    return loss / len(X), np.append(by_rate + offsets, others) / len(X)


def overfit_factor(num_parameters: float, num_rows: float) -> float:
    """Akaike's ratio of the squared error on new rows to that on the fitted ones, up to 4."""
    share = min(num_parameters / max(num_rows, 1), 0.6)
    return (1 + share) / (1 - share)
