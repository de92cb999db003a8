"""
Random functions with the prior covariance that a set of features leaves out.

There are too many harmonics left to list, so this draws *waves*: one harmonic of a random degree
l, turned at random. For orthonormal a and b, the real part of (a.z + i b.z)^l is such a harmonic,
and on average over turns it has the covariance of its whole degree.
"""

import numpy as np
import tensorflow as tf
from scipy.special import betaln

from gpflow_vish.harmonics.indices import MAX_DEGREE
from gpflow_vish.harmonics.recurrence import Recurrence
from gpflow_vish.harmonics.zonal import log_multiplicities
from gpflow_vish.kernels.zonal import ZonalKernel

_RESOLVED_DEGREE = 128
"""An endless spectrum is followed at least this far. The last degree stands for all above it."""


class Waves:
    """
    J functions whose sum, with independent unit normal weights, is the rest of one zonal kernel.

    The waves also cover degrees of which the features `indices` [M, d] hold only a part.
    `overlap` [M, J] is what they have of each feature r^p phi(z), for the caller to subtract.
    """

    def __init__(
        self, kernel: ZonalKernel, indices: np.ndarray, num_waves: int, rng: np.random.Generator
    ) -> None:
        self._kernel = kernel
        dim, feature_degrees = kernel.ambient_dim, indices.sum(axis=1)
        variances = _incomplete_degrees(kernel, feature_degrees)
        quantiles = (np.arange(num_waves) + rng.uniform()) / num_waves
        degrees = np.searchsorted(np.cumsum(variances), quantiles * variances.sum())
        frames = np.linalg.qr(rng.normal(size=(num_waves, dim, 2)))[0]
        a, b = np.moveaxis(frames, 2, 0) * rng.choice([-1, 1], (2, num_waves, 1))  # [J, d]
        phases = rng.uniform(0, 2 * np.pi, num_waves)
        amplitude = np.sqrt(2 * variances.sum() / num_waves)

        # The mean of |a.z + i b.z|^2l. Where it is small, a wave is a narrow and tall ridge.
        log_powers = np.log(degrees + dim / 2) + betaln(degrees + 1, dim / 2)
        is_ridge = (log_powers < np.log(4 / num_waves)) & ~np.isin(degrees, feature_degrees)
        # Those become plane waves with the same variance, slope and parity. They come first.
        frequencies = np.sqrt(degrees * (degrees + dim - 2) * dim / (dim - 1))
        self._planes = (frequencies[:, None] * a)[is_ridge], (degrees * np.pi / 2)[is_ridge, None]
        parts = (a, b, degrees[:, None] * 1.0, phases[:, None], -log_powers[:, None] / 2)
        self._harmonics = [part[~is_ridge] for part in parts]
        self._amplitude = amplitude

        self.overlap = np.zeros((len(indices), num_waves))
        if np.isin(degrees, feature_degrees).any():
            # The mean of (v.z)^l phi(z) is phi(v / 2) times the mean of |v.z|^2l, for v = a + i b.
            factors = amplitude * np.exp(log_powers / 2 + 1j * phases)
            values = Recurrence([indices])((a + 1j * b).T / 2, factors[None])
            overlap = np.where(feature_degrees[:, None] == degrees, values.real, 0)
            self.overlap = overlap[:, np.argsort(~is_ridge, kind="stable")]

    def __call__(self, X: tf.Tensor) -> tf.Tensor:
        """The values [J, N] at float64 inputs [N, D]."""
        points, radii = self._kernel.project(self._kernel.slice(X, None)[0])
        z = tf.transpose(points)
        wave_vectors, shifts = self._planes
        a, b, degrees, phases, log_norms = self._harmonics
        x, y = tf.matmul(a, z), tf.matmul(b, z)
        envelope = tf.exp(degrees / 2 * tf.math.log(x * x + y * y) + log_norms)
        harmonics = envelope * tf.cos(degrees * tf.atan2(y, x) + phases)
        waves = tf.concat([tf.cos(tf.matmul(wave_vectors, z) + shifts), harmonics], 0)
        return waves * (self._amplitude * radii**self._kernel.radial_power)


def _incomplete_degrees(kernel: ZonalKernel, feature_degrees: np.ndarray) -> np.ndarray:
    """The prior variance of each degree from 0, or zero where the features have all of it."""
    last = kernel.max_degree
    if not kernel.is_truncated:
        last = min(max(_RESOLVED_DEGREE, 2 * feature_degrees.max(initial=0)), MAX_DEGREE + 1)
    log_counts = log_multiplicities(kernel.ambient_dim, last)
    variances = np.exp(kernel.log_eigenvalues(last).numpy() + log_counts)
    variances[-1] += max(kernel.sphere_variance().numpy() - variances.sum(), 0)
    counts = np.bincount(feature_degrees, minlength=last + 1)
    return np.where(np.log(counts + 0.5) > log_counts, 0, variances)
