"""An estimator as a differentiable GPflow model, and its function samples."""

from concurrent.futures import ThreadPoolExecutor

import gpflow
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import gpflow_vish as vish
from gpflow_vish.estimators import VISHClassifier, VISHRegressor
from tests.estimators.tables import table
from tests.persistence.cases import FIXTURES
from tests.persistence.estimators import X_NEW


def raw_table(num_rows, seed=0):
    """A location, a skewed column, a cycle, a category and a column with gaps."""
    (X, y), rng = table(num_rows, 6, seed=seed), np.random.default_rng(seed)
    X[:, 2], X[:, 4] = 100 * np.exp(2 * X[:, 2]), rng.integers(8, size=num_rows)
    X[::5, 5] = np.nan
    return X, 70 + 10 * (y + X[:, 4] % 2 + np.exp(X[:, 0]) * rng.normal(size=num_rows) / 5)


OPTIONS = {"inputs": "latlon", "periods": {3: 2.0}, "categorical_features": [4]}
X_TEST = raw_table(6, seed=1)[0]
FITS = {
    "exact": lambda: VISHRegressor(20, **OPTIONS).fit(*raw_table(150)),
    "neighbours": lambda: VISHRegressor(30, num_neighbors=12, **OPTIONS).fit(*raw_table(2000)),
    "harmonics": lambda: VISHRegressor(30, num_neighbors=0, **OPTIONS).fit(*raw_table(1000)),
    "two targets": lambda: VISHRegressor(20).fit(raw_table(99)[0], table(99, 6)[0][:, :2] ** 3),
}


@pytest.fixture(scope="module", params=FITS)
def fitted(request):
    return FITS[request.param]()


def assert_same_moments(estimator, X):
    model = estimator.to_gpflow()
    for with_noise, predict in (False, model.predict_f), (True, model.predict_y):
        mean, variance = predict(np.asarray(X, float))
        expected = estimator.predict(X, return_std=True, with_noise=with_noise)
        assert_allclose(
            np.squeeze([mean, variance**0.5]), np.squeeze(expected), rtol=1e-4, atol=1e-5
        )


def test_it_predicts_as_the_estimator_does(fitted):
    rows = np.vstack([X_TEST, X_TEST + 2])
    assert_same_moments(fitted, rows)
    covariance = fitted.to_gpflow().predict_f(rows, full_cov=True)[1].numpy().T.squeeze()
    assert_allclose(
        covariance,
        fitted.predict(rows, return_cov=True, with_noise=False)[1],
        rtol=1e-3,
        atol=1e-6,
    )


def test_gradients_are_those_of_the_raw_inputs(fitted):
    model, rows = fitted.to_gpflow(), tf.constant(X_TEST.reshape(2, 3, 6))
    slopes = tf.function(lambda rows: tf.gradients(model.predict_f(rows)[0], rows)[0])(rows)
    for column in 0, 2, 3:
        step = 1e-4 * np.eye(6)[column]
        change = (fitted.predict(X_TEST + step) - fitted.predict(X_TEST - step)).reshape(6, -1)
        assert_allclose(
            np.ravel(slopes[..., column]), change.sum(axis=1) / 2e-4, rtol=1e-3, atol=1e-4
        )


def test_function_samples_have_its_moments_and_stay_as_drawn(fitted):
    functions, rows = vish.sample_posterior(fitted, 2000, seed=0), tf.constant(X_TEST)
    with tf.GradientTape() as tape:
        tape.watch(rows)
        draws = functions(rows)
    mean, variance = fitted.to_gpflow().predict_f(X_TEST)
    standardised = ((draws - mean) / variance**0.5).numpy()
    assert_allclose(standardised.mean(axis=0), 0, atol=0.1)
    assert_allclose(standardised.std(axis=0), 1, atol=0.2)
    assert_allclose(functions(X_TEST[2:3] + [1e-9, 0, 0, 0, 0, 0]), draws[:, 2:3], atol=1e-3)
    assert np.isfinite(tape.gradient(draws, rows)).all()


def test_labels_and_counts():
    X, y = table(200)
    classifier = VISHClassifier(15).fit(X, np.digitize(y, [-0.5, 0.5]))
    assert_allclose(
        classifier.to_gpflow().predict_y(X[:5])[0], classifier.predict_proba(X[:5]), atol=1e-5
    )
    assert vish.sample_posterior(classifier, 4)(X[:5]).shape == (4, 5, 3)
    counter = VISHRegressor(15, likelihood="poisson").fit(X, np.round(np.exp(y)))
    assert_allclose(
        counter.to_gpflow().predict_y(X[:5])[0][:, 0], counter.predict(X[:5]), rtol=1e-4
    )


@pytest.mark.parametrize("name", ["exact", "features"])
def test_a_fit_from_the_first_format(name):
    estimator = vish.load(FIXTURES / f"format_1/estimators/{name}.vish")
    assert_same_moments(estimator, X_NEW)
    draws = vish.sample_posterior(estimator, 1000, seed=0)(X_NEW.to_numpy()).numpy().squeeze()
    assert_allclose(
        draws.std(axis=0), estimator.predict(X_NEW, True, with_noise=False)[1], rtol=0.25
    )


def test_threads_leave_gpflows_settings_as_they_were():
    config = gpflow.config.Config(float=np.float32, jitter=1e-3)

    def work(seed):
        return VISHRegressor(random_state=seed).fit(*table(40)).to_gpflow().predict_f(table(2)[0])

    with gpflow.config.as_context(config), ThreadPoolExecutor(4) as pool:
        assert all(mean.dtype == tf.float64 for mean, _ in pool.map(work, range(4)))
        assert gpflow.config.config() == config
