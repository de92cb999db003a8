"""Work on batches across the CPU's cores, and show its progress."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import chain, islice
from typing import TypeVar

from threadpoolctl import ThreadpoolController
from tqdm import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_WORKERS = 8
"""Each worker holds a batch and its result, so further cores go to BLAS instead."""


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """
    `map`, in order, on as many threads as BLAS is allowed, with few items in memory at once.

    BLAS alone would leave all but one core idle while features are computed. Here each thread
    does both, and BLAS gives up its own threads meanwhile.
    """
    items = iter(items)
    head = list(islice(items, 2))
    threads = min((pool.num_threads for pool in _blas().lib_controllers), default=1)
    workers = min(threads, _MAX_WORKERS)
    if len(head) < 2 or workers == 1:
        yield from map(function, chain(head, items))
        return
    with _blas().limit(limits=threads // workers), ThreadPoolExecutor(workers) as executor:
        pending: deque[Future[Result]] = deque()
        for item in chain(head, items):
            pending.append(executor.submit(function, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def progress_bar(description: str, total: int | None, unit: str, show: bool) -> tqdm:
    """A bar that appears only once the work has taken two seconds, and leaves no trace."""
    return tqdm(
        desc=description,
        total=total,
        unit=f" {unit}",
        unit_scale=unit == "rows",
        delay=2,
        leave=False,
        disable=not show,
    )
