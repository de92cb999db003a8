"""`vish.optimizers.NaturalGradient` against GPflow's, on synthetic rows."""

from copy import deepcopy
from functools import partial

import gpflow
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import gpflow_vish as vish
from tests.estimators.tables import table

X, F = table(200, width=3)
X = X * (1 + 9 * (np.arange(200) % 20 == 0))[:, None]  # Far rows have great leverage.


def svgp(likelihood, degree=3, **options):
    kernel, options = vish.kernels.Matern32(3, degree), {"num_data": 20_000} | options
    return gpflow.models.SVGP(kernel, likelihood, vish.SphericalHarmonicFeatures(kernel), **options)


def step(optimizer, model, data):
    optimizer.minimize(partial(model.training_loss, data), [(model.q_mu, model.q_sqrt)])


@pytest.mark.parametrize("gamma", [0.3, 1.0])
@pytest.mark.parametrize("kind", ["harmonics", "many harmonics", "points", "logistic"])
def test_a_log_concave_likelihood_takes_gpflows_steps(kind, gamma):
    likelihood = (
        vish.likelihoods.Logistic() if kind == "logistic" else gpflow.likelihoods.Gaussian()
    )
    ours = svgp(likelihood, 8 if kind == "many harmonics" else 2, num_latent_gps=2, num_data=200)
    if kind == "points":
        ours = gpflow.models.SVGP(
            gpflow.kernels.Matern32(), likelihood, X[:9], num_latent_gps=2, whiten=False
        )
    theirs, data = deepcopy(ours), (X, 1.0 * (np.column_stack([F, X[:, 0]]) > 0))
    for _ in range(2):
        step(vish.optimizers.NaturalGradient(gamma), ours, data)
        step(gpflow.optimizers.NaturalGradient(gamma), theirs, data)
    assert_allclose(ours.q_mu, theirs.q_mu, atol=1e-6)
    assert_allclose(ours.q_sqrt, theirs.q_sqrt, atol=1e-6)


CASES = {
    "Bernoulli": (gpflow.likelihoods.Bernoulli, F > 0, 1),
    "StudentT": (partial(gpflow.likelihoods.StudentT, 0.3), F, 1),
    "MultiClass": (partial(gpflow.likelihoods.MultiClass, 3), np.digitize(F, [-0.5, 0.5]), 3),
}


@pytest.mark.parametrize("name", CASES)
def test_twenty_runs_beside_adam_stay_finite_and_learn(name):
    likelihood, y, num_latents = CASES[name]
    model, Y = svgp(likelihood(), num_latent_gps=num_latents), y[:, None].astype(float)
    gpflow.set_trainable([model.q_mu, model.q_sqrt], False)
    natural, adam = (
        vish.optimizers.NaturalGradient(0.1),
        gpflow.keras.tf_keras.optimizers.legacy.Adam(0.02),
    )

    @tf.function
    def train(batches):
        for rows in batches:
            batch = tf.gather(X, rows), tf.gather(Y, rows)
            step(natural, model, batch)
            adam.minimize(partial(model.training_loss, batch), model.trainable_variables)

    adam._create_all_weights(model.trainable_variables)
    elbo, start = tf.function(lambda: model.elbo((X, Y))), gpflow.utilities.read_values(model)
    first = elbo()
    for seed in range(20):
        gpflow.utilities.multiple_assign(model, start)
        train(tf.constant(np.random.default_rng(seed).integers(200, size=(40, 64))))
        assert elbo() > first


def test_a_gradient_that_is_not_finite_changes_nothing():
    model = svgp(gpflow.likelihoods.Gaussian())
    step(vish.optimizers.NaturalGradient(0.5), model, (X, F[:, None] * np.nan))
    assert_array_equal(model.q_mu, np.zeros((30, 1)))
    assert_allclose(model.q_sqrt[0], np.eye(30))


def test_refusals():
    with pytest.raises(ValueError, match="gamma must be positive"):
        vish.optimizers.NaturalGradient(-1)
    with pytest.raises(ValueError, match="q_diag=False"):
        step(vish.optimizers.NaturalGradient(1), svgp(vish.likelihoods.Logistic(), q_diag=True), ())
