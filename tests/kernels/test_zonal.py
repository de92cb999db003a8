"""What all kernels have in common: the projection, the normalisation and Mercer's theorem."""

import gpflow
import numpy as np
import pytest
import tensorflow as tf
from gpflow.covariances import Kuf
from numpy.testing import assert_allclose

from gpflow_vish import SphericalHarmonicFeatures, kernels
from gpflow_vish.harmonics import harmonic_indices, num_harmonics
from tests.harmonics.oracles import unit_vectors
from tests.kernels.catalogue import every_kernel

X = np.random.default_rng(0).normal(size=(6, 3))


def features_at(kernel, X):
    return Kuf(SphericalHarmonicFeatures(kernel), kernel, X).numpy()


@every_kernel
def test_features_span_a_truncated_kernel(make_kernel):
    kernel = make_kernel(3, 5, weights=[0.5, 1, 2], bias=0.7, variance=1.3)
    features = features_at(kernel, X)
    assert_allclose(kernel(X), features.T @ features, atol=1e-10)
    assert_allclose(kernel(X[:2], X), features.T[:2] @ features, atol=1e-10)
    assert_allclose(kernel(X, full_cov=False), np.sum(features**2, 0))


@every_kernel
@pytest.mark.parametrize("max_degree", [0, 7, None])
def test_variance_is_the_value_on_the_sphere(make_kernel, max_degree):
    kernel, points = make_kernel(3, max_degree, variance=2, inputs="sphere"), unit_vectors(3, 3)
    expected = 6 if getattr(kernel, "order", None) == 2 else 2  # As in GPflow's ArcCosine.
    assert_allclose(np.diag(kernel(points)), expected)
    assert_allclose(kernel(points, full_cov=False), expected)


@every_kernel
def test_duplicates_antipodes_and_the_origin_have_finite_gradients(make_kernel):
    euclidean = [[0, 0], [0, 0], [1, 2], [1, 2], [-1, -2]]
    poles = [[0, 0, 1], [0, 0, 1], [0, 0, -1], [0.6, 0, 0.8], [-0.6, 0, -0.8]]
    for inputs, rows in [("euclidean", euclidean), ("sphere", poles)]:
        kernel, points = (
            make_kernel(len(rows[0]), inputs=inputs),
            tf.Variable(np.array(rows, float)),
        )
        with tf.GradientTape() as tape:
            features = Kuf(SphericalHarmonicFeatures(kernel, 3), kernel, points)
            total = tf.reduce_sum(kernel(points) + kernel(points, points)) + tf.reduce_sum(features)
        gradients = tape.gradient(total, [points, *kernel.trainable_variables])
        assert all(np.isfinite(tf.convert_to_tensor(g)).all() for g in [total, *gradients])


@pytest.mark.parametrize("degree", range(10))
def test_counts_agree(degree):
    kernel = kernels.Matern32(5, degree)
    count = [1, 7, 27, 77, 182, 378, 714, 1254, 2079, 3289][degree]
    assert num_harmonics(6, degree) == SphericalHarmonicFeatures(kernel).num_inducing == count
    assert features_at(kernel, np.ones((2, 5))).shape == (count, 2)


@pytest.mark.parametrize("input_dim", [1, 2, 8, 30, 100])
def test_default_degrees_give_a_practical_number_of_features(input_dim):
    assert 60 < SphericalHarmonicFeatures(kernels.Matern32(input_dim)).num_inducing <= 2000


def test_batches_of_inputs_have_gpflows_shapes():
    kernel, batched = kernels.ArcCosine(3), X.reshape(2, 3, 3)
    assert_allclose(kernel(batched)[1], kernel(X[3:]))
    assert_allclose(kernel(batched, batched), np.reshape(kernel(X, X), (2, 3, 2, 3)), atol=1e-12)
    assert_allclose(features_at(kernel, batched)[:, 1], features_at(kernel, X[3:]))


@pytest.mark.parametrize("extra", [[], [0.3]])
def test_latitude_and_longitude_have_no_seam(extra):
    kernel = kernels.Matern12(2 + len(extra), 12 if extra else 60, inputs="latlon")
    places = [[10, -180], [10, 180], [10, 540], [90, 0], [90, 77], [10, 180 - 1e-7], [10, 170]]
    values = features_at(kernel, np.array([place + extra for place in places], float)).T
    assert_allclose(values[[1, 2, 4]], values[[0, 0, 3]], atol=1e-12)
    assert_allclose(values[5], values[0], atol=1e-7)
    assert not np.allclose(values[6], values[0], atol=1e-3)


def test_latitude_and_longitude_equal_unit_vectors():
    points = unit_vectors(5, 3)
    latlon = np.degrees(np.c_[np.arcsin(points[:, 2]), np.arctan2(points[:, 1], points[:, 0])])
    on_globe, on_sphere = kernels.Matern32(2, inputs="latlon"), kernels.Matern32(3, inputs="sphere")
    assert_allclose(on_globe(latlon), on_sphere(points), atol=1e-12)


def test_active_dims_equal_sliced_inputs_in_sums_too():
    junk = X * [1, np.nan, 1]
    pair, single = kernels.Matern32(2, 3), kernels.ArcCosine(1, 4)
    first, second = (
        kernels.Matern32(2, 3, active_dims=[0, 2]),
        kernels.ArcCosine(1, 4, active_dims=slice(2, 3)),
    )
    expected = pair(X[:, [0, 2]]) + single(X[:, 2:])
    features = features_at(first + second, junk)
    assert_allclose(features.T @ features, expected, atol=1e-12)
    assert_allclose(kernels.GroupSum([first, second]).K(junk), expected)


def test_sums_of_sums_have_features():
    kernel = kernels.GroupSum(
        [kernels.additive(3, max_degree=2), kernels.Matern32(3, 1) + kernels.Matern12(3, 2)]
    )
    features = features_at(kernel, X)
    assert_allclose(features.T @ features, kernel(X), atol=1e-12)


def test_a_pruned_kernel_is_the_sum_over_its_harmonics():
    kernel, rows = kernels.Matern32(3, 3), [0, 3, 17]
    pruned = kernels.Pruned(kernel, [harmonic_indices(4, range(4))[rows]])
    features = features_at(kernel, X)[rows]
    assert_allclose(features_at(pruned, X), features)
    assert_allclose(pruned(X), features.T @ features)
    assert_allclose(pruned(X, full_cov=False), np.sum(features**2, 0))


@pytest.mark.parametrize("evaluate", [features_at, lambda kernel, X: kernel(X)])
@pytest.mark.parametrize(
    ("inputs", "rows", "message"),
    [
        ("sphere", [[1, 0], [0, 0]], "row 1.*unit vector"),
        ("sphere", [[1, 0], [1, 1]], "row 1.*unit vector"),
        ("latlon", [[0, 0], [120, 10]], "row 1.*swapped"),
        ("euclidean", [[0, 0], [np.nan, 1]], "row 1.*NaN"),
        ("euclidean", [[0, 0], [1, -np.inf]], "row 1.*infinity"),
        ("euclidean", [[0, 0, 0]], "input_dim=2.*3 columns"),
    ],
)
def test_bad_rows_are_named(evaluate, inputs, rows, message):
    with pytest.raises(ValueError, match=message):
        evaluate(kernels.Matern32(2, 2, inputs=inputs), np.array(rows, float))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"max_degree": -1}, "max_degree"),
        ({"variance": 0}, "variance"),
        ({"lengthscales": [1, 2]}, "set weights"),
        ({"weights": [1, 2, 3]}, "weights"),
        ({"bias": np.nan}, "bias"),
        ({"inputs": "globe"}, "inputs"),
        ({"active_dims": [0]}, "active_dims"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        kernels.Matern32(2, **arguments)


@pytest.mark.parametrize(
    ("kernel", "max_degree", "message"),
    [
        (gpflow.kernels.Matern32(), None, "zonal kernels in gpflow_vish.kernels"),
        (kernels.Matern32(2) + gpflow.kernels.White(), None, "belongs in the likelihood"),
        (kernels.Matern32(2) + gpflow.kernels.Polynomial(), None, "Polynomial"),
        (kernels.Matern32(2) * kernels.Matern32(2), None, "sums of them, not.*Product"),
        (kernels.Matern32(2, 3), 4, "max_degree=3"),
        (kernels.Matern32(50, 10), None, r"[\d,]{14} harmonics.*Lower max_degree"),
    ],
)
def test_impossible_features_are_refused_with_a_way_out(kernel, max_degree, message):
    with pytest.raises((TypeError, ValueError), match=message):
        SphericalHarmonicFeatures(kernel, max_degree)
