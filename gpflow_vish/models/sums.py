"""The one pass over the data: all that a Gaussian likelihood needs to know about it."""

from functools import partial
from typing import NamedTuple

import numpy as np

from gpflow_vish.arrays import Array, total, transpose
from gpflow_vish.data import Batch, Rows
from gpflow_vish.feature_map import FeatureMap

MAX_FEATURES = 12_000
"""The most features in a pass. Each M x M matrix then takes 1.2 GB."""


class Sums(NamedTuple):
    """Statistics of features Phi [M, N], targets Y [N, P] and weights W. They add over rows."""

    gram: Array  # Phi W Phi^T [M, M]
    cross: Array  # Phi W Y [M, P]
    squares: Array  # diag(Y^T W Y) [P]
    amplitudes: Array  # The sum of w r^2p for each term [T], which gives the trace of W Kff.
    log_weights: Array  # The sum of log w over the rows that count.
    count: Array  # The number of rows with a positive weight.


def check_num_features(num_features: int) -> None:
    if num_features > MAX_FEATURES:
        raise ValueError(
            f"{num_features:,} features were asked for, and the limit is {MAX_FEATURES:,}. Use a "
            "lower degree or fewer features."
        )


def cpu_batch_size(num_features: int) -> int:
    """Few enough rows to stay in cache, and enough to pay for handling an M x M result."""
    return int(np.clip(2**18 // num_features, 1024 if num_features < 400 else 2048, 8192))


def weighted_products(
    feature_map: FeatureMap, scales: Array, X: Array, Y: Array, weights: Array
) -> tuple[Array, Array, Array, Array]:
    """The first four of `Sums` for one batch, on NumPy arrays or on tensors."""
    root = weights**0.5  # [N, 1]
    features, amplitudes = feature_map(X, scales, root[:, 0])
    Y = Y * root
    gram = features @ transpose(features)  # NumPy sees the symmetry, and calls BLAS syrk.
    return gram, features @ Y, total(Y * Y, 0), total(amplitudes * amplitudes, 1)


def batch_sums(feature_map: FeatureMap, scales: np.ndarray, batch: Batch) -> Sums:
    counted = batch.weights[batch.weights > 0]
    products = weighted_products(feature_map, scales, *batch)
    return Sums(*products, np.log(counted).sum(), np.float64(len(counted)))


def accumulate(
    rows: Rows, feature_map: FeatureMap, scales: np.ndarray, progress: bool = False
) -> Sums:
    """Read `rows` once, in bounded memory."""
    check_num_features(feature_map.num_features)
    summand = partial(batch_sums, feature_map, scales)
    return Sums(*rows.sum(summand, cpu_batch_size(feature_map.num_features), progress))
