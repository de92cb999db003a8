"""
Nearest neighbours, among all rows or among the earlier ones.

SciPy's k-d tree can do neither the second of these nor bound the work of one search.
"""

from typing import NamedTuple

import numpy as np

from gpflow_vish.engine.compiler import compiled, inlined

_LEAF_SIZE = 64
_MAX_AXES = 32
_MAX_LEAVES = 48
"""A search ends after these. In many dimensions it then has near rows, and not the nearest."""


class _Tree(NamedTuple):
    """A balanced k-d tree. Node 1 is the root, and node n has the children 2n and 2n + 1."""

    boxes: np.ndarray  # Lower and upper corners [2 G, 2, D], for G leaves.
    earliest: np.ndarray  # The first row under each node [2 G].
    rows: np.ndarray  # [G, _LEAF_SIZE], padded with a number past the last row.
    points: np.ndarray  # [G, D, _LEAF_SIZE]


class NeighbourIndex:
    """An index of the rows X [N, D] with column d scaled by `rates[d]`, on their principal axes."""

    def __init__(self, X: np.ndarray, rates: np.ndarray) -> None:
        sample, used = X[:: len(X) // 4096 + 1], np.flatnonzero(rates) if rates.any() else [0]
        self._centre = sample.mean(axis=0)
        centred = ((sample - self._centre) * rates)[:, used]
        axes = np.linalg.eigh(centred.T @ centred)[1][:, -_MAX_AXES:]
        self._map = np.zeros((len(rates), axes.shape[1]))
        self._map[used] = rates[used, None] * axes
        self.num_rows, points = len(X), np.empty((len(X), axes.shape[1]), np.float32)
        for start in range(0, len(X), 4096):  # Blocks stay in cache through all the steps.
            points[start : start + 4096] = self._rotate(X[start : start + 4096])
        self._tree = _build(points, int(np.ceil(np.log2(max(len(X) / _LEAF_SIZE, 1)))))

    @property
    def order(self) -> np.ndarray:
        """All rows [N], with near ones side by side. Searches in this order stay in cache."""
        return self._tree.rows[self._tree.rows < self.num_rows]

    def nearest(
        self,
        X: np.ndarray,
        count: int,
        before: np.ndarray | None = None,
        other_than: np.ndarray | None = None,
    ) -> np.ndarray:
        """
        The `count` nearest rows [n, count] to each point, nearest first. -1 fills what is missing.

        :param before: for each point, the row from which on none may be chosen.
        :param other_than: for each point, one row that may not be chosen.
        """
        limits, excluded = np.full((2, len(X)), [[self.num_rows], [-1]], np.int32)
        limits[:] = limits if before is None else np.minimum(before, self.num_rows)
        excluded[:] = excluded if other_than is None else other_than
        found = np.full((len(X), count), -1, np.int32)
        if count:
            _search(self._tree, self._rotate(X), limits, excluded, found)
        return found

    def _rotate(self, X: np.ndarray) -> np.ndarray:
        # The limit keeps squared distances finite in float32.
        return np.clip((X - self._centre) @ self._map, -1e17, 1e17).astype(np.float32)


def _build(points: np.ndarray, depth: int) -> _Tree:
    (N, D), G = points.shape, 2**depth
    tree = _Tree(
        np.full((2 * G, 2, D), [[np.inf], [-np.inf]], np.float32),
        np.full(2 * G, N, np.int32),
        np.full((G, _LEAF_SIZE), N, np.int32),
        np.zeros((G, D, _LEAF_SIZE), np.float32),
    )
    order, keys = np.arange(N, dtype=np.int32), np.empty(N, np.float32)
    rows = order.copy()
    for level in range(depth):
        if (
            N >> level >> 14 == 1
        ):  # From here on a node's points fit in cache, if they are together.
            points, rows, order = (
                points.take(order, axis=0),
                rows[order],
                np.arange(N, dtype=np.int32),
            )
        _split(points, order, keys, 2**level)
    _fill_leaves(tree, points, order, rows)
    for size in 2 ** np.arange(depth)[::-1]:
        parents = slice(size, 2 * size)
        left, right = slice(2 * size, 4 * size, 2), slice(2 * size + 1, 4 * size, 2)
        tree.boxes[parents, 0] = np.minimum(tree.boxes[left, 0], tree.boxes[right, 0])
        tree.boxes[parents, 1] = np.maximum(tree.boxes[left, 1], tree.boxes[right, 1])
        tree.earliest[parents] = np.minimum(tree.earliest[left], tree.earliest[right])
    return tree


@compiled
def _split(points: np.ndarray, order: np.ndarray, keys: np.ndarray, num_nodes: int) -> None:
    """Partition the rows of each node on a level, at the median of its most varied axis."""
    N = len(order)
    for node in range(num_nodes):
        low, high = node * N // num_nodes, (node + 1) * N // num_nodes - 1
        axis, widest, step = 0, -1.0, (high - low) // 32 + 1
        for d in range(points.shape[1]):
            total = squares = count = 0.0
            for i in range(low, high + 1, step):
                offset = points[order[i], d] - points[order[low], d]
                total, squares, count = total + offset, squares + offset * offset, count + 1
            if squares - total * total / count > widest:
                axis, widest = d, squares - total * total / count
        for i in range(low, high + 1):
            keys[i] = points[order[i], axis]
        middle = (2 * node + 1) * N // (2 * num_nodes)
        while low < high:  # Hoare's selection, which equal keys do not slow down.
            pivot, i, j = keys[middle], low, high
            while i <= j:
                while keys[i] < pivot:
                    i += 1
                while keys[j] > pivot:
                    j -= 1
                if i <= j:
                    keys[i], keys[j], order[i], order[j] = keys[j], keys[i], order[j], order[i]
                    i, j = i + 1, j - 1
            if j < middle:
                low = i
            if i > middle:
                high = j


@compiled
def _fill_leaves(tree: _Tree, points: np.ndarray, order: np.ndarray, rows: np.ndarray) -> None:
    N, G = len(order), len(tree.rows)
    for leaf in range(G):
        start, box = leaf * N // G, tree.boxes[G + leaf]
        for slot in range((leaf + 1) * N // G - start):
            place = order[start + slot]
            row = tree.rows[leaf, slot] = rows[place]
            tree.earliest[G + leaf] = min(tree.earliest[G + leaf], row)
            for d in range(points.shape[1]):
                value = tree.points[leaf, d, slot] = points[place, d]
                box[0, d], box[1, d] = min(box[0, d], value), max(box[1, d], value)


@compiled
def _search(
    tree: _Tree, points: np.ndarray, limits: np.ndarray, excluded: np.ndarray, found: np.ndarray
) -> None:
    """Visit leaves in order of their distance, until none can hold a nearer row."""
    G, count, D = len(tree.rows), found.shape[1], points.shape[1]
    boxes, earliest, rows, leaves = tree
    max_leaves = max(_MAX_LEAVES, count + 1)
    best, distances = np.empty(count, np.float32), np.empty(_LEAF_SIZE, np.float32)
    bounds, nodes = np.empty(2 * G + 2, np.float32), np.empty(2 * G + 2, np.int64)  # A heap.
    hits = np.empty(_LEAF_SIZE, np.uint32)
    for q in range(len(points)):
        for j in range(count):
            best[j] = np.inf
        bounds[1], nodes[1], size, visited, limit = 0.0, 1, 1, 0, limits[q]
        while size and bounds[1] < best[count - 1] and visited < max_leaves:
            node = nodes[1]
            size = _pop(bounds, nodes, size)
            while 0 < node < G:
                near, far = 2 * node, 2 * node + 1
                to_near = _gap(boxes, near, points, q) if earliest[near] < limit else np.inf
                to_far = _gap(boxes, far, points, q) if earliest[far] < limit else np.inf
                if to_far < to_near:
                    near, far, to_near, to_far = far, near, to_far, to_near
                if to_far < best[count - 1]:
                    size = _push(bounds, nodes, size, to_far, far)
                node = near if to_near < best[count - 1] else 0
            if node == 0:
                continue
            leaf, visited = node - G, visited + 1
            for slot in range(len(distances)):
                distances[slot] = 0
            for d in range(D):
                value = points[q, d]
                for slot in range(len(distances)):
                    offset = leaves[leaf, d, slot] - value
                    distances[slot] += offset * offset
            worst, num_hits = best[count - 1], 0
            for slot in range(_LEAF_SIZE):  # Free of branches, which would be mispredicted.
                hits[num_hits] = slot
                num_hits += (distances[slot] < worst) & (rows[leaf, slot] < limit)
            for hit in range(num_hits):
                distance, row = distances[hits[hit]], rows[leaf, hits[hit]]
                if distance < best[count - 1] and row != excluded[q]:
                    j = count - 1
                    while j and best[j - 1] > distance:
                        best[j], found[q, j] = best[j - 1], found[q, j - 1]
                        j -= 1
                    best[j], found[q, j] = distance, row


@inlined
def _gap(boxes: np.ndarray, node: int, points: np.ndarray, q: int) -> float:
    """The squared distance from a point to a node's box."""
    total = zero = np.float32(0)
    for d in range(points.shape[1]):
        outside = max(boxes[node, 0, d] - points[q, d], points[q, d] - boxes[node, 1, d], zero)
        total += outside * outside
    return float(total)


@inlined
def _push(bounds: np.ndarray, nodes: np.ndarray, size: int, bound: float, node: int) -> int:
    place = size + 1
    while place > 1 and bounds[place // 2] > bound:
        bounds[place], nodes[place] = bounds[place // 2], nodes[place // 2]
        place //= 2
    bounds[place], nodes[place] = bound, node
    return size + 1


@inlined
def _pop(bounds: np.ndarray, nodes: np.ndarray, size: int) -> int:
    place, child = 1, 2
    while child < size:
        child += child + 1 < size and bounds[child + 1] < bounds[child]
        if bounds[child] >= bounds[size]:
            break
        bounds[place], nodes[place] = bounds[child], nodes[child]
        place, child = child, 2 * child
    bounds[place], nodes[place] = bounds[size], nodes[size]
    return size - 1
