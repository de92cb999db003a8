"""The inputs as a model sees them."""

from typing import Any, NamedTuple, Self

import numpy as np

from gpflow_vish.arrays import (
    Array,
    clip,
    elementary,
    interpolate,
    library,
    side_by_side,
    total,
    transpose,
)
from gpflow_vish.automatic.settings import Settings
from gpflow_vish.automatic.transform.columns import Columns
from gpflow_vish.automatic.transform.contrasts import Contrasts
from gpflow_vish.automatic.transform.lines import find_lines
from gpflow_vish.automatic.transform.warps import UNLIMITED, Warps
from gpflow_vish.checks import is_unit
from gpflow_vish.data import Batch
from gpflow_vish.models import Predictor
from gpflow_vish.projections import check_unit_vectors, locate

_REGION = np.radians(60)
"""Locations within this angle of their centre are mapped to a plane, to use all the harmonics."""


class InputScaler(NamedTuple):
    """
    X goes through `columns` first. The columns of the result are then, in order:

    1. a location's unit vector or, if the locations cover only a region, its place on a local map;
    2. the ordinary columns, and then their contrasts, all warped and standardised;
    3. each column that may be a coded category, with its levels evenly spaced on a half circle;
    4. linear combinations of 1 and 2, if `directions` has any;
    5. a first prediction of the target from all of these, if there is a `guide`.
    """

    inputs: str
    location_width: int  # How many columns of X hold the location.
    frame: np.ndarray | None  # The region's centre, then the axes of its map [d, d].
    contrasts: Contrasts
    warps: Warps
    limits: np.ndarray  # The range [2, D'] of the training rows' columns, before `directions`.
    codes: dict[int, np.ndarray]  # The scaled levels of each column that has few.
    directions: np.ndarray  # [D', K]
    margin: float = np.inf  # Further outside `limits` than this, a column stops growing.
    guide: Predictor | None = None
    columns: Columns | None = None  # Only fits from files of formats 1 to 3 have none.

    @classmethod
    def fit(cls, X: np.ndarray, columns: Columns, settings: Settings) -> Self:
        """For rows X that `columns` has already been applied to."""
        inputs, width = settings.inputs, int(np.isnan(columns.fills).sum())
        frame = _local_frame(unit_vectors(X[:, :width], inputs)) if width else None
        vectors, ordinary = _split(X, inputs, width, frame)
        shift = ordinary.shape[1] - X.shape[1]
        spared = np.append(columns.trends, columns.circles) + shift
        is_measured = _is_measured(columns, shift)
        contrasts = Contrasts.fit(ordinary * (is_measured & settings.contrasts))
        warps = Warps.fit(contrasts.append(ordinary), settings.warps).sparing(spared)
        size = vectors.shape[1] + len(warps.centre)
        unbounded, no_directions = np.full((2, size), [[-np.inf], [np.inf]]), np.zeros((size, 0))
        return cls(
            inputs, width, frame, contrasts, warps, unbounded, {}, no_directions, columns=columns
        )

    def with_lines(self, rows: Batch) -> Self:
        """With copies of the columns in which the targets of these encoded rows are straight."""
        assert self.columns is not None
        X = rows.X
        _, ordinary = _split(X, self.inputs, self.location_width, self.frame)
        measured = np.flatnonzero(_is_measured(self.columns, ordinary.shape[1] - X.shape[1]))
        scaled = rows._replace(X=self.warps(self.contrasts.append(ordinary)))
        lines = find_lines(scaled, ordinary[:, measured], measured)
        if not lines.size:
            return self
        contrasts = self.contrasts.copying(ordinary, lines)
        copies = contrasts(ordinary)[:, -len(lines) :]
        size = self.num_columns + len(lines)
        # Past a warp's reach, collinear columns would part ways. Light tails need no such limit.
        is_free = np.isin(np.arange(len(self.warps.centre)), measured) & ~self.warps.is_bent
        is_free &= abs(scaled.X).max(axis=0) < self.warps.reach + 1
        warps = self.warps._replace(reach=np.where(is_free, UNLIMITED, self.warps.reach))
        return self._replace(
            contrasts=contrasts,
            warps=warps.and_straight(copies),
            limits=np.full((2, size), [[-np.inf], [np.inf]]),
            directions=np.zeros((size, 0)),
        )

    def bounded(self, scaled: np.ndarray, margin: float) -> Self:
        """With the range of these rows, to which a trend or a unit vector is not held."""
        limits = np.stack([scaled.min(axis=0), scaled.max(axis=0)])
        limits[:, [*range(self.sphere_dim), *self.trends, *self.lines, *self.circles.flat]] = [
            [-np.inf],
            [np.inf],
        ]
        return self._replace(limits=limits, margin=margin)

    @property
    def num_columns(self) -> int:
        """How many columns of the result come from 1 and 2."""
        return len(self.directions)

    @property
    def input_width(self) -> int:
        """How many columns X has."""
        return len(self.columns.fills) if self.columns else self._encoded_width

    @property
    def _encoded_width(self) -> int:
        on_map = 0 if self.frame is None else len(self.frame) - 1
        return self.location_width + len(self.contrasts.centre) - on_map

    @property
    def trends(self) -> np.ndarray:
        """The columns of the result that only a line may follow."""
        return self.position(self.columns.trends if self.columns else np.zeros(0, int))

    @property
    def lines(self) -> np.ndarray:
        """The copies that no warp changes. As with a trend, only a line may follow them."""
        contrasts = np.arange(self.num_columns - self.num_contrasts, self.num_columns)
        reach = np.broadcast_to(self.warps.reach, self.warps.centre.shape)
        return contrasts[reach[contrasts - self.sphere_dim] == UNLIMITED]

    @property
    def hinges(self) -> np.ndarray:
        return self.position(self.columns.hinges if self.columns else np.zeros(0, int))

    @property
    def circles(self) -> np.ndarray:
        """The pairs of columns [C, 2] that are points on a circle."""
        return self.position(self.columns.circles if self.columns else np.zeros((0, 2), int))

    @property
    def width(self) -> int:
        return self.num_columns + len(self.codes) + self.directions.shape[1] + bool(self.guide)

    @property
    def sphere_dim(self) -> int:
        """How many of them are a unit vector."""
        return self.num_columns - len(self.warps.centre)

    @property
    def is_only_a_sphere(self) -> bool:
        return self.sphere_dim == self.num_columns

    @property
    def num_contrasts(self) -> int:
        return self.contrasts.weights.shape[1]

    @property
    def sources(self) -> list[list[int]]:
        """For each column of the result, the columns of X that it is made from."""
        location = list(range(self.location_width))
        encoded = self.columns.sources if self.columns else range(self.input_width)
        ordinary = [[column] for column in encoded[len(location) :]]
        sources = [location] * (self.num_columns - self.num_contrasts - len(ordinary)) + ordinary
        sources += [
            sorted({column for part in parts for column in sources[self.sphere_dim + part]})
            for parts in self.contrasts.main_columns()
        ]
        sources += [sources[column] for column in self.codes]
        return sources + [list(range(self.input_width))] * (self.width - len(sources))

    def __call__(self, X: Array, folds: np.ndarray | None = None) -> Array:
        """The scaled rows. Only training rows have `folds`: see `Columns`."""
        return self.with_excess(X, folds)[0]

    def with_excess(self, X: Array, folds: np.ndarray | None = None) -> tuple[Array, Array]:
        """The scaled rows, and the vector [N, D'] to each from the training rows' box."""
        self.check_width(X)
        # Rows are too short for NumPy's loops to be quick along them.
        X = np.asfortranarray(X) if isinstance(X, np.ndarray) else X
        X = self.columns(X, folds) if self.columns else X
        vectors, ordinary = _split(X, self.inputs, self.location_width, self.frame)
        scaled = side_by_side([vectors, self.warps(self.contrasts.append(ordinary))])
        inside = clip(scaled, *self.limits)
        outside = scaled - inside
        scaled = inside + clip(outside, -self.margin, self.margin)
        coded = [_spread_levels(scaled[:, i, None], levels) for i, levels in self.codes.items()]
        scaled = side_by_side([scaled, *coded, scaled @ self.directions])
        if self.guide is not None:
            scaled = side_by_side([scaled, self.guide.mean_at(scaled)])
        return scaled, outside

    def check_width(self, X: Array) -> None:
        if X.shape[1] not in (None, self.input_width):
            raise ValueError(f"X has {X.shape[1]} columns, but the fit had {self.input_width}.")

    def position(self, columns: Any) -> Any:
        """Where ordinary columns of X, or those that `columns` adds, stand in the result."""
        return columns + self.num_columns - self.num_contrasts - self._encoded_width


def _is_measured(columns: Columns, shift: int) -> np.ndarray:
    """Which ordinary columns are X's own numbers. They stand `shift` after their places in X."""
    is_measured = np.arange(len(columns.sources) + shift) < len(columns.fills) + shift
    is_measured[np.add([*columns.times, *columns.places], shift).astype(int)] = False
    return is_measured


def _spread_levels(column: Array, levels: np.ndarray) -> Array:
    """At these angles the harmonics of degree below n are a cosine transform of n levels."""
    angles = np.pi * ((np.arange(len(levels)) + 0.5) / len(levels) - 0.5)
    return library(column).tan(interpolate(column, levels, angles))


def location_width(X: np.ndarray, inputs: str) -> int:
    if inputs == "euclidean":
        return 0
    if X.shape[1] < 2:
        raise ValueError(f'inputs="{inputs}" needs at least two columns, but X has {X.shape[1]}.')
    if inputs == "latlon":
        return 2
    # The unit vector is the run of leading columns that most often has unit length. A tie goes
    # to the globe, and then to the shorter run.
    widths = sorted(range(2, X.shape[1] + 1), key=lambda width: width != 3)
    shares = np.mean(is_unit(np.cumsum(np.nan_to_num(X) ** 2, axis=1)), axis=0)
    return max(widths, key=lambda width: shares[width - 1])


def unit_vectors(location: Array, inputs: str) -> Array:
    if inputs == "latlon":
        return transpose(locate(transpose(location)))
    check_unit_vectors(transpose(location))
    return location / total(location * location, 1)[:, None] ** 0.5


def _local_frame(vectors: np.ndarray) -> np.ndarray | None:
    """The centre and principal axes of locations that fill one region, or a few small ones."""
    vectors = vectors[:1000]
    centre = np.linalg.svd(vectors.sum(axis=0)[None])[2][0]
    centre *= np.copysign(1, np.sum(vectors @ centre))
    is_regional = np.quantile(vectors @ centre, 0.05) > np.cos(_REGION)
    is_clustered = np.mean(vectors @ vectors.T > np.cos(_REGION / 6)) > 0.1 + 1 / len(vectors)
    if not (is_regional or is_clustered):
        return None
    tangents = np.linalg.svd(centre[None])[2][1:]
    on_map = vectors @ tangents.T
    return np.vstack([centre, np.linalg.eigh(on_map.T @ on_map)[1].T @ tangents])


def _split(X: Array, inputs: str, width: int, frame: np.ndarray | None) -> tuple[Array, Array]:
    """The unit vectors, if they stay on the sphere, and the columns that are to be warped."""
    if width == 0:
        return X[:, :0], X
    vectors = unit_vectors(X[:, :width], inputs)
    if frame is None:
        return vectors, X[:, width:]
    across = vectors @ frame[1:].T + 1e-100  # Gives the centre and its antipode a bearing.
    sine = total(across * across, 1)[:, None] ** 0.5
    on_map = across / sine * elementary(X).arctan2(sine, vectors @ frame[:1].T)
    return X[:, :0], side_by_side([on_map, X[:, width:]])
