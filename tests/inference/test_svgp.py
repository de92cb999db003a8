"""A stock SVGP with harmonic features, against GPflow's dense computation."""

import gpflow
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from gpflow import likelihoods
from numpy.testing import assert_allclose

from gpflow_vish import SphericalHarmonicFeatures, kernels
from gpflow_vish.inference import batches
from tests.inference.dense import (
    DenseFeatures,
    assert_all_close,
    dense_twin,
    loss_and_gradients,
    randomise_q,
)

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(7, 2)), rng.normal(size=(7, 2))
LABELS = np.arange(7.0)[:, None] % 3


def svgp(kernel=None, likelihood=None, max_degree=2, **kwargs):
    kernel = kernel or kernels.Matern32(2, 4, weights=[0.5, 2])
    features = SphericalHarmonicFeatures(kernel, max_degree)
    model = gpflow.models.SVGP(kernel, likelihood or likelihoods.Gaussian(), features, **kwargs)
    return randomise_q(model)


def dense(model):
    return dense_twin(model, DenseFeatures(model.inducing_variable))


@pytest.mark.parametrize("whiten", [True, False])
@pytest.mark.parametrize("q_diag", [True, False])
@pytest.mark.parametrize("max_degree", [2, 4], ids=["fewer degrees", "all degrees"])
def test_bound_gradients_and_predictions(whiten, q_diag, max_degree, no_factorisation):
    mean = gpflow.functions.Linear(np.eye(2), np.ones(2))
    model = svgp(
        max_degree=max_degree,
        whiten=whiten,
        q_diag=q_diag,
        num_latent_gps=2,
        mean_function=mean,
        num_data=50,
    )
    model.kernel.variance.prior = tfp.distributions.Gamma(np.float64(2), 3)
    twin = dense(model)
    expected = loss_and_gradients(twin, (X, Y))
    with no_factorisation():
        assert_all_close(loss_and_gradients(model, (X, Y)), expected)
    for flags in np.ndindex(2, 2):
        expected = twin.predict_f(X, *map(bool, flags))
        with no_factorisation():
            assert_all_close(model.predict_f(X, *map(bool, flags)), expected)
            assert_all_close(model.posterior().predict_f(X, *map(bool, flags)), expected)


def test_many_features_with_a_closed_form_kernel():
    model, data = svgp(kernels.NeuralTangent(2, closed_form=True), max_degree=19), (X, Y[:, :1])
    assert_all_close(loss_and_gradients(model, data), loss_and_gradients(dense(model), data))


@pytest.mark.parametrize(
    ("likelihood", "num_latent_gps", "targets"),
    [
        (likelihoods.Bernoulli(), 1, LABELS % 2),
        (likelihoods.MultiClass(3), 3, LABELS),
        (likelihoods.Softmax(3), 3, LABELS.astype(int)),
        (likelihoods.Poisson(), 1, LABELS),
        (likelihoods.StudentT(), 1, Y[:, :1]),
        (likelihoods.Exponential(), 1, LABELS + 1),
        (likelihoods.Gamma(), 1, LABELS + 1),
        (likelihoods.Beta(), 1, (LABELS + 1) / 4),
        (likelihoods.HeteroskedasticTFPConditional(), 2, Y[:, :1]),
        (likelihoods.Gaussian(scale=gpflow.functions.Linear([[0.1], [0]], 1.0)), 1, Y[:, :1]),
        (
            likelihoods.SwitchedLikelihood([likelihoods.Gaussian(), likelihoods.StudentT()]),
            1,
            np.c_[Y[:, 0], LABELS % 2],
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_likelihoods(likelihood, num_latent_gps, targets, no_factorisation):
    model = svgp(likelihood=likelihood, num_latent_gps=num_latent_gps)
    tf.random.set_seed(0)
    expected = loss_and_gradients(dense(model), (X, targets))
    tf.random.set_seed(0)
    with no_factorisation():
        assert_all_close(loss_and_gradients(model, (X, targets)), expected)


@pytest.mark.parametrize("full_cov", [True, False])
@pytest.mark.parametrize("q_diag", [True, False])
def test_batched_inputs_equal_each_batch_alone(full_cov, q_diag):
    model, batched = svgp(q_diag=q_diag, num_latent_gps=2), X[:6].reshape(2, 3, 2)
    together = model.predict_f(batched, full_cov)
    assert_all_close([moment[1] for moment in together], model.predict_f(batched[1], full_cov))
    assert model.predict_f_samples(batched, 4, full_cov).shape == (2, 4, 3, 2)


@pytest.mark.parametrize("jit_compile", [True, False])
def test_a_step_compiles_for_an_unknown_number_of_rows(jit_compile):
    model = svgp(num_latent_gps=2)
    signature = [tf.TensorSpec([None, 2], tf.float64)] * 2
    step = tf.function(
        lambda *data: loss_and_gradients(model, data), signature, jit_compile=jit_compile
    )
    assert_all_close(step(X, Y), loss_and_gradients(dense(model), (X, Y)))


@pytest.mark.parametrize("max_degree", [3, 4])
@pytest.mark.parametrize("q_diag", [True, False])
def test_float32_with_tiny_q_sqrt_has_no_negative_variance(max_degree, q_diag):
    def build():
        kernel = kernels.SquaredExponential(2, 4, lengthscales=2.0)
        model = svgp(kernel, max_degree=max_degree, q_diag=q_diag)
        model.q_sqrt.assign(model.q_sqrt * 1e-8)
        return model

    inputs = np.random.default_rng(1).normal(size=(200, 2))
    expected = build().predict_f(inputs)
    with gpflow.config.as_context(gpflow.config.Config(float=np.float32)):
        model, inputs = build(), inputs.astype(np.float32)
        assert model.elbo((inputs, inputs[:, :1])).dtype == tf.float32
        for predict in (model.predict_f, model.posterior().predict_f):
            assert_all_close(predict(inputs), expected, 1e-4)
            assert np.min(predict(inputs)[1]) >= 0
            assert np.min(np.diag(predict(inputs, full_cov=True)[1][0])) >= 0


def test_a_traced_prediction_follows_an_updated_cache():
    model = svgp()
    posterior = model.posterior(gpflow.posteriors.PrecomputeCacheType.VARIABLE)
    predict = tf.function(posterior.predict_f)
    predict(X)
    randomise_q(model, seed=1).kernel.projection.weights.assign([3.0, 0.2])
    posterior.update_cache()
    assert_all_close(predict(X), dense(model).predict_f(X))


def test_a_million_points_never_meet_all_features_at_once(monkeypatch):
    model, sizes = svgp(max_degree=4, q_diag=True), []
    inputs, gather = np.random.default_rng(1).normal(size=(10**6, 2)), tf.gather

    def watched_gather(*args, **kwargs):
        result = gather(*args, **kwargs)
        sizes.append(result.shape.num_elements())
        return result

    monkeypatch.setattr(tf, "gather", watched_gather)
    mean, variance = model.predict_f(inputs)
    assert 10**6 < max(sizes) < 5 * 10**6
    assert_all_close([mean[::99_999], variance[::99_999]], model.predict_f(inputs[::99_999]))


@pytest.mark.parametrize(("num_rows", "jit_compile"), [(7, True), (None, False), (None, True)])
def test_traced_batches_equal_one_pass(num_rows, jit_compile, monkeypatch):
    model = svgp()
    expected = model.predict_f(X)
    monkeypatch.setattr(batches, "_MAX_ENTRIES", 1)
    monkeypatch.setattr(batches, "_MIN_ROWS", 3)
    signature = [tf.TensorSpec([num_rows, 2], tf.float64)]
    predict = tf.function(model.posterior().predict_f, signature, jit_compile=jit_compile)
    assert_all_close(predict(X), expected)
    with pytest.raises(ValueError, match="row 7"):
        model.predict_f(np.r_[X, [[np.nan, 0]]])


def test_no_rows_give_no_predictions():
    posterior = svgp().posterior()
    traced = tf.function(posterior.predict_f, [tf.TensorSpec([None, 2], tf.float64)])
    for predict in (posterior.predict_f, traced):
        assert [moment.shape for moment in predict(X[:0])] == [(0, 1), (0, 1)]


def test_far_from_the_origin_the_mean_is_linear_and_the_interval_widens():
    mean, variance = svgp().predict_f(np.outer([1, 1e4, 2e4, 3e4, 1e9], [0.6, -0.8]))
    assert_allclose(mean[3] - mean[2], mean[2] - mean[1], rtol=1e-6)
    assert abs(mean[2] - mean[1]) > 100
    assert np.all(np.diff(variance[:, 0]) > 0)
    assert np.isfinite(variance).all()


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (gpflow.kernels.Matern32(), "zonal kernels in gpflow_vish.kernels"),
        (kernels.Matern32(3), "Build the features from the model's kernel"),
        (kernels.Matern32(2, 1), "max_degree=1"),
        (kernels.Matern32(2) + gpflow.kernels.White(), "likelihood"),
    ],
)
def test_a_mismatched_kernel_is_named(kernel, message):
    model = svgp()
    model.kernel = kernel
    with pytest.raises((TypeError, ValueError), match=message):
        model.elbo((X, Y[:, :1]))
