"""BFGS within a trust region. SciPy's methods take a first curvature or a region, not both."""

from collections.abc import Callable

import numpy as np

_MAX_RADIUS = 1.5
_TOLERANCE = 0.5
"""In nats: a step that promises less is not worth an evaluation."""

Evaluation = tuple[float, np.ndarray]
"""A loss and its gradient."""


def minimise(
    function: Callable[[np.ndarray], Evaluation],
    point: np.ndarray,
    first: Evaluation,
    curvature: np.ndarray,
    max_steps: int,
) -> tuple[np.ndarray, float]:
    """The best point and its loss, from a start, its evaluation and a guess of its Hessian."""
    (loss, gradient), radius = first, _MAX_RADIUS
    for _ in range(max_steps):
        step = _step(curvature, gradient, radius)
        if not -step @ gradient > 2 * _TOLERANCE:
            break
        new_loss, new_gradient = function(point + step)
        if np.isfinite(new_gradient).all():
            curvature = _updated(curvature, step, new_gradient - gradient)
        if new_loss < loss:
            point, loss, gradient = point + step, new_loss, new_gradient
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
