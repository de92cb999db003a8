from copy import deepcopy

import gpflow
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy.special import softmax

import gpflow_vish as vish
from tests.estimators.tables import table

X, F = table(300, width=3)
CASES = {
    "probit": (gpflow.likelihoods.Bernoulli, F > 0),
    "separable": (gpflow.likelihoods.Bernoulli, X[:, 0] > 0),
    "large counts": (gpflow.likelihoods.Poisson, np.round(300 * np.exp(F / 2))),
    "Student-t": (lambda: gpflow.likelihoods.StudentT(0.5), F),
    "softmax": (lambda: vish.likelihoods.Softmax(3), np.digitize(F, [-0.5, 0.5])),
}


def svgp(likelihood, **options):
    kernel = vish.kernels.Matern32(3, 3, weights=0.5, lengthscales=0.5)
    features = vish.SphericalHarmonicFeatures(kernel, 2)
    return gpflow.models.SVGP(
        kernel, likelihood, features, num_latent_gps=likelihood.latent_dim or 1, **options
    )


def test_a_gaussian_likelihood_reaches_the_collapsed_bound():
    model = svgp(gpflow.likelihoods.Gaussian(0.3), mean_function=gpflow.functions.Constant(0.5))
    vish.training.fit_natural(model, (X, F))
    parts = model.kernel, model.inducing_variable
    sgpr = gpflow.models.SGPR(
        (X, F[:, None]), *parts, mean_function=model.mean_function, noise_variance=0.3
    )
    assert_allclose(model.elbo((X, F[:, None])), sgpr.elbo())


@pytest.mark.parametrize("case", CASES)
def test_the_bound_rises_to_where_lbfgs_cannot_improve_it(case):
    data = X, CASES[case][1][:, None].astype(float)
    model = svgp(CASES[case][0]())
    initial = model.elbo(data)
    bounds = vish.training.fit_natural(model, data, tolerance=1e-6, max_passes=60)
    assert bounds[0] == pytest.approx(initial.numpy())
    assert (np.diff(bounds) >= 0).all()

    polished = deepcopy(model)
    variables = [*polished.q_mu.trainable_variables, *polished.q_sqrt.trainable_variables]
    loss = polished.training_loss_closure(data, compile=False)
    gpflow.optimizers.Scipy().minimize(loss, variables, options={"maxiter": 50})
    assert model.elbo(data) > polished.elbo(data) - 0.5


def test_models_that_it_cannot_train_are_refused():
    with pytest.raises(ValueError, match="q_diag=False"):
        vish.training.fit_natural(svgp(gpflow.likelihoods.Bernoulli(), q_diag=True), (X, F > 0))
    points = gpflow.models.SVGP(gpflow.kernels.RBF(), gpflow.likelihoods.Bernoulli(), X[:5])
    with pytest.raises(TypeError, match="SphericalHarmonicFeatures"):
        vish.training.fit_natural(points, (X, F > 0))


def test_one_pass_which_could_change_nothing_is_refused():
    with pytest.raises(ValueError, match="max_passes"):
        vish.training.fit_natural(svgp(gpflow.likelihoods.Bernoulli()), (X, F > 0), max_passes=1)


def test_labels_that_a_softmax_lacks_are_refused():
    model, labels = svgp(gpflow.likelihoods.Softmax(3)), np.arange(300) % 3 + 1
    with pytest.raises(ValueError, match="row 2, the label is not a whole number from 0 to 2"):
        vish.training.fit_natural(model, (X, labels))


def test_a_logistic_takes_signs_as_gpflows_bernoulli_does():
    arguments = X, F[:, None], np.sign(X[:, :1])
    expected = gpflow.likelihoods.Bernoulli(tf.sigmoid).log_prob(*arguments)
    assert_allclose(vish.likelihoods.Logistic().log_prob(*arguments), expected)


def test_the_softmax_rule_against_monte_carlo():
    rng = np.random.default_rng(0)
    mean, variance = rng.normal(size=(4, 5)), rng.uniform(0.1, 1, size=(4, 5))
    probabilities = softmax(mean + variance**0.5 * rng.normal(size=(100_000, 4, 5)), axis=-1)
    likelihood, labels = vish.likelihoods.Softmax(5), tf.ones((4, 1))
    arguments = X[:4], tf.constant(mean), tf.constant(variance)
    assert_allclose(
        likelihood.predict_mean_and_var(*arguments)[0], probabilities.mean(0), atol=0.015
    )
    expected = np.log(probabilities[..., 1]).mean(0)
    assert_allclose(likelihood.variational_expectations(*arguments, labels), expected, atol=0.03)
