"""Predictions from q(u), with no Kuu to form or factorise."""

from functools import partial

import gpflow
import tensorflow as tf
from gpflow.base import MeanAndVariance, TensorType
from gpflow.conditionals.util import expand_independent_outputs
from gpflow.posteriors import BasePosterior, PrecomputedValue

from gpflow_vish.inference.features import SphericalHarmonicFeatures

_MAX_KUF_SIZE = 2**23
"""Marginals at more points than make this many entries of Kuf are computed in batches."""


class HarmonicPosterior(BasePosterior):
    """The posterior of latent GPs that share a kernel and harmonic features."""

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
        mean, covariance = conditional(Xnew, self.X_data, self.kernel, q_mu, q_sqrt, full_cov)
        return mean, expand_independent_outputs(covariance, full_cov, full_output_cov)

    def _conditional_fused(
        self, Xnew: TensorType, full_cov: bool = False, full_output_cov: bool = False
    ) -> MeanAndVariance:
        q = (self.q_mu, self.q_sqrt)
        return self._conditional_with_precompute(q, Xnew, full_cov, full_output_cov)


def conditional(
    X: TensorType,
    features: SphericalHarmonicFeatures,
    kernel: gpflow.kernels.Kernel,
    q_mu: TensorType,
    q_sqrt: TensorType | None,
    full_cov: bool,
) -> MeanAndVariance:
    """
    The mean [batch..., N, L] and variance [batch..., N, L] or covariance [batch..., L, N, N] of f.

    :param q_mu: [M, L].
    :param q_sqrt: lower triangular [L, M, M], or [1, M, M] if shared; diagonal [M, L]; or None.
    """
    X = tf.convert_to_tensor(X, dtype_hint=tf.float64)
    q_mu = tf.convert_to_tensor(q_mu)
    if q_sqrt is not None:
        q_sqrt = tf.convert_to_tensor(q_sqrt)
        q_sqrt = tf.linalg.band_part(q_sqrt, -1, 0) if q_sqrt.shape.rank == 3 else q_sqrt
    if full_cov:
        return _joint(features, kernel, q_mu, q_sqrt, X)

    marginals = partial(_marginals, features, kernel, q_mu, q_sqrt)
    batch_size = max(_MAX_KUF_SIZE // features.num_inducing, 1024)
    if X.shape.rank != 2 or (X.shape[0] or 0) <= batch_size:
        return marginals(X)
    num_rows, num_batches = X.shape[0], -(-X.shape[0] // batch_size)
    rows = tf.reshape(tf.range(num_batches * -(-num_rows // num_batches)), [num_batches, -1])
    batches = tf.gather(X, tf.minimum(rows, num_rows - 1))
    signature = (q_mu.dtype, q_mu.dtype)
    results = tf.map_fn(marginals, batches, fn_output_signature=signature, parallel_iterations=1)
    mean, variance = (tf.reshape(result, [-1, q_mu.shape[-1]])[:num_rows] for result in results)
    return mean, variance


def _marginals(
    features: SphericalHarmonicFeatures,
    kernel: gpflow.kernels.Kernel,
    q_mu: tf.Tensor,
    q_sqrt: tf.Tensor | None,
    X: tf.Tensor,
) -> MeanAndVariance:
    expansion = features.expansion(kernel)
    Kuf = expansion(X)  # [M, batch..., N]
    shape = tf.concat([tf.shape(Kuf)[1:], [-1 if q_mu.shape[-1] is None else q_mu.shape[-1]]], 0)
    Kuf = tf.reshape(Kuf, [features.num_inducing, -1])
    mean = tf.matmul(q_mu, Kuf, transpose_a=True)  # [L, N]
    variance = tf.zeros_like(mean)
    if expansion.sphere_variances() is not None:
        prior = tf.reshape(kernel(X, full_cov=False), [-1])
        variance += tf.maximum(prior - tf.reduce_sum(tf.square(Kuf), 0), 0)
    if q_sqrt is not None and q_sqrt.shape.rank == 2:
        variance += tf.matmul(tf.square(q_sqrt), tf.square(Kuf), transpose_a=True)
    elif q_sqrt is not None:
        variance += tf.reduce_sum(tf.square(tf.matmul(q_sqrt, Kuf, transpose_a=True)), 1)
    return tf.reshape(tf.transpose(mean), shape), tf.reshape(tf.transpose(variance), shape)


def _joint(
    features: SphericalHarmonicFeatures,
    kernel: gpflow.kernels.Kernel,
    q_mu: tf.Tensor,
    q_sqrt: tf.Tensor | None,
    X: tf.Tensor,
) -> MeanAndVariance:
    expansion = features.expansion(kernel)
    Kfu = tf.einsum("m...n->...nm", expansion(X))
    mean = Kfu @ q_mu
    covariance = tf.einsum("...il,...jl->...lij", tf.zeros_like(mean), tf.zeros_like(mean))
    if expansion.sphere_variances() is not None:
        covariance += (kernel(X) - tf.matmul(Kfu, Kfu, transpose_b=True))[..., None, :, :]
    if q_sqrt is not None:
        Kfu = Kfu[..., None, :, :]
        root = Kfu * tf.transpose(q_sqrt)[:, None] if q_sqrt.shape.rank == 2 else Kfu @ q_sqrt
        covariance += tf.matmul(root, root, transpose_b=True)
    return mean, tf.linalg.set_diag(covariance, tf.maximum(tf.linalg.diag_part(covariance), 0))
