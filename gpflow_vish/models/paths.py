"""Random functions with the covariance of a stationary GPflow kernel: random Fourier features."""

from collections.abc import Sequence

import gpflow
import numpy as np
import tensorflow as tf
from scipy.special import gammaincinv

from gpflow_vish.arrays import as_float64

_SMOOTHNESS = {
    gpflow.kernels.Matern12: 0.5,
    gpflow.kernels.Matern32: 1.5,
    gpflow.kernels.Matern52: 2.5,
    gpflow.kernels.SquaredExponential: 1e6,
}


class StationaryPaths:
    """S functions of points [N, D], each with the sum of the kernels `terms` as its covariance."""

    def __init__(
        self,
        terms: Sequence[gpflow.kernels.IsotropicStationary],
        width: int,
        num_samples: int,
        num_waves: int,
        rng: np.random.Generator,
    ) -> None:
        waves = [_waves(term, width, num_waves, rng) for term in terms]
        self._frequencies, amplitudes = map(np.hstack, zip(*waves, strict=True))
        self._weights = amplitudes[:, None] * rng.normal(size=(2, len(amplitudes), num_samples))

    def __call__(self, points: tf.Tensor) -> tf.Tensor:
        """The values [N, S]."""
        angles = as_float64(points) @ self._frequencies
        return tf.cos(angles) @ self._weights[0] + tf.sin(angles) @ self._weights[1]


def _waves(
    term: gpflow.kernels.IsotropicStationary, width: int, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies [D, J] from a Matérn spectrum, which is a Student-t, and amplitudes [J]."""
    if type(term) not in _SMOOTHNESS:
        raise TypeError(
            "Function samples need a remainder of Matérn or squared exponential kernels, not "
            f"{type(term).__name__}."
        )
    # Among dense rows only the far tail is still uncertain, so it gets many of the waves.
    smoothness, places = _SMOOTHNESS[type(term)], (np.arange(count) + 0.5) / count
    radii = np.sqrt(smoothness / gammaincinv(smoothness, places**4))
    rates = np.zeros(width)
    rates[term.active_dims] = 1 / term.lengthscales.numpy()
    amplitudes = np.sqrt(term.variance.numpy() * 4 * places**3 / count)
    return rates[:, None] * rng.normal(size=(width, count)) * radii, amplitudes
