"""Fréchet means and medians: the points of the sphere that are closest to weighted data."""

from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from gpflow_vish.sphere.global_search import solve
from gpflow_vish.sphere.newton import Problems, StopReason
from gpflow_vish.sphere.validation import (
    TensorLike,
    as_float_tensors,
    check_same_length,
    check_unit_length,
    check_values,
)


@dataclass(frozen=True)
class FrechetResult:
    """
    An answer for each set of points. Without batch axes the last three fields are scalars.

    :param point: the answer `[..., d]`.
    :param cost: its weighted average cost `[...]`.
    :param stop_reason: why the descent that found it stopped.
    :param num_steps: the number of steps in that descent.
    :param certified: whether the point is provably a global minimum.
    """

    point: tf.Tensor
    """`[..., d]`, in the float type of the data."""
    cost: tf.Tensor
    """`[...]`: the weighted average of the squared distances (mean) or distances (median)."""
    stop_reason: StopReason | np.ndarray
    num_steps: int | np.ndarray
    """Passes over the data in the descent that found the point."""
    certified: bool | np.ndarray
    """Whether the point is provably a global minimum. If not, it is the best of several starts."""


def frechet_mean(
    points: TensorLike,
    weights: TensorLike | None = None,
    *,
    initial: TensorLike | None = None,
    tolerance: float = 1e-10,
    max_steps: int = 100,
) -> FrechetResult:
    """
    The point with the least weighted sum of squared geodesic distances to `points`.

    Runs eagerly, in float64, and is not differentiable.

    :param points: `[..., N, d]` unit vectors. Leading axes hold separate problems.
    :param weights: `[..., N]`, non-negative, of any scale. Equal by default.
    :param initial: `[..., d]`, the first start. By default the projected Euclidean mean.
    :param tolerance: the slope of the cost at which a descent stops.
    :param max_steps: the most steps in one descent.
    :return: the point, its cost, and how the search ended.

    >>> frechet_mean([[1.0, 0.0], [0.0, 1.0]]).point.numpy().round(3)
    array([0.707, 0.707])
    """
    return _frechet_point(2, points, weights, initial, tolerance, max_steps)


def frechet_median(
    points: TensorLike,
    weights: TensorLike | None = None,
    *,
    initial: TensorLike | None = None,
    tolerance: float = 1e-10,
    max_steps: int = 100,
) -> FrechetResult:
    """
    The point with the least weighted sum of geodesic distances to `points`.

    Runs eagerly, in float64, and is not differentiable.

    :param points: `[..., N, d]` unit vectors. Leading axes hold separate problems.
    :param weights: `[..., N]`, non-negative, of any scale. Equal by default.
    :param initial: `[..., d]`, the first start. By default the projected Euclidean mean.
    :param tolerance: the slope of the cost at which a descent stops.
    :param max_steps: the most steps in one descent.
    :return: the point, its cost, and how the search ended.
    """
    return _frechet_point(1, points, weights, initial, tolerance, max_steps)


def _frechet_point(
    power: int,
    points: TensorLike,
    weights: TensorLike | None,
    initial: TensorLike | None,
    tolerance: float,
    max_steps: int,
) -> FrechetResult:
    if not (tolerance >= 0 and max_steps >= 0):
        raise ValueError(
            f"tolerance and max_steps must not be negative, but are {tolerance} and {max_steps}."
        )
    data = _as_array("points", points)
    columns = _unit_columns(data)
    ambient_dim, num_points = columns.shape[-2:]
    shares = _shares(weights, num_points)
    start = None if initial is None else _start(initial, data)
    batch = _batch_shape(columns, shares, start)

    def flatten(array: np.ndarray, *shape: int) -> np.ndarray:
        return (np.broadcast_to(array, batch + shape) if batch else array).reshape(-1, *shape)

    problems = Problems(
        flatten(columns, ambient_dim, num_points), flatten(shares, num_points), power
    )
    start = None if start is None else flatten(start, ambient_dim)
    solution = solve(problems, start, tolerance, max_steps)
    return FrechetResult(
        point=tf.constant(solution.point.reshape(*batch, ambient_dim).astype(data.dtype)),
        cost=tf.constant(solution.cost.reshape(batch).astype(data.dtype)),
        stop_reason=solution.stop_reason.reshape(batch)[()],
        num_steps=solution.num_steps.reshape(batch)[()],
        certified=solution.certified.reshape(batch)[()],
    )


def _as_array(name: str, values: TensorLike) -> np.ndarray:
    if isinstance(values, np.ndarray) and values.dtype in (np.float32, np.float64):
        return values  # saves two copies
    if not tf.executing_eagerly():
        raise TypeError(
            f"The values of {name} are needed, so Fréchet means and medians run eagerly. "
            "Inside tf.function, wrap the call in tf.py_function."
        )
    return as_float_tensors(values)[0].numpy()


def _unit_columns(points: np.ndarray) -> np.ndarray:
    """`[..., N, d]` to `[..., d, N]` in float64, of exactly unit length."""
    if points.ndim < 2 or points.shape[-2] == 0:
        raise ValueError(f"points must have shape [..., N, d] with N ≥ 1, not {points.shape}.")
    check_same_length(points=points)
    points = points.astype(np.float64, copy=False)
    lengths = check_unit_length("points", points)
    return np.divide(points.swapaxes(-1, -2), lengths[..., None, :], order="C")


def _shares(weights: TensorLike | None, num_points: int) -> np.ndarray:
    """Weights, `[..., N]`, that sum to 1."""
    if weights is None:
        return np.full(num_points, 1 / num_points)
    values = _as_array("weights", weights).astype(np.float64, copy=False)
    if values.shape[-1:] != (num_points,):
        raise ValueError(
            f"weights must have shape [..., {num_points}], one per point, not {values.shape}."
        )
    valid = np.isfinite(values) & (values >= 0)
    check_values("weights", valid, values, "a weight must be finite and not negative.")
    check_values("weights", values.any(axis=-1), values, "some weight must be positive.")
    return values / values.sum(axis=-1, keepdims=True)


def _start(initial: TensorLike, points: np.ndarray) -> np.ndarray:
    start = _as_array("initial", initial).astype(np.float64, copy=False)
    check_same_length(points=points, initial=start)
    return start / check_unit_length("initial", start)[..., None]


def _batch_shape(
    columns: np.ndarray, shares: np.ndarray, start: np.ndarray | None
) -> tuple[int, ...]:
    shapes = {"points": columns.shape[:-2], "weights": shares.shape[:-1]}
    if start is not None:
        shapes["initial"] = start.shape[:-1]
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError:
        raise ValueError(f"The batch axes do not broadcast: {shapes}.") from None
