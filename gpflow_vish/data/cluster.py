"""Dask arrays and data frames. The rows stay where they are, and Dask schedules the work."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from functools import partial, reduce
from operator import getitem
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed

from gpflow_vish.data.batch import Batch, as_numbers, check_matrix, check_shapes, join
from gpflow_vish.data.rows import ArrayRows, Rows, Summand, add_up, choose_rows

_FAN_IN = 8
"""How many partial sums one task adds."""

_SHUFFLE = re.compile("diskshuffle|shuffle-transfer|hash-join-transfer")
"""The tasks of a merge or a sort that put a partition's rows in another order on each run."""


class DaskRows(Rows):
    """A Dask array or data frame X, with targets and weights that are cut into the same blocks."""

    def __init__(self, X: Any, Y: Any, weights: Any = None, *, allow_missing: bool) -> None:
        check_matrix(X)
        self._allow_missing = allow_missing
        columns = [array for array in (X, Y, weights) if array is not None]
        lengths = _known_lengths(X)
        if lengths:
            columns = [_cut(array, lengths) for array in columns]
        if not all(map(dask.is_dask_collection, columns)):
            raise ValueError(
                "X, Y and weights must all be Dask collections, unless X is a Dask array with "
                "known chunks."
            )
        blocks = [_blocks(array) for array in columns]
        if len(set(map(len, blocks))) > 1:
            counts = " and ".join(str(len(column)) for column in blocks)
            raise ValueError(f"X, Y and weights must have the same blocks, but have {counts}.")
        if len({_shuffles(column) for column in blocks}) > 1:
            raise ValueError(
                "X, Y and weights do not come from one run of the same merge or shuffle, so their "
                "rows cannot be paired. Call persist() on the whole frame, and then select columns."
            )
        self._blocks = list(zip(*blocks, strict=True))
        self._learned: dict[str, Any] = {"lengths": lengths}  # Shared with mapped tables.

    @property
    def num_rows(self) -> int | None:
        return sum(self._learned["lengths"]) if self._learned["lengths"] else None

    def sum(self, summand: Summand, batch_size: int, progress: bool = False) -> list[Any]:
        job = _once(partial(_sum_block, self._transforms, summand, batch_size))
        parts = [self._task(block, job) for block in range(len(self._blocks))]
        while len(parts) > 1:
            groups = [parts[start : start + _FAN_IN] for start in range(0, len(parts), _FAN_IN)]
            parts = [dask.delayed(_add)(*group) for group in groups]
        return add_up(deepcopy(list(filter(None, dask.compute(*parts)))))

    def _first_row(self) -> Batch:
        for block in range(len(self._blocks)):
            if self._learned.get("first row") is None:
                self._learned["first row"] = self._take(block, np.arange(1)).compute()
        if self._learned["first row"] is None:
            raise ValueError("The data has no rows.")
        return self._learned["first row"]

    def _sample(self, size: int, rng: np.random.Generator) -> Batch:
        if self.num_rows is None:
            lengths = (dask.delayed(len)(X) for X, *_ in self._blocks)
            self._learned["lengths"] = dask.compute(*lengths)
        starts = np.cumsum([0, *self._learned["lengths"]])
        if starts[-1] == 0:
            raise ValueError("The data has no rows.")
        chosen = choose_rows(starts[-1], size, rng)
        pieces = np.split(np.sort(chosen), np.searchsorted(np.sort(chosen), starts[1:-1]))
        tasks = [self._take(i, rows - starts[i]) for i, rows in enumerate(pieces) if len(rows)]
        return join(dask.compute(*tasks)).rows(np.argsort(np.argsort(chosen)))

    def _take(self, block: int, rows: np.ndarray) -> Delayed:
        return self._task(block, partial(ArrayRows.take, rows=rows))

    def _task(self, block: int, job: Callable[[ArrayRows], Any]) -> Delayed:
        return dask.delayed(_on_rows)(job, self._allow_missing, block, *self._blocks[block])


def map_blocks(function: Callable[[np.ndarray], Any], X: Any) -> Any:
    """`function` of each block of rows, as lazy Dask arrays. No rows at all give it its types."""
    check_matrix(X)
    example, job, blocks = function(np.zeros((0, X.shape[1]))), _once(function), _blocks(X)
    if _shuffles(blocks):
        raise ValueError(
            "X comes from a merge or a shuffle, which orders its rows anew on each run, so results "
            "could not be joined back to it. Call persist() on the whole frame first."
        )
    results = [dask.delayed(_on_inputs)(job, i, block) for i, block in enumerate(blocks)]
    lengths = _known_lengths(X) or [np.nan] * len(results)

    def assemble(blocks: Sequence[Delayed], like: np.ndarray) -> da.Array:
        pairs = zip(blocks, lengths, strict=True)
        arrays = [da.from_delayed(block, (n, *like.shape[1:]), like.dtype) for block, n in pairs]
        return da.concatenate(arrays)

    if not isinstance(example, tuple):
        return assemble(results, example)
    return tuple(
        assemble([dask.delayed(getitem)(result, position) for result in results], like)
        for position, like in enumerate(example)
    )


def _known_lengths(array: Any) -> tuple[int, ...] | None:
    return array.chunks[0] if isinstance(array, da.Array) and not np.isnan(array.shape[0]) else None


def _cut(array: Any, lengths: tuple[int, ...]) -> Any:
    """`array` in blocks of these lengths, if its own are known."""
    if dask.is_dask_collection(array) and not _known_lengths(array):
        return array
    if len(array) != sum(lengths):
        raise ValueError(f"X has {sum(lengths)} rows, but Y or weights has {len(array)}.")
    return da.asarray(array).rechunk({0: lengths})


def _blocks(array: Any) -> list[Delayed]:
    """The blocks of whole rows."""
    if isinstance(array, da.Array) and array.ndim == 2:
        array = array.rechunk({1: -1})
    # Optimised one by one, X and Y would read their files twice, and might merge them differently.
    return list(np.ravel(array.to_delayed(optimize_graph=False)))


def _shuffles(blocks: Sequence[Delayed]) -> frozenset[str]:
    """The names of the shuffles that are still to run. All the blocks share one graph."""
    names = {str(key[0] if isinstance(key, tuple) else key) for key in blocks[0].dask}
    is_pending = any("barrier" in name for name in names)  # A finished one may lend its name.
    return frozenset(filter(_SHUFFLE.match, names) if is_pending else ())


def _paired(X: Any, *others: Any) -> list[Any]:
    """A block's arrays. Those that have an index, as X has, are put in the order of its rows."""

    def aligned(other: Any) -> Any:
        if not (hasattr(X, "loc") and hasattr(other, "loc")) or other.index.equals(X.index):
            return other
        if not (other.index.is_unique and X.index.isin(other.index).all()):
            raise ValueError("X has another index than Y or weights, so rows cannot be paired.")
        return other.loc[X.index]

    return [X, *map(aligned, others)]


def _once(function: Callable) -> Delayed:
    """One node of the graph, which travels to each worker once, and not with every task."""
    return dask.delayed(partial(function), traverse=False)


def _leave_room_in_heap() -> np.ndarray:
    """
    An array that, while it lives, keeps 40 MB of free memory beneath it for batches to reuse.

    Dask's workers tell glibc to return freed memory at once. Each batch would then fault its pages
    in again, which makes a pass 3x as slow.
    """
    return max([np.empty(100_000, np.uint8) for _ in range(400)], key=lambda a: a.ctypes.data)


@contextmanager
def _working_on(block: int) -> Iterator[None]:
    _lid = _leave_room_in_heap()
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{error} This is in block {block}, whose rows count from 0.") from error


def _on_rows(job: Callable[[ArrayRows], Any], allow_missing: bool, block: int, *arrays: Any) -> Any:
    with _working_on(block):
        check_shapes(*arrays)
        return (
            job(ArrayRows(*_paired(*arrays), allow_missing=allow_missing))
            if len(arrays[0])
            else None
        )


def _on_inputs(function: Callable[[np.ndarray], Any], block: int, X: Any) -> Any:
    with _working_on(block):
        return function(as_numbers("X", X))


def _sum_block(
    transforms: Sequence[Callable], summand: Summand, batch_size: int, rows: ArrayRows
) -> list[Any]:
    return reduce(ArrayRows.map, transforms, rows).sum(summand, batch_size)


def _add(*parts: Sequence[Any] | None) -> list[Any] | None:
    """A new sum. Dask may need the parts again, if a worker dies."""
    present = [part for part in parts if part is not None]
    return add_up([deepcopy(present[0]), *present[1:]]) if present else None
