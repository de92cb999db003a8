"""GPflow's multi-output kernels with bare and wrapped features."""

import gpflow
import numpy as np
import pytest
import tensorflow as tf
from gpflow import inducing_variables as wrappers
from gpflow import posteriors
from gpflow.conditionals import conditional, sample_conditional
from gpflow.covariances import Kuf, Kuu
from numpy.testing import assert_allclose, assert_array_equal

from gpflow_vish import SphericalHarmonicFeatures, kernels
from tests.inference.dense import (
    DenseFeatures,
    assert_all_close,
    dense_twin,
    loss_and_gradients,
    randomise_q,
)

rng = np.random.default_rng(0)
X, Y, W = rng.normal(size=(5, 3)), rng.normal(size=(5, 3)), rng.normal(size=(3, 2))
WRAPPINGS = {
    "bare": lambda features: features,
    "shared": wrappers.SharedIndependentInducingVariables,
    "separate": lambda features: wrappers.SeparateIndependentInducingVariables([features] * 2),
    "fallback": wrappers.FallbackSharedIndependentInducingVariables,
}
every_multioutput_kernel = pytest.mark.parametrize("name", ["shared", "separate", "mixed"])


def make_kernel(name, input_dim=3, **kwargs):
    latents = [kernels.Matern32(input_dim, 3, **kwargs), kernels.ArcCosine(input_dim, **kwargs)]
    if name == "shared":
        return gpflow.kernels.SharedIndependent(latents[0], 2)
    if name == "separate":
        return gpflow.kernels.SeparateIndependent(latents)
    return gpflow.kernels.LinearCoregionalization(latents, W)


def svgp(kernel, inducing, **kwargs):
    likelihood = gpflow.likelihoods.Gaussian()
    return randomise_q(gpflow.models.SVGP(kernel, likelihood, inducing, num_latent_gps=2, **kwargs))


@every_multioutput_kernel
@pytest.mark.parametrize("wrapping", WRAPPINGS)
@pytest.mark.usefixtures("no_jitter")
def test_diagonal_path_equals_the_dense_one(name, wrapping, no_factorisation):
    kernel = make_kernel(name)
    features = SphericalHarmonicFeatures(kernel, 2)
    model = svgp(kernel, WRAPPINGS[wrapping](features), whiten=False, q_diag=wrapping == "separate")
    twin = dense_twin(model, WRAPPINGS["shared"](DenseFeatures(features)))
    data = X, Y if name == "mixed" else Y[:, :2]
    expected = loss_and_gradients(twin, data)
    with no_factorisation():
        assert_all_close(loss_and_gradients(model, data), expected)
    layouts = [(True, True), (False, False), (False, True), (True, False)]
    for full_cov, full_output_cov in layouts if wrapping == "bare" else layouts[:1]:
        flags = {"full_cov": full_cov, "full_output_cov": full_output_cov}
        expected = twin.predict_f(X, **flags)
        with no_factorisation():
            assert_all_close(model.posterior().predict_f(X, **flags), expected)
            arguments = X, model.inducing_variable, kernel, model.q_mu
            assert_all_close(conditional(*arguments, q_sqrt=model.q_sqrt, **flags), expected)


@every_multioutput_kernel
@pytest.mark.parametrize("wrapping", ["bare", "shared", "separate"])
def test_covariances_have_no_jitter(name, wrapping):
    kernel = make_kernel(name)
    inducing = WRAPPINGS[wrapping](SphericalHarmonicFeatures(kernel, 1))
    prior = Kuu(inducing, kernel, jitter=0.1)
    assert_array_equal(prior, np.broadcast_to(np.eye(5), prior.shape))
    assert Kuf(inducing, kernel, X[:4]).shape == (*prior.shape[:-1], 4)


@every_multioutput_kernel
def test_active_dims_equal_sliced_inputs(name):
    active, plain = make_kernel(name, 2, active_dims=[0, 2]), make_kernel(name, 2)
    first, second = (svgp(k, SphericalHarmonicFeatures(k, 2)) for k in (active, plain))
    for full_cov in (False, True):
        expected = second.predict_f(X[:, [0, 2]], full_cov)
        assert_all_close(first.predict_f(X * [1, np.nan, 1], full_cov), expected)


def test_sample_conditional_mixes_the_latent_samples_once():
    kernel = make_kernel("mixed")
    model = svgp(kernel, WRAPPINGS["shared"](SphericalHarmonicFeatures(kernel, 2)))
    tf.random.set_seed(0)
    samples, *moments = sample_conditional(
        tf.constant(X),
        model.inducing_variable,
        kernel,
        model.q_mu,
        q_sqrt=model.q_sqrt,
        num_samples=9,
    )
    assert_all_close(moments, model.predict_f(X))
    assert np.linalg.matrix_rank(samples[:, 0], tol=1e-9) == 2


@every_multioutput_kernel
@pytest.mark.parametrize("wrapping", ["shared", "separate"])
def test_inducing_points_keep_gpflows_own_path(name, wrapping):
    kernel, inducing = make_kernel(name), WRAPPINGS[wrapping](wrappers.InducingPoints(X))
    model = svgp(kernel, inducing, whiten=False)
    stock = posteriors.IndependentPosteriorMultiOutput
    stock = posteriors.LinearCoregionalizationPosterior if name == "mixed" else stock
    assert type(model.posterior()) is stock
    assert_allclose(np.max(Kuu(inducing, kernel, jitter=0.1) - Kuu(inducing, kernel)), 0.1)
    prior = Kuu(inducing, kernel, jitter=gpflow.default_jitter())
    assert model.prior_kl() == gpflow.kullback_leiblers.gauss_kl(model.q_mu, model.q_sqrt, prior)
    moments = conditional(Y, inducing, kernel, model.q_mu, q_sqrt=model.q_sqrt)
    assert_all_close(moments, model.predict_f(Y), 0)


def test_shared_features_hold_every_degree_that_all_latent_kernels_allow():
    assert SphericalHarmonicFeatures(make_kernel("separate")).num_inducing == 1 + 4 + 9 + 16


def test_mismatches_are_named():
    kernel = make_kernel("separate")
    features = SphericalHarmonicFeatures(kernel, 1)
    with pytest.raises(ValueError, match="num_latent_gps=2"):
        gpflow.models.SVGP(kernel, gpflow.likelihoods.Gaussian(), features).predict_f(X)
    mixed = wrappers.SeparateIndependentInducingVariables([features, wrappers.InducingPoints(X)])
    with pytest.raises(TypeError, match="cannot be mixed"):
        svgp(kernel, mixed).predict_f(X)
    unequal = gpflow.kernels.SeparateIndependent([kernels.Matern32(1), kernels.Matern32(2)])
    with pytest.raises(ValueError, match="SeparateIndependentInducingVariables"):
        SphericalHarmonicFeatures(unequal)
