import pickle

import gpflow
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import gpflow_vish as vish
from gpflow_vish.models import CollapsedGPR, FullScaleGPR

rng = np.random.default_rng(0)
X, X_NEW = rng.uniform(-1, 1, size=(120, 2)), rng.uniform(-1, 1, size=(9, 2))
Y = np.column_stack([np.sin(7 * X[:, 0]) + X[:, 1], X[:, 0] ** 2]) + 0.1 * rng.normal(size=(120, 2))


def kernels():
    rough = gpflow.kernels.Matern12(0.2, [0.3, 0.9]) + gpflow.kernels.Matern52(0.3, [0.2, 0.6])
    return vish.kernels.Matern32(2, 3), rough


def model_with(num_neighbors, **options):
    options = {"noise_variance": 0.05, "mean_function": gpflow.functions.Constant(0.3)} | options
    return FullScaleGPR((X, Y), *kernels(), num_neighbors, **options)


def assert_same(model, other, atol, X_new=X_NEW):
    for full_cov in (False, True):
        pairs = zip(*(m.predict_f(X_new, full_cov) for m in (model, other)), strict=True)
        for ours, expected in pairs:
            assert_allclose(ours, expected, atol=atol)


def gradients(model, kernel):
    with tf.GradientTape() as tape:
        loss = model.training_loss()
    return np.hstack([loss, *tape.gradient(loss, kernel.trainable_variables)])


@pytest.mark.parametrize("num_neighbors", [119, 120])
def test_with_every_row_as_a_neighbour_it_is_gpr_on_the_sum(num_neighbors):
    model = model_with(num_neighbors)
    kernel = gpflow.kernels.Sum([model.kernel, model.remainder])
    exact = gpflow.models.GPR((X, Y), kernel, model.mean_function, noise_variance=0.05)
    assert_allclose(gradients(model, kernel), gradients(exact, kernel), rtol=1e-5)
    # With 119, each training row has all the earlier ones, and a new row lacks only the farthest.
    assert_same(model, exact, 1e-6 if num_neighbors == 120 else 2e-3)


@pytest.mark.parametrize("noise", [0.05, np.array([0.05, 0.3])])
def test_with_no_neighbours_it_is_the_collapsed_model(noise):
    data = X, Y, np.arange(120) % 3
    model = FullScaleGPR(data, *kernels(), 0, noise_variance=noise)
    collapsed = CollapsedGPR(data, model.kernel, noise_variance=noise)
    assert model.log_marginal_likelihood().numpy() == pytest.approx(collapsed.elbo().numpy())
    assert_same(model, collapsed, 1e-9)


def test_more_neighbours_come_nearer_to_the_exact_model():
    exact = model_with(120).predict_f(X_NEW)[0]
    errors = [np.std(model_with(count).predict_f(X_NEW)[0] - exact) for count in (2, 8, 32)]
    assert errors[2] < errors[1] / 2 < errors[0] / 4


def test_known_noise_for_each_target_equals_separate_models():
    known = np.random.default_rng(1).uniform(0, 0.5, Y.shape)
    joint = model_with(120, known_noise=known, mean_function=None)
    for target in range(2):
        weights = 0.05 / (0.05 + known[:, target])
        alone = FullScaleGPR((X, Y[:, target], weights), *kernels(), 120, noise_variance=0.05)
        for ours, expected in zip(joint.predict_f(X_NEW), alone.predict_f(X_NEW), strict=True):
            assert_allclose(ours[:, target], expected[:, 0], atol=1e-8)


def test_variances_covariances_and_samples_agree():
    model, points = model_with(10), np.vstack([X_NEW, X_NEW[0] + 0.01])
    mean, variance = model.predict_f(points)
    _, covariance = model.predict_f(points, full_cov=True)
    assert_allclose(tf.linalg.diag_part(covariance), tf.transpose(variance), rtol=1e-9)
    assert_allclose(covariance, model_with(120).predict_f(points, True)[1], atol=0.01)
    tf.random.set_seed(0)
    samples = model.predict_f_samples(points, 20_000).numpy()
    assert_allclose(samples.mean(axis=0), mean, atol=0.01)
    assert_allclose(np.cov(samples[..., 0].T), covariance[0], atol=0.005)


def test_on_the_globe_it_is_gpr_on_unit_vectors_and_has_no_seam():
    latlon, remainder = X * [90, 180], gpflow.kernels.Matern32(lengthscales=0.4)
    kernel = vish.kernels.Matern32(2, 4, inputs="latlon")
    same = vish.kernels.Matern32(3, 4, inputs="sphere") + remainder
    exact = gpflow.models.GPR((vish.sphere.from_latlon(latlon), Y), same, noise_variance=0.05)
    places = np.array([[10.0, -180], [10, 180], [-40, 20]])
    model = FullScaleGPR((latlon, Y), kernel, remainder, 120, noise_variance=0.05)
    expected = exact.predict_f(vish.sphere.from_latlon(places))
    assert_allclose(model.predict_f(places), expected, atol=1e-7)
    mean, _ = FullScaleGPR((latlon, Y), kernel, remainder, 8).predict_f(places)
    assert_allclose(mean[0], mean[1], atol=1e-9)


def test_it_runs_in_a_graph_and_is_differentiable_in_the_inputs():
    model, points = model_with(10), tf.Variable(X_NEW)
    assert_allclose(tf.function(model.training_loss)(), model.training_loss())
    predict = tf.function(model.predict_f, input_signature=[tf.TensorSpec([None, 2], tf.float64)])
    with tf.GradientTape() as tape:
        mean = predict(points)[0][:, 0]
    slopes = (model.predict_f(X_NEW + [1e-6, 0])[0][:, 0] - mean) / 1e-6
    assert_allclose(tape.gradient(mean, points)[:, 0], slopes, atol=1e-3)


@pytest.mark.slow
def test_training_finds_the_short_lengthscale_and_beats_harmonics_alone():
    rng = np.random.default_rng(1)
    rows = rng.uniform(-1, 1, size=(1700, 2))
    f = np.sin(25 * rows[:, :1]) + rows[:, 1:]
    data = rows[:1500], f[:1500] + 0.1 * rng.normal(size=(1500, 1))
    remainder = gpflow.kernels.Matern52(lengthscales=[0.3, 0.3])
    model = FullScaleGPR(data, vish.kernels.Matern32(2, 3), remainder, 12)
    vish.training.fit(model, sample_size=6000)
    assert np.std(model.predict_f(rows[1500:])[0] - f[1500:]) < 0.06
    assert model.neighbor_rates[0] > 10 * model.neighbor_rates[1]
    assert model.likelihood.variance.numpy() == pytest.approx(0.01, rel=0.3)


def test_files_pickles_and_fixed_sums_predict_the_same(tmp_path):
    model = model_with(10)
    model.remainder.kernels[0].lengthscales.assign([2.0, 0.1])  # The neighbours stay as they were.
    vish.save(model, tmp_path / "model.vish")
    loaded = vish.load(tmp_path / "model.vish")
    assert_same(model, loaded, 1e-12)
    assert_same(model, pickle.loads(pickle.dumps(model)), 1e-12)
    loaded.set_sums(loaded.sums())
    assert_same(model, loaded, 1e-12)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"remainder": gpflow.kernels.Linear()}, "stationary GPflow kernel"),
        ({"remainder": gpflow.kernels.Matern32(lengthscales=[1, 1, 1])}, "3 lengthscales for 2"),
        ({"num_neighbors": -1}, "num_neighbors must be at least 0"),
        ({"known_noise": np.ones(120)}, "known_noise must be"),
        ({"data": (X, Y, np.zeros(120))}, "no rows"),
        ({"data": (X, np.nan * Y)}, "Y contains NaN at row 0"),
    ],
)
def test_bad_arguments_are_named(changes, message):
    arguments = dict(zip(("data", "kernel", "remainder"), ((X, Y), *kernels()), strict=True))
    with pytest.raises((TypeError, ValueError), match=message):
        FullScaleGPR(**arguments | changes)
