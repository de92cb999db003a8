"""Whole functions drawn from a prior or a posterior, by the Karhunen-Loève expansion."""

from collections.abc import Callable, Sequence
from typing import Any

import gpflow
import numpy as np
import tensorflow as tf
from gpflow.base import TensorType
from gpflow.utilities import freeze

from gpflow_vish.arrays import as_float64
from gpflow_vish.checks import Seed, check_integer
from gpflow_vish.inference.batches import map_batches
from gpflow_vish.inference.features import SphericalHarmonicFeatures, latent_kernels
from gpflow_vish.inference.posterior import HarmonicPosterior, Latent, split_latents
from gpflow_vish.inference.waves import Waves


class _LatentSamples:
    """S draws of the L latent GPs that share a kernel and features."""

    def __init__(
        self, latent: Latent, num_samples: int, num_waves: int, rng: np.random.Generator
    ) -> None:
        features = freeze(latent.features)
        self.expansion = expansion = features.expansion(freeze(latent.kernel))
        weights = expansion.stddevs().numpy()[:, None] * _draw(latent, num_samples, rng)
        self._waves = []
        if expansion.sphere_variances() is not None:
            terms = zip(expansion.terms, features.harmonics.indices, strict=True)
            for position, (term, indices) in enumerate(terms):
                if term.is_spanned_by(len(indices)):
                    continue
                waves = Waves(term, indices, num_waves, rng)
                wave_weights = rng.normal(size=(num_waves, weights.shape[1]))
                weights[expansion.term_of == position] -= waves.overlap @ wave_weights
                self._waves.append((waves, tf.constant(wave_weights)))
        self._weights = tf.constant(weights)  # [M, L * S]
        self.entries_per_row = max(*weights.shape, num_waves)

    def __call__(self, X: tf.Tensor) -> tf.Tensor:
        """The values [N, L * S] at float64 inputs [N, D]."""
        values = tf.matmul(self.expansion.unscaled(X)[0], self._weights, transpose_a=True)
        for waves, weights in self._waves:
            values += tf.matmul(waves(X), weights, transpose_a=True)
        return values


def _draw(latent: Latent, num_samples: int, rng: np.random.Generator) -> np.ndarray:
    """Draws [M, L * S] from q(u)."""
    mean = latent.q_mu.numpy().T[..., None]  # [L, M, 1]
    noise = rng.normal(size=(*mean.shape[:2], num_samples))
    root = np.zeros((1, 1)) if latent.q_sqrt is None else latent.q_sqrt.numpy()
    deviations = root.T[..., None] * noise if root.ndim == 2 else np.tril(root) @ noise
    return np.concatenate(mean + deviations, axis=1)


def by_sample(values: tf.Tensor, num_outputs: int) -> tf.Tensor:
    """Draws [batch..., N, P * S] in GPflow's layout, [batch..., S, N, P]."""
    return tf.einsum("p...ns->...snp", tf.stack(tf.split(values, num_outputs, axis=-1)))


class FunctionSamples:
    """
    Functions that can be evaluated and differentiated anywhere, at a cost linear in the points.

    They stay as they were drawn when the kernel or the model changes.
    """

    def __init__(
        self,
        latents: Sequence[Latent],
        kernel: gpflow.kernels.Kernel,
        mean_function: gpflow.functions.MeanFunction | None,
        num_samples: int,
        num_waves: int,
        seed: Seed,
    ) -> None:
        if not tf.executing_eagerly():
            raise RuntimeError("Draw functions outside tf.function, and evaluate them inside.")
        self.num_samples = check_integer("num_samples", num_samples, 1)
        check_integer("num_waves", num_waves, 1)
        rng = np.random.default_rng(seed)
        self._latents = [_LatentSamples(latent, num_samples, num_waves, rng) for latent in latents]
        self._num_latents = sum(latent.q_mu.shape[1] for latent in latents)
        is_mixed = isinstance(kernel, gpflow.kernels.LinearCoregionalization)
        self._mixing = tf.convert_to_tensor(kernel.W) if is_mixed else None
        self._mean_function = None if mean_function is None else freeze(mean_function)

    @tf.autograph.experimental.do_not_convert
    def __call__(self, X: TensorType) -> tf.Tensor:
        """The values [batch..., S, N, P] at X [batch..., N, D], like `predict_f_samples`."""
        X, dtype = as_float64(X), self._latents[0].expansion.dtype
        values = tf.concat([map_batches(g, X, g.entries_per_row) for g in self._latents], -1)
        values = by_sample(tf.cast(values, dtype), self._num_latents)
        if self._mixing is not None:
            values = tf.einsum("...l,pl->...p", values, self._mixing)
        if self._mean_function is not None:
            values += self._mean_function(tf.cast(X, dtype))[..., None, :, :]
        return values


def sample_prior(
    kernel: gpflow.kernels.Kernel,
    num_samples: int = 1,
    *,
    max_degree: int | None = None,
    num_waves: int = 512,
    seed: Seed = None,
) -> FunctionSamples:
    """
    Draw functions from the zero-mean GP with a zonal kernel, a sum or a multi-output kernel.

    :param kernel: the prior's covariance.
    :param num_samples: how many functions to draw, S.
    :param max_degree: the degree up to which every harmonic is drawn. By default, the kernel's.
    :param num_waves: how many random waves carry the variance of the other harmonics, if any.
    :param seed: for `numpy.random.default_rng`.
    :return: a function from X [batch..., N, D] to values [batch..., S, N, P].
    """
    kernels = latent_kernels(kernel)
    is_shared = isinstance(kernel, gpflow.kernels.SharedIndependent)
    latents = []
    for latent_kernel in kernels:
        features = SphericalHarmonicFeatures(latent_kernel, max_degree)
        zeros = tf.zeros([features.num_inducing, kernel.output_dim if is_shared else 1], tf.float64)
        latents.append(Latent(features, latent_kernel, zeros, zeros + 1))
    return FunctionSamples(latents, kernel, None, num_samples, num_waves, seed)


def sample_posterior(
    model: Any, num_samples: int = 1, *, num_waves: int = 512, seed: Seed = None
) -> Callable[[TensorType], tf.Tensor]:
    """
    Draw functions with the mean and covariance of `model.predict_f`.

    :param model: an SVGP with harmonic features, a model of `vish.models`, or a fitted estimator.
        An estimator's functions are those of its `to_gpflow()`, from raw inputs to its own units.
        They have its variances, but in one function all new levels of a category have one effect.
    :param num_samples: how many functions to draw, S.
    :param num_waves: how many random waves carry the prior variance that the features leave out.
    :param seed: for `numpy.random.default_rng`.
    :return: a differentiable function from X [batch..., N, D] to values [batch..., S, N, P].
    """
    model = model.to_gpflow() if hasattr(model, "to_gpflow") else model
    if hasattr(model, "sample_functions"):
        sizes = (
            check_integer("num_samples", num_samples, 1),
            check_integer("num_waves", num_waves, 1),
        )
        return model.sample_functions(*sizes, np.random.default_rng(seed))
    posterior = model.posterior() if hasattr(model, "posterior") else None
    if not isinstance(posterior, HarmonicPosterior):
        raise TypeError(
            "Function samples need a model whose posterior() is a HarmonicPosterior, such as an "
            f"SVGP with SphericalHarmonicFeatures. This {type(model).__name__} is not one."
        )
    kernel, mean_function = posterior.kernel, posterior.mean_function
    latents = split_latents(posterior.X_data, kernel, posterior.q_mu, posterior.q_sqrt)
    return FunctionSamples(latents, kernel, mean_function, num_samples, num_waves, seed)
