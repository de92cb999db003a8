"""
The whole pass over synthetic rows, against BLAS syrk alone on features that already exist.

    python -m benchmarks.data_pass
"""

import argparse
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from scipy.linalg.blas import dsyrk

import gpflow_vish as vish
from benchmarks.gpu_exported import synthetic_rows
from benchmarks.memory import PeakMemory
from benchmarks.timing import print_table, timed
from gpflow_vish.parallel import parallel_map


def syrk_in_place(features: np.ndarray, repeats: int) -> None:
    """BLAS on its own threads, adding to one triangle."""
    gram = np.zeros((len(features), len(features)), order="F")
    for _ in range(repeats):
        dsyrk(1.0, features.T, beta=1.0, c=gram, trans=1, overwrite_c=True)


def syrk_on_threads(features: np.ndarray, repeats: int) -> None:
    """One product on each core."""
    for _ in parallel_map(lambda _: features @ features.T, range(repeats)):
        pass


def fastest_syrk(num_features: int, num_rows: int) -> Callable[[], Any]:
    """The products for `num_rows`, in the mode and batch size that are best on a short trial."""
    trials = []
    for mode, size in product((syrk_in_place, syrk_on_threads), (1024, 4096, 16384)):
        run = partial(mode, np.random.default_rng(0).normal(size=(num_features, size)))
        seconds = min(timed(partial(run, 65536 // size))[1] for _ in range(4))
        trials.append((seconds, partial(run, num_rows // size)))
    return min(trials, key=lambda trial: trial[0])[1]


def compare(degree: int, num_rows: int) -> list:
    data, kernel = synthetic_rows(num_rows), vish.kernels.Matern32(8, degree)

    def read() -> None:
        vish.models.CollapsedGPR(data, kernel, progress=False).sums()

    with PeakMemory() as memory:
        first = timed(read)[1]
    M = vish.harmonics.num_harmonics(9, degree)
    syrk = fastest_syrk(M, num_rows)
    ours, theirs = np.min([[timed(read)[1], timed(syrk)[1]] for _ in range(5)], axis=0)
    return [
        f"{num_rows:,}",
        M,
        first,
        ours,
        theirs,
        ours / theirs,
        memory.peak_mb - memory.start_mb,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, default=32, help="rows, in units of 16,384")
    num_rows = 16384 * parser.parse_args().batches
    header = ["Rows", "M", "First pass (s)", "Pass (s)", "syrk (s)", "Ratio", "Extra memory (MB)"]
    cases = [(3, num_rows), (3, 4 * num_rows), (4, num_rows)]
    print_table(header, (compare(*case) for case in cases))


if __name__ == "__main__":
    main()
