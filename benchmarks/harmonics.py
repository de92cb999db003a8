"""Evaluating harmonics, against the spherical-harmonics-basis package in its best mode."""

from collections.abc import Callable
from functools import partial

import numpy as np
import spherical_harmonics.tensorflow  # noqa: F401 (gives the peer its TensorFlow backend)
import tensorflow as tf
from spherical_harmonics import SphericalHarmonics as PeerHarmonics

from benchmarks.modes import MODES
from benchmarks.timing import Timing, measure, print_table, timed
from gpflow_vish.harmonics import SphericalHarmonics

NUM_POINTS = 16_384
CASES = [(9, 3), (9, 4), (3, 30)]


def random_points(ambient_dim: int, count: int = NUM_POINTS) -> tf.Tensor:
    return tf.math.l2_normalize(np.random.default_rng(0).normal(size=(count, ambient_dim)), 1)


def in_each_mode(basis: Callable, points: tf.Tensor) -> dict[str, Timing]:
    return {name: measure(partial(mode(basis.__call__), points)) for name, mode in MODES.items()}


def compare(ambient_dim: int, degree: int) -> list[object]:
    points = random_points(ambient_dim)
    basis, peer = SphericalHarmonics(ambient_dim, degree), PeerHarmonics(ambient_dim, degree + 1)
    ours, theirs = in_each_mode(basis, points), in_each_mode(peer, points)
    theirs["NumPy"] = measure(partial(peer, points.numpy()))
    best = min(theirs, key=lambda name: theirs[name].later)
    cells = [
        f"{1e3 * t.later:.1f} ({t.first:.2f}), {theirs[best].later / t.later:.1f}x"
        for t in ours.values()
    ]
    baseline = f"{1e3 * theirs[best].later:.1f} ({theirs[best].first:.2f}), {best}"
    return [ambient_dim, degree, len(basis), baseline, *cells]


def main() -> None:
    print(f"Milliseconds at {NUM_POINTS:,} points (seconds for the first call), and speed-up.\n")
    header = ["Ambient dimension", "Degree", "M", "Peer's best", *MODES]
    print_table(header, (compare(*case) for case in CASES))
    _, seconds = timed(lambda: SphericalHarmonics(3, 100)(random_points(3, 1000)))
    print(f"\nDegree 100 on the 2-sphere, built and evaluated at 1,000 points: {seconds:.2f} s")


if __name__ == "__main__":
    main()
