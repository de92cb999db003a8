"""Input-dependent noise."""

from dataclasses import dataclass

import gpflow
import numpy as np
import tensorflow as tf
from gpflow.base import TensorData, TensorType, Transform
from gpflow.utilities import positive, set_trainable

from gpflow_vish.arrays import Array, clip, library
from gpflow_vish.data import Batch
from gpflow_vish.inference import HarmonicPosterior, SphericalHarmonicFeatures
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
        self.coefficients = _parameter(coefficients)
        self.limits = _parameter(limits)
        set_trainable(self, False)
        lowest = gpflow.config.default_likelihood_positive_minimum()
        self.level = _parameter(level, positive(lowest))

    @property
    def profile_variables(self) -> list[tf.Variable]:
        """The variables that h depends on."""
        return [*self.kernel.variables, *self.coefficients.variables, *self.limits.variables]

    @tf.autograph.experimental.do_not_convert
    def __call__(self, X: TensorType) -> tf.Tensor:
        # A posterior's mean is this sum of features, and it takes many rows in batches.
        features = SphericalHarmonicFeatures(self.kernel)
        h = HarmonicPosterior(self.kernel, features, self.coefficients, None, precompute_cache=None)
        log_factor, _ = h.fused_predict_f(X)
        return self.level * tf.exp(tf.clip_by_value(log_factor, self.limits[0], self.limits[1]))

    def profile(self, width: int) -> "NoiseProfile":
        """
        A snapshot of exp(h), in NumPy.

        :param width: the number of columns of X.
        :return: a function from X [N, D] to factors [N, 1].
        """
        expansion = Expansion(self.kernel, self.kernel.harmonics)
        return NoiseProfile(Predictor.of(expansion, width, self.coefficients), self.limits.numpy())


def check_no_nugget(kernel: gpflow.kernels.Kernel) -> None:
    if getattr(kernel, "nugget", 0):
        raise ValueError("With Gaussian noise, a kernel's nugget belongs in the likelihood.")


def gaussian_likelihood(
    variance: TensorData | HarmonicNoise, num_targets: int
) -> gpflow.likelihoods.Gaussian:
    if isinstance(variance, HarmonicNoise):
        return gpflow.likelihoods.Gaussian(variance)
    if callable(variance) or np.shape(variance) not in ((), (num_targets,)):
        raise ValueError(
            f"noise_variance must be a scalar, {num_targets} values or a HarmonicNoise. For noise "
            "that is known row by row, pass (X, Y, weights)."
        )
    return gpflow.likelihoods.Gaussian(variance)


def _parameter(value: TensorData, transform: Transform | None = None) -> gpflow.Parameter:
    return gpflow.Parameter(value, transform=transform, dtype=gpflow.default_float())


@dataclass(frozen=True)
class NoiseProfile:
    """The factor by which the noise variance at x exceeds its level."""

    log_factor: Predictor
    limits: np.ndarray

    def __call__(self, X: Array) -> Array:
        """The factors [N, 1] at X [N, D]."""
        return library(X).exp(clip(self.log_factor.mean_at(X), *self.limits))

    def reweight(self, batch: Batch) -> Batch:
        return batch._replace(weights=batch.weights / self(batch.X))
