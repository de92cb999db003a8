"""Natural gradients for the q of any GPflow model that has a full covariance."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import gpflow
import numpy as np
import tensorflow as tf
from gpflow.optimizers.natgrad import XiNat

from gpflow_vish.checks import check_positive

__all__ = ["NaturalGradient"]


class NaturalGradient:
    """
    `gpflow.optimizers.NaturalGradient`, with steps that are quicker and always valid.

    Where the likelihood is log-concave it takes GPflow's step. Elsewhere that step can make q's
    precision indefinite. In those directions alone, this one uses the size of the curvature without
    its sign. A step whose gradient is not finite is skipped.

    :param gamma: the step length, from 0 to 1: a number, or a variable for a schedule. With 1, a
        Gaussian likelihood and all the rows, one step reaches the optimum.

    >>> natural, adam = NaturalGradient(0.1), gpflow.keras.tf_keras.optimizers.Adam(0.01)
    >>> X = np.linspace(-1, 1, 50)[:, None]
    >>> model = gpflow.models.SVGP(gpflow.kernels.RBF(), gpflow.likelihoods.Bernoulli(), X[::10])
    >>> gpflow.set_trainable([model.q_mu, model.q_sqrt], False)
    >>> loss = model.training_loss_closure((X, 1.0 * (X > 0)), compile=False)
    >>> natural.minimize(loss, [(model.q_mu, model.q_sqrt)])
    >>> _ = adam.minimize(loss, model.trainable_variables)
    """

    def __init__(self, gamma: float | tf.Variable) -> None:
        if not tf.is_tensor(gamma):
            check_positive("gamma", gamma)
        self.gamma = gamma

    def minimize(
        self, loss_fn: Callable[[], tf.Tensor], var_list: Sequence[Sequence[gpflow.Parameter]]
    ) -> None:
        """
        Take one step, eagerly or inside `tf.function`.

        :param loss_fn: gives the negative bound, such as `model.training_loss_closure(batches)`.
        :param var_list: pairs of `q_mu` [M, L] and `q_sqrt` [L, M, M]. They need not be trainable.
        """
        for _, q_sqrt, *parameterisation in var_list:
            if q_sqrt.shape.rank != 3:
                raise ValueError("Natural gradients need a full covariance. Pass q_diag=False.")
            if not all(xi is None or isinstance(xi, XiNat) for xi in parameterisation):
                raise ValueError("Only steps in the natural parameters, XiNat, are supported.")
        pairs = [pair[:2] for pair in var_list]
        variables = [[parameter.unconstrained_variable for parameter in pair] for pair in pairs]
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(variables)
            loss = loss_fn()
        gradients = tape.gradient(loss, variables, unconnected_gradients="zero")
        for (q_mu, q_sqrt), (by_mean, by_root) in zip(pairs, gradients, strict=True):
            gamma = tf.cast(tf.convert_to_tensor(self.gamma, dtype_hint=q_mu.dtype), q_mu.dtype)
            # The transform of q_sqrt only moves entries, so it moves their gradients alike.
            fill: Any = q_sqrt.transform
            mean, root, by_mean = map(tf.convert_to_tensor, (q_mu, q_sqrt, by_mean))
            mean, root = _step(mean, root, by_mean, fill.forward(by_root), gamma)
            q_mu.unconstrained_variable.assign(mean)
            q_sqrt.unconstrained_variable.assign(fill.inverse(root))


def _step(
    mean: tf.Tensor, root: tf.Tensor, by_mean: tf.Tensor, by_root: tf.Tensor, gamma: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """
    The new mean [M, L] and Cholesky factor [L, M, M], given the loss's gradients in both.

    For a factor L with gradient G, the new precision is L^-T (I + gamma S) L^-1, where the
    symmetric S has the lower triangle of L^T G. So the step needs no inverse of L.
    """
    # Factorising back to front keeps the product of the two factors lower triangular.
    flip = partial(tf.reverse, axis=[-2, -1])
    upper, by_upper = flip(root), flip(gamma * by_root)
    is_finite = tf.math.is_finite(tf.reduce_sum(by_upper) + tf.reduce_sum(by_mean))
    by_upper, M = tf.where(is_finite, by_upper, 0), root.shape[-1]
    curvature = _lower_triangle(
        lambda i, j: tf.matmul(by_upper[:, :j, i:], upper[:, :j, i:j], transpose_a=True), M
    )
    factor = _positive_factor(curvature, (1 - tf.minimum(gamma, 1)) / 2)
    lower = tf.linalg.matrix_transpose(upper)
    lower = _lower_triangle(
        lambda i, j: tf.linalg.triangular_solve(factor[:, i:, i:], lower[:, i:, i:j]), M
    )
    root = flip(tf.linalg.matrix_transpose(lower))
    whitened = tf.linalg.matvec(
        root, tf.transpose(tf.where(is_finite, by_mean, 0)), transpose_a=True
    )
    return mean - gamma * tf.transpose(tf.linalg.matvec(root, whitened)), root


def _lower_triangle(columns: Callable[[int, int], tf.Tensor], size: int) -> tf.Tensor:
    """Matrices [L, M, M] from their columns i to j, from row i down, which skips most zeros."""
    edges = np.linspace(0, size, min(size // 100, 3) + 2, dtype=int).tolist()
    return tf.concat(
        [tf.pad(columns(i, j), [(0, 0), (i, 0), (0, 0)]) for i, j in pairwise(edges)], 2
    )


def _positive_factor(curvature: tf.Tensor, floor: tf.Tensor) -> tf.Tensor:
    """The Cholesky factor of I + `curvature`, with eigenvalues that are below `floor` turned up."""

    def shifted(shift: tf.Tensor | float) -> tf.Tensor:
        return tf.linalg.set_diag(curvature, tf.linalg.diag_part(curvature) + shift)

    def mended() -> tf.Tensor:
        strengths, axes = tf.linalg.eigh(curvature)
        rounding = (
            1e3 * np.finfo(curvature.dtype.as_numpy_dtype).eps * tf.reduce_max(abs(strengths))
        )
        strengths = 1 + tf.where(1 + strengths > floor, strengths, abs(strengths)) + rounding
        return tf.linalg.cholesky(tf.matmul(axes * strengths[:, None], axes, transpose_b=True))

    # A log-concave likelihood leaves eigenvalues of at least 1 - gamma, which is twice the floor.
    trial, factor = (tf.linalg.cholesky(shifted(shift)) for shift in (1 - floor, 1.0))
    return tf.cond(tf.reduce_all(tf.linalg.diag_part(trial) > 0), lambda: factor, mended)
