import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from gpflow_vish import sphere

from .reference import E1, E2, E3, dot, rotate, tangent, unit

# Each takes two points and a vector.
OPERATIONS = {
    "project": lambda x, y, v: sphere.project(v),
    "to_tangent": lambda x, y, v: sphere.to_tangent(x, v),
    "exp": lambda x, y, v: sphere.exp(x, v),
    "log": lambda x, y, v: sphere.log(x, y),
    "distance": lambda x, y, v: sphere.distance(x, y),
    "geodesic": lambda x, y, v: sphere.geodesic(x, y, 0.3),
    "transport": sphere.transport,
}


def test_operations_match_rotation_matrices(rng, ambient_dim, dtype, atol):
    x = unit(rng.normal(size=(20, ambient_dim)))
    v, w = tangent(x, rng.normal(size=(2, *x.shape)))
    angles = np.geomspace(1e-7, 2.8, len(x))
    v = angles[:, None] * unit(v)
    y, halfway, carried = rotate(x, v, x), rotate(x, v / 2, x), rotate(x, v, w)
    x, y, v, w = (array.astype(dtype) for array in (x, y, v, w))

    for actual, expected in [
        (sphere.exp(x, v), y),
        (sphere.log(x, y), v),
        (sphere.distance(x, y), angles),
        (sphere.distance(x, y, radius=0.1), 0.1 * angles),
        (sphere.geodesic(x, y, 0.5), halfway),
        (sphere.transport(x, y, w), carried),
        (sphere.to_tangent(x, w + x), w),
        (sphere.project(3 * x), x),
    ]:
        assert actual.dtype == dtype
        assert_allclose(actual, expected, rtol=0, atol=atol)


def test_exp_inverts_log_and_transport_keeps_inner_products(rng, ambient_dim, dtype, atol):
    x, noise = unit(rng.normal(size=(2, 60, ambient_dim)))
    offsets = np.append(0, np.geomspace(1e-17, 1, 29))[:, None]
    y = unit(np.concatenate([x[:30] + offsets * noise[:30], -x[30:] + offsets * noise[30:]]))
    v, w = unit(tangent(x, rng.normal(size=(2, *x.shape)))).astype(dtype)
    x, y = x.astype(dtype), y.astype(dtype)

    assert_allclose(sphere.exp(x, sphere.log(x, y)), y, atol=atol)
    carried_v, carried_w = sphere.transport(x, y, v), sphere.transport(x, y, w)
    assert_allclose(dot(carried_v, carried_w), dot(v, w), atol=atol)
    assert_allclose(dot(carried_v, y), 0, atol=atol)


@pytest.mark.parametrize("name", OPERATIONS)
def test_gradients_match_finite_differences(rng, ambient_dim, dtype, name):
    inputs, direction = unit(rng.normal(size=(2, 3, 5, ambient_dim)))
    operation = OPERATIONS[name]
    change = operation(*(inputs + 1e-6 * direction)) - operation(*(inputs - 1e-6 * direction))
    mix = rng.normal(size=change.shape)
    variable = tf.Variable(inputs.astype(dtype))
    with tf.GradientTape() as tape:
        total = tf.reduce_sum(mix * operation(*tf.unstack(variable)))
    slope = np.sum(tape.gradient(total, variable) * direction)
    assert slope == pytest.approx(
        np.sum(mix * change) / 2e-6, 1e-3 if dtype == np.float32 else 1e-6
    )


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("name", OPERATIONS)
def test_gradients_are_finite_at_coincident_and_antipodal_points(rng, dtype, name, sign):
    x = np.vstack([E3, unit(rng.normal(size=(5, 3)))])
    variable = tf.Variable(np.stack([x, sign * x, x]).astype(dtype))  # v has no tangent part
    with tf.GradientTape() as tape:
        value = OPERATIONS[name](*tf.unstack(variable))
    assert np.isfinite(value).all()
    assert np.isfinite(tape.gradient(value, variable)).all()


def test_exp_and_log_have_the_identity_as_derivative_at_the_origin():
    v, y = tf.Variable(0 * E1), tf.Variable(E1)
    with tf.GradientTape() as tape:
        total = sphere.exp(E1, v)[1] + sphere.log(E1, y)[2]
    assert_allclose(tape.gradient(total, [v, y]), [E2, E3])


def test_xla_with_unknown_sizes_matches_eager(rng):
    def everything(x, y, v):
        return [operation(x, y, v) for operation in OPERATIONS.values()]

    inputs = unit(rng.normal(size=(3, 5, 3)))
    signature = [tf.TensorSpec([None, None], tf.float64)] * 3
    compiled = tf.function(everything, input_signature=signature, jit_compile=True)
    for actual, expected in zip(compiled(*inputs), everything(*inputs), strict=True):
        assert_allclose(actual, expected, atol=1e-14)


def test_tiny_distances_keep_their_precision():
    assert float(sphere.distance([1, 0, 0], [1, 1e-9, 0])) == pytest.approx(1e-9, rel=1e-14, abs=0)
    assert np.pi - float(sphere.distance(E1, [-1, 1e-9, 0])) == pytest.approx(1e-9, abs=1e-15)
    assert sphere.distance([0.6, 0.8], [0.6, 0.8]) == 0


def test_log_of_the_antipode_is_the_documented_tangent():
    assert_allclose(sphere.log(E1, -E1), np.pi * E2)
    assert_allclose(sphere.log([0.6, 0.8, 0], [-0.6, -0.8, 0]), np.pi * E3)


def test_leading_axes_broadcast(rng):
    x = unit(rng.normal(size=(4, 3)))
    assert_allclose(np.cos(sphere.distance(x[:, None], x)), x @ x.T, atol=1e-15)
    assert_allclose(sphere.geodesic(E1, E2, [0, 1, 2]), [E1, E2, -E1], atol=1e-15)


def test_lists_and_integers_take_the_precision_of_the_other_arguments():
    assert_allclose(sphere.exp(np.array([1, 0]), [0, 0.1]), [np.cos(0.1), np.sin(0.1)], 1e-15)
    assert sphere.exp(tf.constant([1.0, 0.0]), [0, 0.1]).dtype == tf.float32
    assert sphere.exp(tf.constant([1.0, 0.0]), np.array([0, 0.1])).dtype == tf.float64


def test_project_handles_extreme_lengths():
    assert_allclose(sphere.project([[3e200, 4e200], [3e-200, 4e-200]]), [[0.6, 0.8]] * 2)


def test_uniform_points_have_uniform_heights_and_follow_their_seed():
    points = sphere.random_uniform([5000, 3], seed=1)
    assert stats.kstest(points[:, 2], stats.uniform(-1, 2).cdf).pvalue > 0.01  # Archimedes
    assert_array_equal(points, sphere.random_uniform([5000, 3], seed=1))
    assert not np.allclose(sphere.random_uniform([3]), sphere.random_uniform([3]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sphere.exp(E1, [0.1, 0.2]), "v must have length 3"),
        (lambda: sphere.exp(E1, [0.1]), "v must have length 3"),
        (lambda: sphere.transport(E1, E2, 0.1), "v must have length 3"),
        (lambda: sphere.distance([1], [1]), "at least 2 coordinates"),
        (lambda: sphere.log(E1, [E2, 2 * E2]), "row 1 of y .* unit length"),
        (lambda: sphere.distance([E1, E1, np.nan * E1], E2), "row 2 of x"),
        (lambda: sphere.project([E1, 0 * E1]), "row 1 of x .* non-zero"),
        (lambda: sphere.distance(E1, E2, radius=-1), "radius .* positive"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
