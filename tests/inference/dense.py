"""The paper's inducing variables, for which GPflow runs its ordinary dense computation."""

import gpflow
import numpy as np
import tensorflow as tf
from gpflow.covariances import Kuf, Kuu
from numpy.testing import assert_allclose

from gpflow_vish.harmonics import SphericalHarmonics


class DenseFeatures(gpflow.inducing_variables.InducingVariables):
    """Kuu = diag(1 / lambda) and Kuf = r phi(z). Whitened, they are the package's features."""

    def __init__(self, features):
        super().__init__()
        (indices,) = features.harmonics.indices
        self.basis = SphericalHarmonics(indices.shape[1], indices.sum(1).max(), indices=indices)

    @property
    def num_inducing(self):
        return len(self.basis)

    @property
    def shape(self):
        return (len(self.basis), None, 1)


@Kuu.register(DenseFeatures, gpflow.kernels.Kernel)
def _Kuu(features, kernel, *, jitter=0.0):
    eigenvalues = kernel.eigenvalues(features.basis.max_degree)
    return tf.linalg.diag(1 / tf.gather(eigenvalues, features.basis.degrees))


@Kuf.register(DenseFeatures, gpflow.kernels.Kernel, object)
def _Kuf(features, kernel, X):
    scaled = kernel.slice(X)[0] * kernel.projection.weights
    lifted = tf.concat([tf.ones_like(scaled[:, :1]) * kernel.projection.bias, scaled], 1)
    radii = tf.norm(lifted, axis=1)
    return features.basis(lifted / radii[:, None]) * radii**kernel.radial_power


def dense_twin(model, inducing):
    """A whitened SVGP that shares all of `model`'s parameters."""
    twin = gpflow.models.SVGP(
        model.kernel,
        model.likelihood,
        inducing,
        mean_function=model.mean_function,
        num_data=model.num_data,
    )
    twin.q_mu, twin.q_sqrt = model.q_mu, model.q_sqrt
    return twin


def randomise_q(model, seed=0):
    rng = np.random.default_rng(seed)
    model.q_mu.assign(rng.normal(size=model.q_mu.shape) / 2)
    noise = rng.uniform(0.1, 0.4, size=model.q_sqrt.shape)
    model.q_sqrt.assign(noise if noise.ndim == 2 else np.tril(noise))
    return model


def loss_and_gradients(model, data):
    with tf.GradientTape() as tape:
        loss = model.training_loss(data)
    return [loss, *map(tf.convert_to_tensor, tape.gradient(loss, model.trainable_variables))]


def assert_all_close(actual, expected, tolerance=1e-9):
    for ours, theirs in zip(actual, expected, strict=True):
        assert np.shape(ours) == np.shape(theirs)
        assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, equal_nan=False)
