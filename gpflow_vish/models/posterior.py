"""The GPflow posterior of a model that computes its q with `optimal_q()` instead of storing it."""

import tensorflow as tf
from gpflow.base import MeanAndVariance, TensorType
from gpflow.models import GPModel
from gpflow.posteriors import PrecomputeCacheType, PrecomputedValue

from gpflow_vish.inference import HarmonicPosterior


class FixedPosterior(HarmonicPosterior):
    """The posterior for the present q, whose q_sqrt [1, M, M] may serve all P targets."""

    def __init__(self, model: GPModel, cache: PrecomputeCacheType | None = None) -> None:
        self._model = model
        prior = model.kernel, model.inducing_variable
        super().__init__(
            *prior, None, None, mean_function=model.mean_function, precompute_cache=cache
        )

    def _set_qdist(self, q_mu: TensorType, q_sqrt: TensorType) -> None:
        self._q = self._model.optimal_q()

    def _moments(self) -> tuple[tf.Tensor, tf.Tensor]:
        return self._q

    @property
    def q_mu(self) -> tf.Tensor:
        return self._moments()[0]

    @property
    def q_sqrt(self) -> tf.Tensor:
        return self._moments()[1]


class CollapsedPosterior(FixedPosterior):
    """A posterior whose q follows the model's parameters, as an SVGP's posterior does."""

    def _set_qdist(self, q_mu: TensorType, q_sqrt: TensorType) -> None:
        """There is no q to store."""

    def _moments(self) -> tuple[tf.Tensor, tf.Tensor]:
        return self._model.optimal_q()

    # Reading q_mu and q_sqrt one by one would solve for q twice.

    def _precompute(self) -> tuple[PrecomputedValue, ...]:
        return FixedPosterior(self._model)._precompute()

    def _conditional_fused(
        self, Xnew: TensorType, full_cov: bool = False, full_output_cov: bool = False
    ) -> MeanAndVariance:
        return FixedPosterior(self._model)._conditional_fused(Xnew, full_cov, full_output_cov)
