"""The compiled loop for arrays, against the gathers for tensors."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from gpflow_vish.feature_map import FeatureMap, Term
from gpflow_vish.harmonics import harmonic_indices
from gpflow_vish.projections import Sphere

X = np.random.default_rng(0).uniform(-3, 3, size=(150, 9))
MAPS = {
    "constant": [((4,), "euclidean", 0, 0)],
    "circle": [((2,), "euclidean", 300, 1)],
    "sum": [(tuple(range(8)), "euclidean", 3, 1), ((8, 1), "euclidean", 20, 2)],
    "globe": [((5,), "euclidean", 2, 0), ((3, 0, 7), "latlon", 6, 1)],
}


@pytest.mark.parametrize("terms", MAPS.values(), ids=MAPS)
def test_arrays_equal_tensors_and_sums_of_rows_equal_sums_of_features(terms):
    feature_map = FeatureMap(
        [
            Term(
                Sphere(columns, kind), harmonic_indices(len(columns) + 1, range(degree + 1)), power
            )
            for columns, kind, degree, power in terms
        ]
    )
    rng = np.random.default_rng(1)
    scales = rng.uniform(0.5, 2, sum(len(term[0]) + 1 for term in terms))
    expected = feature_map(tf.constant(X), tf.constant(scales), X[:, 0])
    for computed, tensor in zip(feature_map(X, scales, X[:, 0]), expected, strict=True):
        assert_allclose(computed, tensor, atol=1e-8)
    members, factors = rng.integers(150, size=(70, 5)), rng.normal(size=(70, 5))
    sums = np.sum(feature_map(X, scales)[0][:, members] * factors, axis=2)
    assert_allclose(feature_map.combined(X, scales, members, factors), sums, atol=1e-8)
    # A few rows of many members take another path.
    members, factors = np.tile(members[:2], 4), np.tile(factors[:2], 4) / 4
    assert_allclose(feature_map.combined(X, scales, members, factors), sums[:, :2], atol=1e-8)
