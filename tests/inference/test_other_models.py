"""GPflow's collapsed and sampling models, and the exact GP that they approximate."""

import gpflow
import numpy as np
import pytest
from gpflow.models import CGLB, GPR, GPRFITC, SGPMC, SGPR, SVGP
from numpy.testing import assert_allclose

from gpflow_vish import SphericalHarmonicFeatures, kernels
from tests.inference.dense import DenseFeatures, assert_all_close
from tests.kernels.catalogue import every_kernel

rng = np.random.default_rng(0)
X, X_NEW = rng.normal(size=(30, 2)), rng.normal(size=(4, 2))
DATA = X, np.sin(2 * X[:, :1]) + 0.1 * rng.normal(size=(30, 1))


@pytest.mark.parametrize("make_model", [SGPR, GPRFITC, CGLB])
def test_features_that_span_the_kernel_equal_exact_regression(make_model):
    kernel = kernels.GroupSum([kernels.Matern32(2, 3), kernels.ArcCosine(1, 4, active_dims=[1])])
    model, exact = make_model(DATA, kernel, SphericalHarmonicFeatures(kernel)), GPR(DATA, kernel)
    assert_allclose(model.training_loss(), exact.training_loss())
    assert_all_close(model.predict_f(X_NEW), exact.predict_f(X_NEW))


@pytest.mark.parametrize("make_model", [SGPR, GPRFITC, CGLB])
def test_fewer_features_equal_the_papers_inducing_variables(make_model):
    kernel = kernels.ArcCosine(2)
    features = SphericalHarmonicFeatures(kernel, 2)
    ours, dense = (make_model(DATA, kernel, u) for u in (features, DenseFeatures(features)))
    assert_allclose(ours.training_loss(), dense.training_loss())
    assert_all_close(ours.predict_f(X_NEW), dense.predict_f(X_NEW))


def test_sgpmc_equals_the_dense_path(no_factorisation):
    kernel, likelihood = kernels.ArcCosine(2), gpflow.likelihoods.StudentT()
    features = SphericalHarmonicFeatures(kernel, 2)
    ours, dense = (
        SGPMC(DATA, kernel, likelihood, inducing_variable=u)
        for u in (features, DenseFeatures(features))
    )
    for model in (ours, dense):
        model.V.assign(np.linspace(-1, 1, 9)[:, None])
    expected = [dense.log_posterior_density(), *dense.predict_f(X_NEW, full_cov=True)]
    with no_factorisation():
        actual = [ours.log_posterior_density(), *ours.predict_f(X_NEW, full_cov=True)]
    assert_all_close(actual, expected)


@pytest.mark.parametrize(
    "kernel", [kernels.Matern12(2, 12), kernels.NeuralTangent(2, closed_form=True)]
)
def test_the_bound_rises_with_degree_towards_the_evidence(kernel):
    bounds = [
        SGPR(DATA, kernel, SphericalHarmonicFeatures(kernel, n)).elbo() for n in (0, 1, 2, 4, 8)
    ]
    assert np.all(np.diff([*bounds, GPR(DATA, kernel).log_marginal_likelihood()]) > 0)


@pytest.mark.parametrize("whiten", [True, False])
def test_one_natural_gradient_step_reaches_the_collapsed_bound(whiten):
    kernel = kernels.Matern52(2, 5)
    features = SphericalHarmonicFeatures(kernel, 3)
    model = SVGP(kernel, gpflow.likelihoods.Gaussian(), features, whiten=whiten)
    loss = model.training_loss_closure(DATA, compile=False)
    gpflow.optimizers.NaturalGradient(1.0).minimize(loss, [(model.q_mu, model.q_sqrt)])
    assert_allclose(model.elbo(DATA), SGPR(DATA, kernel, features).elbo())


@pytest.mark.slow
@every_kernel
def test_defaults_do_not_collapse_to_noise(make_kernel):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(500, 12))  # So many inputs that the default features stop at degree 3.
    Y = X[:, :1] * X[:, 1:2] + np.sin(X[:, 2:3]) + 0.3 * rng.normal(size=(500, 1))
    Y = (Y - Y.mean()) / Y.std()
    kernel = make_kernel(12)
    model = SGPR((X[:300], Y[:300]), kernel, SphericalHarmonicFeatures(kernel))
    gpflow.optimizers.Scipy().minimize(
        model.training_loss, model.trainable_variables, options={"maxiter": 25}
    )
    assert np.mean((model.predict_f(X[300:])[0] - Y[300:]) ** 2) < 0.4
