"""Timers and tables that the benchmarks share. They need no TensorFlow."""

from collections.abc import Callable, Iterable, Sequence
from statistics import median
from time import perf_counter
from typing import Any, NamedTuple


class Timing(NamedTuple):
    """Seconds for the first call, which traces and compiles, and for a typical later call."""

    first: float
    later: float


def timed(function: Callable[[], Any]) -> tuple[Any, float]:
    """The result of one call, and the seconds that it took."""
    start = perf_counter()
    result = function()
    return result, perf_counter() - start


def measure(function: Callable[[], Any], seconds: float = 0.4) -> Timing:
    """Time a first call, then more for `seconds`, three unless they are slow. Take the median."""
    first, later = timed(function)[1], [timed(function)[1]]
    while sum(later) < seconds or (len(later) < 3 and sum(later) < 5 * seconds):
        later.append(timed(function)[1])
    return Timing(first, median(later))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is ready."""
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|", flush=True)
    for row in rows:
        cells = (_figure(cell) if isinstance(cell, float) else str(cell) for cell in row)
        print("| " + " | ".join(cells) + " |", flush=True)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:.3g}"
