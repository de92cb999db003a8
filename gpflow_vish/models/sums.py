"""The one pass over the data: all that a Gaussian likelihood needs to know about it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from gpflow_vish.arrays import Array, total
from gpflow_vish.blas import row_products
from gpflow_vish.data import ArrayRows, Batch, Rows
from gpflow_vish.data.rows import LocalRows, add_up
from gpflow_vish.feature_map import FeatureMap
from gpflow_vish.models import device
from gpflow_vish.models.grid import Grid, grid_pays

MAX_FEATURES = 12_000
"""The most features in a pass. Each M x M matrix then takes 1.2 GB."""

_MAX_TRACE = 1e7


class Sums(NamedTuple):
    """
    Sufficient statistics of features Phi [M, N], targets Y [N, P] and weights W.

    They add over rows.

    :param gram: Phi W Phi^T [M, M].
    :param cross: Phi W Y [M, P].
    :param squares: the diagonal [P] of Y^T W Y.
    :param amplitudes: the sum of w r^2p for each term [T], which gives the trace of W Kff.
    :param log_weights: the sum of log w over the rows that count.
    :param count: the number of rows with a positive weight.
    """

    gram: Array
    cross: Array
    squares: Array
    amplitudes: Array
    log_weights: Array
    count: Array

    def weighted(self, factor: float) -> "Sums":
        """
        The statistics of the same rows with other weights.

        :param factor: what every weight is multiplied by.
        :return: new statistics.
        """
        products = (factor * value for value in self[:4])
        return Sums._make([*products, self.log_weights + self.count * np.log(factor), self.count])


def check_num_features(num_features: int) -> None:
    if num_features > MAX_FEATURES:
        raise ValueError(
            f"{num_features:,} features were asked for, and the limit is {MAX_FEATURES:,}. Use a "
            "lower degree or fewer features."
        )


def cpu_batch_size(feature_map: FeatureMap) -> int:
    """Few enough rows to stay in cache, and enough to pay for an M x M result."""
    return int(np.clip(2**18 // feature_map.num_features, 1024, 8192))


def float32_suffices(diagonal: np.ndarray | float, prior_variances: np.ndarray) -> bool:
    """
    Whether products in float32 leave a posterior as it is, given their diagonal over the noise.

    Rounding moves the precision by about 5e-8 of its largest eigenvalue, which the trace bounds.
    The prior adds 1 to every eigenvalue. This is no guarantee: callers fall back on float64.
    """
    return np.sum(diagonal * prior_variances) < _MAX_TRACE


def weighted_products(
    feature_map: Callable,
    scales: Array,
    X: Array,
    Y: Array,
    weights: Array,
    gram: Callable | None = None,
) -> tuple[Array, Array, Array, Array]:
    """The first four of `Sums` for one batch, on NumPy arrays or on tensors."""
    root = weights**0.5  # [N, 1]
    features, amplitudes = feature_map(X, scales, root[:, 0])
    Y = Y * root
    products = gram(features) if gram else row_products(features)
    return products, features @ Y, total(Y * Y, 0), total(amplitudes * amplitudes, 1)


def gram_in(dtype: type, gpu: str | None, features: np.ndarray) -> np.ndarray:
    return device.gram(features.astype(dtype, copy=False), gpu)


def batch_sums(
    feature_map: Callable, scales: np.ndarray, batch: Batch, gram: Callable | None = None
) -> Sums:
    return Sums(*weighted_products(feature_map, scales, *batch, gram), *_counts(batch.weights))


def _block_sums(
    feature_map: Callable, scales: np.ndarray, size: int, gram: Callable | None, rows: Batch
) -> list[Array]:
    return add_up(batch_sums(feature_map, scales, batch, gram) for batch in rows.blocks(size))


def _gpu_batch_sums(
    gpu: str | None, feature_map: FeatureMap, scales: np.ndarray, batch: Batch
) -> Sequence[Array]:
    size = device.gpu_batch_size(feature_map.num_features)

    def on_gpu(gpu: str) -> Sums:
        X, Y = device.pad(batch.X, size), device.pad(batch.Y, size)
        weights = device.pad(batch.weights, size, "constant")  # Rows of weight 0 add nothing.
        products = device.run(gpu, weighted_products, feature_map, scales, X, Y, weights)
        return Sums._make([*products, *_counts(batch.weights)])

    on_cpu = partial(_block_sums, feature_map, scales, cpu_batch_size(feature_map), None, batch)
    return device.or_on_cpu(gpu if 4 * batch.num_rows > size else None, on_gpu, on_cpu)


def _worker_sums(feature_map: FeatureMap, scales: np.ndarray, batch: Batch) -> Sequence[Array]:
    """A cluster's worker knows best what devices it has."""
    is_full = batch.num_rows == device.gpu_batch_size(feature_map.num_features)
    return _gpu_batch_sums(
        device.quick_gpu(np.float64) if is_full else None, feature_map, scales, batch
    )


def _counts(weights: np.ndarray) -> tuple[np.float64, np.float64]:
    counted = weights[weights > 0]
    return np.log(counted).sum(), np.float64(len(counted))


def accumulate(
    rows: Rows,
    feature_map: FeatureMap,
    scales: np.ndarray,
    progress: bool = False,
    dtype: type | None = None,
) -> Sums:
    """
    Read `rows` once, in bounded memory: through a grid, on a GPU or with BLAS, as is quickest.

    :param dtype: that of the products, for features that will not be used often enough to compile.
    """
    M = feature_map.num_features
    check_num_features(M)
    # Rows that have not been counted yet are likely to be many.
    if grid_pays(feature_map, rows.num_rows or 10**6, rows.widths()[1]):
        return _through_grid(rows, feature_map, scales, progress)
    if not isinstance(rows, LocalRows):
        return Sums(*rows.sum(partial(_worker_sums, feature_map, scales), device.gpu_batch_size(M)))
    gpu = device.gpu_for(rows.num_rows, M, dtype or np.float64)
    if gpu and not dtype:
        summand = partial(_gpu_batch_sums, gpu, feature_map, scales)
        return Sums(*rows.sum(summand, device.gpu_batch_size(M), progress))
    return _on_cpu(rows, feature_map, scales, progress, dtype and partial(gram_in, dtype, gpu), gpu)


def _through_grid(rows: Rows, feature_map: FeatureMap, scales: np.ndarray, progress: bool) -> Sums:
    grid = Grid(feature_map)
    M, summand = feature_map.num_features, partial(_grid_sums, grid, scales)
    moments, amplitudes, squares, *counts = rows.sum(summand, 4096, progress)
    # A difference of sums has errors that follow its typical entry, even where it is tiny.
    gram, cross = 1e-12 * amplitudes * np.eye(M), np.zeros((M, len(squares)))
    for sign, batch in grid.rows(moments):
        if batch.num_rows:
            part = _on_cpu(ArrayRows(*batch), grid.feature_map, np.ones(3), progress)
            gram += sign * part.gram
            cross += sign * part.cross
    return Sums(gram, cross, squares, amplitudes, *counts)


def _grid_sums(grid: Grid, scales: np.ndarray, batch: Batch) -> list[Array]:
    squares = batch.weights[:, 0] @ batch.Y**2
    return [*grid.moments(scales, batch), squares, *_counts(batch.weights)]


def _on_cpu(
    rows: Rows,
    feature_map: FeatureMap,
    scales: np.ndarray,
    progress: bool,
    gram: Callable | None = None,
    gpu: str | None = None,
) -> Sums:
    size = device.PRODUCT_BATCH if gpu else cpu_batch_size(feature_map)
    # Each hand-over between threads costs time, so on a long table a task is several batches.
    task_size = size * int(np.clip((rows.num_rows or 0) // (50 * size), 1, 8))
    return Sums(
        *rows.sum(partial(_block_sums, feature_map, scales, size, gram), task_size, progress)
    )
