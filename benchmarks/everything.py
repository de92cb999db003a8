"""
Every feature, through each interface, on synthetic tables of three heights and three widths.

    python -m benchmarks.everything [--rows 1000 100000 3000000] [--inputs 1 8 50]
"""

import argparse
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import dask.array as da
import gpflow
import numpy as np
import tensorflow as tf
from sklearn.model_selection import cross_val_score

import gpflow_vish as vish
from benchmarks import baselines
from benchmarks.memory import PeakMemory
from benchmarks.regression import exact_gpr
from benchmarks.timing import measure, print_table, timed
from gpflow_vish.estimators import VISHClassifier, VISHRegressor


class Case(NamedTuple):
    name: str
    run: Callable[[], object]
    baseline: str
    baseline_seconds: Callable[[], float]  # Called after `run`.


def synthetic(num_rows: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(width)
    X = rng.normal(size=(num_rows, width))
    f = np.cos(2 * X[:, 0]) + np.tanh(X[:, width // 2] * X[:, -1]) + abs(X[:, :5].sum(axis=1)) / 4
    return X, (f - f.mean()) / f.std() + 0.5 * rng.normal(size=num_rows)


@cache
def blas_rate() -> float:
    """Rows times squared features in a second of syrk, at a size that suits it."""
    features = np.random.default_rng(0).normal(size=(1000, 4096))
    return 1000**2 * 4096 / measure(lambda: features @ features.T).later


def blas(num_rows: int, model: gpflow.models.GPModel) -> float:
    is_exact = isinstance(model, vish.models.ExactGPR)
    size = len(model.data[0]) if is_exact else model.inducing_variable.num_inducing
    return num_rows * size**2 / blas_rate()


def later(function: Callable[[], object]) -> Callable[[], float]:
    return lambda: measure(function, 0.1).later


def points_svgp(X: np.ndarray, count: int) -> gpflow.models.SVGP:
    points = np.random.default_rng(0).normal(size=(count, X.shape[1]))
    return gpflow.models.SVGP(baselines.matern(X), gpflow.likelihoods.Gaussian(), points)


def one_row(model: gpflow.models.SVGP, X: np.ndarray) -> Callable[[], object]:
    predict = tf.function(model.posterior().predict_f, jit_compile=True)
    return lambda: [moment.numpy() for moment in predict(X[:1])]


def estimator_cases(X: np.ndarray, y: np.ndarray) -> Iterator[Case]:
    N, regressor, classifier = len(X), VISHRegressor(progress=False), VISHClassifier(progress=False)
    one_pass = "syrk", lambda: blas(N, regressor.model_)
    exact = "GPR", lambda: timed(partial(exact_gpr, X, y))[1]
    yield Case("Regressor fit", partial(regressor.fit, X, y), *(exact if N <= 1000 else one_pass))
    yield Case("Regressor predict", partial(regressor.predict, X, return_std=True), *one_pass)
    row = partial(regressor.predict, X[:1], return_std=True)
    yield Case("Regressor, one row", row, "SVGP, 500", later(one_row(points_svgp(X, 500), X)))
    yield Case(
        "Classifier fit",
        partial(classifier.fit, X, y > 0),
        "syrk",
        lambda: blas(N, classifier.model_),
    )
    if N <= 1000:
        folds = partial(cross_val_score, regressor, X, y, cv=5)
        yield Case(
            "Five-fold validation",
            folds,
            "5 fits",
            lambda: 5 * timed(partial(regressor.fit, X[:800], y[:800]))[1],
        )


def model_cases(X: np.ndarray, y: np.ndarray) -> Iterator[Case]:
    N, D = X.shape
    kernel = vish.kernels.Matern32(D, {1: 32, 8: 3}.get(D, 1), weights=D**-0.5)

    def build(X: object = X) -> vish.models.CollapsedGPR:
        return vish.models.CollapsedGPR((X, y), kernel, progress=False)

    model = build()
    one_pass = "syrk", partial(blas, N, model)
    yield Case("CollapsedGPR pass", lambda: build().sums(), *one_pass)
    blocks = da.from_array(X, chunks=(250_000, D), name=False)
    yield Case(
        "Dask pass", lambda: build(blocks).sums(), "in memory", later(lambda: build().sums())
    )
    yield Case("training.fit", lambda: vish.training.fit(model, progress=False), *one_pass)
    yield Case("CollapsedGPR predict", partial(model.predict, X), *one_pass)
    if N <= 100_000:
        draw = lambda: vish.sample_posterior(model, 10)(X)  # noqa: E731
        yield Case("Ten function samples", draw, "predict", later(partial(model.predict, X)))
    if N > 1000:
        return
    svgp = gpflow.models.SVGP(kernel, gpflow.likelihoods.Gaussian(), model.inducing_variable)
    points = points_svgp(X, model.inducing_variable.num_inducing)
    yield Case("Stock SVGP step", step(svgp, X, y), "as many points", later(step(points, X, y)))
    yield Case("Stock SVGP, one row", one_row(svgp, X), "as many points", later(one_row(points, X)))
    with TemporaryDirectory() as folder:
        path = Path(folder) / "model.vish"
        reload = lambda: (vish.save(model, path), vish.load(path))  # noqa: E731
        yield Case("Save and load", reload, "a pass", later(lambda: build().sums()))


def step(model: gpflow.models.SVGP, X: np.ndarray, y: np.ndarray) -> Callable[[], object]:
    return tf.function(
        lambda: tf.gradients(model.training_loss((X, y[:, None])), model.trainable_variables)
    )


def sphere_cases(X: np.ndarray, _: np.ndarray) -> Iterator[Case]:
    if X.size > 3e7:
        return
    x = vish.sphere.project(np.column_stack([X, np.full(len(X), 2.0)]))
    y, points = tf.roll(x, 1, 0), x.numpy()
    normalise = "normalising", later(lambda: points / np.linalg.norm(points, axis=1)[:, None])
    yield Case(
        "Sphere log, then exp", lambda: vish.sphere.exp(x, vish.sphere.log(x, y)), *normalise
    )
    yield Case("Fréchet mean", partial(vish.sphere.frechet_mean, points), *normalise)
    yield Case("Fréchet median", partial(vish.sphere.frechet_median, points), *normalise)


def table_rows(heights: list[int], widths: list[int]) -> Iterator[list[object]]:
    for num_rows, width in ((num_rows, width) for num_rows in heights for width in widths):
        data = synthetic(num_rows, width)
        for cases in (estimator_cases, model_cases, sphere_cases):
            for case in cases(*data):
                with PeakMemory() as memory:
                    first = timed(case.run)[1]
                again = (
                    measure(case.run, 0.1).later
                    if first < 0.3
                    else timed(case.run)[1]
                    if first < 3
                    else first
                )
                peak, ratio = (
                    round(memory.peak_mb - memory.start_mb),
                    again / case.baseline_seconds(),
                )
                yield [
                    case.name,
                    f"{num_rows:,}",
                    width,
                    first,
                    again if first < 3 else "",
                    peak,
                    f"{ratio:.2f} × {case.baseline}",
                ]


_IMPORTS = """
from time import perf_counter as now
start = now(); import gpflow; middle = now(); import gpflow_vish; end = now()
print(f"Importing adds {end - middle:.2f} s to GPflow's {middle - start:.2f} s.")
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[1000, 100_000, 3_000_000])
    parser.add_argument("--inputs", nargs="+", type=int, default=[1, 8, 50])
    options = parser.parse_args()
    subprocess.run([sys.executable, "-c", _IMPORTS], check=True, stderr=subprocess.DEVNULL)
    header = ["Task", "Rows", "Inputs", "First (s)", "Later (s)", "Peak (MB)", "Ratio"]
    print_table(header, table_rows(options.rows, options.inputs))


if __name__ == "__main__":
    main()
