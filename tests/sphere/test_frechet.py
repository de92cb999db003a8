import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize

from gpflow_vish import sphere

from .reference import E1, E2, E3, average_cost, on_circle, unit

SOLVERS = {2: sphere.frechet_mean, 1: sphere.frechet_median}


@pytest.fixture(params=SOLVERS, ids=["mean", "median"])
def power(request):
    return request.param


@pytest.fixture
def solve(power):
    return SOLVERS[power]


def test_agrees_with_a_general_optimiser_in_few_steps(rng, ambient_dim, dtype, power, solve):
    points, weights = unit(1 + rng.normal(size=(31, ambient_dim))), rng.random(31)
    result = solve(points.astype(dtype), weights)
    reference = minimize(lambda x: average_cost(unit(x), points, power, weights), points.mean(0))

    assert result.point.dtype == result.cost.dtype == dtype
    assert_allclose(result.point, unit(reference.x), atol=1e-3)
    assert result.cost <= reference.fun + 4 * np.finfo(dtype).eps
    cost = average_cost(result.point, points, power, weights)
    assert_allclose(result.cost, cost, rtol=100 * np.finfo(dtype).eps)
    assert result.num_steps <= (20 if ambient_dim == 2 else 6)


@pytest.mark.parametrize("ambient_dim", [2, 3])
@pytest.mark.parametrize("num_points", [3, 25])
def test_spread_out_data_give_the_global_minimum(rng, ambient_dim, num_points, power, solve):
    batch = unit(rng.normal(size=(40, num_points, ambient_dim)))
    grid = unit(rng.normal(size=(4000, ambient_dim)))
    result = solve(batch)
    assert (result.stop_reason != "max_steps").all()
    for points, cost in zip(batch, result.cost.numpy(), strict=True):
        rivals = np.vstack([grid, points, unit(points.mean(0))])
        assert cost <= average_cost(rivals, points, power).min() + 1e-12


def test_many_points_escape_a_local_minimum(rng, power, solve):
    centres = np.pad(on_circle([0, 120, 240]), [(0, 0), (0, 1)])
    points = unit(centres.repeat([1100, 1000, 1000], axis=0) + 0.01 * rng.normal(size=(3100, 3)))
    # The mean is drawn to the poles, and has a poorer minimum towards the lighter one.
    points = np.vstack([points, np.tile(E3, (30, 1))])
    result = solve(points, initial=centres[1] if power == 1 else -E3)
    assert result.point.numpy() @ (E1 if power == 1 else E3) > 0.9


def test_median_is_never_worse_than_the_projected_mean(rng, ambient_dim):
    batch = unit(
        1 + np.geomspace(0.01, 30, 30)[:, None, None] * rng.normal(size=(30, 9, ambient_dim))
    )
    for points, median in zip(batch, sphere.frechet_median(batch).point, strict=True):
        assert average_cost(median, points, 1) <= average_cost(unit(points.mean(0)), points, 1)


def test_batches_broadcast_and_match_single_problems(rng, solve):
    points, weights = unit(0.3 + rng.normal(size=(2, 1, 9, 3))), rng.random((3, 9))
    result = solve(points, weights)
    assert result.cost.shape == result.stop_reason.shape == result.num_steps.shape == (2, 3)
    for i, j in np.ndindex(2, 3):
        assert_allclose(result.point[i, j], solve(points[i, 0], weights[j]).point, atol=1e-9)


def test_weights_count_as_copies(rng, solve):
    points, counts = unit(1 + rng.normal(size=(6, 3))), [2, 0, 1, 3, 1, 2]
    copies = points.repeat(counts, axis=0)
    assert_allclose(solve(tf.constant(points), counts).point, solve(copies).point, atol=1e-9)


def test_mean_of_antipodes_is_on_their_equator(rng, ambient_dim):
    for x in np.eye(ambient_dim)[0], unit(rng.normal(size=ambient_dim)):
        assert sphere.frechet_mean([x, -x]).point.numpy() @ x == pytest.approx(0, abs=1e-12)


def test_weighted_mean_of_two_axes_leaves_the_weights_alone():
    weights = np.array([3.0, 1.0])
    result = sphere.frechet_mean([[1, 0], [0, 1]], weights)
    assert_allclose(result.point, on_circle(22.5), atol=1e-12)
    assert_array_equal(weights, [3, 1])
    assert result.stop_reason is sphere.StopReason.GRADIENT
    assert result.certified


@pytest.mark.parametrize("extra_axes", [0, 1])
def test_median_leaves_one_data_point_for_a_better_one(extra_axes):
    points = np.pad(on_circle([0, 0, 0, 10, 20]), [(0, 0), (0, extra_axes)])
    result = sphere.frechet_median(points, initial=points[3])
    assert_allclose(result.point, points[0], atol=1e-15)
    assert result.stop_reason is sphere.StopReason.DATA_POINT


def test_a_point_with_most_of_the_weight_is_the_median(rng, ambient_dim):
    points = unit(rng.normal(size=(11, ambient_dim)))
    assert_allclose(sphere.frechet_median(points, [10.1] + [1] * 10).point, points[0], atol=1e-15)


@pytest.mark.parametrize("copies", [1, 5])
def test_copies_of_a_point_give_that_point(rng, solve, copies):
    x = unit(rng.normal(size=3))
    assert_allclose(solve([x] * copies).point, x, atol=1e-15)


def test_reports_running_out_of_steps(rng, solve):
    result = solve(unit(1 + rng.normal(size=(30, 3))), max_steps=0)
    assert result.stop_reason is sphere.StopReason.MAX_STEPS
    assert not result.certified


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"points": [E1, 0 * E1]}, "row 1 of points .* unit length"),
        ({"points": [[E1, E2], [E1, np.nan * E1]]}, "row 1, 1 of points"),
        ({"points": np.zeros((0, 3))}, "N ≥ 1"),
        ({"points": E1}, "points must have shape"),
        ({"weights": [1, -1]}, "row 1 of weights .* not negative"),
        ({"weights": [0, 0]}, "some weight must be positive"),
        ({"weights": [1, 2, 3]}, r"weights must have shape \[..., 2\]"),
        ({"initial": [1, 0]}, "initial must have length 3"),
        ({"initial": [E1] * 3, "weights": np.ones((2, 2))}, "batch axes"),
        ({"tolerance": -1}, "tolerance"),
    ],
)
def test_bad_input_is_named(solve, arguments, message):
    with pytest.raises(ValueError, match=message):
        solve(**{"points": [E1, E2]} | arguments)


def test_tracing_is_refused_with_a_way_out():
    with pytest.raises(TypeError, match="tf.py_function"):
        tf.function(sphere.frechet_mean, autograph=False)(tf.eye(3))
