"""The sums of a table, kept in step with the parameters that they depend on."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from secrets import randbits
from weakref import proxy

import numpy as np
import tensorflow as tf

from gpflow_vish.data import Rows
from gpflow_vish.models.reader import Reader
from gpflow_vish.models.sums import Sums

_CHANGED = "The projection, mean function or noise profile has changed since the rows were summed"
_NO_ROWS = f"{_CHANGED}, and the model no longer has those rows. Restore it, or fit a new model."
_TRACED = f"{_CHANGED}, and this traced function cannot read them again. Call model.sums() first."

_DETACHED = 0
"""The origin of sums that stand in for their rows."""


@contextmanager
def undone_on_error(variables: Sequence[tf.Variable]) -> Iterator[None]:
    """Put the variables back if the block fails or is interrupted."""
    saved = [tf.convert_to_tensor(variable) for variable in variables]
    try:
        yield
    except BaseException:
        for variable, value in zip(variables, saved, strict=True):
            variable.assign(value)
        raise


def _blank(fingerprint: tf.Tensor) -> tf.Variable:
    """Room for a fingerprint. No reader's is all zeros, and NaN would break `print_summary`."""
    return tf.Variable(tf.zeros_like(fingerprint), trainable=False)


class Summary(tf.Module):
    """Sums in variables, with the fingerprint of the reader that made them, and their rows."""

    def __init__(self, rows: Rows, shapes: Sums, reader: Reader, progress: bool) -> None:
        super().__init__()
        self.progress = progress
        self._rows: Rows | None = rows
        self._sums = [tf.Variable(np.zeros(shape), trainable=False) for shape in shapes]
        self._fingerprint = _blank(reader.fingerprint())
        # A checkpoint may bring the sums of other rows, so each table has a name of its own.
        self._table = 1 + randbits(62)
        self._origin = tf.Variable(self._table, trainable=False, dtype=tf.int64)

    @property
    def rows(self) -> Rows | None:
        with tf.init_scope():
            return None if self._origin.numpy() == _DETACHED else self._rows

    def detach(self, sums: Sums, reader: Reader) -> None:
        """Keep these sums in place of the rows."""
        for name, value, variable in zip(Sums._fields, sums, self._sums, strict=True):
            if np.shape(value) != variable.shape:
                raise ValueError(f"{name} must have shape {variable.shape}, not {np.shape(value)}.")
        self._store(sums, reader, _DETACHED)
        self._rows = None

    @tf.autograph.experimental.do_not_convert
    def current(self, reader: Reader) -> Sums:
        """The sums, read again if the parameters have changed, and differentiable in them."""
        with tf.init_scope():
            self._refresh(reader)
        rows = self.rows
        if rows is None or not reader.trainable:
            return self._fixed(reader, _NO_ROWS if rows is None else _TRACED)
        if tf.executing_eagerly():
            return self._attach_gradient(reader)
        # TensorFlow never frees a graph with a custom gradient, so it must not hold the rows.
        summary = proxy(self)
        refresh = partial(tf.numpy_function, lambda: summary._refresh(reader), [], tf.bool)
        refreshed = tf.cond(self._is_fresh(reader), lambda: tf.constant(True), refresh)
        with tf.control_dependencies([refreshed]):
            return self._attach_gradient(reader)

    def _fixed(self, reader: Reader, complaint: str) -> Sums:
        sums = Sums(*map(tf.convert_to_tensor, self._sums))
        if tf.executing_eagerly():
            return sums
        is_fresh = self._is_fresh(reader)
        tf.debugging.Assert(is_fresh, [complaint])
        return sums._replace(cross=tf.where(is_fresh, sums.cross, np.nan))  # XLA drops assertions.

    def _is_fresh(self, reader: Reader) -> tf.Tensor:
        fingerprint = reader.fingerprint()
        same = fingerprint.shape == self._fingerprint.shape and self._fingerprint == fingerprint
        is_ours = (self._origin == self._table) | (self._origin == _DETACHED) | (self._rows is None)
        return tf.reduce_all(same) & is_ours

    def _refresh(self, reader: Reader) -> bool:
        if not self._is_fresh(reader):
            if self.rows is None:
                raise ValueError(_NO_ROWS)
            self._store(reader.read(self.rows, self.progress), reader, self._table)
        return True

    def _store(self, sums: Sums, reader: Reader, origin: int) -> None:
        if not all(np.isfinite(value).all() for value in sums):
            raise ValueError("The sums over the rows are not finite. Standardise X and Y.")
        fingerprint = reader.fingerprint()
        if fingerprint.shape != self._fingerprint.shape:  # A part of the model has been replaced.
            self._fingerprint = _blank(fingerprint)
        variables = [*self._sums, self._fingerprint, self._origin]
        with undone_on_error(variables):
            for variable, value in zip(variables, [*sums, fingerprint, origin], strict=True):
                variable.assign(value)

    def _attach_gradient(self, reader: Reader) -> Sums:
        values = [tf.convert_to_tensor(variable) for variable in self._sums]
        parameters = [tf.convert_to_tensor(variable) for variable in reader.trainable]
        summary = proxy(self)

        def second_pass(*upstream: tf.Tensor) -> list[np.ndarray]:
            if summary.rows is None:
                raise ValueError("This gradient needs the rows, and the model no longer has them.")
            return reader.backpropagate(summary.rows, Sums(*map(np.asarray, upstream)))

        def gradient(*upstream: tf.Tensor) -> Sequence[tf.Tensor]:
            if tf.executing_eagerly():  # A py_function would stay in the default graph for ever.
                return [tf.constant(result) for result in second_pass(*upstream)]
            results = tf.py_function(second_pass, upstream, [p.dtype for p in parameters])
            return [tf.reshape(r, p.shape) for r, p in zip(results, parameters, strict=True)]

        @tf.custom_gradient
        def attach(*_: tf.Tensor) -> tuple[list[tf.Tensor], Callable]:
            return [tf.identity(value) for value in values], gradient

        return Sums(*attach(*parameters))
