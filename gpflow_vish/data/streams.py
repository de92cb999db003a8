"""Tables that arrive as a sequence of batches."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from gpflow_vish.data.batch import Batch, join, unmasked
from gpflow_vish.data.rows import LocalRows, checked_batches

_PIECE = 2**14
"""The most rows taken from one of the source's batches at a time."""

_REMEDY = (
    "Pass something that starts afresh each time it is iterated: a list, a tf.data.Dataset, or an "
    "object whose __iter__ opens the files again."
)


class StreamRows(LocalRows):
    """Any iterable of `(X, Y)` or `(X, Y, weights)` batches, of any sizes and in any order."""

    def __init__(self, batches: Iterable[Any], allow_missing: bool) -> None:
        self._source = _Source(batches, allow_missing)

    @property
    def num_rows(self) -> int | None:
        return self._source.num_rows

    def _first_row(self) -> Batch:
        return self._source.first_row()

    def _batches(self, batch_size: int) -> Iterator[Batch]:
        return _rebatch(self._source.read(), batch_size)

    def _sample(self, size: int, rng: np.random.Generator) -> Batch:
        if self._source.is_one_shot:  # Refused before any of its rows are lost.
            raise _one_shot_error()
        # Each row draws a random key, and the lowest keys win, wherever in the source they are.
        kept, keys, threshold = self._first_row().rows(slice(0)), np.zeros(0), 1.0
        for batch in self._batches(max(size, _PIECE)):
            drawn = rng.random(batch.num_rows)
            kept = join([kept, batch.rows(drawn < threshold)])
            keys = np.concatenate([keys, drawn[drawn < threshold]])
            winners = np.argsort(keys)[:size]
            kept, keys = kept.rows(winners), keys[winners]
            threshold = keys.max(initial=0) if len(keys) == size else 1.0
        return kept


class _Source:
    """The user's iterable, and what has been learned about it. Mapped tables share one."""

    def __init__(self, batches: Iterable[Any], allow_missing: bool) -> None:
        self._batches, self.is_one_shot = batches, isinstance(batches, Iterator)
        self._allow_missing = allow_missing
        self.num_rows: int | None = None
        self._first_row: Batch | None = None
        self._begun: Iterator[Batch] | None = None

    def first_row(self) -> Batch:
        """Look at one row. The next pass goes on from there, so that no batch is lost."""
        if self._first_row is None:
            pieces = _checked(self._batches, self._allow_missing)
            first = next(pieces, None)
            if first is None:
                raise ValueError("The data has no rows.")
            self._first_row, self._begun = join([first.rows(slice(1))]), chain([first], pieces)
        return self._first_row

    def read(self) -> Iterator[Batch]:
        X, Y, _ = self.first_row()
        pieces, self._begun = self._begun, None
        if pieces is None and self.is_one_shot:
            raise _one_shot_error()
        count = 0
        for piece in pieces or _checked(self._batches, self._allow_missing):
            if (piece.X.shape[1], piece.Y.shape[1]) != (X.shape[1], Y.shape[1]):
                raise ValueError(
                    f"The batch at row {count} has {piece.X.shape[1]} inputs and "
                    f"{piece.Y.shape[1]} targets, but the first had {X.shape[1]} and {Y.shape[1]}."
                )
            count += piece.num_rows
            yield piece
        if self.num_rows not in (None, count):
            raise ValueError(f"The data gave {self.num_rows} rows, and then {count}. {_REMEDY}")
        self.num_rows = count

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_begun": None}  # A pass under way cannot be pickled.


def _one_shot_error() -> ValueError:
    return ValueError(
        f"This needs two passes, but the data is an iterator and can be read only once. {_REMEDY}"
    )


def _checked(batches: Iterable[Any], allow_missing: bool) -> Iterator[Batch]:
    first_row = 0
    for batch in batches:
        if not isinstance(batch, tuple | list) or len(batch) not in (2, 3):
            raise TypeError(
                "data must be a tuple (X, Y) or (X, Y, weights), or an iterable of such batches, "
                f"but it holds a {type(batch).__name__}."
            )
        arrays = [np.asarray(unmasked(array)) for array in batch]
        if arrays[0].ndim < 2:
            raise ValueError("Each batch's X must have shape [N, D]. Is the data set batched?")
        yield from checked_batches(arrays, _PIECE, allow_missing, first_row)
        first_row += len(arrays[0])


def _rebatch(pieces: Iterable[Batch], size: int) -> Iterator[Batch]:
    """Batches of exactly `size` rows but for the last, however the source cut them."""
    held: list[Batch] = []
    room = size
    for piece in pieces:
        while piece.num_rows >= room:
            yield join([*held, piece.rows(slice(room))])
            piece, held, room = piece.rows(slice(room, None)), [], size
        held.append(join([piece]))  # A copy, for sources that fill one buffer again and again.
        room -= piece.num_rows
    if room < size:
        yield join(held)
