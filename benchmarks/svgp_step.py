"""Loss and gradients of a stock SVGP: harmonic features against as many inducing points."""

from collections.abc import Iterator
from functools import partial

import gpflow
import numpy as np
import tensorflow as tf

import gpflow_vish as vish
from benchmarks.modes import MODES
from benchmarks.timing import Timing, measure, print_table

NUM_ROWS, INPUT_DIM = 1000, 8
COMPILED_MODES = ("graph", "XLA")


def time_step(kernel: gpflow.kernels.Kernel, inducing: object, q_diag: bool) -> dict[str, Timing]:
    model = gpflow.models.SVGP(
        kernel, gpflow.likelihoods.Gaussian(), inducing, q_diag=q_diag, num_data=10**6
    )
    rng = np.random.default_rng(0)
    data = [tf.constant(rng.normal(size=(NUM_ROWS, width))) for width in (INPUT_DIM, 1)]

    def step(X: tf.Tensor, Y: tf.Tensor) -> tuple[tf.Tensor, list[tf.Tensor]]:
        with tf.GradientTape() as tape:
            loss = model.training_loss((X, Y))
        return loss, tape.gradient(loss, model.trainable_variables)

    return {name: measure(partial(MODES[name](step), *data)) for name in COMPILED_MODES}


def rows() -> Iterator[list[object]]:
    for q_diag in (False, True):
        for degree in (3, 4):
            kernel = vish.kernels.Matern32(INPUT_DIM, degree)
            features = vish.SphericalHarmonicFeatures(kernel)
            Z = np.random.default_rng(1).normal(size=(features.num_inducing, INPUT_DIM))
            ours = time_step(kernel, features, q_diag)
            theirs = time_step(gpflow.kernels.Matern32(lengthscales=np.ones(INPUT_DIM)), Z, q_diag)
            best = min(timing.later for timing in theirs.values())
            times = [
                f"{1e3 * t.later:.1f} ({t.first:.1f})" for t in (*theirs.values(), *ours.values())
            ]
            yield [len(Z), q_diag, *times, *(f"{best / t.later:.1f}x" for t in ours.values())]


def main() -> None:
    print(f"Milliseconds a step on {NUM_ROWS:,} synthetic rows (seconds for the first step).\n")
    sides = ("Points", "Harmonics", "Speed-up")
    print_table(["M", "q_diag", *(f"{s}, {m}" for s in sides for m in COMPILED_MODES)], rows())


if __name__ == "__main__":
    main()
