"""Work on batches across the CPU's cores."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import chain, islice
from threading import Lock
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf
from threadpoolctl import ThreadpoolController

from gpflow_vish.checks import counting_rows_from

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_WORKERS = 8
"""Each worker holds a batch and its result, so further cores go to BLAS instead."""

_CORES = Lock()
"""BLAS's thread count is global. Only the holder changes it, and nested work is serial."""


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def share_of_cores() -> Iterator[int]:
    """The number of threads to start. Until they finish, BLAS divides its own among them."""
    if not _CORES.acquire(blocking=False):
        yield 1
        return
    try:
        threads = min((pool.num_threads for pool in _blas().lib_controllers), default=1)
        workers = min(threads, _MAX_WORKERS)
        with _blas().limit(limits=threads // workers):
            yield workers
    finally:
        _CORES.release()


def _keep_freed_memory() -> None:
    """
    Free one large, untouched block, so that batches reuse their memory.

    glibc returns memory to the system in pieces as large as the largest block freed so far, up to
    32 MB. Without this, each batch can fault its pages in again, which makes a pass 3x as slow.
    """
    np.empty(31 * 2**20, np.uint8)


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Generator[Result, None, None]:
    """
    `map`, in order, on as many threads as BLAS is allowed, with few items in memory at once.

    BLAS alone would leave all but one core idle while features are computed. Here each thread
    does both, and BLAS gives up its own threads meanwhile.
    """
    _keep_freed_memory()
    items = iter(items)
    head = list(islice(items, 2))
    if len(head) < 2:
        yield from map(function, head)
        return
    with share_of_cores() as workers, ThreadPoolExecutor(workers) as executor:
        if workers == 1:
            yield from map(function, chain(head, items))
            return
        pending: deque[Future[Result]] = deque()
        for item in chain(head, items):
            pending.append(executor.submit(function, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def in_blocks(function: Callable[[np.ndarray], Any], X: np.ndarray, size: int) -> Any:
    """A function from rows to an array, or to a tuple of arrays, on `size` rows at a time."""
    if len(X) <= size:
        return function(X)

    def apply(start: int) -> Any:
        with counting_rows_from(start):
            return function(X[start : start + size])

    def room_for(part: np.ndarray) -> np.ndarray:
        return np.empty((len(X), *part.shape[1:]), part.dtype)

    starts, results = range(0, len(X), size), None
    for start, parts in zip(starts, parallel_map(apply, starts), strict=True):
        if results is None:
            results = tf.nest.map_structure(room_for, parts)
        for result, part in zip(tf.nest.flatten(results), tf.nest.flatten(parts), strict=True):
            result[start : start + size] = part
    return results


def concatenate_results(results: Iterable[Any]) -> Any:
    return tf.nest.map_structure(lambda *parts: np.concatenate(parts), *results)
