"""What the neighbours add to the harmonics. All the tables are synthetic."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from threadpoolctl import threadpool_limits

import gpflow_vish as vish
from gpflow_vish.automatic import pipeline, updates
from gpflow_vish.automatic.families import Gaussian
from gpflow_vish.automatic.settings import Settings
from gpflow_vish.data import as_rows
from gpflow_vish.estimators import VISHClassifier, VISHRegressor
from gpflow_vish.models import FullScaleGPR
from tests.estimators.tables import coverage, rmse, smooth, table
from tests.marks import slow


def ripples(X):
    return np.sin(40 * np.pi * X[:, 0])


def rough_table(num_rows, seed=0, width=3):
    rng = np.random.default_rng(seed)
    X = rng.random((num_rows, width))
    return X, ripples(X) + 0.1 * rng.normal(size=num_rows)


X_TEST, Y_TEST = rough_table(2000, seed=9)


@pytest.fixture(scope="module")
def fitted():
    return VISHRegressor().fit(*rough_table(4000))


@pytest.mark.parametrize("num_rows", [slow(1000), 1500, 1501, slow(2900), 3100, slow(6000)])
def test_fine_structure_beside_junk_columns_is_found_at_every_size(num_rows):
    estimator = VISHRegressor(random_state=num_rows).fit(*rough_table(num_rows))
    assert estimator.score(X_TEST, Y_TEST) > 0.97
    assert 0.92 < coverage(estimator, X_TEST, Y_TEST) < 0.98


@pytest.mark.parametrize("num_rows", [1000, slow(8000)])
def test_the_parity_of_three_among_twenty_bits(num_rows):
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(num_rows + 1000, 20))
    y = X[:, [3, 8, 15]].sum(axis=1) % 2 + 0.1 * rng.normal(size=len(X))
    assert VISHRegressor().fit(X[1000:], y[1000:]).score(X[:1000], y[:1000]) > 0.95


def test_an_effect_that_shows_only_among_rows_that_share_a_key():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(800, size=13_000), rng.normal(size=(13_000, 4))])
    y = rng.normal(size=800)[X[:, 0].astype(int)] * X[:, 1] + 0.1 * rng.normal(size=13_000)
    assert VISHRegressor().fit(X[1000:], y[1000:]).score(X[:1000], y[:1000]) > 0.9


def test_labels_and_counts_get_a_remainder_too():
    rng, X = np.random.default_rng(0), rough_table(6000)[0]
    labels, counts = rng.random(6000) < expit(4 * ripples(X)), rng.poisson(np.exp(1 + ripples(X)))
    chances = VISHClassifier(20).fit(X, labels).predict_proba(X_TEST)[:, 1]
    assert rmse(chances, expit(4 * ripples(X_TEST))) < 0.08
    rates = VISHRegressor(20, likelihood="poisson").fit(X, counts).predict(X_TEST)
    assert rmse(np.log(rates), 1 + ripples(X_TEST)) < 0.15


def test_the_remainder_goes_where_the_harmonics_reach_the_noise():
    assert "Local detail: none" in VISHRegressor().fit(*table(20_000, noise=1.0)).summary()


def test_the_gpflow_model_is_the_same_model(fitted):
    model, targets, X = fitted.model_, fitted.fitted_.targets, X_TEST[:40]
    assert isinstance(model, FullScaleGPR)
    expected = fitted.predict(X, return_cov=True, with_noise=False)
    mean, covariance = model.predict_f(fitted.fitted_.inputs(X), full_cov=True)
    assert_allclose(targets.mean + targets.spread * mean[:, 0], expected[0], atol=1e-6)
    assert_allclose(targets.spread**2 * covariance[0], expected[1], rtol=0.02, atol=1e-7)
    model.set_sums(None)  # The model's own sums take the rows in another order.
    assert_allclose(model.predict_f(fitted.fitted_.inputs(X))[0], mean, atol=0.01)


@pytest.mark.parametrize("num_points", [6, 2500])
def test_draws_have_the_covariance(fitted, num_points):
    X = np.column_stack([np.linspace(1, 1.02, num_points), np.full((num_points, 2), 0.5)])
    rows = slice(None, None, num_points // 6)
    mean, covariance = fitted.predict(X, return_cov=True, with_noise=False)
    stddev = fitted.predict(X, return_std=True, with_noise=False)[1]
    assert_allclose(np.diag(covariance), stddev**2)
    draws = (fitted.sample_y(X, 3000, with_noise=False) - mean[:, None]) / stddev[:, None]
    expected = (covariance / stddev / stddev[:, None])[rows, rows]
    assert expected[-1, -2] > 0.8
    assert_allclose(np.cov(draws[rows]), expected, atol=0.2 if num_points > 6 else 0.08)


def test_changing_the_gpflow_model_changes_no_prediction():
    estimator = VISHRegressor().fit(*rough_table(300))
    before = estimator.predict(X_TEST[:5], return_cov=True)
    estimator.model_.likelihood.variance.assign(5.0)
    for same in (estimator, pickle.loads(pickle.dumps(estimator))):
        assert_allclose(same.predict(X_TEST[:5], return_cov=True)[1], before[1])
        assert_allclose(same.predict(X_TEST[:5], return_std=True)[1] ** 2, np.diag(before[1]))


def test_a_given_number_of_neighbours_is_used():
    estimator = VISHRegressor(num_neighbors=7).fit(*table(2000))
    assert estimator.model_.num_neighbors == 7
    with pytest.raises(ValueError, match="num_neighbors must be from 0"):
        VISHRegressor(num_neighbors=-1).fit(*table(50))
    with pytest.raises(ValueError, match="at most 256, or else at least the number of rows"):
        VISHRegressor(num_neighbors=300).fit(*table(301))


def test_an_exact_fit_that_is_given_many_rows_turns_to_near_ones():
    exact = vish.training.fit_regression(table(200), num_neighbors=1000)
    fitted = vish.training.add_rows(exact, table(4000, seed=1))
    assert fitted.model.num_neighbors < 100
    X = table(500, seed=2)[0]
    assert rmse(fitted.marginals(X)[0][:, 0], smooth(X)) < 0.08


@pytest.mark.parametrize("num_neighbors", [None, 0])
def test_a_file_holds_training_rows_only_if_the_summary_says_so(num_neighbors, tmp_path):
    X, y = rough_table(3500)
    estimator = VISHRegressor(40, num_neighbors=num_neighbors).fit(X, y)
    vish.save(estimator, tmp_path / "file")
    content = (tmp_path / "file").read_bytes()
    num_found = sum(row.tobytes() in content for row in X[:100])
    assert num_found == (100 if num_neighbors is None else 0)
    assert ("A saved copy contains them" in estimator.summary()) == (num_neighbors is None)


@pytest.mark.parametrize("num_neighbors", [None, 0])
def test_a_table_beyond_the_limit_keeps_a_uniform_sample(num_neighbors):
    settings = Settings(60, num_neighbors, sample=(3100, 10**6), kept=(4000, 10**6))
    X, y = table(9000) if num_neighbors == 0 else rough_table(9000)
    order = np.argsort(X[:, 1])
    result = pipeline.fit(as_rows((X[order[:6000]], y[order[:6000]])), Gaussian(), settings, 0)
    result = updates.update(result, as_rows((X[order[6000:]], y[order[6000:]])), settings, 0)
    if num_neighbors == 0:
        assert (result.memory, result.posterior.sums[0].count) == (None, 9000)
        return
    assert result.memory.rows.num_rows == 4000
    assert result.memory.rows.X[:, 1].mean() == pytest.approx(0.5, abs=0.02)
    assert rmse(result.marginals.mean(X_TEST)[:, 0], ripples(X_TEST)) < 0.05


def test_added_rows_narrow_a_gap_of_a_fit_with_no_remainder():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (6000, 1))
    y, is_old = X[:, 0] + rng.normal(size=6000) / 3, abs(X[:, 0]) > 0.4
    fitted = vish.training.fit_regression((X[is_old][1:], y[is_old][1:]))
    assert not fitted.result.posterior.has_remainder
    vish.training.add_rows(fitted, (X[is_old][:1], y[is_old][:1]))
    vish.training.add_rows(fitted, (X[~is_old], y[~is_old]))
    assert fitted.result.memory.rows.num_rows == 6000
    assert fitted.marginals(np.zeros((1, 1)))[1] < 0.05


def test_added_rows_serve_as_neighbours():
    (X, y), (X_new, y_new) = rough_table(3500), rough_table(3000, seed=1)
    is_old, is_hidden = (abs(rows[:, 0] - 0.5) < 0.05 for rows in (X, X_TEST))
    fitted = vish.training.fit_regression((X[~is_old], y[~is_old]))
    errors = [rmse(fitted.marginals(X_TEST[is_hidden])[0][:, 0], Y_TEST[is_hidden])]
    vish.training.add_rows(fitted, (X_new, y_new))
    errors.append(rmse(fitted.marginals(X_TEST[is_hidden])[0][:, 0], Y_TEST[is_hidden]))
    assert errors[1] < 0.12 < 0.2 < errors[0]
    assert len(fitted.model.data[0]) == np.sum(~is_old) + 3000


@pytest.mark.parametrize("change", [slow("flag"), "noise"])
def test_an_update_that_contradicts_the_fit_makes_it_choose_again(change):
    def changed(X, y):
        rng = np.random.default_rng(len(X))
        if change == "noise":
            return X * [1, 1, 1, 0], y + rng.normal(size=len(X))
        flag = rng.integers(2, size=len(X))
        return np.column_stack([X[:, :3], flag]), y + 2 * flag

    X, y = table(3500)
    X[:, 3] = 0
    new, test = changed(*table(3000, seed=1)), changed(*table(2000, seed=2))
    updated = VISHRegressor(80).fit(X, y).partial_fit(*new)
    fresh = VISHRegressor(80).fit(np.vstack([X, new[0]]), np.append(y, new[1]))
    assert coverage(updated, *test) > coverage(fresh, *test) - 0.03
    assert rmse(updated.predict(test[0]), test[1]) < 1.05 * rmse(fresh.predict(test[0]), test[1])


@pytest.mark.parametrize("seed", range(2))
def test_rows_that_a_join_repeated_count_once(seed):
    (X, y), test = table(500, noise=0.5, seed=seed), table(1000, noise=0.5, seed=9)
    once = VISHRegressor().fit(X, y).predict(test[0], return_std=True)
    repeated = VISHRegressor().fit(np.tile(X, (5, 1)), np.tile(y, 5))
    assert_allclose(repeated.predict(test[0], return_std=True), once, atol=1e-3)


def test_replicates_tell_the_noise_from_the_function():
    rng = np.random.default_rng(0)
    X = np.repeat(table(60)[0], 50, axis=0)
    estimator = VISHRegressor().fit(X, smooth(X) + 0.5 * rng.normal(size=len(X)))
    mean, stddev = estimator.predict(X, return_std=True)
    assert rmse(mean, smooth(X)) < 0.1
    assert_allclose(stddev, 0.5, rtol=0.15)


def test_threads_give_what_one_thread_gives():
    X, y = rough_table(3000)
    with threadpool_limits(1):
        alone = VISHRegressor().fit(X, y).predict(X_TEST, return_std=True)
    with threadpool_limits(2):
        estimator = VISHRegressor().fit(X, y)
        assert_allclose(estimator.predict(X_TEST, return_std=True), alone, atol=1e-5)
        with ThreadPoolExecutor(3) as pool:
            means = list(pool.map(estimator.predict, [X_TEST] * 3))
        assert_array_equal(means, [estimator.predict(X_TEST)] * 3)
