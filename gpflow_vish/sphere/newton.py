"""A trust-region Newton method for the weighted mean of distance ** power, for power 1 or 2.

It runs in NumPy, so that no problem size needs compiling, on B problems at once. Each has N
points in d coordinates, stored `[B, d, N]` so that every pass runs along contiguous memory.
"""

import enum
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

_EPS = np.finfo(np.float64).eps
_TINY = 1e-100  # a floor for denominators, whose square is still a normal number
_ALIGNED = 16 * _EPS  # a sine below this is rounding noise: the points coincide or are antipodal
_MAX_CONJUGATE_GRADIENT_STEPS = 10


class StopReason(enum.StrEnum):
    """Why a solver stopped. All but `MAX_STEPS` mean that it converged."""

    GRADIENT = "gradient"  # the slope fell below the tolerance
    DATA_POINT = "data_point"  # the median is a data point, which outweighs the pull of the rest
    STEP = "step"  # rounding prevents any further decrease
    MAX_STEPS = "max_steps"


@dataclass(frozen=True)
class Problems:
    points: np.ndarray  # [B, d, N], of unit length
    weights: np.ndarray  # [B, N], summing to 1
    power: int

    def select(self, index: np.ndarray) -> "Problems":
        """The problems at the sorted, distinct positions in `index`."""
        if len(index) == len(self.points):
            return self  # saves copying the data
        return Problems(self.points[index], self.weights[index], self.power)

    def repeat(self, count: int) -> "Problems":
        return Problems(self.points.repeat(count, 0), self.weights.repeat(count, 0), self.power)


class Iterate(NamedTuple):
    """A point of each problem, and what one pass over the data tells about it."""

    point: np.ndarray  # [B, d]
    cost: np.ndarray  # [B]
    slope: np.ndarray  # [B], of the cost in its steepest direction
    newton_step: np.ndarray  # [B, d]
    newton_gain: np.ndarray  # [B], the decrease along that step, to first order
    nearest: np.ndarray  # [B, d], the nearest data point
    nearest_distance: np.ndarray  # [B]
    certified: np.ndarray  # [B], whether a minimum here is provably global


class Solution(NamedTuple):
    point: np.ndarray  # [B, d]
    cost: np.ndarray  # [B]
    num_steps: np.ndarray  # [B]
    stop_reason: np.ndarray  # [B]
    certified: np.ndarray  # [B], whether the point is provably a global minimum


def minimise(problems: Problems, start: np.ndarray, tolerance: float, max_steps: int) -> Solution:
    """Descend from `start`, `[B, d]`, to a local minimum. Each step is one pass over the data."""
    current = _evaluate(problems, start.copy(), tolerance)
    radius = np.full(len(start), np.pi / 2)
    try_nearest = np.zeros(len(start), bool)
    num_steps = np.zeros(len(start), int)
    for _ in range(max_steps):
        (active,) = ((current.slope > tolerance) & (radius > _EPS)).nonzero()
        if not active.size:
            break
        everyone = len(active) == len(start)  # usual, and worth sparing the indexing
        here = current if everyone else Iterate(*(field[active] for field in current))
        trial, accepted, radius[active], try_nearest[active] = _step(
            problems.select(active), here, radius[active], try_nearest[active], tolerance
        )
        if everyone and accepted.all():
            current = trial
        else:
            overwrite(current, active[accepted], trial, accepted)
        num_steps[active] += 1
    flat, stalled = current.slope <= tolerance, radius <= _EPS
    reason = np.array([StopReason.MAX_STEPS] * len(start), object)
    reason[stalled] = StopReason.STEP
    reason[flat] = StopReason.GRADIENT
    if problems.power == 1:
        reason[flat & (current.nearest_distance < _ALIGNED)] = StopReason.DATA_POINT
    certified = current.certified & (flat | stalled)
    return Solution(current.point, current.cost, num_steps, reason, certified)


def overwrite(
    target: tuple[np.ndarray, ...],
    target_rows: np.ndarray,
    source: tuple[np.ndarray, ...],
    source_rows: np.ndarray,
) -> None:
    """Copy some problems' entries, field by field."""
    for old, new in zip(target, source, strict=True):
        old[target_rows] = new[source_rows]


def _step(
    problems: Problems, here: Iterate, radius: np.ndarray, try_nearest: np.ndarray, tolerance: float
) -> tuple[Iterate, np.ndarray, np.ndarray, np.ndarray]:
    """Try one point: return it, whether it is accepted, and the next `radius` and `try_nearest`."""
    full_length = np.maximum(lengths(here.newton_step), _TINY)
    length = np.minimum(full_length, radius)
    direction = here.newton_step / full_length[:, None]
    moved = np.cos(length)[:, None] * here.point + np.sin(length)[:, None] * direction
    moved /= lengths(moved)[:, None]
    trial = _evaluate(problems, np.where(try_nearest[:, None], here.nearest, moved), tolerance)

    required_gain = np.where(try_nearest, 0, 0.1 * here.newton_gain * length / full_length)
    # The last steps gain less than the cost's rounding error, so there the slope decides.
    rounding = np.where(trial.slope < here.slope, 8 * _EPS * (1 + here.cost), 0)
    accepted = trial.cost < here.cost - required_gain + rounding
    resized = np.where(accepted, np.minimum(2 * length, np.pi / 2), length / 4)
    if problems.power == 2:
        return trial, accepted, resized, try_nearest
    # The median's cost has a cone at each data point. A step that fails may have jumped over
    # one, and shorter steps would only creep towards its tip.
    in_reach = (here.nearest_distance >= _ALIGNED) & (here.nearest_distance <= length)
    overshot = ~accepted & ~try_nearest & in_reach
    return trial, accepted, np.where(try_nearest, radius, resized), overshot


class _Polar(NamedTuple):
    """The data in polar coordinates about a point of each problem."""

    tangents: np.ndarray  # [B, d, N], of length sin
    angle: np.ndarray  # [B, N]
    cos: np.ndarray  # [B, N]
    cosecant: np.ndarray  # [B, N], zero where aligned, which drops those points from every sum
    aligned: np.ndarray  # [B, N], whether a point is at either pole


def _polar(points: np.ndarray, x: np.ndarray) -> _Polar:
    cos = (x[:, None, :] @ points)[:, 0]
    tangents = x[:, :, None] * cos[:, None, :]
    np.subtract(points, tangents, out=tangents)
    sin = np.einsum("bdn,bdn->bn", tangents, tangents)
    np.sqrt(sin, out=sin)
    angle = np.arctan2(sin, cos)
    aligned = sin < _ALIGNED
    sin[aligned] = np.inf
    return _Polar(tangents, angle, cos, np.reciprocal(sin, out=sin), aligned)


def _evaluate(problems: Problems, x: np.ndarray, tolerance: float) -> Iterate:
    """One pass over the data from `x`, `[B, d]`."""
    weights, power = problems.weights, problems.power
    tangents, angle, cos, cosecant, aligned = _polar(problems.points, x)
    force = weights if power == 1 else 2 * weights * angle  # d cost / d angle
    pull = force * cosecant
    # A point at x resists a move in any direction; one at the antipode helps it.
    resistance = dots(force * aligned, cos) if aligned.any() else np.zeros(len(x))
    descent, slope = _steepest_descent(x, _combine(tangents, pull), resistance)

    # The Hessian is `isotropic * I + Σ radial t tᵀ` over the tangents t.
    isotropic = dots(pull, cos)
    if power == 2:
        isotropic += 2 * weights.sum(axis=-1, where=aligned)
    step = descent
    if (slope > tolerance).any():
        radial = (2 * (power - 1) * weights - pull * cos) * cosecant * cosecant
        step = _newton_step(x, descent, tangents, isotropic, radial, np.abs(resistance) > _ALIGNED)

    rows, nearest = np.arange(len(x)), angle.argmin(axis=-1)
    return Iterate(
        point=x,
        cost=dots(force, angle) / power,
        slope=slope,
        newton_step=step,
        newton_gain=dots(step, descent),
        nearest=problems.points[rows, :, nearest],
        nearest_distance=angle[rows, nearest],
        # Mean: arccos² is convex, so the cost at y is at least its linearisation in the ambient
        # space, which at a stationary point is `cost + isotropic * (1 − x·y)`.
        # Median: the cost is convex on a cap this small, and has its minimum there.
        certified=isotropic >= 0 if power == 2 else angle.max(axis=-1) < np.pi / 4,
    )


def _steepest_descent(
    x: np.ndarray, pull: np.ndarray, resistance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The negative subgradient, `[B, d]`, along which the cost falls fastest, and its length."""
    pull = _reject(x, pull)
    strength = lengths(pull)
    slope = np.maximum(strength - resistance, 0)
    undecided = strength < _ALIGNED * slope  # only an antipode pushes, so any direction will do
    if undecided.any():
        axes = np.eye(x.shape[-1])[np.abs(x).argmin(axis=-1)]
        pull = np.where(undecided[:, None], _reject(x, axes), pull)
        strength = lengths(pull)
    return pull * (slope / np.maximum(strength, _TINY))[:, None], slope


def _newton_step(
    x: np.ndarray,
    descent: np.ndarray,
    tangents: np.ndarray,
    isotropic: np.ndarray,
    radial: np.ndarray,
    on_cone: np.ndarray,
) -> np.ndarray:
    """Truncated conjugate gradients, which never form the d × d Hessian."""
    step = np.zeros(x.shape)
    residual = direction = descent
    squared = dots(residual, residual)
    good_enough = squared * np.minimum(squared + 1e-16, 1e-4)  # for quadratic convergence
    going = squared > 0
    for remaining in reversed(range(min(x.shape[-1] - 1, _MAX_CONJUGATE_GRADIENT_STEPS))):
        shares = radial * (direction[:, None, :] @ tangents)[:, 0]
        curved = _reject(x, isotropic[:, None] * direction + _combine(tangents, shares))
        curvature = dots(direction, curved)
        # Where the cost is flat or concave, stride half a turn and let the trust region cut it.
        least_curvature = np.maximum(squared * lengths(direction) / np.pi, _TINY)
        stride = (going * squared / np.maximum(curvature, least_curvature))[:, None]
        step += stride * direction
        if not remaining:
            break
        residual = residual - stride * curved
        previous, squared = squared, dots(residual, residual)
        # From the tip of a cone, only the steepest direction is sure to lead down.
        going &= (curvature > least_curvature) & (squared > good_enough) & ~on_cone
        if not going.any():
            break
        direction = residual + (going * squared / np.maximum(previous, _TINY))[:, None] * direction
    return step


def dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i->...", a, b)


def lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(dots(vectors, vectors))


def _reject(x: np.ndarray, v: np.ndarray) -> np.ndarray:
    return v - dots(x, v)[:, None] * x


def _combine(vectors: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """`[B, d, N]` and `[B, N]` to `[B, d]`."""
    return (vectors @ coefficients[:, :, None])[:, :, 0]
