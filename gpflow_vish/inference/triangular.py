"""A product with a triangular matrix that skips its zero blocks, which TensorFlow does not."""

import numpy as np
import tensorflow as tf

_BLOCK_SIZE = 128
_MAX_BLOCKS = 4


def squared_norms(lower: tf.Tensor, matrix: tf.Tensor) -> tf.Tensor:
    """The squared lengths [N] of the columns of tril(lower)^T matrix, for [M, M] and [M, N]."""
    size = matrix.shape[0]
    count = int(np.clip(round(size / _BLOCK_SIZE), 1, _MAX_BLOCKS))
    sizes = np.diff(np.linspace(0, size, count + 1, dtype=int)).tolist()
    # The gradient of a split is one concatenation, where each slice would be padded to full size.
    bands = tf.split(matrix, sizes)
    blocks = [tf.split(band, sizes, axis=1) for band in tf.split(lower, sizes)]
    norms = []
    for j in range(count):
        blocks[j][j] = tf.linalg.band_part(blocks[j][j], -1, 0)
        products = [tf.matmul(blocks[i][j], bands[i], transpose_a=True) for i in range(j, count)]
        norms.append(tf.reduce_sum(tf.square(tf.add_n(products)), 0))
    return tf.add_n(norms)
