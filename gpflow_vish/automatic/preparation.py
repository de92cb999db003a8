"""What the automatic fit does first: draw rows, and choose how to transform them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np

from gpflow_vish.automatic.distinct import DistinctRows, row_keys
from gpflow_vish.automatic.families import Family
from gpflow_vish.automatic.levels import Factor, find_factors
from gpflow_vish.automatic.search.candidates import resolved_degree, sphere_group
from gpflow_vish.automatic.search.directions import direction_group, find_directions, grow_pilot
from gpflow_vish.automatic.search.groups import Layout
from gpflow_vish.automatic.settings import MAX_INPUTS, Settings
from gpflow_vish.automatic.transform import InputScaler, TargetScaler
from gpflow_vish.automatic.transform.categories import NUM_FOLDS, with_effects
from gpflow_vish.automatic.transform.columns import Columns
from gpflow_vish.automatic.transform.inputs import location_width, unit_vectors
from gpflow_vish.automatic.transform.jumps import find_jumps
from gpflow_vish.checks import RowError, check_rows
from gpflow_vish.data import Batch, Rows
from gpflow_vish.parallel import in_blocks

_MARGIN = 0.3
"""Terms of a sum cancel within the data and part ways beyond it, so inputs level off out here."""


class Transform(NamedTuple):
    """From the user's units to the model's."""

    inputs: InputScaler
    targets: TargetScaler

    def __call__(self, rows: DistinctRows) -> DistinctRows:
        X = np.ascontiguousarray(in_blocks(self._training_inputs, rows.X, 2**14))
        _, Y, weights = self.targets(Batch(*rows[:3]))
        scatter = (rows.scatter**0.5 / self.targets.spread) ** 2 / self.targets.mean_weight
        return DistinctRows(X, Y, weights, rows.counts, scatter)

    def batch(self, batch: Batch) -> Batch:
        return self.targets(batch)._replace(X=self._training_inputs(batch.X))

    def _training_inputs(self, X: np.ndarray) -> np.ndarray:
        return self.inputs(
            X, _folds(X) if self.inputs.columns and self.inputs.columns.places else None
        )


def draw_rows(
    source: Rows, family: Family, settings: Settings, seed: int, allow_none: bool = False
) -> tuple[DistinctRows, bool]:
    """As many rows as a model may keep, merged and in random order, and whether that is all."""
    width = source.widths()[0]
    if not 1 <= width <= MAX_INPUTS:
        raise ValueError(f"X has {width} columns, and from 1 to {MAX_INPUTS} are allowed.")
    sample = source.sample(settings.kept_size(sum(source.widths())), np.random.default_rng(seed))
    is_whole = sample.num_rows == source.num_rows
    if not (sample.weights.any() or allow_none):
        raise ValueError("The sample weights are all zero, or too nearly all.")
    sample = sample if sample.weights.all() else sample.rows(sample.weights[:, 0] > 0)
    rows = family.merge(sample)
    if is_whole and rows.num_rows <= settings.few_rows:
        # The fit of a small table is then the same in whatever order its rows came.
        order = np.lexsort(rows.X.T)
        rows = rows.rows(order[np.random.default_rng(seed).permutation(rows.num_rows)])
    return rows, is_whole


@contextmanager
def naming_bad_locations(source: Rows, settings: Settings) -> Iterator[None]:
    """An error about a location then names its row in the source, and not in a sample."""
    try:
        yield
    except RowError:
        source.sum(partial(_check_locations, settings), 2**17)
        raise


def _check_locations(settings: Settings, batch: Batch) -> list[int]:
    location = batch.X[:, : location_width(batch.X, settings.inputs)]
    check_rows(~np.isnan(location).any(axis=1), "the location is missing.")
    if location.size:
        unit_vectors(location, settings.inputs)
    return [0]


def choose_transform(
    sample: DistinctRows, num_held_out: int, family: Family, settings: Settings
) -> Transform:
    """The transform for a sample, whose first rows' targets play no part in the directions."""
    X, targets = sample.X, family.target_scaler(sample)
    scaled = DistinctRows(*targets(Batch(*sample[:3])), *sample[3:])
    working = _working_rows(scaled, family)
    # A tally has a row for each outcome. A lone row's weight may only balance the classes.
    counts = np.maximum(sample.counts, (sample.counts > 1) * family.sizes(scaled))[:, 0]
    columns = Columns.fit(X, counts, location_width(X, settings.inputs), settings)
    if columns.categories:
        inputs = InputScaler.fit(columns(X[:50_000]), columns, settings)
        hidden = inputs.position(np.array(columns.places)).tolist()
        Y = working.Y - _pilot_mean(working._replace(X=inputs(X)), hidden)
        effects = with_effects(columns.categories, X, Y, working.weights[:, 0], counts, _folds(X))
        columns = columns._replace(categories=effects)
    if settings.jumps and family.is_continuous:
        # Harmonics have a degree for each value of a column with few.
        some, Y, _ = working.rows(slice(num_held_out, num_held_out + 20_000))
        is_measured = (columns.factors == 1) & ~np.isnan(columns.fills)
        is_measured[list(columns.places)] = False
        measured = [c for c in np.flatnonzero(is_measured).tolist() if len(set(some[:500, c])) > 30]
        columns = columns._replace(jumps=find_jumps(some, Y[:, 0], measured))
    inputs = InputScaler.fit(columns(X[:50_000]), columns, settings)
    if settings.lines and family.is_gaussian:
        few = working.rows(slice(20_000))
        inputs = inputs.with_lines(few._replace(X=columns(few.X, _folds(few.X))))
    rows = Transform(inputs, targets)(sample)
    inputs = inputs.bounded(rows.X, _MARGIN)
    if inputs.is_only_a_sphere:
        return Transform(inputs, targets)
    if settings.codes:
        # A low degree can give a few levels an effect each. More get a column that is made for it.
        # That also interpolates well between the levels of a grid.
        coded = [f for f in find_factors(inputs, sample) if len(f.levels) > 4 + f.is_whole]
        inputs = inputs._replace(codes={factor.column: factor.levels for factor in coded})
    if settings.directions:
        X, Y, weights = working._replace(X=rows.X).rows(slice(num_held_out, num_held_out + 20_000))
        Y = Y / (np.sqrt(np.mean(weights * Y**2)) + 1e-12)
        # Contrasts add no direction that their columns lack, and the order of places means nothing.
        is_used = np.arange(inputs.num_columns - inputs.num_contrasts) >= 0
        is_used[[*inputs.trends, *inputs.position(np.array(columns.places, int))]] = False
        found = find_directions(Batch(X[:, np.flatnonzero(is_used)], Y, weights))
        directions = np.zeros((inputs.num_columns, found.shape[1]))
        directions[np.flatnonzero(is_used)] = found
        inputs = inputs._replace(directions=directions)
    return Transform(inputs, targets)


def points_between(inputs: InputScaler, X: np.ndarray) -> np.ndarray:
    """Scaled points on the lines between pairs of rows. Codes and unit vectors stay the first's."""
    assert inputs.columns is not None
    moves = np.array([len(set(column)) > len(X) / 5 for column in X.T])
    moves[[*inputs.columns.places, *range(inputs.location_width * (inputs.inputs == "sphere"))]] = (
        False
    )
    steps = np.linspace(0, 1, len(X))[:, None] * np.nan_to_num(np.roll(X, 1, axis=0) - X)
    return inputs(X + moves * steps)


def _working_rows(rows: DistinctRows, family: Family) -> Batch:
    """Any likelihood's rows as a regression on their first sites, centred."""
    Y, variances = family.first_sites(rows)
    weights = 1 / (family.is_continuous / rows.weights + variances.mean(axis=1, keepdims=True))
    weights /= weights.mean()
    return Batch(rows.X, Y - np.mean(weights * Y, axis=0), weights)


def _pilot_mean(rows: Batch, hidden: list[int]) -> np.ndarray:
    """That of a small model without the `hidden` columns, whose effects show in what it leaves."""
    spread, X = np.sqrt(np.mean(rows.weights * rows.Y**2)) + 1e-12, rows.X.copy()
    X[:, hidden] = 0
    pilot = grow_pilot(Batch(X, rows.Y / spread, rows.weights).rows(slice(20_000)))
    return spread * pilot.predictor.mean_at(X)


def _folds(X: np.ndarray) -> np.ndarray:
    """A row's fold follows from its values, so it is the same in a stream, an update and a file."""
    return (row_keys(X) >> np.uint64(32)).astype(int) % NUM_FOLDS


def layout_of(inputs: InputScaler, X: np.ndarray, factors: Sequence[Factor]) -> Layout:
    """What the search needs to know about the scaled columns X."""
    first = inputs.num_columns + len(inputs.codes)
    last = first + inputs.directions.shape[1]
    seeds = [direction_group(X[:, :last], first)] if last > first else []
    spheres = [*inputs.circles.tolist(), range(inputs.sphere_dim)]
    seeds += [sphere_group(tuple(columns), 1) for columns in spheres if columns]
    limits = [(f.column, resolved_degree(f.levels)) for f in factors if not f.is_whole]
    limits += [(column, 0) for column in [*inputs.trends.tolist(), *inputs.lines.tolist()]]
    return Layout(inputs.num_columns, len(inputs.codes), seeds, limits)
