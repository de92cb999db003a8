"""One step of each optimiser, as a pure function, written once for both kinds of variable."""

import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias

import tensorflow as tf

from gpflow_vish.sphere.spaces import Space, Spheres

Tensors: TypeAlias = Sequence[tf.Tensor]
# (space, gradient, [variable, *slots], coefficients) to the new [variable, *slots]
Rule: TypeAlias = Callable[[Space, tf.Tensor, Tensors, Tensors], Tensors]


def descent_step(
    space: Space, gradient: tf.Tensor, state: Tensors, coefficients: Tensors
) -> Tensors:
    (x,), (rate,) = state, coefficients
    return space.move(x, space.tangent(x, gradient), -rate)[:1]


def momentum_step(
    space: Space, gradient: tf.Tensor, state: Tensors, coefficients: Tensors
) -> Tensors:
    (x, velocity), (rate, momentum) = state, coefficients
    velocity = space.tangent(x, momentum * velocity - rate * gradient)
    return space.move(x, velocity, tf.ones((), x.dtype))


def adam_step(space: Space, gradient: tf.Tensor, state: Tensors, coefficients: Tensors) -> Tensors:
    (x, mean, mean_square), (rate, beta_1, beta_2, epsilon, count) = state, coefficients
    gradient = space.tangent(x, gradient)
    mean = beta_1 * mean + (1 - beta_1) * gradient
    mean_square = beta_2 * mean_square + (1 - beta_2) * space.square(gradient)
    unbiased_rate = rate * tf.sqrt(1 - beta_2**count) / (1 - beta_1**count)
    return *space.move(x, mean, -unbiased_rate / (tf.sqrt(mean_square) + epsilon)), mean_square


def compiled_sphere_step(
    rule: Rule, gradient: tf.Tensor, state: Tensors, coefficients: Tensors
) -> Tensors:
    """`rule` on the spheres, fused by XLA even when the caller runs eagerly."""
    step = _compile(rule, gradient.dtype, tuple(state[0].shape))
    return step(tf.ensure_shape(gradient, state[0].shape), state, coefficients)


@functools.lru_cache(maxsize=64)
def _compile(rule: Rule, dtype: tf.DType, shape: tuple[int, ...]) -> Callable[..., Tensors]:
    # A function per type and shape is traced once, whatever the optimiser or its coefficients.
    return tf.function(functools.partial(rule, Spheres()), jit_compile=True, autograph=False)
