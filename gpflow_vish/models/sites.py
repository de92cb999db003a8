"""Any likelihood as weighted regression: the Gaussian sites of a natural-gradient step."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import gpflow
import numpy as np
import tensorflow as tf

from gpflow_vish.data import Batch
from gpflow_vish.inference.features import latent_kernels
from gpflow_vish.likelihoods import Softmax


@dataclass(frozen=True)
class Observations:
    """The parts of a model that lie between its latent GPs and its targets."""

    likelihood: gpflow.likelihoods.Likelihood
    mean_function: gpflow.functions.MeanFunction
    mixing: gpflow.Parameter | None  # [P, L]
    nuggets: np.ndarray  # The variance [L] that each row has on its own in each latent GP.
    dtype: tf.DType

    @classmethod
    def of(cls, model: gpflow.models.SVGP) -> Self:
        likelihood = model.likelihood
        if type(likelihood) is gpflow.likelihoods.Softmax:  # Random draws would hide small gains.
            likelihood = Softmax(model.num_latent_gps)
        nuggets = np.array([getattr(k, "nugget", 0.0) for k in latent_kernels(model.kernel)])
        mixing = getattr(model.kernel, "W", None)
        return cls(likelihood, model.mean_function, mixing, nuggets, model.q_mu.dtype)

    @property
    def parameters(self) -> list[gpflow.Parameter]:
        """Those that are trainable."""
        own = [*self.likelihood.trainable_parameters, *self.mean_function.trainable_parameters]
        return [*own, self.mixing] if self.mixing is not None and self.mixing.trainable else own

    def expectation(self, batch: Batch, mean: np.ndarray, variance: np.ndarray) -> tf.Tensor:
        """The expected log likelihood of rows whose latent GPs have these moments [N, L]."""
        variance = variance + self.nuggets
        X, Y, weights, mean, variance = (tf.cast(a, self.dtype) for a in (*batch, mean, variance))
        if self.mixing is not None:
            mean, variance = (
                mean @ tf.transpose(self.mixing),
                variance @ tf.transpose(self.mixing**2),
            )
        values = self.likelihood.variational_expectations(
            X, mean + self.mean_function(X), variance + 1e-10, Y
        )
        return tf.reduce_sum(tf.reshape(values, [-1, 1]) * weights)

    def sites(self, batch: Batch, mean: np.ndarray, variance: np.ndarray) -> "Sites":
        moments = [tf.constant(mean), tf.constant(variance)]
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(moments)
            value = self.expectation(batch, *moments)
        slope, by_variance = map(np.asarray, tape.gradient(value, moments))
        # Where the likelihood is not log-concave, a row pulls on the mean but adds no precision.
        precisions = np.maximum(-2 * by_variance, 1e-6 * abs(slope) + 1e-12 * batch.weights)
        targets = mean + slope / np.where(precisions > 0, precisions, 1)
        problems = [
            Batch(batch.X, targets[:, [i]], precisions[:, [i]]) for i in range(mean.shape[1])
        ]
        return Sites(float(value), problems)


class Sites(NamedTuple):
    expectation: float  # Of the rows' log likelihood.
    problems: list[Batch]  # For each latent GP, the regression whose solution is a full step.
