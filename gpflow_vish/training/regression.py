"""Regression with every choice made from the training rows."""

from collections.abc import Callable
from functools import partial
from typing import Any
from warnings import warn

import gpflow
import numpy as np

from gpflow_vish.checks import Seed
from gpflow_vish.data import Batch, as_rows
from gpflow_vish.kernels import ChordalMatern32
from gpflow_vish.models import CollapsedGPR
from gpflow_vish.models.exact import ExactGPR
from gpflow_vish.models.sums import accumulate
from gpflow_vish.preprocessing import TargetScaler
from gpflow_vish.search.candidates import sphere_group
from gpflow_vish.search.exact import ExactFit, leave_one_out, tune_exact
from gpflow_vish.search.groups import Group, Layout, as_kernel, feature_map
from gpflow_vish.search.growth import Search, schedule, standard_error
from gpflow_vish.search.noise import NoiseFit, calibration, search_noise
from gpflow_vish.search.objectives import LeastSquares
from gpflow_vish.search.outliers import MAX_OUTLIER_SHARE, find_fences
from gpflow_vish.search.spectrum import Fit, condition, tune
from gpflow_vish.training.fitted import Fitted, in_float64
from gpflow_vish.training.preparation import (
    SMALL_TABLE,
    Table,
    draw_sample,
    fit_inputs,
    scale,
)

_MIN_SEARCH_ROWS = 300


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
    _report_outliers(table.targets, sample)
    exact = None
    if table.num_rows <= min(SMALL_TABLE, num_features or SMALL_TABLE):
        exact = tune_exact(table.sample, table.is_only_a_sphere)
    with in_float64():
        if exact and (table.is_only_a_sphere or table.num_rows < _MIN_SEARCH_ROWS):
            return _finish_exact(table, exact)
        if table.is_only_a_sphere:
            return _fit_sphere(table, num_features, progress)
        extended = table.extended(lambda Y: Y)
        fit, noise = _search(extended, num_features or table.default_features(), progress)
        if exact and not _beats_exact(fit, extended, exact, table):
            return _finish_exact(table, exact)
        return _finish(extended, fit.groups, fit.noise, noise, progress)


def add_rows(fitted: Fitted, data: Any) -> Fitted:
    """Add rows, in place, to a fit with features. Every choice that the fit made stays."""
    if not isinstance(fitted.model, CollapsedGPR):
        raise TypeError("Only a Gaussian fit with features can add rows. Fit all the rows again.")
    rows = as_rows(data)
    sample = rows.sample(10_000, np.random.default_rng(0))
    _report_outliers(fitted.targets, sample)
    if np.mean(fitted.inputs.with_excess(sample.X)[1] > fitted.inputs.margin**2) > 0.25:
        warn(
            "Many of the new rows lie outside the range for which the features were chosen, so the "
            "model learns little from them. Fit all the rows again, as a stream if they are many.",
            stacklevel=2,
        )
    with in_float64():
        fitted.model.partial_fit(rows.map(partial(scale, fitted.inputs, fitted.targets)))
    vars(fitted).pop("marginals", None)  # The snapshot is out of date.
    return fitted


def _report_outliers(targets: TargetScaler, sample: Batch) -> None:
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


def _beats_exact(fit: Fit, extended: Table, exact: ExactFit, table: Table) -> bool:
    """Whether the groups, though they saw fewer rows, clearly predict the held-out ones better."""
    held_out = extended.split()[1]
    residuals = leave_one_out(exact, table.sample)[0][: held_out.num_rows]
    exact_losses = np.sum(held_out.weights * residuals**2, axis=1)
    gains = exact_losses - LeastSquares().losses(held_out, fit.predictor)
    return bool(gains.mean() > standard_error(gains))


def _fit_sphere(table: Table, num_features: int | None, progress: bool) -> Fitted:
    """Whole degrees are orthogonal on the whole sphere, so there is nothing to choose among."""
    count = num_features or min(3 * table.default_features(), table.num_rows // 3)
    groups = [sphere_group(tuple(range(table.inputs.sphere_dim)), count)]
    return _finish(table, groups, 0.3, None, progress)


def _noise_of(search: Search, layout: Layout, num_features: int) -> NoiseFit | None:
    """The noise model for the residuals of a fit that gave every row the same noise."""
    fit, rows, held_out = search.best(), search.rows, search.held_out

    def squares(batch: Batch, sign: int) -> Batch:
        mean, variance = fit.predictor(batch.X)
        leverage = variance * batch.weights / fit.noise
        values = batch.weights * (batch.Y - mean) ** 2 / np.maximum(1 + sign * leverage, 0.1)
        return batch._replace(Y=values)

    size = int(np.clip(num_features // 3, 20, 200))
    return search_noise(squares(rows.rows(slice(80_000)), -1), squares(held_out, 1), size, layout)


def _weighted(rows: Batch, noise: NoiseFit | None) -> Batch:
    return rows if noise is None else noise.profile.reweight(rows)


def _finish(
    table: Table, groups: list[Group], level: float, noise: NoiseFit | None, progress: bool
) -> Fitted:
    """Read all rows, tune the spectra on their sums, and calibrate on the held-out rows."""
    rows = table.rows if noise is None else table.rows.map(noise.profile.reweight)
    sums = accumulate(rows, *feature_map(groups), progress)
    steps = 4 if table.is_only_a_sphere else 1  # A search has done most of the tuning.
    groups, level = tune(groups, [sums], level, LeastSquares.noise_limits, steps)
    predictor = condition(groups, [sums], level).predictor

    held_out = _weighted(table.split()[1], noise)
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
    return _fitted(table, model, factor, predictor)


def _finish_exact(table: Table, fit: ExactFit) -> Fitted:
    rows, on_sphere = table.sample, table.is_only_a_sphere
    residuals, variance = leave_one_out(fit, rows)
    squares = rows._replace(Y=residuals**2 / variance)
    train, held_out = (
        squares.rows(slice(rows.num_rows // 3, None)),
        squares.rows(slice(rows.num_rows // 3)),
    )
    noise = search_noise(train, held_out, 20, table.layout())
    if noise is not None:
        weighted = _weighted(rows, noise)
        retuned = tune_exact(weighted, on_sphere, fit)
        errors = leave_one_out(retuned, weighted)
        # A rough region looks like a noisy one, but smoothing over it makes the mean worse.
        if np.sum(rows.weights * errors[0] ** 2) < 1.1 * np.sum(rows.weights * residuals**2):
            fit, (residuals, variance) = retuned, errors
        else:
            noise = None
    factor = calibration(residuals / np.sqrt(variance))

    (scales, lengthscale, prior_variance), level = fit
    kernel = ChordalMatern32(
        rows.X.shape[1],
        lengthscales=lengthscale,
        variance=prior_variance,
        inputs="sphere" if on_sphere else "euclidean",
        weights=1.0 if on_sphere else scales[1:],
    )
    likelihood = gpflow.likelihoods.Gaussian(level if noise is None else noise.as_function(level))
    model = ExactGPR(rows._replace(Y=rows.Y / factor), kernel, likelihood)
    return _fitted(table, model, factor, model.predictor())


def _fitted(table: Table, model: Any, factor: np.ndarray, predictor: Callable) -> Fitted:
    """Scaling the targets down by `factor` has widened the intervals, and left the means alone."""
    targets = table.targets._replace(spread=table.targets.spread * factor)
    return Fitted(model, table.inputs, targets, table.relevance(predictor))
