"""
Operations that work on NumPy arrays and on tensors.

Features are written once. On tensors that code is differentiable and compiles under XLA; on NumPy
arrays it starts at once and feeds BLAS without a copy.
"""

from collections.abc import Sequence
from types import ModuleType
from typing import Any, TypeAlias

import gpflow
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

Array: TypeAlias = Any
"""A NumPy array or a tensor. Functions return the kind that they are given."""


def library(array: Array) -> ModuleType:
    """NumPy or TensorFlow, for the functions that they spell alike."""
    return np if isinstance(array, np.ndarray) else tf


def elementary(array: Array) -> ModuleType:
    """The same for the elementary functions that TensorFlow has only under NumPy's names."""
    return np if isinstance(array, np.ndarray) else tf.experimental.numpy


def take(array: Array, rows: Array) -> Array:
    """The given rows of an array. If either is a tensor, so is the result."""
    is_numpy = isinstance(array, np.ndarray) and isinstance(rows, np.ndarray | list)
    return array.take(rows, axis=0) if is_numpy else tf.gather(array, rows)


def search_sorted(keys: np.ndarray, values: Array) -> Array:
    """`np.searchsorted`, for values [N]."""
    is_numpy = isinstance(values, np.ndarray)
    return np.searchsorted(keys, values) if is_numpy else tf.searchsorted(as_float64(keys), values)


def concatenate(arrays: Sequence[Array]) -> Array:
    """The rows of all the arrays, one array after another."""
    return np.concatenate(arrays) if isinstance(arrays[0], np.ndarray) else tf.concat(arrays, 0)


def side_by_side(matrices: Sequence[Array]) -> Array:
    """The columns of all the matrices."""
    is_numpy = isinstance(matrices[0], np.ndarray)
    return np.concatenate(matrices, axis=1) if is_numpy else tf.concat(matrices, 1)


def columns_of(matrix: Array, columns: Sequence[int] | np.ndarray) -> Array:
    columns = np.asarray(columns, int)
    return (
        matrix[:, columns] if isinstance(matrix, np.ndarray) else tf.gather(matrix, columns, axis=1)
    )


def clip(array: Array, low: Array, high: Array) -> Array:
    return library(array).minimum(library(array).maximum(array, low), high)


def asinh(array: Array, where: np.ndarray) -> Array:
    """`array`, with the inverse hyperbolic sine taken `where` that is true."""
    if isinstance(array, np.ndarray):
        return np.arcsinh(array, out=array.copy("K"), where=where)
    return tf.where(where, tf.asinh(array), array)


def transpose(matrix: Array) -> Array:
    return matrix.T if isinstance(matrix, np.ndarray) else tf.transpose(matrix)


def ones_like(array: Array) -> Array:
    return library(array).ones_like(array)


def total(array: Array, axis: int) -> Array:
    return array.sum(axis) if isinstance(array, np.ndarray) else tf.reduce_sum(array, axis)


def column_squares(matrix: Array) -> Array:
    """The sum of squares [N] of each column."""
    is_numpy = isinstance(matrix, np.ndarray)
    return np.einsum("mn,mn->n", matrix, matrix) if is_numpy else total(matrix * matrix, 0)


def interpolate(x: Array, knots: np.ndarray, values: np.ndarray) -> Array:
    """`np.interp`."""
    if isinstance(x, np.ndarray):
        return np.interp(x, knots, values)
    x = tf.clip_by_value(x, knots[0], knots[-1])
    left = tf.reshape(search_sorted(knots[1:-1], tf.reshape(x, [-1])), tf.shape(x))
    slopes = np.diff(values) / np.maximum(np.diff(knots), 1e-300)
    start, value, slope = (tf.gather(as_float64(a), left) for a in (knots, values, slopes))
    return value + slope * (x - start)


def distinct_rows(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first occurrence [U] of each distinct row, and each row's position [N] among those."""
    rows = np.ascontiguousarray(matrix + 0)  # The sum turns -0.0 into 0.0.
    keys = rows.view(np.dtype((np.void, rows.itemsize * rows.shape[1])))[:, 0]
    return np.unique(keys, return_index=True, return_inverse=True)[1:]


def as_float64(values: Any) -> tf.Tensor:
    """A float64 tensor. Python floats do not pass through float32, as they do in `tf.cast`."""
    if isinstance(values, gpflow.Parameter) and _is_plain_softplus(values.transform):
        # The same value, without bookkeeping that takes a sixth of the time of eager training.
        values = tf.math.softplus(values.unconstrained_variable)
    return tf.cast(tf.convert_to_tensor(values, dtype_hint=tf.float64), tf.float64)


def _is_plain_softplus(bijector: Any) -> bool:
    is_softplus = type(bijector) is tfp.bijectors.Softplus
    return is_softplus and bijector.low is None and bijector.hinge_softness is None


def flatten_rows(X: tf.Tensor) -> tf.Tensor:
    """Inputs [batch..., N, D] as one matrix with D columns."""
    if X.shape.rank is not None and X.shape.rank < 2:
        raise ValueError(f"X must have shape [N, D], not {X.shape}.")
    return X if X.shape.rank == 2 else tf.reshape(X, [-1, X.shape[-1] or tf.shape(X)[-1]])


def largest(values: Array, axis: int) -> Array:
    return values.max(axis) if isinstance(values, np.ndarray) else tf.reduce_max(values, axis)
