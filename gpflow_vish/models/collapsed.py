"""Regression with q(u) solved in closed form."""

from typing import Any

import gpflow
import numpy as np
import tensorflow as tf
from gpflow.base import InputData, MeanAndVariance, TensorData, TensorType
from gpflow.posteriors import PrecomputeCacheType, PrecomputedValue

from gpflow_vish.arrays import as_float64
from gpflow_vish.data import Rows, as_rows
from gpflow_vish.inference import HarmonicPosterior, SphericalHarmonicFeatures
from gpflow_vish.kernels.expansion import Expansion
from gpflow_vish.models.bound import collapsed_bound, optimal_q
from gpflow_vish.models.noise import HarmonicNoise
from gpflow_vish.models.prediction import Predictor
from gpflow_vish.models.summary import Reader, Summary
from gpflow_vish.models.sums import Sums, check_num_features


class CollapsedGPR(gpflow.models.GPModel, gpflow.models.InternalDataTrainingLossMixin):
    """
    `gpflow.models.SGPR` for harmonic features, which sees its data only through `Sums`.

    It reads the rows once, in bounded memory, when it first needs them, and again only if the
    projection or the mean function changes. Train it with `vish.training.fit`, or any optimiser.

    :param data: `(X, Y)`, or `(X, Y, weights)` where a row's noise variance is divided by its weight.
    :param inducing_variable: by default, all of the kernel's degrees.
    :param noise_variance: a scalar, one value for each target, or a `HarmonicNoise`.
    :param progress: whether passes that take more than two seconds show a progress bar.
    """

    def __init__(
        self,
        data: Any,
        kernel: gpflow.kernels.Kernel,
        inducing_variable: SphericalHarmonicFeatures | None = None,
        *,
        mean_function: gpflow.functions.MeanFunction | None = None,
        noise_variance: TensorData | HarmonicNoise = 1.0,
        progress: bool = True,
    ) -> None:
        if inducing_variable is None:
            inducing_variable = SphericalHarmonicFeatures(kernel)
        if not isinstance(inducing_variable, SphericalHarmonicFeatures):
            raise TypeError("CollapsedGPR needs SphericalHarmonicFeatures. For points, use SGPR.")
        check_num_features(inducing_variable.num_inducing)
        rows = as_rows(data)
        self.input_dim, P = rows.widths()
        super().__init__(kernel, _gaussian(noise_variance, P), mean_function, num_latent_gps=P)
        self.inducing_variable = inducing_variable
        self.expansion.feature_map(self.input_dim)  # Refuses an X of the wrong width.
        M, T = inducing_variable.num_inducing, len(self.expansion.terms)
        shapes = Sums((M, M), (M, P), (P,), (T,), (), ())
        self._summary = Summary(rows, shapes, self._reader(), progress)

    @property
    def expansion(self) -> Expansion:
        return self.inducing_variable.expansion(self.kernel)

    @property
    def rows(self) -> Rows | None:
        """The data, unless the model has let go of it."""
        return self._summary.rows

    @property
    def noise_function(self) -> HarmonicNoise | None:
        variance = self.likelihood.variance
        return variance if isinstance(variance, HarmonicNoise) else None

    @property
    def noise_level(self) -> gpflow.Parameter:
        """The noise variance of a row of weight 1, before any dependence on the inputs."""
        return (
            self.likelihood.variance if self.noise_function is None else self.noise_function.level
        )

    def sums(self) -> Sums:
        """The statistics of the data under the present parameters."""
        return self._summary.current(self._reader())

    def set_sums(self, sums: Sums) -> None:
        """Stand for the rows with these sums. That fixes the projection and the mean function."""
        reader = self._reader()
        self._summary.store(sums, reader)
        self._summary.rows = None
        for module in [self.mean_function, *(term.projection for term in self.expansion.terms)]:
            gpflow.set_trainable(module, False)

    def elbo(self) -> tf.Tensor:
        """The collapsed lower bound on the log marginal likelihood."""
        expansion = self.expansion
        bound = collapsed_bound(
            self.sums(), expansion.stddevs(), self._noise(), expansion.sphere_variances()
        )
        return tf.cast(bound, self.noise_level.dtype)

    def maximum_log_likelihood_objective(self) -> tf.Tensor:
        return self.elbo()

    def optimal_q(self) -> tuple[tf.Tensor, tf.Tensor]:
        """q_mu [M, P] and q_sqrt [1 or P, M, M], as an SVGP with these features would hold them."""
        q_mu, q_sqrt = optimal_q(self.sums(), self.expansion.stddevs(), self._noise())
        return tf.cast(q_mu, self.noise_level.dtype), tf.cast(q_sqrt, self.noise_level.dtype)

    def posterior(
        self, precompute_cache: PrecomputeCacheType = PrecomputeCacheType.TENSOR
    ) -> HarmonicPosterior:
        """The posterior, with q cached for repeated predictions."""
        return _CollapsedPosterior(self, PrecomputeCacheType(precompute_cache))

    def predictor(self) -> Predictor:
        """A snapshot of the posterior, less the mean function: the fastest way to marginals."""
        return Predictor.of(self.expansion, self.input_dim, *self.optimal_q())

    def predict_f(
        self, Xnew: InputData, full_cov: bool = False, full_output_cov: bool = False
    ) -> MeanAndVariance:
        return _posterior_now(self).fused_predict_f(Xnew, full_cov, full_output_cov)

    def _noise(self) -> tf.Tensor:
        return tf.reshape(as_float64(self.noise_level), [-1])

    @tf.autograph.experimental.do_not_convert
    def _reader(self) -> Reader:
        return Reader(self.expansion, self.input_dim, self.mean_function, self.noise_function)


def _gaussian(
    variance: TensorData | HarmonicNoise, num_targets: int
) -> gpflow.likelihoods.Gaussian:
    if isinstance(variance, HarmonicNoise):
        return gpflow.likelihoods.Gaussian(variance)
    if callable(variance) or np.shape(variance) not in ((), (num_targets,)):
        raise ValueError(
            f"noise_variance must be a scalar, {num_targets} values or a HarmonicNoise. For noise "
            "that is known row by row, pass (X, Y, weights)."
        )
    return gpflow.likelihoods.Gaussian(variance)


def _posterior_now(model: CollapsedGPR) -> HarmonicPosterior:
    return HarmonicPosterior(
        model.kernel,
        model.inducing_variable,
        *model.optimal_q(),
        mean_function=model.mean_function,
        precompute_cache=None,
    )


class _CollapsedPosterior(HarmonicPosterior):
    """A posterior whose q follows the model's parameters, as an SVGP's posterior does."""

    def __init__(self, model: CollapsedGPR, precompute_cache: PrecomputeCacheType) -> None:
        self._model = model
        super().__init__(
            model.kernel,
            model.inducing_variable,
            None,
            None,
            mean_function=model.mean_function,
            precompute_cache=precompute_cache,
        )

    @property
    def q_mu(self) -> tf.Tensor:
        return self._model.optimal_q()[0]

    @property
    def q_sqrt(self) -> tf.Tensor:
        return self._model.optimal_q()[1]

    def _set_qdist(self, q_mu: None, q_sqrt: None) -> None:
        """There is no q to store."""

    def _precompute(self) -> tuple[PrecomputedValue, ...]:
        return _posterior_now(self._model)._precompute()

    def _conditional_fused(
        self, Xnew: TensorType, full_cov: bool = False, full_output_cov: bool = False
    ) -> MeanAndVariance:
        return _posterior_now(self._model)._conditional_fused(Xnew, full_cov, full_output_cov)
