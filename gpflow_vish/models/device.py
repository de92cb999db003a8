"""
Work on a GPU, where that is quicker on this machine, as XLA programs on padded batches.

A pass or a prediction with fixed features is one program. The automatic fit changes its features in
every round, so it computes them on the CPU, and sends only their product to the GPU.
"""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from threading import BoundedSemaphore, Lock
from timeit import repeat
from typing import Any, Literal
from warnings import warn

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.compiler.xla.xla_data_pb2 import DotDimensionNumbers, PrecisionConfig

from gpflow_vish.arrays import Array
from gpflow_vish.blas import row_products
from gpflow_vish.feature_map import FeatureMap
from gpflow_vish.parallel import is_worker

FeatureFunction = Callable[..., Sequence[Array]]
"""A function of a feature map, its scales, inputs X and further arrays or Nones."""

_IN_FLIGHT = BoundedSemaphore(3)
"""One batch on its way in, one at work and one on its way out. More would only take memory."""

TRACING = Lock()
"""Without it, each of the first batches in flight would compile a program of its own."""

PRODUCT_ROWS = 2048
"""The most rows whose products are added up in float32."""

PRODUCT_BATCH, _PRODUCT_STEP = 4 * PRODUCT_ROWS, 256
"""A product on a GPU is padded to this many rows, and to a multiple of this many features."""

_failed: set[str] = set()


def gpu_batch_size(num_features: int) -> int:
    """Rows whose features take about 256 MB, so that the batches in flight fit an 8 GB card."""
    return 1024 * int(np.clip(2**15 // num_features, 4, 128))


def default_gpu() -> str | None:
    """The GPU on which TensorFlow would place an operation here, if it would choose one."""
    with tf.init_scope():
        device = tf.DeviceSpec.from_string(tf.negative(1.0).device)
    return f"GPU:{device.device_index}" if device.device_type == "GPU" else None


def gpu_for(num_rows: int | None, num_features: int, dtype: type = np.float64) -> str | None:
    """
    `quick_gpu`, unless the rows fill less than a batch: BLAS is then done before XLA is.

    A device scope does not reach our worker threads, so they use a GPU only if they are handed one.
    """
    is_small = num_rows is not None and num_rows < gpu_batch_size(num_features)
    return None if is_small or is_worker() else quick_gpu(dtype)


def quick_gpu(dtype: type) -> str | None:
    """`default_gpu`, if it works, and forms products of this type sooner than the CPU does."""
    gpu = default_gpu()
    return gpu if gpu and gpu not in _failed and _is_quicker(gpu, dtype) else None


@cache
def _is_quicker(gpu: str, dtype: type) -> bool:
    features: np.ndarray = np.ones((2 * _PRODUCT_STEP, PRODUCT_BATCH), dtype)
    runs = (repeat(partial(gram, features, device), number=1, repeat=3) for device in (gpu, None))
    on_gpu, on_cpu = map(min, runs)
    return gpu not in _failed and on_gpu < on_cpu


def or_on_cpu(gpu: str | None, attempt: Callable[[str], Any], fallback: Callable[[], Any]) -> Any:
    """A device that fails, for want of memory, float64 or XLA, is named once and left alone."""
    if gpu and gpu not in _failed:
        try:
            return attempt(gpu)
        except tf.errors.OpError as error:
            result = fallback()  # If the rows are at fault, this raises the error that names one.
            with TRACING:
                is_news = gpu not in _failed
                _failed.add(gpu)
            if is_news:
                cause = error.message.strip().partition("\n")[0]
                warn(f"{gpu} cannot do this work, so the CPU does it: {cause}", stacklevel=2)
            return result
    return fallback()


def gram(features: np.ndarray, gpu: str | None) -> np.ndarray:
    """The products [M, M] of features [M, N], formed in their own type and added up in float64."""
    M, N = features.shape

    def on_cpu() -> np.ndarray:
        size = PRODUCT_ROWS if features.dtype == np.float32 else max(N, 1)
        first, *others = (features[:, start : start + size] for start in range(0, max(N, 1), size))
        return sum(map(row_products, others), np.asarray(row_products(first), float))

    def on_gpu(gpu: str) -> np.ndarray:
        size, total = PRODUCT_BATCH, np.zeros((M, M))
        for start in range(0, N, size):
            block = features[:, start : start + size]
            block = np.pad(block, [(0, -M % _PRODUCT_STEP), (0, size - block.shape[1])])
            with _IN_FLIGHT, tf.init_scope(), tf.device(gpu):
                with TRACING:
                    program = _product_program(block.shape, block.dtype)
                total += program(tf.convert_to_tensor(block)).numpy()[:M, :M]
        return total

    return or_on_cpu(gpu, on_gpu, on_cpu)


def blocked_product(features: tf.Tensor) -> tf.Tensor:
    """`gram` under XLA, for a whole number of blocks."""
    blocks = tf.reshape(features, [features.shape[0], -1, PRODUCT_ROWS])
    axes = DotDimensionNumbers(
        lhs_contracting_dimensions=[2],
        rhs_contracting_dimensions=[2],
        lhs_batch_dimensions=[1],
        rhs_batch_dimensions=[1],
    )
    # By default, newer cards would round float32 to the ten bits of TF32.
    precision = PrecisionConfig(operand_precision=[PrecisionConfig.HIGHEST] * 2)
    products = xla.dot_general(blocks, blocks, axes, precision, use_v2=True)
    return tf.reduce_sum(tf.cast(products, tf.float64), 0)


@cache
def _product_program(shape: tuple[int, ...], dtype: np.dtype) -> Callable:
    program = tf.function(partial(blocked_product), jit_compile=True, autograph=False)
    return program.get_concrete_function(tf.TensorSpec(shape, dtype))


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
        results = program(*(None if a is None else tf.convert_to_tensor(a) for a in arrays))
        return [result.numpy() for result in results]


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
