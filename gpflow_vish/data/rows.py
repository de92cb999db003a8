"""Tables that are read a batch at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from typing import Any, Self

import numpy as np

from gpflow_vish.checks import RowError
from gpflow_vish.data.batch import Batch, as_batch, check_shapes
from gpflow_vish.parallel import parallel_map, progress_bar

Summand = Callable[[Batch], Sequence[Any]]
"""A function from a batch to arrays that add over rows."""


class Rows(ABC):
    """A table of inputs, targets and weights, which can be summed over and sampled from."""

    num_rows: int | None = None
    """The number of rows, where it is known without reading them."""

    _transforms: tuple[Callable[[Batch], Batch], ...] = ()

    @abstractmethod
    def _batches(self, batch_size: int) -> Iterator[Batch]:
        """All rows in order, checked but not transformed, at most `batch_size` at a time."""

    @abstractmethod
    def _sample(self, size: int, rng: np.random.Generator) -> Batch:
        """`sample`, before the transforms."""

    def map(self, transform: Callable[[Batch], Batch]) -> Self:
        """This table with `transform` applied to each batch as it is read."""
        mapped = copy(self)
        mapped._transforms = (*self._transforms, transform)
        return mapped

    def widths(self) -> tuple[int, int]:
        """The numbers of inputs and of targets."""
        for batch in self._batches(1):
            X, Y, _ = self._transform(batch)
            return X.shape[1], Y.shape[1]
        raise ValueError("The data has no rows.")

    def sample(self, size: int, rng: np.random.Generator) -> Batch:
        """`size` rows, or all if there are fewer, drawn without replacement in random order."""
        return self._transform(self._sample(size, rng))

    def sum(self, summand: Summand, batch_size: int, progress: bool = False) -> list[Any]:
        """The sum of each of `summand`'s results over all batches, always added in one order."""

        def apply(placed: tuple[int, Batch]) -> tuple[int, Sequence[Any]]:
            first_row, batch = placed
            try:
                return batch.num_rows, summand(self._transform(batch))
            except RowError as error:
                raise RowError(error.problem, first_row + error.row) from None

        def results() -> Iterator[Sequence[Any]]:
            with progress_bar("Reading", self.num_rows, "rows", progress) as bar:
                for count, result in parallel_map(apply, _place(self._batches(batch_size))):
                    bar.update(count)
                    yield result

        return add_up(results())

    def _transform(self, batch: Batch) -> Batch:
        for transform in self._transforms:
            batch = transform(batch)
        return batch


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


class ArrayRows(Rows):
    """Arrays in memory or mapped from disk. Only one batch at a time is converted to float64."""

    num_rows: int

    def __init__(self, X: Any, Y: Any, weights: Any = None) -> None:
        self._arrays = [np.asarray(array) for array in (X, Y, weights) if array is not None]
        check_shapes(*self._arrays)
        self.num_rows = len(self._arrays[0])
        if self.num_rows == 0:
            raise ValueError("X has no rows.")

    def _batches(self, batch_size: int) -> Iterator[Batch]:
        for start in range(0, self.num_rows, batch_size):
            yield as_batch(*(a[start : start + batch_size] for a in self._arrays), first_row=start)

    def _sample(self, size: int, rng: np.random.Generator) -> Batch:
        chosen = rng.choice(self.num_rows, min(size, self.num_rows), replace=False)
        try:
            return as_batch(*(array[chosen] for array in self._arrays))
        except ValueError:
            for _ in self._batches(2**16):  # Raises the same error with the table's row number.
                pass
            raise
