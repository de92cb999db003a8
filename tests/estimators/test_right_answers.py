"""Ordinary tables on which a fit is easily confident and wrong. All of them are synthetic."""

import tracemalloc
from itertools import product

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor

import gpflow_vish as vish
from benchmarks.problems import draw_problem
from benchmarks.synthetic import exact_gp
from gpflow_vish.estimators import VISHClassifier, VISHRegressor
from tests.estimators.tables import coverage, rmse
from tests.marks import slow


def cases(*sizes):
    """Each size has a seed of its own. Those after the first are marked slow."""
    pairs = [
        pytest.param(np.random.default_rng(seed), size, marks=[pytest.mark.slow] * (seed > 0))
        for seed, size in enumerate(sizes)
    ]
    return pytest.mark.parametrize(("rng", "size"), pairs, ids=map(str, sizes))


def assert_covers(estimator, X, y, widest=4):
    mean, stddev = estimator.predict(X, return_std=True)
    assert coverage(estimator, X, y) >= 0.9
    assert np.median(stddev) < widest * rmse(mean, y)


@cases(5000, 10_000, 10_000)
def test_predicted_claims_add_up_to_the_total(rng, size):
    X = rng.normal(size=(size, 5))
    has_claim = rng.random(size) < 0.05 * np.exp(0.7 * X[:, 0] + 0.5 * X[:, 1])
    y = has_claim * rng.lognormal(7 + 0.4 * X[:, 2], 1.2)
    assert VISHRegressor().fit(X, y).predict(X).sum() == pytest.approx(y.sum(), rel=0.03)


@cases(4000, 6000)
def test_a_rare_corner_keeps_its_height(rng, size):
    X, corner = rng.normal(size=(size, 4)), rng.normal(size=(100_000, 4))
    corner = corner[(corner[:, :3] > 0.6).all(axis=1)]
    y = X[:, 3] + 50 * (X[:, :3] > 0.6).all(axis=1) + 0.1 * rng.normal(size=size)
    assert VISHRegressor().fit(X, y).predict(corner).mean() > 45


@cases(3000, 6000)
def test_a_rare_flag_is_learned_beside_unexplained_jumps(rng, size):
    X = np.column_stack([rng.random(size) < 0.01, rng.normal(size=(size, 3))])
    y = X[:, 1] + 40 * X[:, 0] + 40 * (rng.random(size) < 0.01) + 0.3 * rng.normal(size=size)
    flagged = np.column_stack([np.ones(200), rng.normal(size=(200, 3))])
    assert VISHRegressor().fit(X, y).predict(flagged).mean() == pytest.approx(40.4, abs=2)


@cases(1000, 5000)
def test_a_rare_surcharge_counts_towards_the_mean(rng, size):
    X, y = (
        rng.normal(size=(size, 3)),
        100 + (rng.random(size) < 0.02) * rng.lognormal(9.2, 0.5, size),
    )
    mean = VISHRegressor().fit(X, y).predict(rng.normal(size=(1000, 3)))
    assert mean.mean() == pytest.approx(y.mean(), rel=0.1)


@cases(2000, 4000, 4000)
def test_gross_errors_are_named_and_the_student_t_resists_them(rng, size):
    X = rng.normal(size=(size, 3))
    f = np.sin(X[:, 0]) + X[:, 1]
    y = np.where(np.arange(size) % 200 == 7, 9999, f + 0.1 * rng.normal(size=size))
    with pytest.warns(UserWarning, match="dominate the variance.*row 7"):
        assert VISHRegressor().fit(X, y).predict(X).mean() == pytest.approx(y.mean(), rel=0.15)
    assert rmse(VISHRegressor(likelihood="student_t").fit(X, y).predict(X), f) < 1.5 / np.sqrt(size)


@cases(500, 500, 2000)
def test_one_huge_count_does_no_more_harm_than_to_boosting(rng, size):
    X, X_test = rng.normal(size=(2, size, 3))
    y = np.append(100_000, rng.poisson(3 * np.exp(0.2 * X[1:, 0])))
    ours, boosted = (
        rmse(model.fit(X, y).predict(X_test), 3 * np.exp(0.2 * X_test[:, 0]))
        for model in (VISHRegressor(likelihood="poisson"), HistGradientBoostingRegressor())
    )
    assert ours <= boosted


@cases(1000, 4000)
def test_a_sentinel_does_not_squeeze_its_column(rng, size):
    X = rng.normal(size=(size + 1000, 2))
    is_unknown = rng.random(len(X)) < 0.3
    y = np.sin(2 * X[:, 0]) * ~is_unknown + X[:, 1] + 0.1 * rng.normal(size=len(X))
    X[is_unknown, 0] = -999
    assert rmse(VISHRegressor().fit(X[:size], y[:size]).predict(X[size:]), y[size:]) < 0.115


@cases(2900, 3100)
def test_thirty_waves_are_not_noise(rng, size):
    X = rng.random((size + 1000, 1))
    y = np.sin(60 * np.pi * X[:, 0]) + 0.1 * rng.normal(size=len(X))
    assert VISHRegressor().fit(X[:size], y[:size]).score(X[size:], y[size:]) > 0.97


@cases(1000, 2500)
def test_a_daily_cycle_in_a_count_of_hours(rng, size):
    hours = np.arange(size)[:, None]
    y = np.sin(2 * np.pi * hours[:, 0] / 24) + 0.1 * rng.normal(size=size)
    assert VISHRegressor().fit(hours, y).score(hours, y) > 0.97


@cases(4, 5)
def test_between_the_levels_of_a_factorial_design(rng, size):
    def f(X):
        return np.sin(2 * X[:, 0]) + X[:, 1] ** 2 + X[:, 2] * X[:, 3] + X[:, 4]

    X = np.array(list(product(np.linspace(-1, 1, size), repeat=5)))
    X_test = rng.uniform(-1, 1, (1000, 5))
    regressor = VISHRegressor(random_state=size).fit(X, f(X))
    # Four levels cannot show how little the function bends between them, so intervals are wide.
    assert_covers(regressor, X_test, f(X_test), widest=35)
    assert rmse(regressor.predict(X_test), f(X_test)) < 0.06


@cases(20, 32, 45)
def test_between_the_nodes_of_a_grid(rng, size):
    def f(X):
        return np.sin(3 * X[:, 0]) * np.cos(2 * X[:, 1])

    X, X_test = np.array(list(product(np.linspace(0, 1, size), repeat=2))), rng.random((1000, 2))
    assert_covers(VISHRegressor(random_state=size).fit(X, f(X)), X_test, f(X_test), widest=10)


@pytest.mark.parametrize("seed", [57, 20037])
def test_a_wave_on_a_large_grid_does_not_swing_between_the_levels(seed):
    problem = draw_problem(seed)
    mean = VISHRegressor().fit(problem.X, problem.y).predict(problem.X_test)
    assert problem.squared_error(mean) < 2.5 * problem.noise_variance


def climate(rng, num_stations):
    """Twelve months at each station, with an anomaly that varies over a few degrees."""
    lat = np.degrees(np.arcsin(rng.uniform(-1, 1, num_stations)))
    sites = np.column_stack([lat, rng.uniform(-180, 180, num_stations)])
    X = np.column_stack([np.repeat(sites, 12, axis=0), np.tile(np.arange(12), num_stations)])
    lat, lon = np.radians(X[:, :2].T)
    anomaly = 3 * np.sin(9 * lon + 5 * lat) * np.cos(lat) + np.sin(40 * lat) * np.cos(31 * lon)
    seasons = 10 * np.sin(lat) * np.cos(X[:, 2] * np.pi / 6)
    return X, 40 * np.cos(lat) + anomaly + seasons + 0.2 * rng.normal(size=len(X))


@cases(280, 280, 280, 1500)
def test_new_sites_among_stations_with_many_readings(rng, size):
    X, y = climate(rng, size)
    regressor = VISHRegressor(inputs="latlon").fit(X, y)
    assert_covers(regressor, *climate(rng, 500))
    at, beside = (regressor.predict(X[:99] + [0, d, 0], return_std=True)[1] for d in (0, 1e-6))
    np.testing.assert_allclose(beside, at, rtol=0.05)


def test_stations_that_are_known_keep_narrow_intervals_through_an_update_and_a_file(tmp_path):
    rng = np.random.default_rng(0)
    (X, y), (X_new, y_new) = climate(rng, 280), climate(rng, 20)
    regressor = VISHRegressor(inputs="latlon").fit(X, y)
    known, new = (regressor.predict(rows, return_std=True)[1] for rows in (X, X_new))
    assert np.median(known) < 0.3 < 1 < np.median(new)

    vish.save(regressor, tmp_path / "model.npz")
    loaded = vish.load(tmp_path / "model.npz")
    np.testing.assert_allclose(loaded.predict(X_new, return_std=True)[1], new)
    _, variance = regressor.to_gpflow().predict_y(X_new)
    np.testing.assert_allclose(variance[:, 0], new**2, rtol=1e-3)

    regressor.partial_fit(X_new, y_new)
    assert np.median(regressor.predict(X_new, return_std=True)[1]) < 0.4


@pytest.mark.parametrize("seed", [29, 34, 70, slow(169)])
def test_a_small_table_is_as_good_as_a_plain_exact_gp(seed):
    """These have clusters, or many idle columns, on which a search can fit by chance."""
    problem = draw_problem(seed)
    mean = VISHRegressor().fit(problem.X, problem.y).predict(problem.X_test)
    assert problem.squared_error(mean) < 1.5 * problem.squared_error(exact_gp(problem))


@cases(60, 100, 200)
def test_few_rows_of_many_columns(rng, size):
    """So few rows give the noise only to within a tenth, so coverage holds on average."""
    shares = []
    for X in rng.normal(size=(3, size + 1000, 50)):
        y = X[:, 0] + rng.normal(size=len(X))
        regressor = VISHRegressor().fit(X[:size], y[:size])
        mean, stddev = regressor.predict(X[size:], return_std=True)
        assert np.median(stddev) < 1.7 * rmse(mean, y[size:])
        shares.append(coverage(regressor, X[size:], y[size:]))
    assert min(shares) > 0.85
    assert np.mean(shares) > 0.92


@cases(100, 500, 2000, 6000)
def test_a_wide_gap_on_a_line(rng, size):
    x = (0.85 + 0.3 * rng.random(size)) % 1
    X = np.append(x, rng.uniform(0.15, 0.85, 1000))[:, None]
    y = np.sin(12 * X[:, 0]) + 0.1 * rng.normal(size=len(X))
    assert_covers(VISHRegressor().fit(X[:size], y[:size]), X[size:], y[size:], widest=10)


@cases(500, 2000, 8000)
def test_a_hole_in_a_plane(rng, size):
    X = rng.random((size, 2))
    y = np.sin(9 * X[:, 0]) * np.cos(7 * X[:, 1]) + 0.1 * rng.normal(size=size)
    y += np.exp(-40 * np.sum((X - 0.4) ** 2, axis=1))
    is_hidden = np.linalg.norm(X - 0.5, axis=1) < 0.25
    assert_covers(VISHRegressor().fit(X[~is_hidden], y[~is_hidden]), X[is_hidden], y[is_hidden])


@cases(250, 250, 1000)
def test_unseen_levels_of_a_coded_category(rng, size):
    effects, levels = rng.normal(size=200), rng.permutation(200)
    codes = np.append(rng.choice(levels[:25], size), rng.choice(levels[25:], 1000))
    X = np.column_stack([codes, rng.normal(size=len(codes))])
    y = effects[codes] + X[:, 1] + 0.2 * rng.normal(size=len(X))
    assert_covers(VISHRegressor().fit(X[:size], y[:size]), X[size:], y[size:])


@cases(3000, 15_000)
def test_rough_terrain_is_not_noise(rng, size):
    X = rng.random((size + 2000, 2))
    frequencies = 10 * rng.normal(size=(2, 500)) / abs(rng.normal(size=500))
    y = np.cos(X @ frequencies + rng.uniform(0, 7, 500)).sum(axis=1)
    regressor = VISHRegressor().fit(X[:size], y[:size])
    mean, stddev = regressor.predict(X[size:], return_std=True, with_noise=False)
    assert np.mean(abs(y[size:] - mean) < 1.96 * stddev) > 0.9


@pytest.mark.slow
def test_a_hundred_classes_take_bounded_memory():
    rng = np.random.default_rng(0)
    centres, y = rng.normal(size=(100, 6)), np.arange(1500) % 100
    X = centres[y] + 0.3 * rng.normal(size=(1500, 6))
    tracemalloc.start()
    classifier = VISHClassifier().fit(X[:1000], y[:1000])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300e6
    assert classifier.score(X[1000:], y[1000:]) > 0.8
