"""
Which harmonics a group is offered.

A positive bias keeps the inputs on one hemisphere. There the harmonics that are even in the bias,
whose index starts with 0, are already complete and orthogonal, so no others are offered. The rest
of the index is then a degree for each column.
"""

from dataclasses import replace

import numpy as np

from gpflow_vish.automatic.search.groups import Group, linear_group, power_law
from gpflow_vish.harmonics.indices import harmonic_indices, highest_degree

MAX_COLUMN_DEGREE = 300

GROUP_WEIGHT = 1.5
"""Of a column that is alone in its group, beside a bias of 1."""


def degree_limits(X: np.ndarray) -> np.ndarray:
    """The highest useful degree [D] in each column: n distinct values need only n - 1."""
    ordered = np.sort(X[:5000], axis=0)
    return np.minimum(np.count_nonzero(np.diff(ordered, axis=0), axis=0), MAX_COLUMN_DEGREE)


def resolved_degree(levels: np.ndarray) -> int:
    """
    The highest degree that a grid with these scaled levels can resolve.

    The sphere spreads the middle levels widest. A wave that fits between those is free to swing.
    """
    step = 2 * np.arctan(GROUP_WEIGHT * np.median(np.diff(levels)) / 2)
    return int(min(np.ceil(np.pi / (step + 1e-12)), MAX_COLUMN_DEGREE))


def new_group(
    columns: tuple[int, ...],
    limits: np.ndarray,
    count: int,
    weight: float,
    costs: np.ndarray | None = None,
) -> Group:
    """A group with the `count` cheapest harmonics."""
    costs = np.ones(len(columns)) if costs is None else costs
    indices = cheapest(costs, limits[list(columns)], count)
    return Group(columns, weight, indices, power_law(1 / len(columns), len(columns)), costs)


def coded_group(column: int, limits: np.ndarray) -> Group:
    """An independent effect for each level of a coded column: every degree, with equal variance."""
    group = new_group((column,), limits, limits[column] + 1, 1.0)
    return replace(group, log_spectrum=np.zeros(max(len(group.indices), 3)))


def sphere_group(columns: tuple[int, ...], count: int) -> Group:
    """A group on unit vectors, with as many whole degrees as `count` allows."""
    degrees = range(highest_degree(len(columns), count) + 1)
    indices = harmonic_indices(len(columns), degrees)
    return Group(columns, None, indices, power_law(1 / len(columns), len(columns)))


def widen(group: Group, limits: np.ndarray, count: int) -> Group:
    """The group's own harmonics, the `count` cheapest, and those next to its own."""
    if group.is_linear:
        return replace(group, indices=linear_group(len(group.columns)).indices)
    if group.weight is None:
        offered = [sphere_group(group.columns, count).indices]
    else:
        limits = limits[list(group.columns)]
        offered = [cheapest(_learned_costs(group), limits, count)]
        offered.append(_neighbours(group.indices, limits, offered[0]))
    return replace(group, indices=np.unique(np.concatenate([group.indices, *offered]), axis=0))


def cheapest(costs: np.ndarray, limits: np.ndarray, count: int) -> np.ndarray:
    """The `count` indices within `limits` for which the sum of degrees times `costs` is least."""
    indices, totals = np.zeros((1, 1), int), np.zeros(1)
    for cost, limit in zip(costs, limits, strict=True):
        # Prefix p with degree d costs no less than (p + 1)(d + 1) extensions, itself included.
        highest = count // np.arange(1, len(totals) + 1) - 1
        prefix, degree = np.nonzero(np.arange(min(limit + 1, count)) <= highest[:, None])
        extended = totals[prefix] + cost * degree
        kept = np.argsort(extended, kind="stable")[:count]
        indices, totals = np.column_stack([indices[prefix[kept]], degree[kept]]), extended[kept]
    return indices


def _learned_costs(group: Group) -> np.ndarray:
    """A column is cheap if the harmonics in use have high degrees in it."""
    used = group.indices[:, 1:].sum(axis=0)
    prior = 3 * (used.mean() / max(len(group.indices), 1) + 0.1) / group.costs
    return 1 / (used + prior)


def _neighbours(indices: np.ndarray, limits: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Indices one degree above `indices`: those with the largest share of their parents in use."""
    children = (indices[:, None] + np.eye(indices.shape[1], dtype=int)[1:]).reshape(
        -1, len(limits) + 1
    )
    children = children[(children[:, 1:] <= limits).all(axis=1)]
    children, parents = np.unique(children, axis=0, return_counts=True)
    seen = {row.tobytes() for row in np.concatenate([indices, known])}
    is_new = np.array([row.tobytes() not in seen for row in children], bool)
    children, parents = children[is_new], parents[is_new]
    ranking = np.lexsort([children.sum(axis=1), -parents / np.count_nonzero(children, axis=1)])
    return children[ranking[: len(indices)]]
