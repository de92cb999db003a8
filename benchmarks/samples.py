"""Function samples against GPflow's `predict_f_samples`, and their memory at a million points."""

import resource
from collections.abc import Iterator
from functools import partial

import gpflow
import numpy as np
import tensorflow as tf

import gpflow_vish as vish
from benchmarks.timing import measure, print_table, timed

INPUT_DIM, NUM_SAMPLES, NUM_POINTS = 8, 100, 5000


def build(kernel: gpflow.kernels.Kernel) -> gpflow.models.SVGP:
    features = vish.SphericalHarmonicFeatures(kernel)
    return gpflow.models.SVGP(kernel, gpflow.likelihoods.Gaussian(), features)


def random_inputs(count: int) -> tf.Tensor:
    return tf.constant(np.random.default_rng(0).normal(size=(count, INPUT_DIM)))


def draw_and_evaluate(model: gpflow.models.SVGP, X: tf.Tensor) -> tf.Tensor:
    return vish.sample_posterior(model, NUM_SAMPLES, seed=0)(X)


def rows() -> Iterator[list[object]]:
    X = random_inputs(NUM_POINTS)
    for kernel in (vish.kernels.Matern32(INPUT_DIM), vish.kernels.ArcCosine(INPUT_DIM)):
        model = build(kernel)
        ours = measure(partial(draw_and_evaluate, model, X))
        eager = partial(model.predict_f_samples, X, NUM_SAMPLES)
        traced = tf.function(eager).get_concrete_function()
        best = min(timed(function)[1] for function in (eager, traced))
        size = model.inducing_variable.num_inducing
        yield [type(kernel).__name__, size, best, *ours, f"{best / ours.later:.0f}x"]


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    # First, because the baseline's N x N matrices would hide this peak.
    model, X = build(vish.kernels.Matern32(INPUT_DIM)), random_inputs(10**6)
    before = peak_megabytes()
    _, seconds = timed(lambda: vish.sample_posterior(model, 10, seed=0)(X))
    growth = peak_megabytes() - before
    print(f"10 samples at a million points: {seconds:.1f} s, {growth:.0f} MB more at the peak.\n")
    print(f"Seconds to draw {NUM_SAMPLES} samples and evaluate them at {NUM_POINTS:,} points.\n")
    header = ["Kernel", "M", "predict_f_samples", "Functions, first call", "Later", "Speed-up"]
    print_table(header, rows())


if __name__ == "__main__":
    main()
