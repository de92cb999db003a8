"""The two kinds of space in which an optimiser moves a variable.

`Spheres` is shaped for XLA. Unlike `geometry`, it need not be differentiable or check its inputs.
"""

from typing import TypeAlias

import numpy as np
import tensorflow as tf

# XLA stores the terms of any sum that is longer than 32 before adding them.
_FOLD_WIDTH = 16
_MAX_FOLDS = 16


class FlatSpace:
    """Every entry moves on its own, in a straight line."""

    def tangent(self, x: tf.Tensor, v: tf.Tensor) -> tf.Tensor:
        return v

    def square(self, v: tf.Tensor) -> tf.Tensor:
        return v * v

    def move(self, x: tf.Tensor, v: tf.Tensor, time: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The position and velocity after leaving `x` with velocity `v`."""
        return x + time * v, v


class Spheres:
    """Every row moves along a great circle of its own unit sphere."""

    def tangent(self, x: tf.Tensor, v: tf.Tensor) -> tf.Tensor:
        return v - _dot(x, v) * x

    def square(self, v: tf.Tensor) -> tf.Tensor:
        return _dot(v, v)  # one per row, since squares of coordinates would depend on the axes

    def move(self, x: tf.Tensor, v: tf.Tensor, time: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """`exp(x, time * v)`, and the tangent `v` transported there."""
        speed = tf.sqrt(tf.maximum(_dot(v, v), np.finfo(v.dtype.as_numpy_dtype).tiny))
        cos, sin = tf.cos(time * speed), tf.sin(time * speed)
        end = cos * x + sin / speed * v
        # Rescaling keeps rounding errors from adding up over many steps.
        return end * tf.math.rsqrt(_dot(end, end)), cos * v - sin * speed * x


Space: TypeAlias = FlatSpace | Spheres


def _dot(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """Inner products of rows, `[..., 1]`, with long rows folded so that XLA fuses the sum."""
    terms = a * b
    folds, rest = divmod(terms.shape[-1], _FOLD_WIDTH)
    if not 2 <= folds <= _MAX_FOLDS:
        return tf.reduce_sum(terms, axis=-1, keepdims=True)
    *blocks, tail = tf.split(terms, [_FOLD_WIDTH] * folds + [rest], axis=-1)
    return sum(tf.reduce_sum(part, axis=-1, keepdims=True) for part in (sum(blocks), tail))
