"""Any likelihood as weighted regression: the Gaussian sites of a natural-gradient step."""

from typing import NamedTuple

import gpflow
import numpy as np
import tensorflow as tf

from gpflow_vish.data import Batch


class Sites(NamedTuple):
    """The expected log likelihood of each row, and its derivatives in the latent mean."""

    values: np.ndarray  # [N]
    slope: np.ndarray  # [N, L]
    curvature: np.ndarray  # Minus the second derivative [N, L].

    def problems(self, batch: Batch, mean: np.ndarray) -> list[Batch]:
        """For each latent function, the regression whose solution is a full step from `mean`."""
        # Where the likelihood is not log-concave, a row pulls on the mean but adds no precision.
        curvature = np.maximum(self.curvature, 1e-6 * abs(self.slope) + 1e-12)
        targets, weights = mean + self.slope / curvature, curvature * batch.weights
        return [Batch(batch.X, targets[:, [i]], weights[:, [i]]) for i in range(mean.shape[1])]


def expected_sites(
    likelihood: gpflow.likelihoods.Likelihood, batch: Batch, mean: np.ndarray, variance: np.ndarray
) -> Sites:
    """The sites of rows whose latent values have this mean and variance [N, L]."""
    X, Y, *moments = (
        tf.constant(array, gpflow.default_float())
        for array in (batch.X, batch.Y, mean, np.maximum(variance, 1e-10))
    )
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(moments)
        values = likelihood.variational_expectations(X, moments[0], moments[1], Y)
    slope, variance_slope = (np.asarray(g, float) for g in tape.gradient(values, moments))
    return Sites(np.asarray(values, float), slope, -2 * variance_slope)
