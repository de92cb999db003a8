import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpflow_vish as vish
from gpflow_vish import sphere
from gpflow_vish.estimators import VISHClassifier, VISHRegressor
from tests.estimators.tables import rmse


def places(count, seed=0):
    rng = np.random.default_rng(seed)
    latitudes = np.degrees(np.arcsin(rng.uniform(-1, 1, count)))
    return np.column_stack([latitudes, rng.uniform(-180, 180, count)])


def field(latlon):
    x, y, z = sphere.from_latlon(latlon).numpy().T
    return np.sin(4 * x) * y + z**2


def noisy(values):
    return values + 0.1 * np.random.default_rng(9).normal(size=len(values))


TEST = places(500, seed=1)


@pytest.mark.parametrize("count", [600, 4000])
def test_a_global_field_has_no_seam(count):
    X = places(count)
    estimator = VISHRegressor(inputs="latlon").fit(X, noisy(field(X)))
    assert rmse(estimator.predict(TEST), field(TEST)) < 0.06
    for same in ([[10, -180], [10, 180], [10, 540]], [[90, 0], [90, 77]]):
        assert_allclose(np.ptp(estimator.predict(same, return_std=True), axis=1), 0, atol=1e-9)
    vectors = VISHRegressor(inputs="sphere").fit(sphere.from_latlon(X).numpy(), noisy(field(X)))
    assert rmse(vectors.predict(sphere.from_latlon(TEST).numpy()), field(TEST)) < 0.06


@pytest.mark.parametrize("count", [280, 3500])
def test_a_small_region_across_the_date_line(count):
    offsets = np.random.default_rng(0).uniform(-1, 1, size=(count + 500, 2))
    X = np.column_stack([offsets[:, 0] - 40, (offsets[:, 1] + 360) % 360 - 180])
    f = np.sin(4 * offsets[:, 0]) * np.cos(3 * offsets[:, 1])
    estimator = VISHRegressor(inputs="latlon").fit(X[:count], noisy(f[:count]))
    assert rmse(estimator.predict(X[count:]), f[count:]) < 0.07
    near, far = estimator.predict([[-40, 180], [40, 0]], return_std=True)[1]
    assert far > 3 * near


@pytest.mark.parametrize("inputs", ["latlon", "sphere"])
def test_an_ordinary_column_beside_the_location(inputs):
    X, year = places(4500), np.random.default_rng(2).uniform(1950, 2020, 4500)
    f = field(X) + (year - 1985) / 35 * np.sin(np.radians(X[:, 0]))
    X = np.column_stack([X if inputs == "latlon" else sphere.from_latlon(X), year])
    estimator = VISHRegressor(250, inputs=inputs).fit(X[:4000], noisy(f[:4000]))
    assert rmse(estimator.predict(X[4000:]), f[4000:]) < 0.06


def test_classes_on_the_globe():
    X = places(2000)
    estimator = VISHClassifier(inputs="latlon").fit(X, field(X) > 0.3)
    assert estimator.score(TEST, field(TEST) > 0.3) > 0.93


def test_bad_locations_are_named():
    X = places(200)
    vectors = sphere.from_latlon(X).numpy()
    estimator = VISHRegressor(inputs="latlon").fit(X, field(X))
    X[17, 0], vectors[23] = 120, 0
    with pytest.raises(ValueError, match=r"row 17.*swapped"):
        estimator.predict(X)
    with pytest.raises(ValueError, match=r"row 17.*swapped"):
        estimator.fit(X, X[:, 1])
    with pytest.raises(ValueError, match=r"row 23.*unit vector"):
        VISHRegressor(inputs="sphere").fit(vectors, X[:, 1])


@pytest.mark.parametrize("share", [0.01, 0.5])
def test_two_distant_regions(share):
    rng = np.random.default_rng(0)
    offsets, is_far = rng.uniform(-1, 1, size=(4500, 2)), rng.random((4500, 1)) < share
    X = 3 * offsets + np.where(is_far, [-35, 145], [47, 2])
    f = np.sin(3 * offsets[:, 0] + is_far[:, 0]) * np.cos(3 * offsets[:, 1])
    estimator = VISHRegressor(inputs="latlon").fit(X[:4000], noisy(f[:4000]))
    assert np.median(abs(estimator.predict(X[4000:]) - f[4000:])) < 0.025
    mean, stddev = estimator.predict(TEST, return_std=True)
    assert np.mean(abs(mean) < 2 * stddev + 1) > 0.9


def test_a_rare_flag_is_not_taken_for_part_of_the_unit_vector():
    X = np.column_stack([sphere.from_latlon(places(200)), np.arange(200) % 5 == 0])
    estimator = VISHRegressor(inputs="sphere").fit(X, noisy(X[:, 3]))
    assert rmse(estimator.predict(X), X[:, 3]) < 0.05


def test_a_noisy_field_does_not_blur_a_precise_one():
    rng = np.random.default_rng(0)
    points = vish.sphere.project(rng.normal(size=(5000, 3))).numpy()
    fields = np.column_stack([np.sin(4 * points[:, 0]), points[:, 2]])
    Y = fields + [0.01, 1] * rng.normal(size=fields.shape)
    mean = VISHRegressor(150, inputs="sphere").fit(points[:4000], Y[:4000]).predict(points[4000:])
    assert np.all(np.std(mean - fields[4000:], axis=0) < [0.004, 0.2])
