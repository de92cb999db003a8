"""
Uncertainty where there are no training rows nearby.

Held-out rows lie where the others do, so they cannot vouch for a model in a gap or away from
clusters. There a small exact GP says how little is known.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from gpflow_vish.arrays import Array, library, total
from gpflow_vish.automatic.candidate import Candidate
from gpflow_vish.automatic.dense import fit_dense
from gpflow_vish.automatic.distinct import DistinctRows
from gpflow_vish.automatic.families import Family
from gpflow_vish.automatic.stations import NewStations
from gpflow_vish.automatic.steps import some_rows
from gpflow_vish.blas import product
from gpflow_vish.models.coefficients import inverse_factor
from gpflow_vish.models.kriging import Remainder


@dataclass(frozen=True)
class GapModel:
    """An exact GP with the kernel `remainder`, given a few scaled rows and their noise."""

    remainder: Remainder
    X: np.ndarray  # [n, D]
    Y: np.ndarray  # [n, P]
    noise: np.ndarray  # [n]
    usual: float = np.inf  # The full model's latent variance over its noise, as far as is usual.
    stations: NewStations | None = None

    @classmethod
    def fit(cls, rows: DistinctRows, family: Family, width: int) -> Self:
        """By the marginal likelihood of these rows, in their first `width` columns."""
        X, Y, shares = rows.X[:, :width].copy(), rows.Y.copy(), 1 / rows.weights[:, 0]
        known = family.first_sites(rows).variances[:, 0]
        remainder, nugget = fit_dense(rows._replace(X=X), known)
        return cls(remainder, X, Y, nugget * shares + known)

    def beside(self, candidate: Candidate, stations: NewStations | None) -> Self:
        """Ready to widen this model's intervals."""
        left_out = candidate.cavities(some_rows(candidate, 3 * len(self.X)))
        usual = 1.5 * np.quantile(left_out.variance / left_out.nugget, 0.97)
        return replace(self, usual=usual, stations=stations)

    def on(self, rows: DistinctRows) -> Self:
        """The same GP, given as many rows from all along `rows`."""
        stations = self.stations and self.stations.knowing(rows.X)
        rows = rows.rows(np.linspace(0, rows.num_rows - 1, len(self.X)).astype(int))
        noise = np.median(self.noise) * np.median(rows.weights) / rows.weights[:, 0]
        X = rows.X[:, : self.X.shape[1]].copy()
        return replace(self, X=X, Y=rows.Y, noise=noise, stations=stations)

    def __call__(self, X: Array, mean: Array, variance: Array, noise: Array) -> Array:
        """What the full model lacks in variance [n, P], given its moments at the scaled rows X."""
        squares, own, doubt = self._compared(X, mean)
        maximum = library(X).maximum
        # Either model may find a row unusual. If this one does not, its variance comes as much from
        # having so few of the rows, and counts half.
        halved = maximum((own + squares) / 2, squares - own) - variance
        other_doubt = 1 - (self.usual / maximum(variance / noise, self.usual)) ** 2
        # The full model's variance takes its structure for granted, so doubt about that adds to it.
        lack = maximum(doubt * (own + squares), other_doubt * halved)
        return maximum(lack, self.stations(X)) if self.stations else lack

    def contradiction(self, X: np.ndarray, mean: np.ndarray) -> float:
        """From 0 to 1, how far a model's mean leaves this one's intervals where rows are few."""
        squares, own, doubt = self._compared(X, mean)
        return min(np.mean(doubt * np.maximum(squares / own - 4, 0)), 1)

    def _compared(self, X: Array, mean: Array) -> tuple[Array, Array, Array]:
        """The squared difference of the means, this GP's variance, and how unusual that is."""
        whitening, coefficients, typical, inflation = self._solution
        cross = self.remainder.between(X[:, : self.X.shape[1]], self.X)
        whitened = product(cross, whitening.T)
        own = abs(self.remainder.variance - total(whitened * whitened, 1))[:, None] + 1e-12
        doubt = 1 - (typical / library(X).maximum(own, typical)) ** 2
        return (mean - cross @ coefficients) ** 2, inflation * own, doubt

    def __reduce__(self) -> tuple:
        return type(self), (self.remainder, self.X, self.Y, self.noise, self.usual, self.stations)

    @cached_property
    def _solution(self) -> tuple[np.ndarray, np.ndarray, float, float]:
        """The inverse factor and the coefficients; a typical variance; and its factor."""
        covariance = self.remainder.between(self.X, self.X)
        whitening = inverse_factor(covariance + np.diag(self.noise + 1e-10 * covariance[0, 0]))
        precisions = np.sum(whitening**2, axis=0)
        typical = 1.5 * np.quantile(abs(1 / precisions - self.noise), 0.97) + 1e-300
        # Clusters and smooth functions leave few independent values to set the parameters by.
        inflation = overfit_factor(self.X.shape[1] + 2, np.sum(1 - precisions * self.noise))
        return whitening, whitening.T @ (whitening @ self.Y), typical, inflation


def overfit_factor(num_parameters: float, num_rows: float) -> float:
    """Akaike's ratio of the squared error on new rows to that on the fitted ones, up to 4."""
    share = min(num_parameters / max(num_rows, 1), 0.6)
    return (1 + share) / (1 - share)
