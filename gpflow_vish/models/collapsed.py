"""Regression with q(u) solved in closed form."""

from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from typing import Any, Self

import gpflow
import numpy as np
import tensorflow as tf
from gpflow.base import InputData, MeanAndVariance, TensorData
from gpflow.posteriors import PrecomputeCacheType

from gpflow_vish.arrays import as_float64
from gpflow_vish.data import Rows, as_rows, map_rows
from gpflow_vish.data.rows import add_up
from gpflow_vish.feature_map import InputTransform
from gpflow_vish.inference import HarmonicPosterior, SphericalHarmonicFeatures
from gpflow_vish.kernels.expansion import Expansion, zonal_terms
from gpflow_vish.kernels.zonal import ZonalKernel
from gpflow_vish.models.bound import collapsed_bound, optimal_q
from gpflow_vish.models.noise import (
    HarmonicNoise,
    NoiseProfile,
    check_no_nugget,
    gaussian_likelihood,
)
from gpflow_vish.models.posterior import CollapsedPosterior
from gpflow_vish.models.prediction import Predictor
from gpflow_vish.models.reader import Mean, Reader
from gpflow_vish.models.summary import Summary
from gpflow_vish.models.sums import Sums, check_num_features
from gpflow_vish.parallel import in_blocks


class CollapsedGPR(gpflow.models.GPModel, gpflow.models.InternalDataTrainingLossMixin):
    """
    `gpflow.models.SGPR` for harmonic features, which sees its data only through `Sums`.

    It reads the rows once, in bounded memory, when it first needs them, and again only if the
    projection or the mean function changes. Train it with `vish.training.fit`, or any optimiser.

    :param data: `(X, Y)`; `(X, Y, weights)`, where a row's weight divides its noise variance; or an
        iterable of such batches. Arrays may be mapped from disk, or be Dask collections.
    :param kernel: a zonal kernel, a sum of them, or a `Pruned` kernel. All targets share it.
    :param inducing_variable: harmonic features. By default, all of the kernel's degrees.
    :param mean_function: any GPflow mean function.
    :param noise_variance: a scalar, one value for each target, or a `HarmonicNoise`.
    :param progress: whether passes that take more than two seconds show a progress bar.

    >>> import gpflow_vish as vish
    >>> X = np.linspace(-1, 1, 200)[:, None]
    >>> model = CollapsedGPR((X, X**2), vish.kernels.Matern32(1, 8), noise_variance=1e-4)
    >>> model.predict([[0.5]])[0].round(2)
    array([[0.25]])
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
        check_no_nugget(kernel)
        rows = as_rows(data)
        self.input_dim, P = rows.widths()
        super().__init__(
            kernel, gaussian_likelihood(noise_variance, P), mean_function, num_latent_gps=P
        )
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
        """
        Replace the training data by its sufficient statistics.

        :param sums: statistics under the present projection and mean function, which are then
            fixed.
        """
        self._summary.detach(sums, self._reader())
        gpflow.set_trainable(self.row_modules(), False)

    def row_modules(self) -> list[gpflow.Module]:
        """The parts whose training needs the rows, and not only their sums."""
        return [self.mean_function, *(term.projection for term in self.expansion.terms)]

    def partial_fit(self, data: Any) -> Self:
        """
        Add rows, as if they had been there from the start. This fixes the projection and the mean.

        If the rows are refused or the call is interrupted, the model stays as it was.

        :param data: `(X, Y)`, `(X, Y, weights)`, or any other source of rows.
        :return: this model.
        """
        rows, widths = as_rows(data), (self.input_dim, self.num_latent_gps)
        if rows.widths() != widths:
            raise ValueError(
                f"The model's numbers of inputs and targets are {widths}, not {rows.widths()}."
            )
        return self._add([self.sums(), self._reader().read(rows, self._summary.progress)])

    def merge(self, *others: "CollapsedGPR") -> Self:
        """
        Add the rows of models that were fitted on other shards, as `partial_fit` would.

        Their features, projections, mean functions and noise profiles must equal this model's.
        The spectrum and the noise level stay this model's own.

        :param others: the models whose rows to add. They are not changed.
        :return: this model.
        """
        if len({id(model) for model in (self, *others)}) <= len(others):
            raise ValueError("A model appears twice, so its rows would count twice.")
        ours = self._conditions()
        for position, other in enumerate(others):
            for name, theirs in other._conditions().items():
                if theirs != ours[name]:
                    raise ValueError(
                        f"Model {position} of those to merge differs in its {name}. Fit every "
                        "shard with a copy of one kernel and one set of features."
                    )
        return self._add([self.sums(), *(other.sums() for other in others)])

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
        """
        The posterior, with q cached for repeated predictions.

        :param precompute_cache: how to hold q, as in GPflow.
        :return: a GPflow posterior.
        """
        return CollapsedPosterior(self, PrecomputeCacheType(precompute_cache))

    def predictor(self) -> Predictor:
        """A snapshot of the posterior, less the mean function: the fastest way to marginals."""
        return Predictor.of(self.expansion, self.input_dim, *self.optimal_q())

    def predict(self, X: Any, with_noise: bool = False) -> Any:
        """
        Marginal predictions, in NumPy and in bounded memory.

        :param X: inputs [N, D]. An array gives arrays, a Dask collection gives lazy Dask arrays,
            and an iterable of batches gives an iterator of pairs.
        :param with_noise: whether to predict y, or else f.
        :return: means and variances [N, P]. Later changes to the model do not affect them.
        """
        level = self._noise().numpy() if with_noise else np.zeros(1)
        noise = self.noise_function if with_noise else None
        profile = None if noise is None else noise.profile(self.input_dim)
        moments = partial(_moments, self.predictor(), deepcopy(self._mean()), level, profile)
        return map_rows(moments, X)

    def predict_f(
        self, Xnew: InputData, full_cov: bool = False, full_output_cov: bool = False
    ) -> MeanAndVariance:
        return CollapsedPosterior(self).fused_predict_f(Xnew, full_cov, full_output_cov)

    def _noise(self) -> tf.Tensor:
        return tf.reshape(as_float64(self.noise_level), [-1])

    @tf.autograph.experimental.do_not_convert
    def _reader(self) -> Reader:
        return Reader(self.expansion, self.input_dim, self._mean(), self.noise_function)

    def _mean(self) -> Mean:
        return Mean(self.mean_function, self.noise_level.dtype.as_numpy_dtype)

    def _add(self, parts: Sequence[Sums]) -> Self:
        self.set_sums(Sums(*add_up([np.array(value) for value in sums] for sums in parts)))
        return self

    def _conditions(self) -> dict[str, Any]:
        """What two models must share for their sums to add up, as plain comparable values."""
        terms, noise = self.expansion.terms, self.noise_function
        return {
            "number of inputs or targets": (self.input_dim, self.num_latent_gps),
            "features": [index.tolist() for index in self.inducing_variable.harmonics.indices],
            "projection": (
                _layout(terms, self.input_dim),
                self.expansion.scales().numpy().tolist(),
                _probe(getattr(self.kernel, "transform", None)),
            ),
            "mean function": (
                [type(part) for part in (self.mean_function, *self.mean_function.submodules)],
                _values(self.mean_function.variables),
            ),
            "noise profile": noise
            and (
                _layout(zonal_terms(noise.kernel), self.input_dim),
                _values(noise.profile_variables),
            ),
        }


def _layout(terms: Sequence[ZonalKernel], width: int) -> list[tuple]:
    return [(term.sphere_of(width), term.radial_power) for term in terms]


def _probe(transform: InputTransform | None) -> bytes | None:
    """Transforms that were chosen apart map these rows to different places."""
    return None if transform is None else transform(np.eye(transform.input_width)).tobytes()


def _values(variables: Sequence[tf.Variable]) -> list[Any]:
    return [variable.numpy().tolist() for variable in variables]


def _moments(
    predictor: Predictor, mean: Mean, level: np.ndarray, profile: NoiseProfile | None, X: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    centred, variance = predictor(X)
    centred += in_blocks(lambda rows: mean(rows).numpy(), X, 2**15)  # TensorFlow copies its input.
    return centred, variance + level * (1 if profile is None else profile(X))
