"""The registrations through which stock GPflow models use harmonic features."""

import tensorflow as tf
from gpflow.base import TensorType
from gpflow.covariances import Kuf, Kuu
from gpflow.kernels import Kernel
from gpflow.kullback_leiblers import gauss_kl, prior_kl
from gpflow.posteriors import BasePosterior, get_posterior_class

from gpflow_vish.inference.features import SphericalHarmonicFeatures
from gpflow_vish.inference.posterior import HarmonicPosterior


@Kuu.register(SphericalHarmonicFeatures, Kernel)
def _Kuu(features: SphericalHarmonicFeatures, kernel: Kernel, *, jitter: float = 0.0) -> tf.Tensor:
    # Dense, for the models that factorise it. Jitter would only change the prior.
    dtype = features.expansion(kernel).terms[0].variance.dtype
    return tf.eye(features.num_inducing, dtype=dtype)


@Kuf.register(SphericalHarmonicFeatures, Kernel, object)
def _Kuf(features: SphericalHarmonicFeatures, kernel: Kernel, Xnew: TensorType) -> tf.Tensor:
    return features.expansion(kernel)(Xnew)


@prior_kl.register(SphericalHarmonicFeatures, Kernel, object, object)
def _prior_kl(
    features: SphericalHarmonicFeatures,
    kernel: Kernel,
    q_mu: TensorType,
    q_sqrt: TensorType,
    whiten: bool = False,
) -> tf.Tensor:
    return gauss_kl(tf.convert_to_tensor(q_mu), tf.convert_to_tensor(q_sqrt))


@get_posterior_class.register(Kernel, SphericalHarmonicFeatures)
def _posterior_class(kernel: Kernel, features: SphericalHarmonicFeatures) -> type[BasePosterior]:
    return HarmonicPosterior
