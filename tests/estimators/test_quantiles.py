"""Quantiles against those of the distributions that made the synthetic rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from gpflow_vish.estimators import VISHRegressor
from tests.estimators.tables import smooth, table
from tests.marks import slow

LEVELS = np.array([0.05, 0.5, 0.95])
X_TEST = 0.9 * table(300, seed=1)[0]


@pytest.fixture(scope="module")
def skewed():
    X, rng = table(4000)[0], np.random.default_rng(0)
    return VISHRegressor(60).fit(X, smooth(X) + rng.exponential(size=4000))


def test_skewed_errors_give_skewed_quantiles(skewed):
    offsets = skewed.predict_quantiles(X_TEST, LEVELS) - smooth(X_TEST)[:, None]
    assert_allclose(offsets.mean(axis=0), stats.expon.ppf(LEVELS), atol=0.15)


def test_quantiles_never_cross(skewed):
    levels = np.sort(np.append(np.random.default_rng(0).random(200), [1e-12, 1 - 1e-12]))
    assert (np.diff(skewed.predict_quantiles(np.vstack([X_TEST, 50 * X_TEST]), levels)) >= 0).all()


def test_draws_have_the_same_quantiles(skewed):
    draws = skewed.sample_y(X_TEST[:5], 20_000)
    below = draws[..., None] <= skewed.predict_quantiles(X_TEST[:5], LEVELS)[:, None]
    assert_allclose(below.mean(axis=1), np.tile(LEVELS, (5, 1)), atol=0.01)


def test_normal_errors_give_normal_quantiles_for_each_target():
    X, y = table(200)
    regressor = VISHRegressor().fit(X, np.column_stack([y, 5 * y]))
    mean, stddev = regressor.predict(X_TEST, return_std=True)
    expected = stats.norm.ppf(LEVELS, mean[..., None], stddev[..., None])
    assert_allclose(regressor.predict_quantiles(X_TEST, LEVELS), expected)


def test_rows_that_share_their_inputs_still_show_the_shape():
    rng = np.random.default_rng(0)
    X = rng.integers(3, size=(5000, 2))
    regressor = VISHRegressor().fit(X, X[:, 0] + rng.exponential(size=5000))
    offsets = regressor.predict_quantiles(X[:50], LEVELS) - X[:50, :1]
    assert_allclose(offsets.mean(axis=0), stats.expon.ppf(LEVELS), atol=0.15)


@pytest.mark.parametrize(("rate", "dispersion"), [slow(2, 0.0), (300, 0.5)])
def test_counts(rate, dispersion):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 1))
    counts = rng.poisson(rate * np.exp(X[:, 0] / 3 + dispersion * rng.normal(size=1500)))
    regressor = VISHRegressor(10, likelihood="poisson").fit(X, counts)
    quantiles = regressor.predict_quantiles([[0.2]], LEVELS)[0]
    true = rng.poisson(rate * np.exp(0.2 / 3 + dispersion * rng.normal(size=100_000)))
    own = regressor.sample_y([[0.2]], 100_000)
    assert_allclose(quantiles, np.quantile(true, LEVELS), rtol=0.08, atol=1)
    assert_allclose(quantiles, np.quantile(own, LEVELS), rtol=0.015)


@pytest.mark.parametrize("levels", [[0], [0.5, 1], [np.nan], [10, 90], [[0.5]]])
def test_levels_must_be_probabilities(skewed, levels):
    with pytest.raises(ValueError, match="between 0 and 1"):
        skewed.predict_quantiles(X_TEST, levels)
