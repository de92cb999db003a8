"""What the automatic fit does first: draw rows, and choose how to transform them."""

from functools import partial
from typing import NamedTuple

import numpy as np

from gpflow_vish.automatic.distinct import DistinctRows, group_rows
from gpflow_vish.automatic.families import Family
from gpflow_vish.automatic.levels import Factor, find_factors
from gpflow_vish.automatic.search.candidates import sphere_group
from gpflow_vish.automatic.search.directions import direction_group, find_directions
from gpflow_vish.automatic.search.groups import Layout
from gpflow_vish.automatic.settings import MAX_INPUTS, Settings
from gpflow_vish.automatic.transform import InputScaler, TargetScaler
from gpflow_vish.automatic.transform.inputs import few_levels
from gpflow_vish.data import Batch, Rows
from gpflow_vish.parallel import in_blocks

_MARGIN = 0.3
"""Terms of a sum cancel within the data and part ways beyond it, so inputs level off out here."""


class Transform(NamedTuple):
    """From the user's units to the model's."""

    inputs: InputScaler
    targets: TargetScaler

    def __call__(self, rows: DistinctRows) -> DistinctRows:
        X = np.ascontiguousarray(in_blocks(self.inputs.__call__, rows.X, 2**14))
        _, Y, weights = self.targets(Batch(*rows[:3]))
        scatter = (rows.scatter**0.5 / self.targets.spread) ** 2 / self.targets.mean_weight
        return DistinctRows(X, Y, weights, rows.counts, scatter)

    def batch(self, batch: Batch) -> Batch:
        return self.targets(batch)._replace(X=self.inputs(batch.X))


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


def stations_first(rows: DistinctRows, count: int, settings: Settings) -> DistinctRows:
    """
    The rows, starting with about `count` from stations that the others lack, if there are stations.

    Those are values of the continuous columns that many rows share. Held out at random, such rows
    would only show how well a model knows its own stations.
    """
    is_continuous = np.any(rows.X[:1000] % 1, axis=0)
    columns = rows.X[:, :2] if settings.inputs == "latlon" else rows.X[:, is_continuous]
    first, station = group_rows(columns)
    if not 100 <= len(first) <= rows.num_rows / 3:
        return rows
    is_later = np.random.default_rng(0).random(len(first))[station] > count / rows.num_rows
    return rows.rows(np.argsort(is_later, kind="stable"))


def name_bad_location(source: Rows, settings: Settings) -> None:
    """Raise the error about a location again, with its row in the source and not in a sample."""
    source.sum(partial(_check_locations, settings), 2**17)


def _check_locations(settings: Settings, batch: Batch) -> list[int]:
    InputScaler.fit(batch.X, settings)
    return [0]


def choose_transform(
    sample: DistinctRows, num_held_out: int, family: Family, settings: Settings
) -> Transform:
    """The transform for a sample, whose first rows' targets play no part in the directions."""
    targets = family.target_scaler(sample)
    inputs = InputScaler.fit(sample.X[:50_000], settings)
    rows = Transform(inputs, targets)(sample)
    limits = np.stack([rows.X.min(axis=0), rows.X.max(axis=0)])
    limits[:, : inputs.sphere_dim] = [[-1], [1]]
    inputs = inputs._replace(limits=limits, margin=_MARGIN)
    if inputs.is_only_a_sphere:
        return Transform(inputs, targets)
    if settings.codes:
        # A low degree can give a few levels an effect each. More get a column that is made for it.
        coded = [f for f in factors_of(inputs, sample) if f.is_whole and len(f.levels) > 5]
        inputs = inputs._replace(codes={factor.column: factor.levels for factor in coded})
    if settings.directions:
        rows = rows.rows(slice(num_held_out, num_held_out + 20_000))
        Y, variances = family.first_sites(rows)
        weights = 1 / (family.is_continuous / rows.weights + variances.mean(axis=1, keepdims=True))
        weights /= weights.mean()
        Y = Y - np.mean(weights * Y, axis=0)
        Y /= np.sqrt(np.mean(weights * Y**2)) + 1e-12
        # Contrasts add no direction that their columns lack.
        X = rows.X[:, : inputs.num_columns - inputs.num_contrasts]
        directions = find_directions(Batch(X, Y, weights))
        inputs = inputs._replace(directions=np.pad(directions, [(0, inputs.num_contrasts), (0, 0)]))
    return Transform(inputs, targets)


def factors_of(inputs: InputScaler, sample: DistinctRows) -> list[Factor]:
    return find_factors(inputs, sample.X, few_levels(inputs, sample.X, int(sample.counts.sum())))


def layout_of(inputs: InputScaler, X: np.ndarray) -> Layout:
    """What the search needs to know about the scaled columns X."""
    first = inputs.num_columns + len(inputs.codes)
    last = first + inputs.directions.shape[1]
    seeds = [direction_group(X[:, :last], first)] if last > first else []
    if inputs.sphere_dim:
        seeds.append(sphere_group(tuple(range(inputs.sphere_dim)), 1))
    return Layout(inputs.num_columns, len(inputs.codes), seeds)
