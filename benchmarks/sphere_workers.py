"""Times one library for `benchmarks.sphere`, and prints a JSON record per measurement.

Each library is imported only by its own function, so this file runs in any of their environments.
"""

import functools
import json
import sys
import time
from collections.abc import Callable, Iterator

import numpy as np

STATISTIC_CASES = [(100, 0.3), (100, 1.5), (1_000_000, 0.3), (1_000_000, 1.5)]  # points, noise
STEP_CASES = [(3, "float32"), (3, "float64"), (64, "float32")]  # ambient dimension, float type
STEP_POINTS = 100_000
# Keyword arguments that every library shares.
OPTIMIZERS = {
    "SGD": ("RiemannianSGD", {}),
    "momentum": ("RiemannianSGD", {"momentum": 0.9}),
    "Adam": ("RiemannianAdam", {}),
}


def cloud(num_points: int, noise: float, ambient_dim: int = 3) -> np.ndarray:
    points = 1 + noise * np.random.default_rng(0).normal(size=(num_points, ambient_dim))
    return points / np.linalg.norm(points, axis=-1, keepdims=True)


def measure(task: str, mode: str, run: Callable[[], object], cost: Callable | None = None) -> None:
    """Time the first call, then take the median of two more, or as many as fit in 0.25 s."""
    times: list[float] = []
    while len(times) < 3 or sum(times[1:]) < 0.25:
        start = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - start)
    record = {"task": task, "mode": mode, "first": times[0], "later": np.median(times[1:])}
    print(json.dumps(record | {"cost": cost(result) if cost else None}), flush=True)


def average_cost(points: np.ndarray, power: int, centre: np.ndarray) -> float:
    centre = np.asarray(centre)
    sines = np.linalg.norm(np.cross(points, centre), axis=-1)
    return float(np.mean(np.arctan2(sines, points @ centre) ** power))


def measure_statistic(name: str, mode: str, solve: Callable[[np.ndarray], np.ndarray]) -> None:
    for num_points, noise in STATISTIC_CASES:
        points = cloud(num_points, noise)
        cost = functools.partial(average_cost, points, 2 if name == "mean" else 1)
        task = f"{name}, {num_points:,} points, noise {noise}"
        measure(task, mode, functools.partial(solve, points), cost)


def step_problems() -> Iterator[tuple[str, str, dict, np.ndarray, np.ndarray]]:
    """The task, the optimiser's class name and options, the points and their gradient."""
    for ambient_dim, dtype in STEP_CASES:
        points = cloud(STEP_POINTS, 10.0, ambient_dim).astype(dtype)
        gradient = np.random.default_rng(1).normal(size=points.shape).astype(dtype)
        for label, (name, options) in OPTIMIZERS.items():
            yield f"{label} step, d = {ambient_dim}, {dtype}", name, options, points, gradient


def measure_tensorflow_steps(optimizers: object, prepare: Callable) -> None:
    import tensorflow as tf

    modes = {
        "eager": lambda step: step,
        "tf.function": tf.function,
        "XLA": tf.function(jit_compile=True),
    }
    for task, name, options, points, gradient in step_problems():
        for mode, wrap in modes.items():
            variable = tf.Variable(points)
            prepare(variable)
            optimizer = getattr(optimizers, name)(0.01, **options)

            def step(gradient, optimizer=optimizer, variable=variable):
                optimizer.apply_gradients([(gradient, variable)])

            measure(task, mode, functools.partial(wrap(step), tf.constant(gradient)))


def time_gpflow_vish() -> None:
    from gpflow_vish import sphere

    measure_statistic("mean", "default", lambda points: sphere.frechet_mean(points).point)
    measure_statistic("median", "default", lambda points: sphere.frechet_median(points).point)
    measure_tensorflow_steps(sphere, lambda variable: None)


def time_geomstats() -> None:
    from geomstats.geometry.hypersphere import Hypersphere
    from geomstats.learning.frechet_mean import FrechetMean
    from geomstats.learning.geometric_median import GeometricMedian

    space = Hypersphere(dim=2)
    estimators = [
        ("mean", "default", FrechetMean(space)),
        ("mean", "adaptive", FrechetMean(space, method="adaptive")),
        # The default tolerance of 1e-12 only takes longer.
        ("median", "epsilon=1e-4", GeometricMedian(space, epsilon=1e-4)),
    ]
    for name, mode, estimator in estimators:
        measure_statistic(name, mode, lambda points, e=estimator: e.fit(points).estimate_)


def time_riemopt() -> None:
    import tensorflow_riemopt as riemopt
    from tensorflow_riemopt.variable import assign_to_manifold

    manifold = riemopt.manifolds.Sphere()
    measure_tensorflow_steps(riemopt.optimizers, lambda x: assign_to_manifold(x, manifold))


def time_geoopt() -> None:
    import geoopt
    import torch

    for task, name, options, points, gradient in step_problems():
        parameter = geoopt.ManifoldParameter(torch.tensor(points), manifold=geoopt.Sphere())
        parameter.grad = torch.tensor(gradient)
        # Under torch.compile, geoopt's steps are wrong: they differ from its eager ones.
        measure(task, "eager", getattr(geoopt.optim, name)([parameter], lr=0.01, **options).step)


WORKERS = {
    "gpflow_vish": time_gpflow_vish,
    "geomstats": time_geomstats,
    "riemopt": time_riemopt,
    "geoopt": time_geoopt,
}

if __name__ == "__main__":
    WORKERS[sys.argv[1]]()
