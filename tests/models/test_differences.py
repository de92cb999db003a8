import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpflow_vish.automatic.search.groups import feature_map, linear_group
from gpflow_vish.models.differences import Differences


@pytest.mark.parametrize("count", [0, 5, None], ids=["no neighbours", "some", "all"])
def test_a_total_is_the_weighted_sum_of_the_features(count):
    rng = np.random.default_rng(0)
    X, others = rng.normal(size=(2, 700, 3))
    neighbours = None if count is None else rng.integers(-1, 700, (700, count))
    weights = rng.normal(size=(700, 700 if count is None else count))
    weights *= count is None or neighbours >= 0
    differences = Differences(X, rng.uniform(size=(700, 1)), others, neighbours, weights)
    features, factors = feature_map([linear_group(3)]), rng.normal(size=700)
    assert_allclose(
        differences.total(factors, *features), differences.features(*features) @ factors
    )
