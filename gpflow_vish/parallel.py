"""Work on batches across the CPU's cores."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from itertools import chain, islice
from threading import Lock, local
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
"""BLAS's thread count is global. Only the holder changes it, and other threads' work is serial."""

_LARGE_MATRIX = 500
"""The size from which a factorisation gains more from BLAS's threads than they cost."""


class _Team(local):
    """What the thread that holds the cores has to give out."""

    executor: ThreadPoolExecutor | None = None
    workers = threads = 1
    is_worker = False


_team = _Team()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def share_of_cores(n_jobs: int = -1) -> Iterator[None]:
    """
    Within this block, `parallel_map` has BLAS's cores, and BLAS divides its own threads among them.

    Idle BLAS threads spin for a while after each call. So work that mixes small products with
    `parallel_map` is a third quicker if it holds the cores throughout.

    :param n_jobs: how many cores to use: -1 is all that BLAS may use, and -2 all but one.
    """
    if not _CORES.acquire(blocking=False):
        yield
        return
    try:
        allowed = min((pool.num_threads for pool in _blas().lib_controllers), default=1)
        _team.threads = n_jobs if n_jobs > 0 else max(allowed + 1 + n_jobs, 1)
        _team.workers = min(_team.threads, _MAX_WORKERS)
        share = _team.threads // _team.workers
        with (
            _blas().limit(limits=share),
            ThreadPoolExecutor(_team.workers, "", _join_team, (share,)) as _team.executor,
        ):
            yield
    finally:
        vars(_team).clear()
        _CORES.release()


def _join_team(num_threads: int) -> None:
    _team.is_worker = True
    _blas().limit(limits=num_threads)  # MKL's and OpenMP's limits hold only for the calling thread.


def is_worker() -> bool:
    """Whether this is one of the threads of `parallel_map`."""
    return _team.is_worker


def blas_for(size: int) -> AbstractContextManager:
    """Give the cores back to BLAS for algebra on matrices of this size, if they are large."""
    is_due = _team.workers > 1 and size >= _LARGE_MATRIX
    return _blas().limit(limits=_team.threads) if is_due else nullcontext()


def _keep_freed_memory() -> None:
    """
    Free one large, untouched block, so that batches reuse their memory.

    glibc returns memory to the system in pieces as large as the largest block freed so far, up to
    32 MB. Without this, batches fault their pages in again, and a fit takes about 5% longer.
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
    with share_of_cores():
        if _team.executor is None or _team.workers == 1:
            yield from map(function, chain(head, items))
            return
        pending: deque[Future[Result]] = deque()
        for item in chain(head, items):
            pending.append(_team.executor.submit(function, item))
            if len(pending) > 2 * _team.workers:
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
