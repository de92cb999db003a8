"""Input-dependent noise."""

from dataclasses import dataclass

import gpflow
import numpy as np
import tensorflow as tf
from gpflow.base import TensorData, TensorType
from gpflow.utilities import positive, set_trainable

from gpflow_vish.data import Batch
from gpflow_vish.kernels.expansion import Expansion, Pruned
from gpflow_vish.models.prediction import Predictor


class HarmonicNoise(gpflow.functions.Function):
    """
    A noise variance of `level` * exp(h(x)), for `gpflow.likelihoods.Gaussian(variance=...)`.

    Only `level` is trainable at first. `vish.training.fit_noise` finds h.

    :param kernel: the harmonics that h is made of, and their prior variances.
    :param coefficients: the coefficients [M, 1] of h, in units of their prior standard deviation.
    :param limits: the lowest and highest values of h, which keep it sane away from the data.
    :param level: a scalar, or one value for each target.
    """

    def __init__(
        self, kernel: Pruned, coefficients: TensorData, limits: TensorData, level: TensorData = 1.0
    ) -> None:
        super().__init__()
        self.kernel = kernel
        self.coefficients = gpflow.Parameter(coefficients)
        self.limits = gpflow.Parameter(limits)
        set_trainable(self, False)
        self.level = gpflow.Parameter(level, transform=positive())

    def __call__(self, X: TensorType) -> tf.Tensor:
        features = Expansion(self.kernel, self.kernel.harmonics)(X)
        log_factor = tf.tensordot(features, self.coefficients, [[0], [0]])
        return self.level * tf.exp(tf.clip_by_value(log_factor, self.limits[0], self.limits[1]))

    def profile(self, width: int) -> "NoiseProfile":
        """A snapshot of exp(h), for inputs `width` columns wide."""
        expansion = Expansion(self.kernel, self.kernel.harmonics)
        return NoiseProfile(Predictor.of(expansion, width, self.coefficients), self.limits.numpy())


@dataclass(frozen=True)
class NoiseProfile:
    """The factor by which the noise variance at x exceeds its level, in NumPy."""

    log_factor: Predictor
    limits: np.ndarray

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """The factors [N, 1] at X [N, D]."""
        return np.exp(np.clip(self.log_factor(X, with_variance=False)[0], *self.limits))

    def reweight(self, batch: Batch) -> Batch:
        return batch._replace(weights=batch.weights / self(batch.X))
