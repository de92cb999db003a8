"""Newton or BFGS steps in a trust region. SciPy's take a first curvature or a region, not both."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_MAX_RADIUS = 1.5


class Evaluation(NamedTuple):
    loss: float
    gradient: np.ndarray
    curvature: np.ndarray | None = None  # Near the Hessian. Without it, BFGS updates the last.


def minimise(
    function: Callable[[np.ndarray], Evaluation],
    point: np.ndarray,
    first: Evaluation,
    max_steps: int,
    tolerance: float = 0.5,
) -> tuple[np.ndarray, float]:
    """
    The best point and its loss, from a start and its evaluation, which must have a curvature.

    A step that promises to gain less than `tolerance` is not worth an evaluation.
    """
    (loss, gradient, curvature), radius = first, _MAX_RADIUS
    assert curvature is not None
    for _ in range(max_steps):
        step = _step(curvature, gradient, radius)
        if not -step @ gradient > 2 * tolerance:
            break
        new = function(point + step)
        if new.curvature is None and np.isfinite(new.gradient).all():
            curvature = _updated(curvature, step, new.gradient - gradient)
        if new.loss < loss:
            point, loss, gradient = point + step, new.loss, new.gradient
            curvature = curvature if new.curvature is None else new.curvature
            radius = min(2 * radius, _MAX_RADIUS)
        else:
            radius = abs(step).max() / 3
    return point, loss


def _step(curvature: np.ndarray, gradient: np.ndarray, radius: float) -> np.ndarray:
    """The Newton step, damped until no parameter moves by more than `radius`."""
    strengths, axes = np.linalg.eigh(curvature)
    dampings = np.geomspace(1e-3, 1e12, 100)[:, None]
    steps = -((gradient @ axes) / (abs(strengths) + dampings)) @ axes.T
    return steps[np.argmax(np.append(abs(steps[:-1]).max(axis=1) <= radius, True))]


def _updated(curvature: np.ndarray, step: np.ndarray, change: np.ndarray) -> np.ndarray:
    """The BFGS update, with Powell's damping to keep the curvature positive."""
    expected = curvature @ step
    bend = step @ expected
    share = 0.8 * bend / max(bend - step @ change, 0.8 * bend)
    change = share * change + (1 - share) * expected
    return (
        curvature + np.outer(change, change) / (step @ change) - np.outer(expected, expected) / bend
    )
