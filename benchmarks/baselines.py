"""The inducing-point GPs that VISH is measured against, each in its fastest mode."""

from collections.abc import Callable
from functools import partial
from time import perf_counter

import gpflow
import numpy as np
import tensorflow as tf
from scipy.linalg import cholesky, solve_triangular
from sklearn.cluster import MiniBatchKMeans

import gpflow_vish as vish
from gpflow_vish.blas import row_products

Predict = Callable[[np.ndarray], tuple[np.ndarray, ...]]

_BATCH = 4096

tf.get_logger().setLevel("ERROR")  # Scoring traces afresh at each checkpoint, off the clock.


def inducing_points(X: np.ndarray, count: int) -> np.ndarray:
    clusters = MiniBatchKMeans(count, n_init=1, random_state=0)
    return clusters.fit(X[:30_000]).cluster_centers_


def matern(X: np.ndarray, lengthscale: float = 1.0) -> gpflow.kernels.Kernel:
    return gpflow.kernels.Matern32(lengthscales=np.full(X.shape[1], lengthscale))


def exact_gpr(X: np.ndarray, y: np.ndarray, lengthscale: float = 1.0) -> Predict:
    model = gpflow.models.GPR((X, y[:, None]), matern(X, lengthscale))
    gpflow.optimizers.Scipy().minimize(model.training_loss, model.trainable_variables)
    return model.predict_y


def batched(function: Callable, X: np.ndarray) -> tuple[np.ndarray, ...]:
    """The outputs of a compiled function, over padded batches of one shape."""
    padded = np.pad(X, [(0, -len(X) % _BATCH), (0, 0)], "edge")
    parts = [function(batch) for batch in np.split(padded, len(padded) // _BATCH)]
    return tuple(np.concatenate(outputs)[: len(X)] for outputs in zip(*parts, strict=True))


def cached_predict(model: gpflow.models.SVGP, with_noise: bool = True) -> Predict:
    """Means and variances through the cached posterior, under XLA."""
    posterior = model.posterior()

    def moments(X: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        latent = posterior.predict_f(X)
        return model.likelihood.predict_mean_and_var(X, *latent) if with_noise else latent

    return partial(batched, tf.function(moments, jit_compile=True))


class TunedSGPR:
    """Matérn-3/2 ARD, 30 L-BFGS steps on 30,000 rows, and then one BLAS pass over all rows."""

    def __init__(self, X: np.ndarray, y: np.ndarray, num_points: int = 500) -> None:
        self.X, self.y = X, y
        sample = X[:30_000], y[:30_000, None]
        self.model = gpflow.models.SGPR(sample, matern(X), inducing_points(X, num_points))
        gpflow.optimizers.Scipy().minimize(
            self.model.training_loss, self.model.trainable_variables, options={"maxiter": 30}
        )
        self.svgp = self._solve(np.full(len(X), self.model.likelihood.variance.numpy()))

    def predictor(self) -> Predict:
        return cached_predict(self.svgp)

    def with_noise_model(self) -> Predict:
        """The same model with this package's input-dependent noise, after a second pass."""
        X, y = self.X[:100_000], self.y[:100_000]
        noise = vish.training.fit_noise(X, y - self.predictor()(X)[0][:, 0])
        if noise is None:
            return self.predictor()
        profile, level = noise.profile(X.shape[1]), noise.level.numpy()
        latent = cached_predict(self._solve(level * profile(self.X)[:, 0]), with_noise=False)

        def predict(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            mean, variance = latent(X)
            return mean, variance + level * profile(X)

        return predict

    def _solve(self, noise: np.ndarray) -> gpflow.models.SVGP:
        kernel, points = self.model.kernel, self.model.inducing_variable
        features = tf.function(lambda X, root: kernel(points.Z, X) * root, jit_compile=True)
        padding = -len(self.X) % (4 * _BATCH)
        X = np.pad(self.X, [(0, padding), (0, 0)])
        root, y = np.pad(noise**-0.5, (0, padding)), np.pad(self.y, (0, padding))
        gram = cross = 0
        for start in range(0, len(X), 4 * _BATCH):
            rows = slice(start, start + 4 * _BATCH)
            Kuf = np.asarray(features(X[rows], root[rows]))
            gram, cross = gram + row_products(Kuf), cross + Kuf @ (root[rows] * y[rows])
        Kuu = gpflow.covariances.Kuu(points, kernel, jitter=gpflow.default_jitter())
        whiten = solve_triangular(cholesky(Kuu, lower=True), np.eye(len(Kuu)), lower=True)
        covariance = np.linalg.inv(np.eye(len(Kuu)) + whiten @ gram @ whiten.T)
        q = {
            "q_mu": covariance @ whiten @ cross[:, None],
            "q_sqrt": cholesky(covariance, True)[None],
        }
        return gpflow.models.SVGP(kernel, self.model.likelihood, points, **q)


def train_svgp(
    build: Callable[[], gpflow.models.SVGP],
    data: tuple[np.ndarray, np.ndarray],
    seconds: float,
    score: Callable[[gpflow.models.SVGP], float],
    natural: bool = False,
) -> tuple[gpflow.models.SVGP, list[tuple[float, float]]]:
    """
    Adam at 0.01 on batches of 1,000, with natural gradients for q if asked, for `seconds`.

    Returns the model, and (seconds, score) at times that grow by a quarter. Scoring is not timed.
    """
    start = perf_counter()
    model, rng = build(), np.random.default_rng(0)
    adam, gamma = (
        gpflow.keras.tf_keras.optimizers.legacy.Adam(0.01),
        tf.Variable(0.0, dtype=tf.float64),
    )
    natural_gradient, q = vish.optimizers.NaturalGradient(gamma), [model.q_mu, model.q_sqrt]
    gpflow.set_trainable(q, not natural)

    @tf.function
    def step(batch: tuple[tf.Tensor, tf.Tensor]) -> None:
        loss = partial(model.training_loss, batch)
        if natural:
            natural_gradient.minimize(loss, [q])
        adam.minimize(loss, model.trainable_variables)

    curve, steps = [], 0
    while not curve or curve[-1][0] < seconds:
        checkpoint = min(1.25 * curve[-1][0] if curve else 4, seconds)
        while perf_counter() - start < checkpoint:
            # The natural step warms up to 0.1, and then decays to average out the batches' noise.
            gamma.assign(min(1e-3 * 1.5 ** min(steps, 20), 0.1 / (1 + steps / 300)))
            rows = rng.integers(len(data[0]), size=1000)
            step(tuple(tf.constant(array[rows]) for array in data))
            steps += 1
        elapsed = perf_counter() - start
        curve.append((elapsed, score(model)))
        start = perf_counter() - elapsed
    return model, curve


def time_to_reach(curve: list[tuple[float, float]], goal: float) -> float:
    """The first time at which the score was at most `goal`, or infinity."""
    return next((seconds for seconds, score in curve if score <= goal), np.inf)


def latent_mean(model: gpflow.models.SVGP, X: np.ndarray) -> np.ndarray:
    """The mean alone, which is far cheaper to score with."""
    weights, _ = model.posterior().cache
    kernel, Z = model.kernel, model.inducing_variable.Z
    mean = tf.function(lambda X: (kernel(X, Z) @ weights,), jit_compile=True)
    return batched(mean, X)[0][:, 0]
