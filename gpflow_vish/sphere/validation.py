"""Conversion and checks of arguments. Values are checked when known, so not while tracing."""

from typing import TypeAlias

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from gpflow_vish.checks import UNIT_TOLERANCE

TensorLike: TypeAlias = ArrayLike | tf.Tensor | tf.Variable


def as_float_tensors(*values: TensorLike) -> list[tf.Tensor]:
    """Convert to the widest float type that any value declares, and to float64 if none does."""
    tensors = [_as_tensor(value) for value in values]
    declared = [
        tensor.dtype
        for value, tensor in zip(values, tensors, strict=True)
        if hasattr(value, "dtype") and tensor.dtype.is_floating
    ]
    dtype = tf.float32 if declared and tf.float64 not in declared else tf.float64
    return [tf.cast(tensor, dtype) for tensor in tensors]


def _as_tensor(value: TensorLike) -> tf.Tensor:
    # Without the hint, Python floats would be rounded to float32.
    hint = None if hasattr(value, "dtype") else tf.float64
    return tf.convert_to_tensor(value, dtype_hint=hint)


def check_same_length(**vectors: tf.Tensor | np.ndarray) -> None:
    """Require last axes of one length, at least 2. Broadcasting would hide a length of 1."""
    expected = None
    for name, vector in vectors.items():
        shape = tf.TensorShape(vector.shape)
        if shape.rank is None:
            continue
        length = shape[-1] if shape.rank else 0
        if expected is not None and length not in (expected, None):
            raise ValueError(
                f"{name} must have length {expected} along its last axis, but has shape {shape}."
            )
        if length is not None and length < 2:
            raise ValueError(
                f"{name} needs at least 2 coordinates along its last axis, but has shape {shape}."
            )
        expected = expected or length


def check_values(name: str, valid: np.ndarray, values: np.ndarray, requirement: str) -> None:
    """Raise an error that names and shows the first row of `values` that is not `valid`."""
    if valid.all():
        return
    index = np.unravel_index(np.argmin(valid), valid.shape)
    place = f"row {', '.join(map(str, index))} of {name}" if index else name
    shown = np.array2string(values[index], threshold=8)
    raise ValueError(f"{place} is {shown}, but {requirement}")


def check_unit_length(name: str, points: np.ndarray) -> np.ndarray:
    """Require rows of unit length, and return their exact lengths."""
    lengths = np.sqrt(np.einsum("...d,...d->...", points, points))
    check_values(
        name,
        np.abs(lengths - 1) <= UNIT_TOLERANCE,
        points,
        "a point on the sphere must have unit length: see sphere.project.",
    )
    return lengths
