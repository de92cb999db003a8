"""Regression with every choice made from the training rows."""

from typing import Any
from warnings import warn

import numpy as np

from gpflow_vish.automatic.preparation import (
    SMALL_TABLE,
    Table,
    draw_sample,
    fit_inputs,
)
from gpflow_vish.automatic.result import Fitted, in_float64
from gpflow_vish.automatic.search.calibration import calibration
from gpflow_vish.automatic.search.candidates import sphere_group
from gpflow_vish.automatic.search.exact import tune_exact
from gpflow_vish.automatic.search.groups import Group, Layout, as_kernel, feature_map
from gpflow_vish.automatic.search.growth import Search, schedule
from gpflow_vish.automatic.search.noise import NoiseFit, search_noise
from gpflow_vish.automatic.search.objectives import MIN_NOISE, LeastSquares
from gpflow_vish.automatic.search.outliers import MAX_OUTLIER_SHARE, find_fences
from gpflow_vish.automatic.search.spectrum import Fit, by_target, condition, tune
from gpflow_vish.automatic.small import beats_exact, finish_exact
from gpflow_vish.automatic.transform import TargetScaler
from gpflow_vish.checks import Seed
from gpflow_vish.data import Batch
from gpflow_vish.models import CollapsedGPR, Sums
from gpflow_vish.models.sums import accumulate

_MIN_SEARCH_ROWS = 300
_GLOBE_FEATURES = 2500
"""On the globe a pass is cheap for any number of rows, and M x M algebra sets the time."""


def fit_regression(
    data: Any,
    *,
    num_features: int | None = None,
    inputs: str = "euclidean",
    seed: Seed = 0,
    progress: bool = True,
) -> Fitted:
    """
    Scale the data, choose groups, harmonics and a noise model on a sample, then read all rows once.

    A table of up to 3,000 rows gets an exact GP, unless held-out rows clearly prefer the features.

    :param data: `(X, Y)`, `(X, Y, weights)`, or any other source of rows.
    :param num_features: the most features to use. The default follows the number of rows.
    :param inputs: "euclidean"; or "latlon" or "sphere" if the first columns are a location.
    """
    rows, sample = draw_sample(data, num_features, seed)
    scaler = fit_inputs(data, sample, inputs)
    fences = find_fences(sample._replace(X=scaler(sample.X[:20_000])))
    table = Table(rows, sample, scaler, TargetScaler.fit(sample, fences))
    report_outliers(table.targets, sample)
    exact = None
    if table.num_rows <= min(SMALL_TABLE, num_features or SMALL_TABLE):
        exact = tune_exact(table.sample, table.is_only_a_sphere)
    with in_float64():
        if exact and (table.is_only_a_sphere or table.num_rows < _MIN_SEARCH_ROWS):
            return finish_exact(table, exact)
        if table.is_only_a_sphere:
            return _fit_sphere(table, num_features, progress)
        extended = table.extended(lambda Y: Y)
        fit, noise = _search(extended, num_features or table.default_features(), progress)
        if exact and not beats_exact(fit, extended, exact):
            return finish_exact(table, exact)
        return _finish(extended, fit.groups, fit.noise, fit.target_levels, noise, progress)


def report_outliers(targets: TargetScaler, sample: Batch) -> None:
    count = np.sum((targets(sample).weights == 0) & (sample.weights > 0))
    limits = targets.fences.T.round(6).tolist()
    problem = f"{count} of {sample.num_rows} sampled rows have a target outside {limits}"
    if count > 5 + 2 * MAX_OUTLIER_SHARE * sample.num_rows * len(limits):
        raise ValueError(f"{problem}, too many for the outliers of the first fit. Fit afresh.")
    if count:
        warn(f"{problem}. Such gross outliers are left out.", stacklevel=3)


def _search(table: Table, num_features: int, progress: bool) -> tuple[Fit, NoiseFit | None]:
    search = table.search(LeastSquares(), num_features)
    search.run(schedule(num_features), num_features, progress)
    return search.best(), _noise_of(search, table.layout(), num_features)


def _fit_sphere(table: Table, num_features: int | None, progress: bool) -> Fitted:
    """Whole degrees are orthogonal on the whole sphere, so there is nothing to choose among."""
    affordable = _GLOBE_FEATURES if table.inputs.sphere_dim == 3 else 3 * table.default_features()
    count = num_features or min(affordable, table.num_rows // 3)
    groups = [sphere_group(tuple(range(table.inputs.sphere_dim)), count)]
    return _finish(table, groups, 0.3, np.ones(1), None, progress)


def _noise_of(search: Search, layout: Layout, num_features: int) -> NoiseFit | None:
    """The noise model for the residuals of a fit that gave every row the same noise."""
    fit, rows, held_out = search.best(), search.rows, search.held_out

    def squares(batch: Batch, sign: int) -> Batch:
        mean, variance = fit.predictor(batch.X)
        leverage = variance * batch.weights / (fit.noise * fit.target_levels)
        values = batch.weights * (batch.Y - mean) ** 2 / np.maximum(1 + sign * leverage, 0.1)
        return batch._replace(Y=values)

    size = int(np.clip(num_features // 3, 20, 200))
    return search_noise(squares(rows.rows(slice(80_000)), -1), squares(held_out, 1), size, layout)


def _first_tuning(
    groups: list[Group], sums: Sums, level: float, sample: Batch
) -> tuple[list[Group], float, np.ndarray]:
    """The spectra, the noise level and the targets' factors of it."""
    objective, levels = LeastSquares(), np.ones(1)
    for _ in range(3):
        problems = by_target(sums, levels)
        groups, level = tune(groups, problems, level, objective.noise_limits, steps=1)
        if sample.Y.shape[1] > 1:
            levels = objective.target_levels(sample, condition(groups, problems, level))
    return groups, level, levels


def _finish(
    table: Table,
    groups: list[Group],
    shared_level: float,
    target_levels: np.ndarray,
    noise: NoiseFit | None,
    progress: bool,
) -> Fitted:
    """Read all rows, tune the spectra on their sums, and calibrate on the held-out rows."""
    rows = table.rows if noise is None else table.rows.map(noise.profile.reweight)
    sums = accumulate(rows, *feature_map(groups), progress)
    if table.is_only_a_sphere:  # Elsewhere, a search has done most of the tuning.
        groups, shared_level, target_levels = _first_tuning(
            groups, sums, shared_level, table.sample
        )
    problems = by_target(sums, target_levels)
    groups, shared_level = tune(groups, problems, shared_level, LeastSquares.noise_limits, steps=1)
    predictor = condition(groups, problems, shared_level)
    level = np.maximum(shared_level * target_levels, MIN_NOISE).squeeze()

    held_out = table.split()[1].rows(slice(int(4e10) // len(sums.gram) ** 2 + 3000))
    held_out = held_out if noise is None else noise.profile.reweight(held_out)
    mean, variance = predictor(held_out.X)
    residual_variance = np.maximum(
        level / held_out.weights - variance, 1e-3 * level / held_out.weights
    )
    factor = calibration((held_out.Y - mean) / np.sqrt(residual_variance))

    model = CollapsedGPR(
        table.sample.rows(slice(1)),
        as_kernel(groups),
        noise_variance=level if noise is None else noise.as_function(level),
        progress=progress,
    )
    model.set_sums(sums._replace(cross=sums.cross / factor, squares=sums.squares / factor**2))
    return table.fitted(model, factor)  # Smaller targets widen the intervals, and keep the means.
