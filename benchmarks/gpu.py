"""
The pass and prediction on a GPU, on synthetic rows, with their values checked against the CPU's.

    python -m benchmarks.gpu                  # where TensorFlow sees a GPU
    python -m benchmarks.gpu --export FOLDER  # anywhere; benchmarks/gpu_exported.py runs the result
"""

import argparse
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import tensorflow as tf

import gpflow_vish as vish
from benchmarks.gpu_exported import PAPER_ROWS, relative_error, synthetic_rows
from benchmarks.timing import measure, print_table
from gpflow_vish.data import as_rows
from gpflow_vish.models import CollapsedGPR, Predictor, device
from gpflow_vish.models.prediction import marginals
from gpflow_vish.models.sums import accumulate, weighted_products

CHECKED_ROWS = 150_000


def fitted_predictor(degree: int) -> Predictor:
    kernel = vish.kernels.Matern32(8, degree, weights=0.5)
    return CollapsedGPR(synthetic_rows(5000), kernel, noise_variance=0.1).predictor()


def tasks(predictor: Predictor, num_rows: int) -> dict[str, partial]:
    X, Y = synthetic_rows(num_rows)
    return {
        "pass": partial(accumulate, as_rows((X, Y)), predictor.feature_map, predictor.scales),
        "prediction": partial(predictor, X),
    }


def on_cpu(predictor: Predictor) -> dict[str, tuple]:
    with tf.device("CPU"):
        return {name: task() for name, task in tasks(predictor, CHECKED_ROWS).items()}


def export(predictor: Predictor, folder: Path) -> None:
    """Write each program as StableHLO, with its parameters and the CPU's results."""
    M = predictor.feature_map.num_features
    X, Y = synthetic_rows(device.gpu_batch_size(M))
    expected = on_cpu(predictor)
    programs = {
        "pass": (weighted_products, [Y, np.ones_like(Y)], [None], expected["pass"][:4]),
        "prediction": (marginals, [], predictor.parameters(), expected["prediction"]),
    }
    for name, (function, columns, parameters, results) in programs.items():
        arguments = device.place("CPU", [predictor.scales, X, *columns, *parameters])
        program = device.xla_program(function, predictor.feature_map)
        np.savez(
            folder / f"{name}_{M}.npz",
            program=program.experimental_get_compiler_ir(*arguments)(stage="stablehlo").encode(),
            sizes=[len(X), CHECKED_ROWS],
            scales=predictor.scales,
            **{f"parameter_{i}": p for i, p in enumerate(parameters) if p is not None},
            **{f"result_{i}": value for i, value in enumerate(results)},
        )


def export_products(folder: Path) -> None:
    """The same for the automatic fit's one program, in both precisions."""
    for M, dtype in product((256, 768, 1536), (tf.float32, tf.float64)):
        program = tf.function(partial(device.blocked_product), jit_compile=True, autograph=False)
        features = tf.zeros((M, device.PRODUCT_BATCH), dtype)
        text = program.experimental_get_compiler_ir(features)(stage="stablehlo")
        (folder / f"product_{M}_{dtype.name}.mlir").write_text(text)


def compare(predictor: Predictor, num_rows: int) -> list[list]:
    expected, checked, table = on_cpu(predictor), tasks(predictor, CHECKED_ROWS), []
    for name, task in tasks(predictor, num_rows).items():
        timing = measure(task)
        error = relative_error(checked[name](), expected[name])
        table.append([name, predictor.feature_map.num_features, *timing, error])
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=PAPER_ROWS)
    parser.add_argument("--export", type=Path, help="write the programs here instead of timing")
    options = parser.parse_args()
    predictors = map(fitted_predictor, (3, 4))
    if options.export:
        options.export.mkdir(parents=True, exist_ok=True)
        for predictor in predictors:
            export(predictor, options.export)
        export_products(options.export)
    elif device.default_gpu() is None:
        parser.error("TensorFlow sees no GPU. Install gpflow_vish[gpu], or use --export.")
    else:
        table = (row for predictor in predictors for row in compare(predictor, options.rows))
        print_table(["Task", "M", "First call (s)", "Later (s)", "Error against the CPU"], table)


if __name__ == "__main__":
    main()
