"""The tasks of `benchmarks.everything`, each with its baseline."""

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
from benchmarks.baselines import exact_gpr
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


@cache
def blas_rate() -> float:
    """Rows times squared features in a second of syrk, at a size that suits it."""
    features = np.random.default_rng(0).normal(size=(1000, 4096))
    return 1000**2 * 4096 / measure(lambda: features @ features.T).later


def syrk(num_rows: int, owner: object) -> tuple[str, Callable[[], float]]:
    """The BLAS limit for one pass with the features of a model or an estimator."""

    def seconds() -> float:
        model = getattr(owner, "model_", owner)
        size = model.inducing_variable.num_inducing
        return num_rows * size**2 / blas_rate()

    return "syrk", seconds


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
    N, regressor, classifier = len(X), VISHRegressor(progress=False), VISHClassifier(progress=False)
    # From lengthscales of 1, a GPR of 50 inputs has no gradient and stops at once.
    exact = "GPR", once(partial(exact_gpr, X, y, np.sqrt(X.shape[1])))
    fit = partial(regressor.fit, X, y)
    yield Case("Regressor: fit", fit, *(exact if N <= SMALL else syrk(N, regressor)))
    predict = partial(regressor.predict, return_std=True)
    yield Case("Regressor: predict", partial(predict, X), *syrk(N, regressor))
    svgp = "SVGP, 500 points", later(one_row(points_svgp(X, 500), X))
    yield Case("Regressor: one row", partial(predict, X[:1]), *svgp)
    yield Case("Classifier: fit", partial(classifier.fit, X, y > 0), *syrk(N, classifier))
    yield Case("Classifier: predict", partial(classifier.predict_proba, X), *syrk(N, classifier))
    if X.shape[1] == USUAL_WIDTH and N > SMALL:
        update = partial(regressor.partial_fit, X[:MEDIUM], y[:MEDIUM])
        yield Case("Regressor: add 100,000 rows", update, *syrk(MEDIUM, regressor))


def variant_cases(X: np.ndarray, y: np.ndarray) -> Iterator[Case]:
    N, regressor = len(X), VISHRegressor(progress=False)
    if X.shape[1] != USUAL_WIDTH or N > MEDIUM:
        return
    counter = VISHRegressor(likelihood="poisson", progress=False)
    counts = np.random.default_rng(0).poisson(np.exp(y / 2))
    yield Case("Counts: fit", partial(counter.fit, X, counts), *syrk(N, counter))
    mapper = VISHRegressor(inputs="latlon", progress=False)
    places = vish.sphere.to_latlon(X[:, :3]).numpy()
    yield Case("Globe: fit", partial(mapper.fit, places, y), *syrk(N, mapper))
    if N <= SMALL:
        five_fits = "five fits", lambda: 5 * timed(partial(regressor.fit, X[:800], y[:800]))[1]
        yield Case("Five-fold validation", partial(cross_val_score, regressor, X, y), *five_fits)
    else:
        in_memory = "in memory", once(partial(regressor.fit, X, y))
        yield Case("Regressor: fit on Dask", partial(regressor.fit, in_dask(X), y), *in_memory)


def model_cases(X: np.ndarray, y: np.ndarray) -> Iterator[Case]:
    model = collapsed(X, y)
    one_pass, read = syrk(len(X), model), lambda: collapsed(X, y).sums()
    yield Case("CollapsedGPR: build and sum", read, *one_pass)
    yield Case(
        "The same on Dask", lambda: collapsed(in_dask(X), y).sums(), "in memory", later(read)
    )
    train = partial(vish.training.fit, progress=False)
    yield Case("training.fit", lambda: train(collapsed(X, y)), *one_pass)
    model.sums()
    yield Case("CollapsedGPR: predict", partial(model.predict, X), *one_pass)
    if X.shape[1] != USUAL_WIDTH:
        return
    predict = "predict", later(partial(model.predict, X))
    yield Case("Ten function samples", lambda: vish.sample_posterior(model, 10)(X), *predict)
    with TemporaryDirectory() as folder:
        path = Path(folder) / "model.vish"
        build = "building it", later(partial(collapsed, X, y))
        yield Case("Save and load", lambda: (vish.save(model, path), vish.load(path)), *build)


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

    def natural() -> None:
        model = gpflow.models.SVGP(kernel, gpflow.likelihoods.StudentT(), features)
        vish.training.fit_natural(model, data, max_passes=3, progress=False)

    if len(X) <= MEDIUM:
        yield Case("fit_natural: three passes", natural, *syrk(3 * len(X), svgp))
        ours = gpflow.models.SGPR(data, kernel, features)
        theirs = gpflow.models.SGPR(data, points.kernel, points.inducing_variable)
        yield Case("SGPR: step", gradients(ours), as_many, later(gradients(theirs)))


def sphere_cases(X: np.ndarray, _: np.ndarray) -> Iterator[Case]:
    if X.size > 3e7:
        return
    x = vish.sphere.project(np.column_stack([X, np.full(len(X), 2.0)]))
    y, points, variable = tf.roll(x, 1, 0), x.numpy(), tf.Variable(x)
    normalise = "normalising", later(lambda: points / np.linalg.norm(points, axis=1)[:, None])
    yield Case("Log, then exp", lambda: vish.sphere.exp(x, vish.sphere.log(x, y)), *normalise)
    step = partial(vish.sphere.RiemannianAdam().apply_gradients, [(y, variable)])
    yield Case("RiemannianAdam: step", step, *normalise)
    yield Case("Fréchet mean", partial(vish.sphere.frechet_mean, points), *normalise)
    yield Case("Fréchet median", partial(vish.sphere.frechet_median, points), *normalise)
