"""Function samples, against the moments that kernels and models report."""

import gpflow
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

from gpflow_vish import SphericalHarmonicFeatures, kernels, sample_posterior, sample_prior
from gpflow_vish.harmonics import harmonic_indices
from gpflow_vish.inference import batches
from tests.inference.dense import randomise_q

X = np.r_[np.random.default_rng(0).normal(size=(4, 8)), np.zeros((1, 8))]
X[1] = X[0] + 0.1
X2 = X[:, :2]


def svgp(kernel, features=None, **kwargs):
    features = SphericalHarmonicFeatures(kernel, 2) if features is None else features
    return randomise_q(
        gpflow.models.SVGP(kernel, gpflow.likelihoods.Gaussian(), features, **kwargs)
    )


def pooled(draw, source, X, **kwargs):
    """Samples from several draws, since those of one draw share their random waves."""
    return np.concatenate([draw(source, 1500, seed=seed, **kwargs)(X) for seed in range(8)])


def assert_moments(samples, mean, covariance, tolerance=0.05):
    """Compare on the scale of correlations, so that a small variance has to be right too."""
    samples = np.reshape(samples, (len(samples), -1))
    covariance = np.reshape(covariance, (samples.shape[1], -1))
    scale = np.sqrt(np.diag(covariance))
    assert_allclose((samples.mean(0) - np.ravel(mean)) / scale, 0, atol=tolerance)
    assert_allclose((np.cov(samples.T) - covariance) / np.outer(scale, scale), 0, atol=tolerance)


def assert_matches_predictions(model, X, **kwargs):
    samples = pooled(sample_posterior, model, X)
    assert_moments(samples, *model.predict_f(X, full_cov=True, full_output_cov=True), **kwargs)


@pytest.mark.parametrize(
    ("kernel", "max_degree"),
    [
        (kernels.Matern32(2, 5), None),
        (kernels.Matern12(2, 30, lengthscales=0.2), 1),
        (kernels.ArcCosine(2, order=0), 1),
        (kernels.additive(2, kernels.NeuralTangent, closed_form=True), 0),
    ],
)
def test_prior_samples_have_the_kernel_as_covariance(kernel, max_degree):
    samples = pooled(sample_prior, kernel, X2, max_degree=max_degree)
    assert_moments(samples, 0, kernel(X2), tolerance=0.08)


@pytest.mark.parametrize("q_diag", [True, False])
def test_posterior_samples_match_predictions(q_diag):
    mean = gpflow.functions.Linear(np.eye(2), np.ones(2))
    model = svgp(kernels.Matern32(2, 6), q_diag=q_diag, num_latent_gps=2, mean_function=mean)
    assert_matches_predictions(model, X2)


def test_coregionalized_samples_match_predictions():
    latents = [kernels.Matern32(2, 2), kernels.ArcCosine(2)]
    kernel = gpflow.kernels.LinearCoregionalization(latents, [[1.0, 0], [0.5, 2], [-1, 1]])
    assert_matches_predictions(svgp(kernel, num_latent_gps=2), X2)
    assert_moments(pooled(sample_prior, kernel, X2), 0, kernel(X2, full_cov=True))


@pytest.mark.parametrize(
    ("kernel", "indices"),
    [
        (kernels.ArcCosine(1), harmonic_indices(2, range(3))),
        (kernels.Matern12(2, 4), harmonic_indices(3, range(5))[::2]),
        (kernels.Matern12(3, 3, lengthscales=0.1), harmonic_indices(4, range(4))[:-8]),
        (kernels.NeuralTangent(8, closed_form=True), harmonic_indices(9, range(3))),
    ],
    ids=["circle", "every other harmonic", "part of a degree", "plane waves"],
)
def test_samples_carry_what_the_features_leave_out(kernel, indices):
    model = svgp(kernel, SphericalHarmonicFeatures(kernel, indices=[indices]), q_diag=True)
    model.q_sqrt.assign(model.q_sqrt * 1e-6)  # All the variance that remains is left out.
    assert_matches_predictions(model, X[:, : kernel.input_dim], tolerance=0.1)


def test_a_sample_is_one_fixed_differentiable_function(monkeypatch):
    model = svgp(kernels.ArcCosine(2), mean_function=gpflow.functions.Constant(1.0))
    sample, points = sample_posterior(model, 3, seed=0), tf.constant(X2)
    values = sample(X2)
    assert_array_equal(sample_posterior(model, 3, seed=0)(X2), values)
    model.kernel.projection.bias.assign(5.0)
    randomise_q(model, seed=1).mean_function.c.assign(2.0)
    assert_allclose(sample(X2[:4].reshape(2, 2, 2))[1], values[:, 2:4])
    assert_allclose(tf.function(sample, jit_compile=True)(points), values)

    monkeypatch.setattr(batches, "_MAX_ENTRIES", 1)
    monkeypatch.setattr(batches, "_MIN_ROWS", 2)
    with tf.GradientTape() as tape:
        tape.watch(points)
        first = sample(points)[0]
    assert_allclose(first, values[0])
    slope = (sample(X2 + [1e-6, 0]) - sample(X2 - [1e-6, 0]))[0, :, 0] / 2e-6
    assert_allclose(tape.gradient(first, points)[:, 0], slope, rtol=1e-5)


def test_samples_keep_float32():
    with gpflow.config.as_context(gpflow.config.Config(float=np.float32)):
        sample = sample_posterior(svgp(kernels.ArcCosine(2)), seed=0)
        assert sample(X2.astype(np.float32)).dtype == tf.float32


def test_misuse_is_named():
    with pytest.raises(TypeError, match="SphericalHarmonicFeatures"):
        sample_posterior(svgp(kernels.Matern32(2, 2), X2))
    with pytest.raises(ValueError, match="num_samples"):
        sample_prior(kernels.Matern32(2, 2), 0)
    model = svgp(kernels.Matern32(2, 2))
    with pytest.raises(RuntimeError, match="outside tf.function"):
        tf.function(lambda: sample_posterior(model)(X2), autograph=False)()
