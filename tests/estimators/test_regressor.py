import gpflow
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpflow_vish.estimators import VISHRegressor
from gpflow_vish.models import CollapsedGPR, FullScaleGPR
from tests.estimators.tables import coverage, rmse, smooth, table
from tests.marks import slow

X_TEST, Y_TEST = table(3000, seed=1)
SIZES = {"exact": (250, None), "features": (4000, 120)}


@pytest.fixture(scope="module", params=SIZES)
def fitted(request):
    num_rows, num_features = SIZES[request.param]
    estimator = VISHRegressor(num_features, num_neighbors=num_features and 0).fit(*table(num_rows))
    assert isinstance(estimator.model_, FullScaleGPR if num_features is None else CollapsedGPR)
    return estimator


def test_it_finds_the_function_and_the_noise(fitted):
    assert rmse(fitted.predict(X_TEST), smooth(X_TEST)) < 0.15
    assert 0.92 < coverage(fitted, X_TEST, Y_TEST) < 0.98
    assert "depends on the inputs" not in fitted.summary()


def test_it_knows_which_inputs_matter(fitted):
    assert fitted.feature_importances_[3] < 0.01 < 0.15 < fitted.feature_importances_[:3].min()
    assert fitted.summary().endswith("x3")


def test_predictions_are_those_of_the_gpflow_model(fitted):
    X, targets = 0.9 * X_TEST[:50], fitted.fitted_.targets
    mean, variance = fitted.model_.predict_y(fitted.fitted_.inputs(X))
    expected = targets.mean + targets.spread * mean[:, 0], targets.spread * variance[:, 0] ** 0.5
    assert_allclose(fitted.predict(X, return_std=True), expected, atol=1e-6)


@pytest.mark.parametrize("with_noise", [False, True])
def test_deviations_covariances_and_draws_agree(fitted, with_noise):
    X = np.vstack([X_TEST[:3], X_TEST[0] + 0.05, X_TEST[1] + 2])
    mean, stddev = fitted.predict(X, return_std=True, with_noise=with_noise)
    _, covariance = fitted.predict(X, return_cov=True, with_noise=with_noise)
    draws = fitted.sample_y(X, 20_000, with_noise=with_noise)
    scale = np.outer(stddev, stddev)
    assert_allclose(np.diag(covariance), stddev**2, rtol=1e-5)
    assert_allclose((draws.mean(axis=1) - mean) / stddev, 0, atol=0.04)
    assert_allclose(np.cov(draws) / scale, covariance / scale, atol=0.05)


def test_intervals_widen_away_from_the_data(fitted):
    mean, stddev = fitted.predict(np.outer([0.5, 3, 30, 1e12], np.ones(4)), return_std=True)
    assert np.isfinite([mean, stddev]).all()
    assert (np.diff(stddev) > 0).all()
    assert stddev[2] > 5 * stddev[0]


def change_with_units(num_rows, **options):
    X, y = table(num_rows)
    scale, shift = np.array([1e-6, 1, 1e4, 1e6]), np.array([0, 1e4, 1e9, -1e9])
    plain = VISHRegressor(**options).fit(X, y).predict(X_TEST)
    raw = VISHRegressor(**options).fit(X * scale + shift, 1e6 * y + 1e9)
    return (raw.predict(X_TEST * scale + shift) - 1e9) / 1e6 - plain


def test_units_do_not_matter():
    assert_allclose(change_with_units(250), 0, atol=0.01)
    assert_allclose(change_with_units(4000, num_features=120, num_neighbors=0), 0, atol=0.01)
    # These rows hardly determine the lengthscales of a remainder, so rounding can move them.
    assert rmse(change_with_units(4000, num_features=120), 0) < 0.01


def test_a_seed_fixes_the_result_whatever_the_default_float():
    data = table(3500)
    first = VISHRegressor(40, random_state=3).fit(*data).predict(X_TEST)
    with gpflow.config.as_context(gpflow.config.Config(float=np.float32)):
        assert_array_equal(VISHRegressor(40, random_state=3).fit(*data).predict(X_TEST), first)
    assert not np.array_equal(VISHRegressor(40, random_state=4).fit(*data).predict(X_TEST), first)


@pytest.mark.parametrize("num_features", [1, 7, 45])
def test_num_features_is_a_ceiling(num_features):
    models = (
        VISHRegressor(num_features, num_neighbors=k).fit(*table(1000)).model_ for k in (0, None)
    )
    alone, beside = (model.inducing_variable.num_inducing for model in models)
    assert 0.7 * num_features <= alone <= num_features
    assert beside <= num_features


def test_noise_follows_the_inputs_where_the_data_say_so():
    X, _ = table(5000)
    y = smooth(X) + np.exp(0.7 * X[:, 3] - 1) * np.random.default_rng(1).normal(size=len(X))
    estimator = VISHRegressor(100).fit(X, y)
    ratios = estimator.predict(X_TEST, return_std=True)[1] / np.exp(0.7 * X_TEST[:, 3] - 1)
    assert "depends on the inputs" in estimator.summary()
    assert_allclose(np.quantile(ratios, [0.1, 0.9]), 1, atol=0.25)


@pytest.mark.parametrize("num_rows", [280, 4000])
def test_each_target_has_its_own_noise(num_rows):
    def targets(X, seed):
        noise = np.random.default_rng(seed).normal(size=(len(X), 2))
        return np.column_stack([smooth(X), 100 * X[:, 3]]) + [0.2, 70] * noise

    X, _ = table(num_rows)
    estimator = VISHRegressor().fit(X, targets(X, 2))
    mean, stddev = estimator.predict(X_TEST, return_std=True)
    covered = np.mean(abs(targets(X_TEST, 3) - mean) < 1.96 * stddev, axis=0)
    assert_allclose(covered, 0.95, atol=0.035)
    assert estimator.predict(X_TEST[:5], return_cov=True)[1].shape == (5, 5, 2)
    assert estimator.sample_y(X_TEST[:5], 3).shape == (5, 2, 3)


def test_weights_are_relative_precisions():
    X, y = table(4000)
    is_poor = np.arange(len(X)) % 2 == 0
    y = y + 2 * is_poor * np.random.default_rng(1).normal(size=len(X))
    weights = np.where(is_poor, 1 / 101, 1)
    plain, weighted, rescaled = (
        VISHRegressor(80).fit(X, y, w).predict(X_TEST) for w in (None, weights, 1024 * weights)
    )
    assert rmse(weighted, smooth(X_TEST)) < 0.5 * rmse(plain, smooth(X_TEST))
    assert_allclose(rescaled, weighted, atol=1e-6)


@pytest.mark.slow
def test_sorted_rows_fit_down_to_the_noise():
    X, y = table(250_000)  # More than the search's sample.
    order = np.argsort(X[:, 0])
    predicted = VISHRegressor(40).fit(X[order], y[order]).predict(X_TEST)
    assert rmse(predicted, Y_TEST) < 1.05 * rmse(smooth(X_TEST), Y_TEST)


@pytest.mark.slow
def test_a_wide_table_with_a_pure_interaction():
    X, y = table(6000, width=60)
    estimator = VISHRegressor(150).fit(X[:4000], y[:4000])
    assert rmse(estimator.predict(X[4000:]), smooth(X[4000:])) < 0.12
    assert estimator.feature_importances_[:3].sum() > 0.98


def test_skewed_columns_with_gross_outliers():
    def distort(X):
        return np.column_stack([np.exp(4 * X[:, 0]), X[:, 1:]])

    X, y = table(4000)
    X = np.where(np.random.default_rng(1).random(X.shape) < 0.005, 1e9, distort(X))
    assert rmse(VISHRegressor(200).fit(X, y).predict(distort(X_TEST)), smooth(X_TEST)) < 0.15


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("seed", [0, slow(1)])
def test_a_student_t_resists_gross_outliers_in_the_target(size, seed):
    X, y = table(SIZES[size][0], seed=seed + 2)
    y[::40] = 9999
    estimator = VISHRegressor(SIZES[size][1], likelihood="student_t", random_state=seed).fit(X, y)
    assert rmse(estimator.predict(X_TEST), smooth(X_TEST)) < (0.15 if size == "exact" else 0.05)
    assert 0.92 < coverage(estimator, X_TEST, Y_TEST) < 0.995


def test_a_gaussian_keeps_gross_outliers_and_names_them():
    X, y = table(4000)
    y[70::200] = 9999
    with pytest.warns(UserWarning, match=r"20 rows .* 9999.*row 70\b.*student_t"):
        estimator = VISHRegressor(40).fit(X, y)
    assert estimator.predict(X_TEST).mean() == pytest.approx(y.mean(), rel=0.1)


def test_extremes_that_the_inputs_explain_are_kept():
    X, y = table(3500)
    X[:, 3] = np.arange(len(X)) % 50 == 0
    estimator = VISHRegressor(100).fit(X, y + 1000 * X[:, 3])
    assert_allclose(estimator.predict([[0, 0, 0, 1], [0, 0, 0, 0]]), [1000, 0], atol=3)


@pytest.mark.parametrize("num_rows", [900, 4000])
def test_a_coded_category(num_rows):
    rng = np.random.default_rng(0)
    codes, effects, x = rng.integers(40, size=5000), rng.normal(size=40), rng.normal(size=5000)
    X, f = np.column_stack([codes, x]), effects[codes] + np.sin(x)
    estimator = VISHRegressor().fit(X[:num_rows], f[:num_rows] + 0.3 * rng.normal(size=num_rows))
    assert rmse(estimator.predict(X[4000:]), f[4000:]) < 0.15


@pytest.mark.parametrize("dispersion", [0.0, 0.4])
def test_counts(dispersion):
    def counts(X, rng):
        noise = dispersion * rng.normal(size=len(X)) - dispersion**2 / 2
        return rng.poisson(np.exp(2.5 + smooth(X) / 2 + noise))

    rng, (X, _) = np.random.default_rng(0), table(4000)
    estimator = VISHRegressor(100, likelihood="poisson").fit(X, counts(X, rng))
    mean, stddev = estimator.predict(X_TEST, return_std=True)
    assert rmse(np.log(mean), 2.5 + smooth(X_TEST) / 2) < 0.05 + dispersion / 5
    assert np.std((counts(X_TEST, rng) - mean) / stddev) == pytest.approx(1, abs=0.12)
    assert np.mean(mean) == pytest.approx(np.mean(np.exp(2.5 + smooth(X_TEST) / 2)), rel=0.03)
    assert estimator.predict([[0, 0, 0, 999]]) < 3 * np.exp(2.5)
    draws = estimator.sample_y(X_TEST[:4], 20_000)
    assert_allclose([draws.mean(axis=1), draws.std(axis=1)], [mean[:4], stddev[:4]], rtol=0.05)
    assert_allclose(np.diag(estimator.predict(X_TEST[:4], return_cov=True)[1]), stddev[:4] ** 2)


def test_a_level_that_training_lacked_gets_a_wide_interval():
    rng = np.random.default_rng(0)
    codes, effects = rng.integers(60, size=5000), rng.normal(size=60)
    X, y = (
        np.column_stack([codes, rng.normal(size=5000)]),
        effects[codes] + 0.2 * rng.normal(size=5000),
    )
    is_seen = codes % 6 != 3
    estimator = VISHRegressor().fit(X[is_seen], y[is_seen])
    assert coverage(estimator, X[~is_seen], y[~is_seen]) > 0.7
    assert estimator.predict(X[is_seen], return_std=True)[1].max() < 0.3


def test_rare_large_claims_are_not_outliers():
    rng, (X, _) = np.random.default_rng(0), table(600)
    y = (np.arange(600) % 9 == 0) * rng.lognormal(7, 1, size=600)
    assert VISHRegressor().fit(X, y).predict(X).mean() == pytest.approx(y.mean(), rel=0.2)


@pytest.mark.parametrize("num_rows", [800, slow(4000)])
def test_a_noisy_target_does_not_blur_a_precise_one(num_rows):
    X, precise = table(num_rows, noise=0.01)
    noisy = X[:, 3] + np.random.default_rng(5).normal(size=num_rows)
    estimator = VISHRegressor().fit(X, np.column_stack([precise, noisy]))
    mean, stddev = estimator.predict(X_TEST, return_std=True)
    assert rmse(mean[:, 0], smooth(X_TEST)) < 0.015
    assert rmse(mean[:, 1], X_TEST[:, 3]) < 0.35
    covariance = estimator.predict(X_TEST[:5], return_cov=True)[1]
    assert_allclose(np.diagonal(covariance).T, stddev[:5] ** 2, rtol=1e-5)
    assert_allclose(estimator.sample_y(X_TEST[:5], 4000).std(axis=-1), stddev[:5], rtol=0.06)


def test_a_constant_target_leaves_its_neighbour_alone():
    X, y = table(4000)
    together = VISHRegressor().fit(X, np.column_stack([y, np.ones(4000)])).predict(X_TEST)
    alone = VISHRegressor().fit(X, y).predict(X_TEST)
    assert rmse(together[:, 0], smooth(X_TEST)) < 1.3 * rmse(alone, smooth(X_TEST))
    assert_allclose(together[:, 1], 1)
