"""Tables that are read a batch at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from copy import copy
from typing import Any, Self

import numpy as np

from gpflow_vish.checks import counting_rows_from
from gpflow_vish.data.batch import Batch, as_batch, check_shapes, unmasked
from gpflow_vish.data.blocks import gather, read, rows_per_block
from gpflow_vish.parallel import parallel_map
from gpflow_vish.progress import progress_bar

Summand = Callable[[Batch], Sequence[Any]]
"""A function from a batch to arrays that add over rows."""


class Rows(ABC):
    """A data source: a table of inputs, targets and weights that can be summed and sampled."""

    _transforms: tuple[Callable[[Batch], Batch], ...] = ()

    @property
    @abstractmethod
    def num_rows(self) -> int | None:
        """The number of rows, if it is known yet. It always is after `sample`."""

    @abstractmethod
    def sum(self, summand: Summand, batch_size: int, progress: bool = False) -> list[Any]:
        """
        Add up a function over all batches, always in the same order.

        :param summand: a function from a `Batch` to a sequence of arrays.
        :param batch_size: the most rows in a batch.
        :param progress: whether a pass that takes more than two seconds shows a progress bar.
        :return: the total of each of those arrays.
        """

    @abstractmethod
    def _first_row(self) -> Batch:
        """One row, checked but not transformed."""

    @abstractmethod
    def _sample(self, size: int, rng: np.random.Generator) -> Batch:
        """`sample`, before the transforms."""

    def map(self, transform: Callable[[Batch], Batch]) -> Self:
        """
        This table, with each batch changed as it is read.

        :param transform: a function from a `Batch` to another.
        :return: a new source. Nothing is read yet.
        """
        mapped = copy(self)
        mapped._transforms = (*self._transforms, transform)
        return mapped

    def widths(self) -> tuple[int, int]:
        """The numbers of inputs and of targets."""
        X, Y, _ = transformed(self._transforms, self._first_row())
        return X.shape[1], Y.shape[1]

    def sample(self, size: int, rng: np.random.Generator) -> Batch:
        """
        Draw rows without replacement.

        :param size: the number of rows. If there are fewer, all are taken.
        :param rng: the source of randomness.
        :return: the rows, in random order.
        """
        return transformed(self._transforms, self._sample(size, rng))

    def __deepcopy__(self, memo: dict) -> Self:
        """Nothing writes to a table, so copies of a model share theirs, however large it is."""
        return self


class LocalRows(Rows):
    """A table that this process reads."""

    @abstractmethod
    def _batches(self, batch_size: int) -> Iterator[Batch]:
        """All rows in order, checked but not transformed, at most `batch_size` at a time."""

    def sum(self, summand: Summand, batch_size: int, progress: bool = False) -> list[Any]:
        def apply(placed: tuple[int, Batch]) -> tuple[int, Sequence[Any]]:
            first_row, batch = placed
            with counting_rows_from(first_row):
                return batch.num_rows, summand(transformed(self._transforms, batch))

        def counted(result: tuple[int, Sequence[Any]]) -> Sequence[Any]:
            bar.update(result[0])
            return result[1]

        with (
            progress_bar("Reading", self.num_rows, "rows", progress) as bar,
            closing(parallel_map(apply, _place(self._batches(batch_size)))) as results,
        ):
            return add_up(map(counted, results))


def transformed(transforms: Iterable[Callable[[Batch], Batch]], batch: Batch) -> Batch:
    for transform in transforms:
        batch = transform(batch)
    return batch


def choose_rows(num_rows: int, size: int, rng: np.random.Generator) -> np.ndarray:
    return rng.choice(num_rows, min(size, num_rows), replace=False)


def add_up(results: Iterable[Sequence[Any]]) -> list[Any]:
    """The elementwise sum of sequences of arrays. It may overwrite the first of them."""
    totals = None
    for result in results:
        if totals is None:
            totals = list(result)
        else:
            for position, value in enumerate(result):
                totals[position] += value
    if totals is None:
        raise ValueError("The data has no rows.")
    return totals


def _place(batches: Iterable[Batch]) -> Iterator[tuple[int, Batch]]:
    first_row = 0
    for batch in batches:
        yield first_row, batch
        first_row += batch.num_rows


def checked_batches(
    arrays: Sequence[np.ndarray], batch_size: int, allow_missing: bool, first_row: int = 0
) -> Iterator[Batch]:
    """Batches of (X, Y) or (X, Y, weights), converted and checked a few megabytes at a time."""
    check_shapes(*arrays)
    step = batch_size * max(rows_per_block(arrays[0]) // batch_size, 1)
    for start in range(0, len(arrays[0]), step):
        rows = slice(start, start + step)
        checked = as_batch(
            *(read(array, rows) for array in arrays),
            first_row=first_row + start,
            allow_missing=allow_missing,
        )
        yield from checked.blocks(batch_size)


class ArrayRows(LocalRows):
    """
    Arrays in memory or mapped from disk. They are neither copied nor converted as a whole.

    :param X: inputs [N, D].
    :param Y: targets [N] or [N, P].
    :param weights: non-negative weights [N]. By default, all are 1.
    :param allow_missing: whether X may hold NaN.
    """

    def __init__(self, X: Any, Y: Any, weights: Any = None, *, allow_missing: bool = False) -> None:
        check_shapes(X, Y, weights)
        self._allow_missing = allow_missing
        self._arrays = [np.asarray(unmasked(a)) for a in (X, Y, weights) if a is not None]
        if self.num_rows == 0:
            raise ValueError("X has no rows.")

    @property
    def num_rows(self) -> int:
        return len(self._arrays[0])

    def _first_row(self) -> Batch:
        return as_batch(*(array[:1] for array in self._arrays), allow_missing=self._allow_missing)

    def _batches(self, batch_size: int) -> Iterator[Batch]:
        return checked_batches(self._arrays, batch_size, self._allow_missing)

    def _sample(self, size: int, rng: np.random.Generator) -> Batch:
        return self.take(choose_rows(self.num_rows, size, rng))

    def take(self, rows: np.ndarray) -> Batch:
        """
        Read some rows.

        :param rows: their positions.
        :return: those rows, before any transform from `map`.
        """
        try:
            return as_batch(
                *(gather(array, rows) for array in self._arrays), allow_missing=self._allow_missing
            )
        except ValueError:
            for _ in self._batches(2**12):  # Raises the same error with the table's row number.
                pass
            raise
