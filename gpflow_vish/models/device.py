"""Run a function of the features as an XLA program on the GPU, a padded batch at a time."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from threading import BoundedSemaphore, Lock
from typing import Any, Literal

import numpy as np
import tensorflow as tf

from gpflow_vish.arrays import Array
from gpflow_vish.feature_map import FeatureMap

FeatureFunction = Callable[..., Sequence[Array]]
"""A function of a feature map, its scales, inputs X and further arrays or Nones."""

_IN_FLIGHT = BoundedSemaphore(3)
"""One batch on its way in, one at work and one on its way out. More would only take memory."""

TRACING = Lock()
"""Without it, each of the first batches in flight would compile a program of its own."""


def gpu_batch_size(num_features: int) -> int:
    """Rows whose features take about 256 MB, so that the batches in flight fit an 8 GB card."""
    return 1024 * int(np.clip(2**15 // num_features, 4, 128))


def default_gpu() -> str | None:
    """The GPU on which TensorFlow would place an operation here, if it would choose one."""
    with tf.init_scope():
        device = tf.DeviceSpec.from_string(tf.negative(1.0).device)
    return f"GPU:{device.device_index}" if device.device_type == "GPU" else None


def gpu_for(num_rows: int | None, num_features: int) -> str | None:
    """`default_gpu`, unless the rows fill less than a batch: BLAS is then done before XLA is."""
    is_small = num_rows is not None and num_rows < gpu_batch_size(num_features)
    return None if is_small else default_gpu()


def pad(array: np.ndarray, num_rows: int, mode: Literal["edge", "constant"] = "edge") -> np.ndarray:
    """Lengthen a matrix: by default with its last row, which is a valid input if the others are."""
    missing = num_rows - len(array)
    return np.pad(array, [(0, missing), (0, 0)], mode) if missing else array


def place(device: str, arrays: Sequence[np.ndarray | None]) -> list[tf.Tensor | None]:
    """Copy arrays to the device, once for all batches."""
    with tf.init_scope(), tf.device(device):
        return [None if array is None else tf.identity(array) for array in arrays]


def run(
    device: str,
    function: FeatureFunction,
    feature_map: FeatureMap,
    scales: np.ndarray,
    X: np.ndarray,
    *others: Array,
) -> list[np.ndarray]:
    """`function` on the device. Calls from several threads overlap their transfers with work."""
    arrays = (scales, X, *others)
    shapes = tuple(None if array is None else tuple(array.shape) for array in arrays)
    with _IN_FLIGHT, tf.init_scope(), tf.device(device):
        with TRACING:
            program = _checked_program(function, feature_map, shapes)
        try:
            results = program(*(None if a is None else tf.convert_to_tensor(a) for a in arrays))
            return [result.numpy() for result in results]
        except tf.errors.InvalidArgumentError:
            feature_map(X, scales)  # Raises the error that the CPU gives, which names the row.
            raise


def xla_program(function: FeatureFunction, feature_map: FeatureMap) -> Any:
    """`function`, compiled. Parameters are arguments, so new values need no new program."""
    return tf.function(partial(function, feature_map), jit_compile=True, autograph=False)


@lru_cache(maxsize=16)
def _checked_program(
    function: FeatureFunction, feature_map: FeatureMap, shapes: tuple[tuple[int, ...] | None, ...]
) -> Callable:
    specs = [None if shape is None else tf.TensorSpec(shape, tf.float64) for shape in shapes]
    compiled = xla_program(function, feature_map).get_concrete_function(*specs)

    def checked(scales: tf.Tensor, X: tf.Tensor, *others: tf.Tensor | None) -> Sequence[tf.Tensor]:
        # XLA drops assertions. Out here they stay, and the unused features are pruned away.
        feature_map(X, scales)
        return compiled(scales, X, *others)

    return tf.function(checked, autograph=False).get_concrete_function(*specs)
