"""The collapsed model against GPflow's own models."""

import gpflow
import numpy as np
import pytest
import tensorflow as tf

import gpflow_vish as vish
from gpflow_vish.models import CollapsedGPR
from tests.models.cases import assert_close, collapsed, harmonic_noise, kernel, table

X_NEW, Y_NEW = table(5, seed=1)


def stock(model, data):
    return gpflow.models.SGPR(
        data,
        model.kernel,
        model.inducing_variable,
        mean_function=model.mean_function,
        likelihood=model.likelihood,
    )


def everything(model):
    variables = model.trainable_variables
    with tf.GradientTape() as tape:
        bound = model.elbo()
    gradients = tape.gradient(bound, variables)
    by_variable = sorted(zip(map(id, variables), gradients, strict=True))
    return [bound, *model.predict_y(X_NEW), *(tf.convert_to_tensor(g) for _, g in by_variable)]


def fewer_degrees(data):
    features = vish.SphericalHarmonicFeatures(kernel(), 2)
    mean = gpflow.functions.Linear([[0.1, 0.2], [0.3, -0.4]], [0.5, -0.6])
    return collapsed(data, inducing_variable=features, mean_function=mean)


def closed_form(data):
    prior = vish.kernels.ArcCosine(2)
    return CollapsedGPR(data, prior, vish.SphericalHarmonicFeatures(prior, 4))


MODELS = {
    "spanned": collapsed,
    "fewer degrees and a mean": fewer_degrees,
    "closed form": closed_form,
    "sum": lambda data: CollapsedGPR(data, vish.kernels.additive(2, max_degree=3)),
    "harmonic noise": lambda data: collapsed(data, noise_variance=harmonic_noise()),
}


@pytest.mark.parametrize("name", MODELS)
def test_bound_predictions_and_gradients_equal_sgpr(name):
    data = table(num_targets=2)
    model = MODELS[name](data)
    reference = stock(model, data)
    assert_close(everything(model), everything(reference))
    assert_close(model.predict(X_NEW), reference.predict_f(X_NEW))
    assert_close(model.predict(X_NEW, with_noise=True), reference.predict_y(X_NEW))
    assert_close(model.predict_f(X_NEW, full_cov=True), reference.predict_f(X_NEW, full_cov=True))


@pytest.mark.parametrize("name", ["fewer degrees and a mean", "harmonic noise"])
def test_a_traced_function_follows_the_parameters(name, caplog):
    data = table(num_targets=2)
    model = MODELS[name](data)
    traced = tf.function(everything).get_concrete_function(model)
    for weights in ([0.7, 1.2], [1.5, 0.3]):
        model.kernel.projection.weights.assign(weights)
        assert_close(traced(), everything(stock(model, data)))
    assert not caplog.records  # AutoGraph has nothing to complain of.


def test_features_that_span_the_kernel_equal_exact_regression():
    model, exact = collapsed(table()), gpflow.models.GPR(table(), kernel(), noise_variance=0.2)
    assert_close(
        [model.elbo(), *model.predict_f(X_NEW), model.predict_log_density((X_NEW, Y_NEW))],
        [
            exact.log_marginal_likelihood(),
            *exact.predict_f(X_NEW),
            exact.predict_log_density((X_NEW, Y_NEW)),
        ],
    )


def test_weights_divide_the_noise_variance_and_zero_drops_a_row():
    class KnownNoise(gpflow.functions.Function):
        def __call__(self, X):
            return 0.2 / (1 + X[:, :1] ** 2)

    X, Y = table()
    weights = (1 + X[:, 0] ** 2) * (np.arange(len(X)) >= 10)
    model = collapsed((X, Y, weights))
    likelihood = gpflow.likelihoods.Gaussian(KnownNoise())
    exact = gpflow.models.GPR((X[10:], Y[10:]), kernel(), likelihood=likelihood)
    assert_close(
        [model.elbo(), *model.predict_f(X_NEW)],
        [exact.log_marginal_likelihood(), *exact.predict_f(X_NEW)],
    )


def test_a_noise_variance_for_each_target_equals_separate_models():
    X, Y = table(num_targets=2)
    features, variances = vish.SphericalHarmonicFeatures(kernel(), 2), [0.05, 0.4]
    joint = collapsed((X, Y), inducing_variable=features, noise_variance=variances)
    separate = [
        gpflow.models.SGPR((X, Y[:, [p]]), kernel(), features, noise_variance=variance)
        for p, variance in enumerate(variances)
    ]
    expected = np.concatenate([model.predict_y(X_NEW) for model in separate], axis=-1)
    assert_close([joint.elbo()], [sum(model.elbo() for model in separate)])
    assert_close(joint.predict_y(X_NEW), expected)
    assert_close(joint.predict(X_NEW, with_noise=True), expected)


def test_the_bound_rises_with_the_degree_towards_the_evidence():
    prior = vish.kernels.Matern32(2, 6)
    features = [vish.SphericalHarmonicFeatures(prior, degree) for degree in range(7)]
    bounds = [CollapsedGPR(table(), prior, some).elbo() for some in features]
    assert np.all(np.diff(bounds) > 0)
    assert_close([bounds[-1]], [gpflow.models.GPR(table(), prior).log_marginal_likelihood()])


def test_a_traced_cached_posterior_follows_update_cache():
    model = collapsed(table())
    posterior = model.posterior("variable")
    predict = tf.function(posterior.predict_f)
    before = predict(X_NEW)
    model.kernel.projection.weights.assign([2.0, 0.2])
    model.noise_level.assign(0.5)
    posterior.update_cache()
    assert_close(predict(X_NEW), stock(model, table()).predict_f(X_NEW))
    assert not np.allclose(before[0], predict(X_NEW)[0])


def test_stock_optimisers_take_the_same_steps_as_for_sgpr():
    def train(model):
        options = {"maxiter": 3}
        gpflow.optimizers.Scipy().minimize(model.training_loss, parameters(model), options=options)
        adam = gpflow.keras.tf_keras.optimizers.Adam(0.05)
        for _ in range(2):
            adam.minimize(model.training_loss, parameters(model))
        return [variable.numpy() for variable in parameters(model)]

    def parameters(model):
        return model.kernel.trainable_variables + model.likelihood.trainable_variables

    assert_close(train(collapsed(table())), train(stock(collapsed(table()), table())), 1e-6)


def test_a_point_far_outside_the_data_has_a_wider_interval():
    mean, variance = collapsed(table()).predict(np.array([[0.0, 0.0], [1e6, -1e6]]))
    assert np.isfinite(mean).all()
    assert variance[1] > 1e6 * variance[0] > 0


def test_a_replaced_mean_function_is_noticed():
    model = collapsed(table(num_targets=2))
    for mean in (gpflow.functions.Identity(2), gpflow.functions.Constant([1.0, 2.0])):
        model.elbo()
        model.mean_function = mean
        assert_close([model.elbo()], [stock(model, table(num_targets=2)).elbo()])
