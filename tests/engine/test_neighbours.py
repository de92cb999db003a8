import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from gpflow_vish.engine.neighbours import NeighbourIndex


def distances(points, queries, found):
    return np.where(found < 0, np.inf, np.linalg.norm(points[found] - queries[:, None], axis=2))


@pytest.mark.parametrize(("num_rows", "width"), [(1, 1), (65, 2), (3000, 20), (30_000, 3)])
def test_the_nearest_rows_are_scipys(num_rows, width):
    rng = np.random.default_rng(num_rows)
    points, queries = (
        rng.normal(size=(n, width)) * np.arange(1, width + 1) for n in (num_rows, 99)
    )
    index = NeighbourIndex(points, np.ones(points.shape[1]))
    expected = cKDTree(points).query(queries, 10)[0]
    assert_allclose(distances(points, queries, index.nearest(queries, 10)), expected, atol=1e-4)
    assert_array_equal(np.sort(index.order), np.arange(num_rows))


@pytest.mark.parametrize("rule", ["before", "other_than"])
def test_restricted_searches_match_brute_force_among_equal_points(rule):
    points, rows = np.random.default_rng(0).integers(12, size=(900, 2)) * 1.0, np.arange(900)
    is_allowed = rows < rows[:, None] if rule == "before" else rows != rows[:, None]
    expected = np.sort(np.where(is_allowed, cdist(points, points), np.inf), axis=1)[:, :9]
    found = NeighbourIndex(points, np.ones(points.shape[1])).nearest(points, 9, **{rule: rows})
    assert_allclose(distances(points, points, found), expected, atol=1e-4)
    assert np.take_along_axis(is_allowed, found, axis=1)[found >= 0].all()


def test_a_bounded_search_in_many_dimensions_finds_distinct_and_near_rows():
    points = np.random.default_rng(0).normal(size=(40_000, 10))
    found = NeighbourIndex(points, np.ones(points.shape[1])).nearest(points[:200] + 0.1, 20)
    best = cKDTree(points).query(points[:200] + 0.1, 20)[0]
    assert all(len(set(rows)) == 20 for rows in found)
    assert distances(points, points[:200] + 0.1, found).mean() < 1.05 * best.mean()
