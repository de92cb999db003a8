"""Exact regression with weighted rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gpflow
import numpy as np
import tensorflow as tf
from gpflow.base import InputData, MeanAndVariance
from gpflow.conditionals.util import base_conditional_with_lm
from gpflow.utilities import assert_params_false, freeze
from scipy.linalg import solve_triangular

from gpflow_vish.data.batch import as_batch
from gpflow_vish.inference import sample_prior
from gpflow_vish.kernels import ChordalMatern32
from gpflow_vish.parallel import in_blocks


@dataclass(frozen=True)
class ExactPredictor:
    """A snapshot of an `ExactGPR`, which is called like a `Predictor`."""

    kernel: gpflow.kernels.Kernel
    X: np.ndarray
    coefficients: np.ndarray  # (K + noise)^-1 Y [N, P]
    whitening: np.ndarray  # The inverse of the Cholesky factor of K + noise.

    def __call__(self, X: np.ndarray, with_variance: bool = True) -> tuple[np.ndarray, ...]:
        def predict(rows: np.ndarray) -> tuple[np.ndarray, ...]:
            cross = self.kernel(rows, self.X).numpy()
            mean = cross @ self.coefficients
            if not with_variance:
                return (mean,)
            explained = np.sum((cross @ self.whitening.T) ** 2, axis=1)
            prior = self.kernel(rows, full_cov=False).numpy()
            return mean, 0 * mean + np.maximum(prior - explained, 0)[:, None]

        return in_blocks(predict, X, 256)


class ExactGPR(gpflow.models.GPModel, gpflow.models.InternalDataTrainingLossMixin):
    """
    `gpflow.models.GPR` with weighted rows.

    :param data: `(X, Y)` or `(X, Y, weights)`. A weight divides a row's noise variance.
    :param kernel: a `ChordalMatern32`.
    :param likelihood: a Gaussian, whose variance may be a `HarmonicNoise`.
    """

    def __init__(
        self, data: Any, kernel: ChordalMatern32, likelihood: gpflow.likelihoods.Gaussian
    ) -> None:
        batch = as_batch(*data)
        super().__init__(kernel, likelihood, num_latent_gps=batch.Y.shape[1])
        self.data = tuple(tf.constant(array) for array in batch)

    def maximum_log_likelihood_objective(self) -> tf.Tensor:
        Y = self.data[1]
        return tf.reduce_sum(gpflow.logdensities.multivariate_normal(Y, 0 * Y, self._factor()))

    def predict_f(
        self, Xnew: InputData, full_cov: bool = False, full_output_cov: bool = False
    ) -> MeanAndVariance:
        assert_params_false(self.predict_f, full_output_cov=full_output_cov)
        X, Y, _ = self.data
        prior = self.kernel(Xnew, full_cov=full_cov)
        return base_conditional_with_lm(
            self.kernel(X, Xnew), self._factor(), prior, Y, full_cov=full_cov
        )

    def sample_functions(
        self, num_samples: int, num_waves: int, rng: np.random.Generator
    ) -> Callable[[InputData], tf.Tensor]:
        """
        What `vish.sample_posterior` gives: draws from the prior, each corrected by the rows.

        :param num_samples: how many functions to draw, S.
        :param num_waves: how many random waves make up a draw from the prior.
        :param rng: the source of randomness.
        :return: a function from X [batch..., N, D] to values [batch..., S, N, P].
        """
        (X, Y, _), kernel = self.data, freeze(self.kernel)
        outputs = gpflow.kernels.SharedIndependent(kernel, self.num_latent_gps)
        prior = sample_prior(outputs, num_samples, num_waves=num_waves, seed=rng)
        noise = tf.sqrt(self._row_noise())[:, None] * rng.normal(size=(num_samples, *Y.shape))
        weights = tf.linalg.cholesky_solve(self._factor(), Y - prior(X) - noise)
        return lambda Xnew: prior(Xnew) + kernel(Xnew, X)[..., None, :, :] @ weights

    def predictor(self) -> ExactPredictor:
        """A snapshot of the posterior: the fastest way to marginals."""
        X, Y = (array.numpy() for array in self.data[:2])
        whitening = solve_triangular(self._factor(), np.eye(len(X)), lower=True)
        return ExactPredictor(freeze(self.kernel), X, whitening.T @ (whitening @ Y), whitening)

    def _row_noise(self) -> tf.Tensor:
        X, _, weights = self.data
        return (self.likelihood.variance_at(X) / weights)[:, 0]

    def _factor(self) -> tf.Tensor:
        prior = self.kernel(self.data[0])
        rounding = 1e-11 * tf.linalg.diag_part(prior)
        return tf.linalg.cholesky(prior + tf.linalg.diag(self._row_noise() + rounding))
