"""Centred and periodic inputs, and sums with GPflow's finite kernels."""

import inspect

import gpflow
import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpflow_vish as vish
from gpflow_vish import kernels

X = np.random.default_rng(0).normal(size=(30, 3))
X[0] = 0
Y = np.sin(X[:, :1]) + X[:, 1:2]


def assert_features_span(kernel, X):
    """On tensors and on arrays, the features give the exact GP."""
    exact = gpflow.models.GPR((X, Y), kernel, noise_variance=0.1)
    collapsed = vish.models.CollapsedGPR((X, Y), kernel, noise_variance=0.1)
    assert_allclose(collapsed.elbo(), exact.log_marginal_likelihood())
    for moments in collapsed.predict(X + 0.1), collapsed.predict_f(X + 0.1):
        assert_allclose(moments, exact.predict_f(X + 0.1), atol=1e-9)
    return collapsed


def test_a_centre_is_a_shift_of_the_inputs(tmp_path):
    centre = np.array([1e3, 0, -7])
    centred = kernels.Matern32(3, 3, centre=centre)
    assert_allclose(centred(X + centre), kernels.Matern32(3, 3)(X), atol=1e-9)
    model = assert_features_span(
        centred + kernels.Matern32(1, 2, centre=999, active_dims=[0]), X + centre
    )
    vish.save(model, tmp_path / "file")
    assert_allclose(vish.load(tmp_path / "file").predict(X), model.predict(X))


def test_a_periodic_input_is_a_point_on_a_circle(tmp_path):
    kernel, angles = kernels.Matern32(1, 5, inputs="periodic", period=24), X[:, :1] * np.pi / 12
    on_circle = kernels.Matern32(2, 5, inputs="sphere")(np.hstack([np.cos(angles), np.sin(angles)]))
    assert_allclose(kernel(X[:, :1] - 48, X[:, :1]), on_circle, atol=1e-12)
    model = assert_features_span(kernels.Matern32(3, 2, inputs="periodic", period=2, centre=1), X)
    vish.save(model, tmp_path / "file")
    assert_allclose(vish.load(tmp_path / "file").predict(X + [6, 0, 0]), model.predict(X))
    with pytest.raises(ValueError, match="needs a period"):
        kernels.Matern32(1, inputs="periodic")


@pytest.mark.parametrize(
    "stock",
    [
        lambda: gpflow.kernels.Constant(3.0),
        lambda: gpflow.kernels.Linear(0.5),
        lambda: gpflow.kernels.Linear([0.1, 2.0, 1.0]) + gpflow.kernels.Constant(),
        lambda: gpflow.kernels.Linear(active_dims=[2]),
    ],
)
def test_sums_with_linear_and_constant_kernels(stock):
    kernel = stock() + kernels.Matern32(3, 2)
    model, before = assert_features_span(kernel, X), kernel.kernels[0].variance.numpy()
    draws = vish.sample_prior(kernel, 4000, seed=0)(X[:4])[..., 0]
    assert_allclose(np.cov(draws, rowvar=False), kernel(X[:4]), atol=0.1 * np.max(kernel(X[:4])))
    vish.training.fit(model, max_steps=3)
    assert np.all(kernel.kernels[0].variance.numpy() != before)


def test_a_linear_kernel_beside_one_that_leaves_variance_out():
    kernel = kernels.ArcCosine(3) + gpflow.kernels.Linear(2.0) + gpflow.kernels.Constant()
    features = vish.SphericalHarmonicFeatures(kernel, 2)
    prior = gpflow.models.SVGP(kernel, gpflow.likelihoods.Gaussian(), features)
    assert_allclose(prior.predict_f(X)[1][:, 0], kernel(X, full_cov=False))
    assert np.isfinite(vish.sample_posterior(prior, 2)(X)).all()


@pytest.mark.parametrize("kernel", [kernels.Matern52, kernels.NeuralTangent, kernels.ShapeFunction])
def test_signatures_show_every_argument(kernel):
    parameters = inspect.signature(kernel).parameters
    assert set(inspect.signature(kernels.ZonalKernel).parameters) < set(parameters)
    assert "kwargs" not in parameters
