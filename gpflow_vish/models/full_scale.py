"""Harmonic features for the large scales, and nearest neighbours for the small."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import gpflow
import numpy as np
import tensorflow as tf
from gpflow.base import InputData, MeanAndVariance, TensorData
from gpflow.utilities import assert_params_false, deepcopy

from gpflow_vish.arrays import as_float64
from gpflow_vish.checks import check_integer
from gpflow_vish.data.batch import as_batch
from gpflow_vish.data.rows import add_up
from gpflow_vish.inference import HarmonicPosterior, SphericalHarmonicFeatures
from gpflow_vish.inference.batches import map_batches
from gpflow_vish.inference.samples import by_sample
from gpflow_vish.kernels.expansion import Expansion
from gpflow_vish.models.bound import collapsed_bound, optimal_q
from gpflow_vish.models.noise import HarmonicNoise, check_no_nugget, gaussian_likelihood
from gpflow_vish.models.sums import Sums, check_num_features
from gpflow_vish.models.tensor_kriging import TensorKriging, gather

_BLOCK_ENTRIES = 2**22


class FullScaleGPR(gpflow.models.GPModel, gpflow.models.InternalDataTrainingLossMixin):
    """
    Regression with the sum of a harmonic kernel and a stationary one, the remainder.

    The remainder at each row is conditioned on that row's nearest neighbours (Vecchia's
    approximation), so time is linear in the rows. With every row as a neighbour this is
    `gpflow.models.GPR` on the sum. With none there is no remainder, and it is `CollapsedGPR`.
    Train it with `vish.training.fit`, or with any optimiser.

    :param data: `(X, Y)` or `(X, Y, weights)` in memory. A weight divides a row's noise variance.
    :param kernel: a zonal kernel, a sum of them, or a `Pruned` kernel. Only the part that its
        features span is used: the rest is left to the remainder.
    :param remainder: a stationary GPflow kernel, or a sum of them. The first one's lengthscales
        say which rows are near. If `kernel` has `inputs="latlon"`, the remainder sees the
        location's unit vector in place of the first two columns.
    :param num_neighbors: how many rows each row is conditioned on.
    :param inducing_variable: by default, all of the kernel's degrees.
    :param mean_function: any GPflow mean function.
    :param noise_variance: a scalar, one value for each target, or a `HarmonicNoise`. The
        remainder's variance changes in proportion: with the `HarmonicNoise`'s profile, and with
        each target's value over the least of them.
    :param known_noise: more noise variance for each row, [N, 1] or [N, P], which is not trained.
    :param likelihood: another likelihood to predict with, if Y and `known_noise` are the Gaussian
        sites that stand for its observations.
    """

    def __init__(
        self,
        data: Any,
        kernel: gpflow.kernels.Kernel,
        remainder: gpflow.kernels.Kernel,
        num_neighbors: int = 32,
        inducing_variable: SphericalHarmonicFeatures | None = None,
        *,
        mean_function: gpflow.functions.MeanFunction | None = None,
        noise_variance: TensorData | HarmonicNoise = 1.0,
        known_noise: np.ndarray | None = None,
        likelihood: gpflow.likelihoods.Likelihood | None = None,
    ) -> None:
        X, Y, weights = as_batch(*data)
        known_noise = (
            np.zeros_like(weights) if known_noise is None else np.asarray(known_noise, float)
        )
        if known_noise.shape not in (weights.shape, Y.shape) or not np.all(known_noise >= 0):
            raise ValueError(f"known_noise must be variances of shape [N, 1] or {list(Y.shape)}.")
        if not weights.any():
            raise ValueError("The data has no rows with a positive weight.")
        check_no_nugget(kernel)
        noise = gaussian_likelihood(noise_variance, Y.shape[1])
        super().__init__(kernel, likelihood or noise, mean_function, num_latent_gps=Y.shape[1])
        self.remainder = remainder
        self.site_noise = None if likelihood is None else noise
        self.num_neighbors = check_integer("num_neighbors", num_neighbors, 0)
        self.inducing_variable = inducing_variable or SphericalHarmonicFeatures(kernel)
        check_num_features(self.inducing_variable.num_inducing)
        # Vecchia's approximation is good in a random order, and poor in a sorted one.
        order = np.random.default_rng(0).permutation(np.flatnonzero(weights))
        self._order = np.argsort(order)
        self._rows = _Rows(*(array[order] for array in (X, Y, weights, known_noise)))
        self._sums: _Fixed | None = None
        self.update_neighbors()

    @property
    def data(self) -> tuple[np.ndarray, ...]:
        """X, Y, the weights and the known noise, without the rows of weight 0."""
        rows = self._rows
        return tuple(array[self._order] for array in (rows.X, rows.Y, rows.weights, rows.known))

    @property
    def expansion(self) -> Expansion:
        return self.inducing_variable.expansion(self.kernel)

    @property
    def noise(self) -> gpflow.likelihoods.Gaussian:
        """The Gaussian likelihood of Y, which is `likelihood` unless another was given."""
        return self.site_noise or self.likelihood

    @property
    def neighbor_rates(self) -> np.ndarray:
        """The inverse lengthscales with which the neighbours are found."""
        return self._kriging.neighbourhoods.rates

    def update_neighbors(self, rates: np.ndarray | None = None) -> None:
        """
        Find each row's neighbours again.

        :param rates: an inverse lengthscale for each column. By default, the remainder's present
            ones.
        """
        is_located = any(term.projection.inputs == "latlon" for term in self.expansion.terms)
        self.expansion.feature_map(self._rows.X.shape[1])  # Refuses an X of the wrong width.
        self._kriging = TensorKriging(
            self._rows.X, self.remainder, self.num_neighbors, is_located, rates
        )

    def set_sums(self, sums: Sequence[Sums] | None) -> None:
        """
        Use these sufficient statistics of the differenced rows, and stop computing them.

        `model.set_sums(model.sums())` makes repeated predictions quick. The statistics go stale if
        a parameter other than the harmonics' spectrum changes: `set_sums(None)` lets go of them.

        :param sums: what `sums()` gave, or None.
        """
        self._sums = None if sums is None else _Fixed([Sums(*map(np.asarray, s)) for s in sums])

    @property
    def fixed_sums(self) -> list[Sums] | None:
        """What `set_sums` was last given."""
        return None if self._sums is None else self._sums.parts

    def sums(self, rows: np.ndarray | None = None) -> list[Sums]:
        """
        The sufficient statistics: one set, or one for each column of `known_noise`.

        :param rows: positions in the model's own random order. By default, all of them.
        :return: the sets, which add over rows.
        """
        if self._sums and rows is None:
            return [Sums(*map(tf.constant, part)) for part in self._sums.parts]
        rows = np.arange(len(self._rows.X)) if rows is None else rows
        parts = [
            [self._block_sums(block, k) for block in self._blocks(rows)] for k in self._latents
        ]
        return [Sums(*add_up(blocks)) for blocks in parts]

    def log_marginal_likelihood(self, rows: np.ndarray | None = None) -> tf.Tensor:
        """
        The log marginal likelihood under Vecchia's approximation.

        :param rows: positions as in `sums`, for a cheaper estimate of those rows' share of it.
        :return: a scalar.
        """
        stddevs = self.expansion.stddevs()
        pairs = zip(self.sums(rows), self._latents, strict=True)
        total = sum(collapsed_bound(s, stddevs, self._levels(k), None) for s, k in pairs)
        return tf.cast(total, self.expansion.dtype)

    def maximum_log_likelihood_objective(self) -> tf.Tensor:
        return self.log_marginal_likelihood()

    def optimal_q(self) -> tuple[tf.Tensor, tf.Tensor]:
        """The posterior of the harmonics' coefficients: q_mu [M, P] and q_sqrt [1 or P, M, M]."""
        stddevs, pairs = self.expansion.stddevs(), zip(self.sums(), self._latents, strict=True)
        means, roots = zip(*(optimal_q(s, stddevs, self._levels(k)) for s, k in pairs), strict=True)
        return tf.concat(means, 1), tf.concat(roots, 0)

    def harmonic_posterior(self) -> HarmonicPosterior:
        """The posterior of the harmonic part alone, without the remainder."""
        q = (tf.cast(value, self.expansion.dtype) for value in self.optimal_q())
        return HarmonicPosterior(self.kernel, self.inducing_variable, *q, precompute_cache=None)

    def predict_f(
        self, Xnew: InputData, full_cov: bool = False, full_output_cov: bool = False
    ) -> MeanAndVariance:
        """
        The posterior of f. It is differentiable in Xnew, with the neighbours held fixed.

        :param Xnew: inputs [N, D].
        :param full_cov: whether to give the covariance between rows.
        :param full_output_cov: whether to give the covariance between targets.
        :return: the mean [N, P] and the variance, in GPflow's shapes.
        """
        assert_params_false(self.predict_f, full_output_cov=full_output_cov)
        X, q = as_float64(Xnew), self.optimal_q()
        if X.shape.rank != 2 or X.shape[1] != self._rows.X.shape[1]:
            raise ValueError(f"Xnew has shape {X.shape}, not [N, {self._rows.X.shape[1]}] columns.")
        whole = full_cov or not X.shape[0]
        blocks = [X] if whole else [tf.gather(X, rows) for rows in self._blocks(np.arange(len(X)))]
        parts = [[self._predict(block, q, k, full_cov) for block in blocks] for k in self._latents]
        means, variances = ([tf.concat([b[i] for b in p], 0) for p in parts] for i in (0, 1))
        results = tf.concat(means, 1) + self._mean(X), tf.concat(variances, 0 if full_cov else 1)
        return tuple(tf.cast(result, self.expansion.dtype) for result in results)

    def sample_functions(
        self, num_samples: int, num_waves: int, rng: np.random.Generator
    ) -> Callable[[InputData], tf.Tensor]:
        """
        What `vish.sample_posterior` gives: draws from the prior, each corrected by kriging.

        :param num_samples: how many functions to draw, S.
        :param num_waves: how many random waves make up a draw from the prior.
        :param rng: the source of randomness.
        :return: a function from X [batch..., N, D] to values [batch..., S, N, P].
        """
        model = deepcopy(self)
        q, stddevs = model.optimal_q(), model.expansion.stddevs()
        normals = rng.normal(size=(*q[0].shape[::-1], num_samples))  # [P, M, S]
        coefficients = stddevs[:, None] * (tf.transpose(q[0])[..., None] + q[1] @ normals)
        outputs = [model._paths(p, own, num_waves, rng) for p, own in enumerate(coefficients)]

        def evaluate(X: tf.Tensor) -> tf.Tensor:
            return tf.concat([paths(X) for paths in outputs], 1)

        def functions(X: InputData) -> tf.Tensor:
            entries = max(self._kriging.work_per_row, 1) * (num_waves + num_samples)
            values = map_batches(evaluate, as_float64(X), entries)
            return tf.cast(by_sample(values, len(outputs)), model.expansion.dtype)

        return functions

    def _paths(
        self, output: int, coefficients: tf.Tensor, num_waves: int, rng: np.random.Generator
    ) -> Callable[[tf.Tensor], tf.Tensor]:
        """A function to the draws [n, S] of one output that have these coefficients [M, S]."""
        (M, S), latent, levels = coefficients.shape, output % len(self._latents), self._levels()
        level = tf.sqrt(levels[output % levels.shape[0]] / tf.reduce_min(levels))
        prior = self._kriging.prior_paths(S, num_waves, rng)
        # Rows are in random order, so those that share a draw of the noise are seldom neighbours.
        normals = tf.constant(rng.normal(size=(min(len(self._rows.X), 2**14), S)))

        def observe(rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            values, noise = self._observed(rows, latent)
            noises = tf.sqrt(noise)[:, None] * tf.gather(normals, rows % len(normals))
            target = values[:, M + output - latent, None] - values[:, :M] @ coefficients
            return target - level * (prior(gather(self._rows.X, rows)) + noises), noise

        def paths(X: tf.Tensor) -> tf.Tensor:
            remainder = level * prior(X) + self._kriging.at(X, observe, full_cov=False).mean
            harmonic = tf.matmul(self.expansion.unscaled(X)[0], coefficients, transpose_a=True)
            mean = (self._mean(X) + np.zeros(self.num_latent_gps))[:, output, None]
            return mean + harmonic + self._scales(X)[:, None] * remainder

        return paths

    @property
    def _latents(self) -> range:
        return range(self._rows.known.shape[1])

    def _columns(self, latent: int) -> slice:
        return slice(latent, latent + 1) if len(self._latents) > 1 else slice(None)

    def _levels(self, latent: int | None = None) -> tf.Tensor:
        """The noise variances [1 or P] of a row of weight 1, or those of one set of sums."""
        variance = self.noise.variance
        level = variance.level if isinstance(variance, HarmonicNoise) else variance
        levels = tf.reshape(as_float64(level), [-1])
        return levels if latent is None or levels.shape[0] == 1 else levels[self._columns(latent)]

    def _scales(self, X: tf.Tensor) -> tf.Tensor:
        """The factor [n] of the remainder's and the noise's deviations."""
        if not isinstance(self.noise.variance, HarmonicNoise):
            return tf.ones_like(X[:, 0])
        variances = as_float64(self.noise.variance(tf.cast(X, self.expansion.dtype)))
        return tf.sqrt(variances[:, 0] / self._levels()[0])

    def _mean(self, X: tf.Tensor) -> tf.Tensor:
        return as_float64(self.mean_function(tf.cast(X, self.expansion.dtype)))

    def _observed(self, rows: tf.Tensor, latent: int) -> tuple[tf.Tensor, tf.Tensor]:
        """Rows' features and targets [n, M + P], and their noise [n], in units of their scale."""
        own = self._rows
        X, Y, weights, known = (gather(a, rows) for a in (own.X, own.Y, own.weights, own.known))
        scales, targets = self._scales(X), (Y - self._mean(X))[:, self._columns(latent)]
        values = tf.concat([tf.transpose(self.expansion.unscaled(X)[0]), targets], 1)
        noise = tf.reduce_min(self._levels()) / weights[:, 0] + known[:, latent] / scales**2
        return values / scales[:, None], noise

    def _blocks(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        k, M = self._kriging.work_per_row, self.inducing_variable.num_inducing
        size = max(_BLOCK_ENTRIES // (k * (k + M) + M), 1) if k else 2**62
        return (rows[start : start + size] for start in range(0, len(rows), size))

    def _block_sums(self, rows: np.ndarray, latent: int) -> list[tf.Tensor]:
        """With weights that are relative to the least noise variance, as `Sums` has them."""
        M = self.inducing_variable.num_inducing
        errors, variances = self._kriging.in_order(rows, lambda rows: self._observed(rows, latent))
        weights = tf.reduce_min(self._levels()) / variances
        features, Y = tf.split(errors * tf.sqrt(weights)[:, None], [M, -1], axis=1)
        scales = self._scales(tf.constant(self._rows.X[rows]))
        return [
            tf.matmul(features, features, transpose_a=True),
            tf.matmul(features, Y, transpose_a=True),
            tf.reduce_sum(Y * Y, 0),
            tf.zeros(len(self.expansion.terms), tf.float64),
            tf.reduce_sum(tf.math.log(weights / scales**2)),
            as_float64(len(rows)),
        ]

    def _predict(
        self, X: tf.Tensor, q: tuple[tf.Tensor, tf.Tensor], latent: int, full_cov: bool
    ) -> MeanAndVariance:
        """The mean [n, P'] and the variance [n, P'] or [P', n, n] for one set of sums."""
        columns, scales, M = self._columns(latent), self._scales(X), q[0].shape[0]
        conditional = self._kriging.at(X, lambda rows: self._observed(rows, latent), full_cov)
        kriged_features, kriged = tf.split(conditional.mean * scales[:, None], [M, -1], axis=1)
        features = tf.transpose(self.expansion.unscaled(X)[0]) - kriged_features
        features *= self.expansion.stddevs()
        mean, whitened = features @ q[0][:, columns] + kriged, features @ q[1][columns]
        levels = self._levels(latent) / tf.reduce_min(self._levels()) + 0 * mean[0]  # [P']
        if full_cov:
            local = scales[:, None] * conditional.variance * scales
            harmonic = tf.matmul(whitened, whitened, transpose_b=True)
            return mean, harmonic + levels[:, None, None] * local
        local = (conditional.variance * scales**2)[:, None]
        return mean, tf.transpose(tf.reduce_sum(tf.square(whitened), 2)) + levels * local


class _Rows:
    """Plain arrays, which TensorFlow neither tracks nor copies into a graph."""

    def __init__(
        self, X: np.ndarray, Y: np.ndarray, weights: np.ndarray, known: np.ndarray
    ) -> None:
        self.X, self.Y, self.weights, self.known = X, Y, weights, known


class _Fixed:
    def __init__(self, parts: list[Sums]) -> None:
        self.parts = parts
