"""
Every feature, through each interface, on synthetic tables of three heights and three widths.

    python -m benchmarks.everything [--rows 1000 30000 1000000] [--inputs 1 8 50]
"""

import argparse
import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from tempfile import TemporaryDirectory

import numpy as np
from tqdm import tqdm

from benchmarks.cases import Case, all_cases
from benchmarks.memory import PeakMemory
from benchmarks.timing import measure, print_table, timed

_START_UP = """
from time import perf_counter as now
import numpy as np
times = [now()]
import gpflow
times.append(now())
from gpflow_vish.estimators import VISHRegressor
X = np.random.default_rng(0).normal(size=(2000, 3))
for _ in range(2):
    times.append(now())
    VISHRegressor(progress=False).fit(X, np.sin(30 * X[:, 0]))
theirs, ours, first, second = np.diff([*times, now()])
print(theirs, ours, first - second)
"""


def start_ups() -> Iterator[list[object]]:
    """What the first fit pays for compiling the loops, and later for loading them."""
    with TemporaryDirectory() as cache:
        for name in "after installing", "later":
            options = {"env": os.environ | {"NUMBA_CACHE_DIR": cache}, "stderr": subprocess.DEVNULL}
            seconds = subprocess.check_output([sys.executable, "-c", _START_UP], **options)
            yield [name, *map(float, seconds.split())]


def synthetic(num_rows: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(width)
    X = rng.normal(size=(num_rows, width))
    f = np.cos(2 * X[:, 0]) + np.tanh(X[:, width // 2] * X[:, -1]) + abs(X[:, :5].sum(axis=1)) / 4
    return X, (f - f.mean()) / f.std() + 0.5 * rng.normal(size=num_rows)


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1e3 * seconds:.3g} ms"


def cell(case: Case) -> str:
    """The first call, a later one unless it is slow, peak memory, and the ratio of the last."""
    with PeakMemory() as memory:
        times = [timed(case.run)[1]]
    if times[0] < 10:  # A quicker one may be mostly tracing.
        second = timed(case.run)[1]
        times.append(measure(case.run, 0.1).later if second < 0.1 else second)
    ratio, peak = times[-1] / case.baseline_seconds(), memory.peak_mb - memory.start_mb
    return f"{' → '.join(map(duration, times))}, {peak:.0f} MB, **{ratio:.3g}**"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[1000, 30_000, 1_000_000])
    parser.add_argument("--inputs", nargs="+", type=int, default=[1, 8, 50])
    options = parser.parse_args()
    print_table(
        ["A new process", "GPflow's import (s)", "Ours (s)", "First fit's extra (s)"], start_ups()
    )
    print()
    cells = defaultdict(lambda: defaultdict(dict))
    shapes = [(n, width) for n, width in product(options.rows, options.inputs) if n * width <= 1e7]
    for num_rows, width in tqdm(shapes, leave=False):
        for case in all_cases(*synthetic(num_rows, width)):
            cells[case.name, case.baseline][width][num_rows] = cell(case)
    rows = (
        [*(task if position == 0 else ("", "")), width, *(found.get(n, "") for n in options.rows)]
        for task, by_width in cells.items()
        for position, (width, found) in enumerate(by_width.items())
    )
    print_table(["Task", "Baseline", "Inputs", *(f"{n:,} rows" for n in options.rows)], rows)


if __name__ == "__main__":
    main()
