"""
Every feature, through each interface, on synthetic tables of three heights and three widths.

    python -m benchmarks.everything [--rows 1000 100000 3000000] [--inputs 1 8 50]
"""

import argparse
import subprocess
import sys
from collections import defaultdict
from itertools import product

import numpy as np
from tqdm import tqdm

from benchmarks.cases import Case, all_cases
from benchmarks.memory import PeakMemory
from benchmarks.timing import measure, print_table, timed

_IMPORTS = """
from time import perf_counter as now
start = now(); import gpflow; middle = now(); import gpflow_vish; end = now()
print(f"Importing adds {end - middle:.2f} s to GPflow's {middle - start:.2f} s.\\n")
"""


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
    if times[0] < 5:
        second = timed(case.run)[1]
        times.append(measure(case.run, 0.1).later if second < 0.1 else second)
    ratio, peak = times[-1] / case.baseline_seconds(), memory.peak_mb - memory.start_mb
    return f"{' → '.join(map(duration, times))}, {peak:.0f} MB, **{ratio:.3g}**"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[1000, 100_000, 3_000_000])
    parser.add_argument("--inputs", nargs="+", type=int, default=[1, 8, 50])
    options = parser.parse_args()
    subprocess.run([sys.executable, "-c", _IMPORTS], check=True, stderr=subprocess.DEVNULL)
    cells = defaultdict(lambda: defaultdict(dict))
    for num_rows, width in tqdm(list(product(options.rows, options.inputs)), leave=False):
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
