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
from threadpoolctl import threadpool_limits

import gpflow_vish as vish
from benchmarks.gpu_exported import synthetic_rows
from benchmarks.memory import PeakMemory
from benchmarks.timing import print_table, timed
from gpflow_vish.blas import row_products
from gpflow_vish.parallel import parallel_map


def syrk_in_place(features: np.ndarray, repeats: int) -> None:
    """BLAS on its own threads, adding to one triangle."""
    gram = np.zeros((len(features), len(features)), order="F")
    for _ in range(repeats):
        dsyrk(1.0, features.T, beta=1.0, c=gram, trans=1, overwrite_c=True)


def syrk_on_threads(features: np.ndarray, repeats: int) -> None:
    """One product on each core."""
    for _ in parallel_map(lambda _: row_products(features), range(repeats)):
        pass


def fastest_syrk(num_features: int, num_rows: int) -> Callable[[], Any]:
    """The products for `num_rows`, in the mode and batch size that are best on a short trial."""
    trials = []
    for mode, size in product((syrk_in_place, syrk_on_threads), (1024, 4096, 16384)):
        run = partial(mode, np.random.default_rng(0).normal(size=(num_features, size)))
        seconds = min(timed(partial(run, 65536 // size))[1] for _ in range(4))
        trials.append((seconds, partial(run, num_rows // size)))
    return min(trials, key=lambda trial: trial[0])[1]


def compare(width: int, degree: int, num_rows: int) -> list:
    (X, Y), kernel = synthetic_rows(num_rows), vish.kernels.Matern32(width, degree)
    data = X[:, :width].copy(), Y
    model = vish.models.CollapsedGPR(data, kernel, progress=False)

    def read() -> None:
        vish.models.CollapsedGPR(data, kernel, progress=False).sums()

    with PeakMemory() as memory:
        first = timed(model.sums)[1]
    M, predict = model.inducing_variable.num_inducing, partial(model.predictor(), data[0])
    ours, theirs, predicting = best_times(read, fastest_syrk(M, num_rows), predict)
    with threadpool_limits(1):
        speed_ups = best_times(read, predict) / [ours, predicting]
    growth = f"{memory.peak_mb - memory.start_mb:.0f}"
    return [f"{num_rows:,}", M, first, ours, theirs, ours / theirs, growth, *speed_ups]


def best_times(*tasks: Callable[[], Any]) -> np.ndarray:
    """The tasks take turns, so that a slow spell of the machine falls on all alike."""
    return np.min([[timed(task)[1] for task in tasks] for _ in range(5)], axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, default=32, help="rows, in units of 16,384")
    num_rows = 16384 * parser.parse_args().batches
    header = ["Rows", "M", "First pass (s)", "Pass (s)", "syrk (s)", "Ratio", "Extra memory (MB)"]
    header += ["All threads' speed-up: pass", "Prediction"]
    cases = [(1, 32, 4 * num_rows), (8, 3, 4 * num_rows), (8, 4, num_rows // 2)]
    print_table(header, (compare(*case) for case in cases))


if __name__ == "__main__":
    main()
