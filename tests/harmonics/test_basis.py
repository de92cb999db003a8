import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy.special import roots_gegenbauer

from gpflow_vish.harmonics import SphericalHarmonics, harmonic_indices, num_harmonics
from gpflow_vish.harmonics.recurrence import Recurrence
from tests.harmonics.oracles import count_of_degree, unit_vectors, zonal_sum


def cubature(ambient_dim, degree):
    """Points and weights that average products of two harmonics of this degree exactly."""
    angles = np.linspace(0, 2 * np.pi, 2 * degree + 1, endpoint=False)
    points, weights = np.c_[np.cos(angles), np.sin(angles)], np.ones(len(angles))
    for dim in range(3, ambient_dim + 1):
        heights, factors = roots_gegenbauer(degree + 1, dim / 2 - 1)
        rings = [np.c_[np.sqrt(1 - h**2) * points, np.full(len(points), h)] for h in heights]
        points, weights = np.concatenate(rings), np.outer(factors, weights).ravel()
    return points, weights / weights.sum()


@pytest.mark.parametrize(("ambient_dim", "degree"), [(2, 20), (3, 12), (4, 6), (6, 4)])
def test_harmonics_are_orthonormal(ambient_dim, degree):
    points, weights = cubature(ambient_dim, degree)
    values = SphericalHarmonics(ambient_dim, degree)(points).numpy()
    assert_allclose((values * weights) @ values.T, np.eye(len(values)), atol=1e-11)


@pytest.mark.parametrize(
    ("ambient_dim", "max_degree"), [(2, 0), (2, 50), (3, 100), (3, 200), (30, 2), (9, 7), (6, 9)]
)
def test_addition_theorem_holds_at_random_points_and_poles(ambient_dim, max_degree):
    points = np.r_[unit_vectors(4, ambient_dim), np.eye(ambient_dim)[[0, -1]]]
    basis = SphericalHarmonics(ambient_dim, max_degree)
    values = basis(points).numpy()
    assert len(values) == num_harmonics(ambient_dim, max_degree)
    assert np.all(np.diff(basis.degrees) >= 0)
    for degree in range(max_degree + 1):
        block, count = values[basis.degrees == degree], count_of_degree(ambient_dim, degree)
        assert len(block) == count
        expected = zonal_sum(ambient_dim, degree, points @ points.T)
        assert_allclose(block.T @ block, expected, rtol=0, atol=1e-9 * count)


def test_any_subset_in_any_order_equals_rows_of_the_full_basis():
    basis, points = SphericalHarmonics(7, 6), unit_vectors(5, 7)
    for size in (1, 3, 100):
        rows = np.random.default_rng(size).choice(len(basis), size, replace=False)
        subset = SphericalHarmonics(7, 6, indices=basis.indices[rows])
        assert_allclose(subset(points), basis(points).numpy()[rows], atol=1e-12)


def test_several_spheres_at_once_on_numpy_arrays():
    dims, degrees, amplitudes = (2, 6, 3), (5, 5, 0), np.arange(1.0, 13).reshape(3, 4)
    points = [unit_vectors(4, dim) for dim in dims]
    indices = [harmonic_indices(d, range(n + 1)) for d, n in zip(dims, degrees, strict=True)]
    values = Recurrence(indices)(np.hstack(points).T, amplitudes)
    parts = zip(dims, degrees, points, amplitudes, strict=True)
    assert isinstance(values, np.ndarray)
    expected = np.vstack([SphericalHarmonics(d, n)(z) * scale for d, n, z, scale in parts])
    assert_allclose(values, expected, atol=1e-12)


def test_gradients_match_finite_differences_at_the_poles_too():
    basis, step = SphericalHarmonics(4, 5), 1e-6 * unit_vectors(6, 4, seed=1)
    points = tf.constant(np.r_[unit_vectors(2, 4), np.eye(4)])
    weights = np.random.default_rng(0).normal(size=(len(basis), 1))
    with tf.GradientTape() as tape:
        tape.watch(points)
        total = basis(points) * weights
    change = np.sum((basis(points + step) - basis(points - step)) * weights, 0) / 2
    assert_allclose(np.sum(tape.gradient(total, points) * step, 1), change, rtol=1e-6)


def test_float32_batches_and_xla_agree_with_float64():
    basis, points = SphericalHarmonics(3, 6), unit_vectors(6, 3)
    compiled = tf.function(basis.__call__, jit_compile=True)
    values = compiled(points.reshape(2, 3, 3).astype(np.float32))
    assert values.dtype == tf.float32
    assert_allclose(values, basis(points).numpy().reshape(-1, 2, 3), atol=1e-5)


@pytest.mark.parametrize("row", [[0, 0, 0], [1, 1, 0], [np.nan, 0, 1]])
def test_a_point_off_the_sphere_is_named(row):
    with pytest.raises(ValueError, match="row 1.*unit vector"):
        SphericalHarmonics(3, 2)([[1.0, 0, 0], row])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SphericalHarmonics(1, 2), "ambient_dim"),
        (lambda: SphericalHarmonics(3, -1), "max_degree"),
        (lambda: SphericalHarmonics(3, 2.5), "max_degree"),
        (lambda: SphericalHarmonics(51, 10), "87,959,698,827 harmonics.*Lower max_degree"),
        (lambda: SphericalHarmonics(3, 2)(np.eye(4)), r"shape \[N, 3\]"),
        (lambda: SphericalHarmonics(2, 2, indices=[[0, 1], [0, 1]]), "distinct"),
        (lambda: SphericalHarmonics(2, 2, indices=[[0, 3]]), "degree up to 2"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
