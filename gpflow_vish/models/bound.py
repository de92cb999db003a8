"""The collapsed bound and the optimal q(u), as TensorFlow functions of the sums."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from gpflow_vish.models.sums import Sums

ROUNDING = 1e-12
"""The share by which a precision's diagonal grows, to outweigh the rounding errors of the sums."""


def collapsed_bound(
    sums: Sums, stddevs: tf.Tensor, noise: tf.Tensor, sphere_variances: tf.Tensor | None
) -> tf.Tensor:
    """
    Titsias's bound on the log marginal likelihood.

    :param stddevs: the features' prior standard deviations [M].
    :param noise: the noise variance of a row of weight 1: [1], or [P] for one for each target.
    :param sphere_variances: each term's prior variance [T], or None if the features span it.
    """
    precision, shift = _natural_parameters(sums, stddevs, noise)
    per_target = (
        sums.count * tf.math.log(2 * np.pi * noise) - sums.log_weights + sums.squares / noise
    )
    if sphere_variances is not None:
        captured = tf.reduce_sum(tf.linalg.diag_part(sums.gram) * stddevs**2)
        per_target += (tf.reduce_sum(sums.amplitudes * sphere_variances) - captured) / noise
    return _log_normaliser(precision, shift) - tf.reduce_sum(per_target) / 2


def optimal_q(sums: Sums, stddevs: tf.Tensor, noise: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """q_mu [M, P], and q_sqrt [1, M, M] or, with a noise variance for each target, [P, M, M]."""
    precision, shift = _natural_parameters(sums, stddevs, noise)
    # Factorising back to front makes the inverse of the factor the lower triangle that q needs.
    factor = tf.linalg.cholesky(tf.reverse(precision, [1, 2]))
    q_sqrt = tf.reverse(tf.linalg.matrix_transpose(_invert_lower(factor)), [1, 2])
    mean = q_sqrt @ tf.matmul(q_sqrt, shift, transpose_a=True)
    return tf.reshape(tf.transpose(mean, [1, 0, 2]), tf.shape(sums.cross)), q_sqrt


def _natural_parameters(
    sums: Sums, stddevs: tf.Tensor, noise: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Precisions [K, M, M] and precisions times means [K, M, P / K], for K noise variances."""
    precision = sums.gram * stddevs * stddevs[:, None] / noise[:, None, None]
    precision = tf.linalg.set_diag(precision, tf.linalg.diag_part(precision) * (1 + ROUNDING) + 1)
    shift = sums.cross * stddevs[:, None] / noise
    return precision, shift[None] if noise.shape[0] == 1 else tf.transpose(shift)[..., None]


def _invert_lower(factor: tf.Tensor) -> tf.Tensor:
    return tf.linalg.triangular_solve(factor, tf.eye(tf.shape(factor)[-1], dtype=factor.dtype))


@tf.custom_gradient
def _log_normaliser(precision: tf.Tensor, shift: tf.Tensor) -> tuple[tf.Tensor, Callable]:
    """The sum over columns c of (c^T B^-1 c - log |B|) / 2, with its gradient in closed form."""
    factor = tf.linalg.cholesky(precision)
    mean = tf.linalg.cholesky_solve(factor, shift)
    columns = tf.cast(tf.shape(shift)[-1], shift.dtype)
    half_log_det = tf.reduce_sum(tf.math.log(tf.linalg.diag_part(factor)))

    def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        root = _invert_lower(factor)
        covariance = tf.matmul(root, root, transpose_a=True)
        moment = columns * covariance + tf.matmul(mean, mean, transpose_b=True)
        return -upstream / 2 * moment, upstream * mean

    return tf.reduce_sum(shift * mean) / 2 - columns * half_log_det, gradient
