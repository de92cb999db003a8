"""Evaluation at any number of points in bounded memory."""

from collections.abc import Callable

import tensorflow as tf

from gpflow_vish.arrays import flatten_rows
from gpflow_vish.checks import counting_rows_from

RowFunction = Callable[[tf.Tensor], tf.Tensor]

_MAX_ENTRIES = 2**22
_MIN_ROWS = 2048


def map_batches(function: RowFunction, X: tf.Tensor, entries_per_row: int | None) -> tf.Tensor:
    """
    Apply a `function` from [N, D] to [N, K] to inputs [batch..., N, D], some rows at a time.

    :param entries_per_row: what one row adds to the largest array that the function makes, or
        None for all rows at once.
    """
    rows = flatten_rows(X)
    limit = entries_per_row and max(_MAX_ENTRIES // entries_per_row, _MIN_ROWS)
    if limit is None or (rows.shape[0] is not None and rows.shape[0] <= limit):
        result = function(rows)
    else:
        result = (_eager if tf.executing_eagerly() else _traced)(function, rows, limit)
    if X.shape.rank == 2:
        return result
    return tf.reshape(result, tf.concat([tf.shape(X)[:-1], tf.shape(result)[1:]], 0))


def _eager(function: RowFunction, rows: tf.Tensor, limit: int) -> tf.Tensor:
    results = []
    for start in range(0, len(rows), limit):
        with counting_rows_from(start):
            results.append(function(rows[start : start + limit]))
    return tf.concat(results, 0)


def _traced(function: RowFunction, rows: tf.Tensor, limit: int) -> tf.Tensor:
    # XLA needs batches of one size, so the last is filled with copies of the last row.
    count = tf.shape(rows)[0]
    num_batches = tf.maximum(count - 1, 0) // limit + 1
    size = (count - 1) // num_batches + 1
    positions = tf.reshape(tf.range(num_batches * size), [num_batches, size])
    batches = tf.gather(rows, tf.minimum(positions, count - 1))
    results = tf.map_fn(function, batches, parallel_iterations=1)
    return tf.reshape(results, [-1, results.shape[-1] or tf.shape(results)[-1]])[:count]
