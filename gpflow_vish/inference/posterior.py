"""GPflow posteriors for harmonic features, with one latent GP or many."""

from typing import NamedTuple

import gpflow
import tensorflow as tf
from gpflow.base import MeanAndVariance, TensorType
from gpflow.conditionals.util import expand_independent_outputs, mix_latent_gp
from gpflow.inducing_variables import (
    FallbackSeparateIndependentInducingVariables,
    InducingVariables,
    MultioutputInducingVariables,
)
from gpflow.posteriors import BasePosterior, PrecomputedValue

from gpflow_vish.inference.conditionals import conditional
from gpflow_vish.inference.features import SphericalHarmonicFeatures, latent_kernels


class Latent(NamedTuple):
    """The latent GPs that share a kernel and features, and their part of q."""

    features: SphericalHarmonicFeatures
    kernel: gpflow.kernels.Kernel
    q_mu: tf.Tensor
    q_sqrt: tf.Tensor | None


def unwrap(inducing: InducingVariables) -> tuple[InducingVariables, ...]:
    """The inducing variables inside one of GPflow's multi-output wrappers."""
    is_wrapper = isinstance(inducing, MultioutputInducingVariables)
    return inducing.inducing_variables if is_wrapper else (inducing,)


def split_latents(
    inducing: InducingVariables,
    kernel: gpflow.kernels.Kernel,
    q_mu: TensorType,
    q_sqrt: TensorType | None,
) -> list[Latent]:
    """One `Latent` for all the GPs if they share everything, and otherwise one for each."""
    features, kernels = unwrap(inducing), latent_kernels(kernel)
    if not all(isinstance(part, SphericalHarmonicFeatures) for part in features):
        raise TypeError("Harmonic features cannot be mixed with other inducing variables.")
    q_mu = tf.convert_to_tensor(q_mu)
    q_sqrt = None if q_sqrt is None else tf.convert_to_tensor(q_sqrt)
    count = q_mu.shape[1]
    if isinstance(kernel, gpflow.kernels.MultioutputKernel):
        _check_count("The kernel", kernel.num_latent_gps, count)
    if isinstance(inducing, FallbackSeparateIndependentInducingVariables):
        _check_count("The list of features", len(features), count)
    if len(features) == len(kernels) == 1:
        return [Latent(features[0], kernels[0], q_mu, q_sqrt)]
    return [
        Latent(features[i % len(features)], kernels[i % len(kernels)], *_column(q_mu, q_sqrt, i))
        for i in range(count)
    ]


def _check_count(name: str, count: int, num_columns: int) -> None:
    if count != num_columns:
        raise ValueError(
            f"{name} has {count} latent GPs, but q_mu has {num_columns}. "
            f"Build the model with num_latent_gps={count}."
        )


def _column(
    q_mu: tf.Tensor, q_sqrt: tf.Tensor | None, i: int
) -> tuple[tf.Tensor, tf.Tensor | None]:
    if q_sqrt is not None:
        q_sqrt = q_sqrt[:, i, None] if q_sqrt.shape.rank == 2 else q_sqrt[i % q_sqrt.shape[0], None]
    return q_mu[:, i, None], q_sqrt


class HarmonicPosterior(BasePosterior):
    """The posterior of independent latent GPs with harmonic features, bare or wrapped."""

    def _precompute(self) -> tuple[PrecomputedValue, ...]:
        # Kuu is the identity, so q is already in the form that predictions need.
        values = [tf.convert_to_tensor(q) for q in (self.q_mu, self.q_sqrt) if q is not None]
        return tuple(PrecomputedValue(value, (False,) * value.shape.rank) for value in values)

    def _conditional_with_precompute(
        self,
        cache: tuple[tf.Tensor, ...],
        Xnew: TensorType,
        full_cov: bool = False,
        full_output_cov: bool = False,
    ) -> MeanAndVariance:
        q_mu, q_sqrt = (*cache, None)[:2]
        mean, covariance = self._latent_moments(Xnew, q_mu, q_sqrt, full_cov, in_batches=True)
        return self._outputs(mean, covariance, full_cov, full_output_cov)

    def _conditional_fused(
        self, Xnew: TensorType, full_cov: bool = False, full_output_cov: bool = False
    ) -> MeanAndVariance:
        # Minibatches are traced with an unknown number of rows, and a loop would slow each step.
        in_batches = not tf.is_symbolic_tensor(Xnew) or Xnew.shape[:-1].is_fully_defined()
        mean, covariance = self._latent_moments(Xnew, self.q_mu, self.q_sqrt, full_cov, in_batches)
        return self._outputs(mean, covariance, full_cov, full_output_cov)

    @tf.autograph.experimental.do_not_convert
    def _latent_moments(
        self,
        X: TensorType,
        q_mu: TensorType,
        q_sqrt: TensorType | None,
        full_cov: bool,
        in_batches: bool,
    ) -> MeanAndVariance:
        latents = split_latents(self.X_data, self.kernel, q_mu, q_sqrt)
        moments = [conditional(X, *latent, full_cov, in_batches=in_batches) for latent in latents]
        means, covariances = zip(*moments, strict=True)
        return tf.concat(means, -1), tf.concat(covariances, -3 if full_cov else -1)

    def _outputs(
        self, mean: tf.Tensor, covariance: tf.Tensor, full_cov: bool, full_output_cov: bool
    ) -> MeanAndVariance:
        """The moments of the outputs, from those of the latent GPs."""
        return mean, expand_independent_outputs(covariance, full_cov, full_output_cov)


class CoregionalizedHarmonicPosterior(HarmonicPosterior):
    """The posterior of outputs that a `LinearCoregionalization` kernel mixes from latent GPs."""

    def _outputs(
        self, mean: tf.Tensor, covariance: tf.Tensor, full_cov: bool, full_output_cov: bool
    ) -> MeanAndVariance:
        if full_cov:
            covariance = tf.einsum("...lij->l...ij", covariance)
        return mix_latent_gp(self.kernel.W, mean, covariance, full_cov, full_output_cov)
