"""`choose_kernel`, and `fit` for a stock SVGP, on synthetic rows in raw units."""

import pickle
from functools import partial

import dask.array as da
import gpflow
import numpy as np
import pytest
import tensorflow as tf
from gpflow import likelihoods
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import gpflow_vish as vish
from gpflow_vish.training import choose_kernel, fit
from tests.estimators.tables import rmse, smooth, table

UNIT = table(1200, width=3)[0]
X, F = UNIT * [1e-3, 1, 1e4] + [5, -100, 0], smooth(UNIT)[:, None]
TRAIN, TEST = slice(900), slice(900, None)
rng = np.random.default_rng(0)
Y = 1000 + 50 * F + 5 * rng.normal(size=F.shape)


def svgp(kernel, likelihood, **options):
    options = {"num_latent_gps": likelihood.latent_dim or 1, "num_data": 900} | options
    return gpflow.models.SVGP(kernel, likelihood, vish.SphericalHarmonicFeatures(kernel), **options)


@pytest.fixture(scope="module")
def trained():
    model = svgp(choose_kernel((X[TRAIN], Y[TRAIN]), 60), likelihoods.Gaussian())
    return fit(model, (X[TRAIN], Y[TRAIN]))


def test_raw_inputs_and_targets_need_no_scaling(trained):
    assert trained.inducing_variable.num_inducing <= 60
    assert rmse(trained.predict_f(X[TEST])[0], 1000 + 50 * F[TEST]) < 3
    assert trained.likelihood.variance.numpy() == pytest.approx(25, rel=0.25)


def test_the_kernel_is_an_ordinary_one(trained):
    data, noise = (X[TRAIN], Y[TRAIN]), trained.likelihood.variance.numpy()
    exact = gpflow.models.GPR(data, trained.kernel, noise_variance=noise)
    sparse = gpflow.models.SGPR(
        data, trained.kernel, trained.inducing_variable, noise_variance=noise
    )
    assert_allclose([trained.elbo(data), sparse.elbo()], exact.log_marginal_likelihood(), rtol=1e-6)
    with pytest.raises(ValueError, match="2 columns, but the kernel takes 3"):
        trained.kernel(X[:, :2])


def test_gradients_reach_the_raw_inputs_under_xla(trained):
    @tf.function(jit_compile=True)
    def slopes(rows):
        return tf.gradients(trained.predict_f(rows)[0], rows)[0]

    step = np.array([1e-8, 0, 0])
    ahead, behind = (trained.predict_f(X[:5] + side * step)[0][:, 0] for side in (1, -1))
    assert_allclose(slopes(tf.constant(X[:5]))[:, 0], (ahead - behind) / 2e-8, rtol=1e-3)


def test_the_model_is_saved_and_copied(trained, tmp_path):
    vish.save(trained, tmp_path / "file")
    for copy in (
        vish.load(tmp_path / "file"),
        pickle.loads(pickle.dumps(gpflow.utilities.deepcopy(trained))),
    ):
        assert_allclose(copy.predict_y(X[:5]), trained.predict_y(X[:5]))
    assert "log_spectrum" in gpflow.utilities.tabulate_module_summary(trained)


CASES = {
    "Bernoulli": (likelihoods.Bernoulli(), rng.random(F.shape) < expit(4 * F)),
    "Poisson": (likelihoods.Poisson(), rng.poisson(200 * np.exp(F / 2))),
    "StudentT": (likelihoods.StudentT(), 1000 + 50 * F + 5 * rng.standard_t(2, F.shape)),
    "Exponential": (likelihoods.Exponential(), rng.exponential(1e3 * np.exp(F))),
    "Gamma": (likelihoods.Gamma(), rng.gamma(9, 1e-2 * np.exp(F))),
    "Beta": (likelihoods.Beta(), rng.beta(30 * expit(F), 30 * expit(-F))),
    "MultiClass": (likelihoods.MultiClass(3), np.digitize(F, [-0.5, 0.5])),
    "Softmax": (likelihoods.Softmax(3), np.digitize(F, [-0.5, 0.5])),
}


@pytest.mark.parametrize("name", CASES)
def test_every_likelihood_learns_the_latent_function(name):
    likelihood, targets = CASES[name]
    data = X[TRAIN], targets[TRAIN].astype(float)
    model = fit(svgp(choose_kernel(data, 30, likelihood), likelihood), data, max_steps=8)
    mean = model.predict_f(X[TEST])[0].numpy()
    latent = mean[:, -1] - (mean[:, 0] if likelihood.latent_dim else 0)
    assert np.corrcoef(latent, F[TEST, 0])[0, 1] > 0.9
    if name == "Gamma":
        assert likelihood.shape.numpy() > 3


@pytest.mark.slow
def test_it_ends_where_lbfgs_on_the_whole_bound_gains_little():
    data = UNIT[:300], Y[:300] / 50 - 20
    mean = gpflow.functions.Constant()
    model = svgp(
        vish.kernels.Matern32(3, 3), likelihoods.StudentT(), mean_function=mean, num_data=300
    )
    ours = fit(model, data).elbo(data)
    gpflow.optimizers.Scipy().minimize(
        model.training_loss_closure(data), model.trainable_variables, options={"maxiter": 100}
    )
    assert model.elbo(data) - ours < 0.02 * 300


def test_a_noise_function_as_a_second_latent_gp():
    stddev = np.exp(UNIT[:, :1] - 1)
    targets = UNIT[:, 1:2] + stddev * rng.normal(size=F.shape)
    kernel = gpflow.kernels.SeparateIndependent([vish.kernels.Matern32(3, 2) for _ in range(2)])
    model = fit(
        svgp(kernel, likelihoods.HeteroskedasticTFPConditional()), (UNIT, targets), max_steps=4
    )
    assert rmse(model.predict_f(UNIT)[0], np.hstack([UNIT[:, 1:2], np.log(stddev)])) < 0.15


def test_mixed_outputs_with_a_diagonal_q():
    targets = F * [1, -2] + 0.1 * rng.normal(size=(len(F), 2))
    kernel = gpflow.kernels.LinearCoregionalization(
        [choose_kernel((X, targets), 40)], [[1.0], [-1.0]]
    )
    model = fit(svgp(kernel, likelihoods.Gaussian(), q_diag=True), (X, targets), max_steps=8)
    assert rmse(model.predict_f(X)[0], F * [1, -2]) < 0.15


def test_streams_and_dask_reach_the_same_bound():
    labels, bounds = 1.0 * CASES["Bernoulli"][1], []
    batches = list(zip(np.split(UNIT, 4), np.split(labels, 4), strict=True))
    for data in (UNIT, labels), batches, (da.from_array(UNIT, 500), labels):
        kernel = vish.kernels.Matern32(3, 2)
        gpflow.set_trainable(kernel.projection, False)
        model = svgp(kernel, vish.likelihoods.Logistic(), num_data=1200)
        bounds.append(fit(model, data, sample_size=500, max_steps=8).elbo((UNIT, labels)))
    assert np.ptp(bounds) < 3


def test_refused_data_leaves_the_model_as_it_was():
    model = svgp(vish.kernels.Matern32(3, 2), likelihoods.Poisson())
    before = gpflow.utilities.read_values(model)
    with pytest.raises(ValueError, match="Does Y suit the likelihood"):
        fit(model, (UNIT, 0 * F - 1))
    with pytest.raises(TypeError, match="needs its data"):
        fit(model)
    for name, value in gpflow.utilities.read_values(model).items():
        assert_array_equal(value, before[name])


def test_counts_that_vary_more_than_a_poissons_are_covered():
    counts = 1.0 * rng.poisson(200 * np.exp(F / 2 + 0.3 * rng.normal(size=F.shape)))
    data = X[TRAIN], counts[TRAIN]
    model = fit(svgp(choose_kernel(data, 30, likelihoods.Poisson()), likelihoods.Poisson()), data)
    mean, variance = model.predict_y(X[TEST])
    assert 0.91 < np.mean(abs(counts[TEST] - mean) < 1.96 * variance**0.5) < 0.99
    assert np.mean(mean) == pytest.approx(counts[TEST].mean(), rel=0.05)
    joint = model.predict_f(X[:4], full_cov=True)[1][0]
    assert_allclose(np.diag(joint), model.predict_f(X[:4])[1][:, 0])


def test_natural_gradients_do_not_stall_at_the_prior_of_large_counts():
    rates, likelihood = 5000 * np.exp(F / 2), likelihoods.Poisson()
    data = X, np.random.default_rng(0).poisson(rates).astype(float)
    model = svgp(choose_kernel(data, 30, likelihood), likelihood, num_data=len(X))
    natural, loss = vish.optimizers.NaturalGradient(0.3), partial(model.training_loss, data)
    for _ in range(50):
        natural.minimize(loss, [(model.q_mu, model.q_sqrt)])
    assert rmse(model.predict_f(X)[0], np.log(rates)) < 0.1
