"""What every automatic fit does first: sample the rows, scale them, and size the search."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import gpflow
import numpy as np

from gpflow_vish.arrays import Array
from gpflow_vish.automatic.result import Fitted
from gpflow_vish.automatic.search.candidates import sphere_group
from gpflow_vish.automatic.search.directions import direction_group, find_directions
from gpflow_vish.automatic.search.groups import Layout
from gpflow_vish.automatic.search.growth import Search
from gpflow_vish.automatic.search.objectives import Objective
from gpflow_vish.automatic.search.relevance import relevance
from gpflow_vish.automatic.transform import InputScaler, TargetScaler
from gpflow_vish.automatic.transform.inputs import find_codes
from gpflow_vish.checks import RowError, Seed, check_integer
from gpflow_vish.data import ArrayRows, Batch, Rows, as_rows
from gpflow_vish.models import MAX_FEATURES

MAX_INPUTS = 500
"""The most columns in an automatic fit."""

MAX_AUTOMATIC_FEATURES = MAX_FEATURES // 3
"""The search weighs up to three times as many features as it keeps."""

SMALL_TABLE = 3000
_SAMPLE_ROWS = 230_000
_SAMPLE_VALUES = 10_000_000
_ROUND_BUDGET = 4e10
"""Rows times squared features in the search's last round: half a second of BLAS on two cores."""


def draw_sample(data: Any, num_features: int | None, seed: Seed) -> tuple[Rows, Batch]:
    """The table, and a sample of its rows that have a positive weight, in random order."""
    if num_features is not None:
        check_integer("num_features", num_features, 1, MAX_AUTOMATIC_FEATURES)
    rows, rng = as_rows(data), np.random.default_rng(seed)
    width = rows.widths()[0]
    if not 1 <= width <= MAX_INPUTS:
        raise ValueError(f"X has {width} columns, and from 1 to {MAX_INPUTS} are allowed.")
    sample = rows.sample(min(_SAMPLE_ROWS, _SAMPLE_VALUES // width), rng)
    is_whole = sample.num_rows == rows.num_rows
    sample = sample.rows(sample.weights[:, 0] > 0)
    if sample.num_rows == 0:
        raise ValueError("The sample weights are all zero, or too nearly all.")
    if is_whole and sample.num_rows <= SMALL_TABLE:
        sample = _merge_copies(sample)
        sample = sample.rows(np.random.default_rng(seed).permutation(sample.num_rows))
        return ArrayRows(*sample), sample
    return rows, sample


def _merge_copies(batch: Batch) -> Batch:
    """
    Sort the rows, and add up the weights of equal ones, which an exact GP would take for a sign
    that there is no noise. Rows that repeat very often are a discrete design, and stay apart.
    """
    values, position = np.unique(np.hstack([batch.X, batch.Y]), axis=0, return_inverse=True)
    if 4 * len(values) < batch.num_rows:
        return batch.rows(np.argsort(position.ravel(), kind="stable"))
    X, Y = np.split(values, [batch.X.shape[1]], axis=1)
    return Batch(X, Y, np.bincount(position.ravel(), batch.weights[:, 0])[:, None])


def fit_inputs(data: Any, sample: Batch, inputs: str) -> InputScaler:
    """The scaler of a sample. An error about a location names its row in the data."""
    try:
        return InputScaler.fit(sample.X, inputs)
    except RowError:
        as_rows(data).sum(partial(_check_locations, inputs), _SAMPLE_ROWS)
        raise


def _check_locations(inputs: str, batch: Batch) -> list[int]:
    InputScaler.fit(batch.X, inputs)
    return [0]


def scale(inputs: InputScaler, targets: TargetScaler, batch: Batch) -> Batch:
    return targets(batch)._replace(X=inputs(batch.X))


@dataclass
class Table:
    """A table, a sample of it, and the scalers that the sample gave."""

    raw_rows: Rows
    raw_sample: Batch
    inputs: InputScaler
    targets: TargetScaler

    @property
    def rows(self) -> Rows:
        return self.raw_rows.map(partial(scale, self.inputs, self.targets))

    @cached_property
    def sample(self) -> Batch:
        sample = scale(self.inputs, self.targets, self.raw_sample)
        return sample.rows(sample.weights[:, 0] > 0)

    @property
    def num_rows(self) -> int:
        return self.raw_rows.num_rows or 0

    @property
    def is_only_a_sphere(self) -> bool:
        return self.inputs.sphere_dim == self.inputs.num_columns

    def split(self) -> tuple[Batch, Batch]:
        """The sample's rows for searching, and those held out to judge and calibrate the result."""
        size = min(self.sample.num_rows // 7, 30_000) if self.sample.num_rows >= 100 else 0
        return self.sample.rows(slice(size, None)), self.sample.rows(slice(size))

    def extended(self, Y: Callable[[np.ndarray], np.ndarray]) -> "Table":
        """The table with its coded columns, and the directions that suit targets mapped by `Y`."""
        rows = self.split()[0]
        # Contrasts add no direction that their columns lack.
        X = rows.X[:, : self.inputs.num_columns - self.inputs.num_contrasts]
        directions = find_directions(Batch(X, Y(rows.Y), rows.weights))
        directions = np.pad(directions, [(0, self.inputs.num_contrasts), (0, 0)])
        # Terms of a sum cancel within the data and part ways beyond it, so the mean levels off.
        inputs = self.inputs._replace(
            codes=find_codes(self.sample.X), directions=directions, margin=0.3
        )
        return Table(self.raw_rows, self.raw_sample, inputs, self.targets)

    def default_features(self, cost: float = 1.0) -> int:
        """More features for more rows, until passes of this relative `cost` dominate the time."""
        affordable = max(1400 * (25_000 / self.num_rows) ** 0.2, 500)
        size = min(affordable, 9 * np.sqrt(self.num_rows)) / np.sqrt(cost)
        return int(max(min(max(size, 150), self.num_rows / 5), 20 + self.inputs.num_columns))

    def layout(self) -> Layout:
        """What the search needs to know about the scaled columns."""
        X, first = self.sample.X, self.inputs.num_columns + len(self.inputs.codes)
        seeds = [direction_group(X, first)] if X.shape[1] > first else []
        if self.inputs.sphere_dim:
            seeds.append(sphere_group(tuple(range(self.inputs.sphere_dim)), 1))
        return Layout(self.inputs.num_columns, len(self.inputs.codes), seeds)

    def search(self, objective: Objective, num_features: int, cost: float = 1.0) -> Search:
        rows, held_out = self.split()
        num_rows = int(
            np.clip(_ROUND_BUDGET / cost / num_features**2, 25 * num_features, 400 * num_features)
        )
        held_out = held_out.rows(slice(num_rows // 5))
        return Search(objective, rows.rows(slice(num_rows)), held_out, self.layout())

    def fitted(
        self, model: gpflow.models.GPModel, factor: Array = 1.0, log_rate_noise: float = 0.0
    ) -> Fitted:
        """The result, for a model of the scaled rows with their targets divided by `factor`."""
        targets = self.targets._replace(spread=self.targets.spread * factor)
        fitted = Fitted(
            model, self.inputs, targets, relevance=np.zeros(0), log_rate_noise=log_rate_noise
        )
        fitted.relevance = self._relevance(fitted.marginals.predictor, factor)
        return fitted

    def _relevance(
        self, predictor: Callable[..., tuple[np.ndarray, ...]], factor: Array
    ) -> np.ndarray:
        """Each input's share [D] of the variation in the model's mean."""
        X, width = self.raw_sample.X[:256], self.inputs.location_width

        def mean(parts: np.ndarray) -> np.ndarray:
            # A location is shuffled as a whole, by its row number, so that it stays on the sphere.
            rows = np.hstack([X[parts[:, 0].astype(int), :width], parts[:, 1:]])
            return factor * predictor(self.inputs(rows), with_variance=False)[0]

        location, *others = relevance(mean, np.column_stack([np.arange(len(X)), X[:, width:]]))
        shares = np.array([location / max(width, 1)] * width + others)
        return shares / shares.sum() if shares.sum() > 0 else shares
