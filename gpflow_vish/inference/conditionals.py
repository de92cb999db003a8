"""The mean and covariance of f under q(u), with no Kuu to form or factorise."""

from functools import partial

import gpflow
import tensorflow as tf
from gpflow.base import MeanAndVariance, TensorType

from gpflow_vish.arrays import as_float64
from gpflow_vish.inference.batches import map_batches
from gpflow_vish.inference.features import SphericalHarmonicFeatures
from gpflow_vish.inference.triangular import squared_norms
from gpflow_vish.kernels.expansion import Expansion


@tf.autograph.experimental.do_not_convert
def conditional(
    X: TensorType,
    features: SphericalHarmonicFeatures,
    kernel: gpflow.kernels.Kernel,
    q_mu: TensorType,
    q_sqrt: TensorType | None,
    full_cov: bool,
    *,
    in_batches: bool = True,
) -> MeanAndVariance:
    """
    The mean [batch..., N, L] and variance [batch..., N, L] or covariance [batch..., L, N, N] of f.

    :param q_mu: [M, L].
    :param q_sqrt: lower triangular [L, M, M], or [1, M, M] if shared; diagonal [M, L]; or None.
    :param in_batches: whether to bound the memory of marginals, by taking some rows at a time.
    """
    expansion = features.expansion(kernel)
    X, q_mu = as_float64(X), tf.convert_to_tensor(q_mu)
    q_sqrt = None if q_sqrt is None else tf.convert_to_tensor(q_sqrt)
    if q_mu.shape[0] not in (None, features.num_inducing):
        raise ValueError(
            f"q_mu has {q_mu.shape[0]} rows, but there are {features.num_inducing} features."
        )
    if full_cov:
        return _joint(expansion, q_mu, q_sqrt, X)
    marginals = partial(_marginals, expansion, q_mu, q_sqrt)
    moments = map_batches(marginals, X, features.num_inducing if in_batches else None)
    mean, variance = tf.split(tf.cast(moments, q_mu.dtype), 2, axis=-1)
    return mean, variance


def _marginals(
    expansion: Expansion, q_mu: tf.Tensor, q_sqrt: tf.Tensor | None, X: tf.Tensor
) -> tf.Tensor:
    """The means and then the variances [N, 2L], in float64."""
    # Kuf is never formed: sqrt(lambda) goes into q, which is smaller.
    basis, amplitudes = expansion.unscaled(X)  # [M, N], [T, N]
    basis = tf.cast(basis, q_mu.dtype)
    stddevs = tf.cast(expansion.stddevs(), q_mu.dtype)[:, None]  # [M, 1]
    mean = tf.matmul(stddevs * q_mu, basis, transpose_a=True)  # [L, N]
    variance = tf.zeros_like(mean) + expansion.nugget
    sphere_variances = expansion.sphere_variances()
    if sphere_variances is not None:
        prior = tf.cast(sphere_variances[None] @ tf.square(amplitudes), q_mu.dtype)
        variance += tf.maximum(prior - _independent_variance(stddevs, basis), 0)
    if q_sqrt is not None and q_sqrt.shape.rank == 2:
        variance += _independent_variance(stddevs * q_sqrt, basis)
    elif q_sqrt is not None:
        roots = tf.unstack(stddevs * q_sqrt)
        variance += tf.stack([squared_norms(root, basis) for root in roots])
    return as_float64(tf.transpose(tf.concat([mean, variance], 0)))


def _independent_variance(stddevs: tf.Tensor, basis: tf.Tensor) -> tf.Tensor:
    """The variance [L, N] of a sum of `basis` [M, N] with independent coefficients [M, L]."""
    return tf.matmul(tf.square(stddevs), tf.square(basis), transpose_a=True)


def _joint(
    expansion: Expansion, q_mu: tf.Tensor, q_sqrt: tf.Tensor | None, X: tf.Tensor
) -> MeanAndVariance:
    Kfu = tf.einsum("m...n->...nm", expansion(X))
    mean = Kfu @ q_mu
    zeros = tf.linalg.matrix_transpose(tf.zeros_like(mean))  # [batch..., L, N]
    covariance = tf.linalg.diag(zeros + expansion.nugget)
    if expansion.sphere_variances() is not None:
        left_out = expansion.kernel(X) - tf.matmul(Kfu, Kfu, transpose_b=True)
        covariance += left_out[..., None, :, :]
    if q_sqrt is not None:
        Kfu = Kfu[..., None, :, :]
        if q_sqrt.shape.rank == 2:
            root = Kfu * tf.transpose(q_sqrt)[:, None]
        else:
            root = Kfu @ tf.linalg.band_part(q_sqrt, -1, 0)
        covariance += tf.matmul(root, root, transpose_b=True)
    return mean, tf.linalg.set_diag(covariance, tf.maximum(tf.linalg.diag_part(covariance), 0))
