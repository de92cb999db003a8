"""The ways to run a TensorFlow function."""

from collections.abc import Callable, Mapping

import tensorflow as tf

MODES: Mapping[str, Callable[[Callable], Callable]] = {
    "eager": lambda function: function,
    "graph": tf.function,
    "XLA": lambda function: tf.function(function, jit_compile=True),
}
