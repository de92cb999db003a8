"""
Check, time and profile the programs from `benchmarks.gpu --export`, with JAX and no TensorFlow.

    python -m benchmarks.gpu_exported FOLDER

The host works as the package does: it checks and pads each batch of ordinary NumPy memory, keeps
three batches in flight, and brings every result back.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import perf_counter
from timeit import repeat
from typing import Any

import numpy as np

from benchmarks.timing import print_table

PAPER_ROWS, PRODUCT_BATCH = 5_929_413, 8192


def synthetic_rows(num_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Eight inputs and a target, in arithmetic that every release of NumPy agrees on."""
    rng = np.random.RandomState(0)
    X = rng.standard_normal((num_rows, 8))
    return X, X[:, :1] * X[:, 1:2] + rng.standard_normal((num_rows, 1))


def relative_error(results: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> float:
    pairs = zip(results, expected, strict=True)
    return max(np.linalg.norm(a - b) / (np.linalg.norm(b) or 1) for a, b in pairs)


def seconds(function: Callable[[], object]) -> float:
    return float(np.median(repeat(function, number=1, repeat=5)))


def compiled(text: str) -> Any:
    import jax.extend

    jax.config.update("jax_enable_x64", True)
    backend = jax.extend.backend.get_backend()
    return backend.compile_and_load(text, backend.devices()[:1])


class Program:
    def __init__(self, path: Path) -> None:
        import jax

        saved = dict(np.load(path))
        self.executable = compiled(saved["program"].item().decode())
        self.put, self.wait = jax.device_put, jax.block_until_ready
        self.is_pass, self.scales = path.name.startswith("pass"), saved["scales"]
        self.batch_size, self.checked_rows = saved["sizes"]
        self.parameters = [self.put(saved[key]) for key in saved if key.startswith("parameter")]
        self.expected = [saved[key] for key in saved if key.startswith("result")]

    def batches(self, X: np.ndarray, Y: np.ndarray) -> Iterator[list[np.ndarray]]:
        for start in range(0, len(X), self.batch_size):
            x, y = X[start : start + self.batch_size], Y[start : start + self.batch_size]
            arrays = [x, y, np.ones_like(y)] if self.is_pass else [x]
            if not all(np.isfinite(array).all() for array in arrays):
                raise ValueError("The rows must be finite.")
            padding = [(0, self.batch_size - len(x)), (0, 0)]
            yield [np.pad(array, padding) for array in arrays] if padding[0][1] else arrays

    def send(self, batch: list[np.ndarray]) -> list:
        return [*map(self.put, [self.scales, *batch]), *self.parameters]

    def run(self, batch: list[np.ndarray]) -> list[np.ndarray]:
        return [np.asarray(result) for result in self.executable.execute(self.send(batch))]

    def __call__(self, X: np.ndarray, Y: np.ndarray) -> list[np.ndarray]:
        with ThreadPoolExecutor(3) as executor:
            parts = zip(*executor.map(self.run, self.batches(X, Y)), strict=True)
        return [sum(part) if self.is_pass else np.concatenate(part)[: len(X)] for part in parts]


def report(path: Path, X: np.ndarray, Y: np.ndarray) -> list:
    start = perf_counter()
    program = Program(path)
    program(X, Y)
    first = perf_counter() - start
    batches = list(program.batches(X, Y))
    sent = [program.send(batch) for batch in batches]
    return [
        *path.stem.capitalize().split("_"),
        first,
        seconds(lambda: program(X, Y)),
        seconds(lambda: list(program.batches(X, Y))),
        seconds(lambda: program.wait([program.send(batch) for batch in batches])),
        seconds(lambda: program.wait([program.executable.execute(batch) for batch in sent])),
        program.executable.get_compiled_memory_stats().temp_size_in_bytes / 1e6,
        relative_error(program(*synthetic_rows(program.checked_rows)), program.expected),
    ]


def report_product(path: Path) -> list:
    """Nanoseconds for a row: with transfers, on the device alone, and by the host's BLAS."""
    import jax

    _, size, dtype = path.stem.split("_")
    features = np.random.RandomState(0).standard_normal((int(size), PRODUCT_BATCH)).astype(dtype)
    start, executable = perf_counter(), compiled(path.read_text())
    result = np.asarray(executable.execute([jax.device_put(features)])[0])
    first, sent, exact = perf_counter() - start, jax.device_put(features), features.astype(float)
    tasks = [
        lambda: np.asarray(executable.execute([jax.device_put(features)])[0]),
        lambda: jax.block_until_ready(executable.execute([sent])),
        lambda: features @ features.T,
    ]
    times = [1e9 * seconds(task) / PRODUCT_BATCH for task in tasks]
    return [size, dtype, first, *times, relative_error([result], [exact @ exact.T])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=PAPER_ROWS)
    options = parser.parse_args()
    X, Y = synthetic_rows(options.rows)
    parts = ["Host checks", "Transfers in", "Device", "Scratch per batch (MB)", "Error"]
    print_table(
        ["Task", "M", "First call", "Later calls", *parts],
        (report(path, X, Y) for path in sorted(options.folder.glob("*.npz"))),
    )
    print()
    products = sorted(options.folder.glob("*.mlir"), key=lambda path: (len(path.name), path))
    times = ["With transfers (ns a row)", "Device (ns a row)", "Host's BLAS (ns a row)"]
    print_table(
        ["M", "Precision", "First call (s)", *times, "Error"], map(report_product, products)
    )


if __name__ == "__main__":
    main()
