"""From the data that users have to `Rows`, and to predictions of the same kind."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from gpflow_vish.checks import counting_rows_from
from gpflow_vish.data.batch import as_numbers, check_matrix, unmasked
from gpflow_vish.data.blocks import read, releasable_mapping, rows_per_block
from gpflow_vish.data.rows import ArrayRows, Rows
from gpflow_vish.data.streams import StreamRows
from gpflow_vish.parallel import concatenate_results


def is_dask(value: Any) -> bool:
    """
    Whether a value is a Dask collection. Asking does not import Dask.

    :param value: anything.
    :return: True for a Dask array, series or data frame.
    """
    # An xarray has a graph method even when it is in memory.
    return hasattr(value, "__dask_graph__") and hasattr(value, "to_delayed")


def as_rows(data: Any, *, allow_missing: bool = False) -> Rows:
    """
    The rows of `(X, Y)` or `(X, Y, weights)`, or of an iterable of such batches.

    The arrays may be in memory or mapped from disk, or be Dask arrays or data frames.

    :param data: any of those, or `Rows` itself.
    :param allow_missing: whether X may hold NaN.
    :return: a source of checked batches. Nothing has been read yet.
    """
    if isinstance(data, Rows):
        return data
    if isinstance(data, tuple) and len(data) in (2, 3) and not isinstance(data[0], tuple):
        if not any(map(is_dask, data)):
            return ArrayRows(*data, allow_missing=allow_missing)
        from gpflow_vish.data.cluster import DaskRows

        return DaskRows(*data, allow_missing=allow_missing)
    if isinstance(data, tf.data.Dataset) and data.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise ValueError("The data set never ends. Remove its repeat().")
    if isinstance(data, Iterable) and not hasattr(data, "shape"):
        return StreamRows(data, allow_missing)
    raise TypeError(
        "data must be (X, Y), (X, Y, weights) or an iterable of such batches, "
        f"not {type(data).__name__}."
    )


def map_rows(function: Callable[[np.ndarray], Any], X: Any) -> Any:
    """
    Apply a function of rows to inputs of any size.

    :param function: from float64 inputs [N, D] to an array, or a tuple of arrays, of N rows. For
        Dask it must be picklable, and accept N = 0.
    :param X: an array, which gives arrays; a Dask array or data frame, which gives lazy Dask
        arrays; or an iterable of batches X or (X, ...), which gives an iterator of results.
    :return: the results, joined in the form that X had.
    """
    if is_dask(X):
        from gpflow_vish.data.cluster import map_blocks

        return map_blocks(function, X)
    if isinstance(X, list) and X and not isinstance(X[0], tuple) and np.ndim(X[0]) == 1:
        X = np.asarray(X)  # A list of rows, and not of batches.
    if not hasattr(X, "shape"):
        return _map_batches(function, X)
    check_matrix(X)
    X = np.asarray(unmasked(X))
    if releasable_mapping(X) is None:
        return function(as_numbers("X", X))
    step = rows_per_block(X, 2**22)
    blocks = (read(X, slice(start, start + step)) for start in range(0, max(len(X), 1), step))
    return concatenate_results(_map_batches(function, blocks))


def _map_batches(function: Callable[[np.ndarray], Any], batches: Iterable[Any]) -> Iterator[Any]:
    first_row = 0
    for batch in batches:
        X = np.asarray(unmasked(batch[0] if isinstance(batch, tuple) else batch))
        with counting_rows_from(first_row):
            result = map_rows(function, X)
        yield result
        first_row += len(X)
