"""A GPflow model in the place of a posterior. Files of formats 1 and 2 hold their fits so."""

from contextlib import AbstractContextManager
from copy import deepcopy
from typing import Self

import gpflow
import numpy as np

from gpflow_vish.arrays import Array, ones_like
from gpflow_vish.automatic.families import Counts, Family, Gaussian, Labels
from gpflow_vish.automatic.search.groups import Group
from gpflow_vish.data import Rows
from gpflow_vish.defaults import default_float
from gpflow_vish.kernels import Pruned
from gpflow_vish.kernels.expansion import zonal_terms
from gpflow_vish.models import CollapsedGPR, ExactGPR, HarmonicNoise, Predictor
from gpflow_vish.models.correlations import DenseCorrelation


def in_float64() -> AbstractContextManager:
    """Automatic fits are ill-conditioned in float32, whatever GPflow's default is."""
    return default_float(np.float64)


class AdoptedModel:
    """
    It has the methods of `Posterior` that do not need a remainder. Nothing else may change `model`.

    :param log_rate_noise: for counts, the variance of the noise on the log rate.
    """

    has_remainder, gaps = False, None

    def __init__(self, model: gpflow.models.GPModel, width: int, log_rate_noise: float) -> None:
        self.model, self.width, self.log_rate_noise = model, width, log_rate_noise
        self._profile, level = None, log_rate_noise
        self.family: Family = Gaussian()
        with in_float64():
            if isinstance(model, CollapsedGPR | ExactGPR):
                self.harmonics, level = model.predictor(), model.likelihood.variance
            else:
                expansion = model.inducing_variable.expansion(model.kernel)
                self.harmonics = Predictor.of(expansion, width, model.q_mu, model.q_sqrt)
                has_counts = isinstance(model.likelihood, gpflow.likelihoods.Poisson)
                self.family = Counts() if has_counts else Labels(max(model.num_latent_gps, 2))
            if isinstance(level, HarmonicNoise):
                level, self._profile = level.level, level.profile(width)
            self.groups = _groups(model.kernel, width) if isinstance(model.kernel, Pruned) else []
        self._level, self.has_varying_noise = np.asarray(level), self._profile is not None

    def __reduce__(self) -> tuple:
        return type(self), (self.model, self.width, self.log_rate_noise)

    def mean(self, X: np.ndarray) -> np.ndarray:
        return self.harmonics(X, with_variance=False)[0]

    def moments(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return *self.harmonics(X), self.nugget(X)  # type: ignore[return-value]

    def nugget(self, X: Array) -> Array:
        return (self._profile(X) if self._profile else ones_like(X[:, :1])) * self._level

    def covariance(self, X: np.ndarray) -> np.ndarray:
        with in_float64():
            return self.model.predict_f(X, full_cov=True)[1].numpy().T

    def draw_errors(self, X: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        if isinstance(self.harmonics, Predictor):
            coefficients = self.harmonics.draw_errors(count, rng)
            functions = self.harmonics.with_mean(coefficients.reshape(len(coefficients), -1))
            return functions(X, with_variance=False)[0].reshape(len(X), -1, count)
        covariance, L = self.covariance(X)[..., 0], self.model.num_latent_gps
        draws = DenseCorrelation(covariance).draw(L * count, rng)
        return (np.sqrt(abs(covariance.diagonal()))[:, None] * draws).reshape(len(X), L, count)

    def with_source(self, source: Rows) -> Self:
        with in_float64():
            return type(self)(deepcopy(self.model).partial_fit(source), self.width, 0.0)


def _groups(kernel: Pruned, width: int) -> list[Group]:
    """The terms' columns, harmonics and spectra, which are all that reports need of them."""
    return [
        Group(
            term.sphere_of(width).columns,
            None,
            indices,
            term.log_eigenvalues().numpy(),
            is_linear=bool(term.radial_power),
        )
        for term, indices in zip(zonal_terms(kernel), kernel.harmonics.indices, strict=True)
    ]
