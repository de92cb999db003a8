import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

from gpflow_vish import sphere


def test_conversions_match_the_formula_and_invert_each_other(rng, dtype, atol):
    latlon = rng.uniform([-89, -179], [89, 179], size=(4, 50, 2)).astype(dtype)
    lat, lon = np.radians(latlon.astype(float)).transpose(2, 0, 1)
    expected = np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], -1)
    assert_allclose(sphere.from_latlon(latlon), expected, atol=atol)
    assert_allclose(sphere.to_latlon(expected.astype(dtype)), latlon, atol=10 * atol)


@pytest.mark.parametrize("jit_compile", [False, True])
def test_equal_places_give_equal_points(jit_compile):
    places = [[[10, -180], [10, 180], [10, 540]], [[90, 0], [90, 77], [90, -130]]]
    convert = tf.function(sphere.from_latlon, jit_compile=jit_compile)
    points = convert(tf.constant(places, tf.float64))
    assert_array_equal(points, np.repeat(points[:, :1], 3, axis=1))


def test_gradients_match_finite_differences():
    latlon = tf.constant([[90 - 0.01, 180], [45, -45], [0, 0], [-20, 100]], tf.float64)
    assert_allclose(*tf.test.compute_gradient(sphere.from_latlon, [latlon]), atol=1e-9)


def test_poles_have_longitude_zero_and_finite_gradients():
    poles = tf.Variable(sphere.from_latlon([[90, 130], [-90, -130]]))
    with tf.GradientTape() as tape:
        latlon = sphere.to_latlon(poles)
    assert_array_equal(latlon, [[90, 0], [-90, 0]])
    assert np.isfinite(tape.gradient(latlon, poles)).all()


@pytest.mark.parametrize(
    ("latlon", "message"),
    [([[0, 0], [120, 30]], "row 1 .* swapped"), ([0, np.nan], "finite"), ([1, 2, 3], r"\.\.\., 2")],
)
def test_bad_coordinates_are_named(latlon, message):
    with pytest.raises(ValueError, match=message):
        sphere.from_latlon(latlon)
