"""The inputs as a model sees them."""

from typing import NamedTuple, Self

import numpy as np

from gpflow_vish import sphere
from gpflow_vish.preprocessing.warps import Warps
from gpflow_vish.projections import check_input_kind, check_unit_vectors, locate

_MAX_LEVELS = 300
_REGION = np.radians(60)
"""Locations within this angle of their centre are mapped to a plane, to use all the harmonics."""


class InputScaler(NamedTuple):
    """
    The columns of the result are, in order:

    1. a location's unit vector or, if the locations cover only a region, its place on a local map;
    2. the ordinary columns, warped and standardised;
    3. each column that may be a coded category, with its levels evenly spaced on a half circle;
    4. linear combinations of 1 and 2, if `directions` has any.
    """

    inputs: str
    location_width: int  # How many columns of X hold the location.
    frame: np.ndarray | None  # The region's centre, then the axes of its map [d, d].
    warps: Warps
    limits: np.ndarray  # The range [2, D'] of the training rows' columns, before `directions`.
    codes: dict[int, np.ndarray]  # The scaled levels of each column that has few.
    directions: np.ndarray  # [D', K]

    @classmethod
    def fit(cls, X: np.ndarray, inputs: str) -> Self:
        check_input_kind(inputs)
        width = _location_width(X, inputs)
        frame = _local_frame(_unit_vectors(X[:, :width], inputs)) if width else None
        vectors, ordinary = _split(X, inputs, width, frame)
        warps = Warps.fit(ordinary)
        if frame is not None:  # Both axes of the map keep one scale, and neither is bent.
            on_map = np.arange(ordinary.shape[1]) < len(frame) - 1
            plain = (0, 1, False, 0, ordinary[:, on_map].std() + 1e-12)
            warps = Warps(*(np.where(on_map, *pair) for pair in zip(plain, warps, strict=True)))
        scaled = np.hstack([vectors, warps(ordinary)])
        limits = np.stack([scaled.min(axis=0), scaled.max(axis=0)])
        limits[:, : vectors.shape[1]] = [[-1], [1]]
        return cls(inputs, width, frame, warps, limits, {}, np.zeros((scaled.shape[1], 0)))

    @property
    def num_columns(self) -> int:
        """How many columns of the result come from 1 and 2."""
        return len(self.directions)

    @property
    def width(self) -> int:
        return self.num_columns + len(self.codes) + self.directions.shape[1]

    @property
    def sphere_dim(self) -> int:
        """How many of them are a unit vector."""
        return self.num_columns - len(self.warps.centre)

    def __call__(self, X: np.ndarray) -> np.ndarray:
        vectors, ordinary = _split(X, self.inputs, self.location_width, self.frame)
        scaled = np.concatenate([vectors, self.warps(ordinary)], axis=1)
        coded = [_spread_levels(scaled[:, [i]], levels) for i, levels in self.codes.items()]
        return np.concatenate([scaled, *coded, scaled @ self.directions], axis=1)

    def excess(self, scaled: np.ndarray) -> np.ndarray:
        """The squared distance [N, 1] from scaled rows to the box that holds the training rows."""
        columns = scaled[:, : self.num_columns]
        outside = columns - np.minimum(np.maximum(columns, self.limits[0]), self.limits[1])
        return np.einsum("nd,nd->n", outside, outside)[:, None]


def find_codes(scaled: np.ndarray) -> dict[int, np.ndarray]:
    """The levels of the columns that have too many for a low degree, but several rows for each."""
    levels = dict(enumerate(map(np.unique, scaled[:20_000].T)))
    most = min(_MAX_LEVELS, len(scaled) // 4)
    return {column: values for column, values in levels.items() if 5 < len(values) <= most}


def _spread_levels(column: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """At these angles the harmonics of degree below n are a cosine transform of n levels."""
    return np.tan(
        np.pi * np.interp(column, levels, (np.arange(len(levels)) + 0.5) / len(levels) - 0.5)
    )


def _location_width(X: np.ndarray, inputs: str) -> int:
    if inputs == "euclidean":
        return 0
    if X.shape[1] < 2:
        raise ValueError(f'inputs="{inputs}" needs at least two columns, but X has {X.shape[1]}.')
    if inputs == "latlon":
        return 2
    # The unit vector is the longest run of leading columns that has unit length in most rows.
    is_unit = np.mean(abs(np.cumsum(X**2, axis=1) - 1) < 1e-3, axis=0)[1:] > 0.5
    return int(np.flatnonzero(is_unit)[-1]) + 2 if is_unit.any() else X.shape[1]


def _unit_vectors(location: np.ndarray, inputs: str) -> np.ndarray:
    if inputs == "latlon":
        return locate(location.T).T
    check_unit_vectors(location.T)
    return location / np.linalg.norm(location, axis=1, keepdims=True)


def _local_frame(vectors: np.ndarray) -> np.ndarray | None:
    total = vectors.sum(axis=0)
    if np.quantile(vectors @ total, 0.001) <= np.cos(_REGION) * np.linalg.norm(total):
        return None
    frame = np.linalg.svd(total[None])[2]
    return frame * np.sign(frame[0] @ total)


def _split(
    X: np.ndarray, inputs: str, width: int, frame: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The unit vectors, if they stay on the sphere, and the columns that are to be warped."""
    if width == 0:
        return X[:, :0], X
    vectors = _unit_vectors(X[:, :width], inputs)
    if frame is None:
        return vectors, X[:, width:]
    on_map = sphere.log(frame[0], vectors).numpy() @ frame[1:].T
    return X[:, :0], np.hstack([on_map, X[:, width:]])
