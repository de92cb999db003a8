"""The workflows of GPflow's tutorials, with only the kernel and the inducing variable changed."""

import gpflow
import numpy as np
import pytest
import tensorflow as tf
from gpflow.inducing_variables import SharedIndependentInducingVariables
from gpflow.keras import tf_keras
from gpflow.models import SVGP

from gpflow_vish import SphericalHarmonicFeatures, kernels

rng = np.random.default_rng(0)
X = rng.uniform(-2, 2, size=(400, 1))
F, NOISE = np.sin(2 * X), rng.normal(size=X.shape)


def rmse(prediction, truth):
    return np.sqrt(np.mean(np.square(prediction - truth)))


def fit_with_scipy(model, data):
    loss = model.training_loss_closure(data)
    gpflow.optimizers.Scipy().minimize(loss, model.trainable_variables, options={"maxiter": 150})


@pytest.mark.parametrize(
    ("keras", "whiten"), [(tf_keras, True), (tf.keras, False)], ids=["Keras 2", "Keras 3"]
)
def test_minibatches_with_adam(keras, whiten):
    kernel = kernels.Matern32(1, 6)
    features = SphericalHarmonicFeatures(kernel)
    model = SVGP(kernel, gpflow.likelihoods.Gaussian(), features, whiten=whiten, num_data=len(X))
    batches = tf.data.Dataset.from_tensor_slices((X, F + 0.1 * NOISE)).repeat().batch(100)
    loss, optimizer = (
        model.training_loss_closure(iter(batches), compile=False),
        keras.optimizers.Adam(0.03),
    )

    @tf.function
    def step():
        with tf.GradientTape() as tape:
            value = loss()
        variables = model.trainable_variables
        optimizer.apply_gradients(zip(tape.gradient(value, variables), variables, strict=True))

    for _ in range(400):
        step()
    assert rmse(model.predict_f(X)[0], F) < 0.1


def test_multiclass_classification_with_scipy():
    labels, kernel = np.digitize(X, [-0.7, 0.7]).astype(float), kernels.Matern32(1, 8)
    features = SphericalHarmonicFeatures(kernel)
    model = SVGP(kernel, gpflow.likelihoods.MultiClass(3), features, num_latent_gps=3, q_diag=True)
    fit_with_scipy(model, (X, labels))
    assert np.mean(np.argmax(model.predict_y(X)[0], 1) == labels[:, 0]) > 0.9


def test_natural_gradients_on_separable_classes():
    labels, kernel = (X > 0).astype(float), kernels.ArcCosine(1)
    model = SVGP(kernel, gpflow.likelihoods.Bernoulli(), SphericalHarmonicFeatures(kernel, 6))
    loss = model.training_loss_closure((X, labels), compile=False)
    for _ in range(12):
        gpflow.optimizers.NaturalGradient(0.3).minimize(loss, [(model.q_mu, model.q_sqrt)])
    assert np.isfinite(loss())
    assert np.mean(model.predict_log_density((X, labels))) > -0.15


def test_coregionalized_outputs():
    truth, latents = (
        np.c_[F, X**2 - 1] @ [[1, 0.5, -1], [0, 1, 0.5]],
        [kernels.Matern52(1, 6) for _ in range(2)],
    )
    kernel = gpflow.kernels.LinearCoregionalization(latents, np.eye(3, 2))
    features = SharedIndependentInducingVariables(SphericalHarmonicFeatures(kernel))
    model = SVGP(kernel, gpflow.likelihoods.Gaussian(), features, num_latent_gps=2)
    fit_with_scipy(model, (X, truth + 0.2 * np.random.default_rng(1).normal(size=truth.shape)))
    assert rmse(model.predict_f(X)[0], truth) < 0.1


def test_heteroskedastic_noise():
    stddev = 0.3 * np.exp(X / 2)
    kernel = gpflow.kernels.SeparateIndependent(
        [kernels.Matern32(1, 6, variance=0.1) for _ in range(2)]
    )
    features = gpflow.inducing_variables.SeparateIndependentInducingVariables(
        [SphericalHarmonicFeatures(latent) for latent in kernel.kernels]
    )
    model = SVGP(
        kernel, gpflow.likelihoods.HeteroskedasticTFPConditional(), features, num_latent_gps=2
    )
    loss = model.training_loss_closure((X, F + stddev * NOISE), compile=False)
    for _ in range(25):
        gpflow.optimizers.NaturalGradient(0.2).minimize(loss, [(model.q_mu, model.q_sqrt)])
    mean, variance = model.predict_y(X)
    assert rmse(mean, F) < 0.2
    assert rmse(np.log(variance) / 2, np.log(stddev)) < 0.2
