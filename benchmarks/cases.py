"""The tasks of `benchmarks.everything`, each beside what a user would otherwise run."""

import pickle
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import dask.array as da
import gpflow
import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from sklearn.base import clone

import gpflow_vish as vish
from benchmarks import baselines
from benchmarks.frames import LEVELS, for_lightgbm
from benchmarks.peers import boosted
from benchmarks.timing import measure, timed
from gpflow_vish.estimators import VISHClassifier, VISHRegressor

SMALL, MEDIUM = 1000, 100_000
USUAL_WIDTH = 8
"""Variants of a task run at this width alone."""

Task = Callable[[], object]


class Case(NamedTuple):
    name: str
    run: Task
    baseline: str
    baseline_seconds: Callable[[], float]  # Called after `run`.


def all_cases(X: np.ndarray, y: np.ndarray) -> Iterator[Case]:
    for cases in (estimator_cases, variant_cases, model_cases, stock_cases, sphere_cases):
        yield from cases(X, y)


def later(task: Task) -> Callable[[], float]:
    return lambda: measure(task, 0.1).later


def once(task: Task) -> Callable[[], float]:
    return lambda: timed(task)[1]


def random_points(X: np.ndarray, count: int) -> np.ndarray:
    return np.random.default_rng(0).normal(size=(count, X.shape[1]))


def points_svgp(X: np.ndarray, count: int) -> gpflow.models.SVGP:
    likelihood = gpflow.likelihoods.Gaussian()
    return gpflow.models.SVGP(baselines.matern(X), likelihood, random_points(X, count))


def one_row(model: gpflow.models.SVGP, X: np.ndarray) -> Task:
    predict = tf.function(model.posterior().predict_f, jit_compile=True)
    return lambda: [moment.numpy() for moment in predict(X[:1])]


def gradients(model: gpflow.models.GPModel, *data: tuple) -> Task:
    return tf.function(lambda: tf.gradients(model.training_loss(*data), model.trainable_variables))


def kernel_for(X: np.ndarray) -> vish.kernels.Matern32:
    width = X.shape[1]
    return vish.kernels.Matern32(width, {1: 32, 8: 3}.get(width, 1), weights=width**-0.5)


def collapsed(X: np.ndarray | da.Array, y: np.ndarray) -> vish.models.CollapsedGPR:
    return vish.models.CollapsedGPR((X, y), kernel_for(X), progress=False)


def in_dask(X: np.ndarray) -> da.Array:
    return da.from_array(X, chunks=(250_000, -1), name=False)


def estimator_cases(X: np.ndarray, y: np.ndarray) -> Iterator[Case]:
    regressor, classifier = VISHRegressor(progress=False), VISHClassifier(progress=False)
    (trees, seconds), some = timed(partial(boosted, X, y)), X[:MEDIUM]
    yield Case("Regressor: fit", partial(regressor.fit, X, y), "LightGBM", lambda: seconds)
    predict, means = partial(regressor.predict, return_std=True), partial(trees.predict, some)
    yield Case("Regressor: intervals", partial(predict, some), "LightGBM's means", later(means))
    svgp = "SVGP, 500 points", later(one_row(points_svgp(X, 500), X))
    yield Case("Regressor: one row", partial(predict, X[:1]), *svgp)
    peer = "LightGBM", once(partial(boosted, X, y > 0, objective="binary"))
    yield Case("Classifier: fit", partial(classifier.fit, X, y > 0), *peer)
    if X.shape[1] != USUAL_WIDTH:
        return
    few, shap = X[:SMALL], partial(trees.predict, X[:SMALL], pred_contrib=True)
    yield Case("Explain 1,000 rows", partial(regressor.explain, few), "LightGBM's SHAP", once(shap))
    draws = "`sample_y`", once(partial(regressor.sample_y, few, 10))
    yield Case("Ten functions", lambda: vish.sample_posterior(regressor, 10)(few), *draws)
    with TemporaryDirectory() as folder:
        path, pickled = Path(folder) / "fit.vish", lambda: pickle.loads(pickle.dumps(regressor))
        round_trip = "Save and load", lambda: (vish.save(regressor, path), vish.load(path))
        yield Case(*round_trip, "pickle, in memory", later(pickled))
    if len(X) > SMALL:
        update = partial(regressor.partial_fit, few + 1e-3, y[:SMALL])
        yield Case("Add 1,000 rows", update, "LightGBM afresh", lambda: seconds)


def variant_cases(X: np.ndarray, y: np.ndarray) -> Iterator[Case]:
    regressor, rng = VISHRegressor(progress=False), np.random.default_rng(0)
    if X.shape[1] != USUAL_WIDTH or len(X) > MEDIUM:
        return
    counts = rng.poisson(np.exp(y / 2))
    count = partial(clone(regressor).set_params(likelihood="poisson").fit, X, counts)
    yield Case(
        "Counts: fit", count, "LightGBM", once(lambda: boosted(X, counts, objective="poisson"))
    )
    places, mapper = vish.sphere.to_latlon(X[:, :3]).numpy(), clone(regressor)
    place = partial(mapper.set_params(inputs="latlon").fit, places, y)
    yield Case("Globe: fit", place, "LightGBM", once(partial(boosted, places, y)))

    levels = rng.integers(len(X) // 30, size=len(X))
    frame = pd.DataFrame(np.where(rng.random(X.shape) < 0.05, np.nan, X)).add_prefix("x")
    frame["shop"] = np.char.add("shop ", levels.astype(str))
    frame["time"] = pd.date_range("2024", "2026", len(X), tz="UTC")
    data = frame, y + np.sin(levels) + (frame["time"].dt.weekday > 4).to_numpy()
    peer = "LightGBM", once(lambda: boosted(for_lightgbm(frame), data[1]))
    yield Case("Text, times and gaps: fit", partial(regressor.fit, *data), *peer)

    def quantiles() -> np.ndarray:
        return regressor.fit(X, y).predict_quantiles(X, LEVELS)

    def by_level() -> list[np.ndarray]:
        return [boosted(X, y, objective="quantile", alpha=level).predict(X) for level in LEVELS]

    yield Case("Three quantiles: fit and predict", quantiles, "LightGBM", once(by_level))
    in_memory = "in memory", once(partial(regressor.fit, X, y))
    yield Case("Regressor: fit on Dask", partial(regressor.fit, in_dask(X), y), *in_memory)
    choose = partial(vish.training.choose_kernel, (X, y), 200, progress=False)
    yield Case("choose_kernel", choose, "k-means", once(partial(baselines.inducing_points, X, 200)))


def model_cases(X: np.ndarray, y: np.ndarray) -> Iterator[Case]:
    model, read = collapsed(X, y), lambda: collapsed(X, y).sums()
    size, as_many = model.inducing_variable.num_inducing, "SGPR, as many points"
    train = partial(vish.training.fit, progress=False)
    tuned = as_many, once(partial(baselines.TunedSGPR, X, y, size))
    yield Case("CollapsedGPR: fit", lambda: train(collapsed(X, y)), *tuned)
    compiled = as_many, later(partial(baselines.cached_predict(points_svgp(X, size)), X))
    model.sums()
    yield Case("CollapsedGPR: predict", partial(model.predict, X), *compiled)
    if X.shape[1] == USUAL_WIDTH:
        on_dask = "CollapsedGPR: sums on Dask", lambda: collapsed(in_dask(X), y).sums()
        yield Case(*on_dask, "in memory", later(read))


def stock_cases(X: np.ndarray, y: np.ndarray) -> Iterator[Case]:
    kernel, data = kernel_for(X), (X, y[:, None])
    features = vish.SphericalHarmonicFeatures(kernel)
    svgp = gpflow.models.SVGP(kernel, gpflow.likelihoods.Gaussian(), features)
    points, as_many = points_svgp(X, features.num_inducing), "as many points"
    if len(X) <= SMALL:
        yield Case("SVGP: step", gradients(svgp, data), as_many, later(gradients(points, data)))
        yield Case("SVGP: one row", one_row(svgp, X), as_many, later(one_row(points, X)))
    if X.shape[1] != USUAL_WIDTH:
        return
    compiled = as_many, once(partial(baselines.cached_predict(points, with_noise=False), X))
    yield Case("SVGP: predict_f", partial(svgp.predict_f, X), *compiled)

    if len(X) <= MEDIUM:
        ours = gpflow.models.SGPR(data, kernel, features)
        theirs = gpflow.models.SGPR(data, points.kernel, points.inducing_variable)
        yield Case("SGPR: step", gradients(ours), as_many, later(gradients(theirs)))


def sphere_cases(X: np.ndarray, _: np.ndarray) -> Iterator[Case]:
    x = vish.sphere.project(np.column_stack([X, np.full(len(X), 2.0)]))
    steps = (
        partial(optimizer.apply_gradients, [(tf.roll(x, 1, 0), tf.Variable(x))])
        for optimizer in (vish.sphere.RiemannianAdam(), keras.optimizers.Adam())
    )
    yield Case("RiemannianAdam: step", next(steps), "Keras's Adam", later(next(steps)))
