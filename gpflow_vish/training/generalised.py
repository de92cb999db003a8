"""Classification and counts, with every choice made from the training rows."""

from collections.abc import Callable
from typing import Any

import gpflow
import numpy as np
from scipy.special import logit

from gpflow_vish.checks import Seed, check_integer, check_rows
from gpflow_vish.data import Batch, as_rows
from gpflow_vish.inference import SphericalHarmonicFeatures
from gpflow_vish.likelihoods import Logistic, Softmax
from gpflow_vish.preprocessing import TargetScaler
from gpflow_vish.search.groups import as_kernel, prior_variances
from gpflow_vish.search.growth import schedule
from gpflow_vish.search.objectives import Variational
from gpflow_vish.training.fitted import Fitted, in_float64
from gpflow_vish.training.natural import fit_natural
from gpflow_vish.training.preparation import Table, draw_sample, fit_inputs

MAX_CLASSES = 100


def fit_classification(
    data: Any,
    num_classes: int,
    *,
    num_features: int | None = None,
    inputs: str = "euclidean",
    seed: Seed = 0,
    progress: bool = True,
) -> Fitted:
    """`fit_regression` for labels 0 to `num_classes` - 1, with a logistic or softmax likelihood."""
    check_integer("The number of classes", num_classes, 2, MAX_CLASSES)
    data = as_rows(data).map(_Labels(num_classes))
    table = _table(data, num_features, inputs, seed)
    labels, weights = table.sample.Y[:, 0].astype(int), table.sample.weights[:, 0]
    shares = (np.bincount(labels, weights, num_classes) + 1) / (weights.sum() + num_classes)

    def indicators(Y: np.ndarray) -> np.ndarray:
        return ((np.arange(num_classes) == Y) - shares) / np.sqrt(np.mean(shares * (1 - shares)))

    with in_float64():
        if num_classes == 2:
            objective = Variational(Logistic(), logit(shares[1:]))
        else:
            objective = Variational(Softmax(num_classes), np.log(shares * num_classes))
        return _fit(table.extended(indicators), objective, num_features, progress)


def fit_counts(
    data: Any,
    *,
    num_features: int | None = None,
    inputs: str = "euclidean",
    seed: Seed = 0,
    progress: bool = True,
) -> Fitted:
    """`fit_regression` for counts: a Poisson likelihood, whose log rate has noise of its own."""
    table = _table(as_rows(data).map(_check_counts), num_features, inputs, seed)
    logs = np.log1p(table.sample.Y)
    table = table.extended(lambda Y: (np.log1p(Y) - logs.mean()) / (logs.std() + 1e-12))
    with in_float64():
        start = np.log(table.sample.Y.mean(axis=0) + 1 / table.sample.num_rows)
        objective = Variational(gpflow.likelihoods.Poisson(), start, noise_limits=(1.0, np.inf))
        return _fit(table, objective, num_features, progress)


def _table(data: Any, num_features: int | None, inputs: str, seed: Seed) -> Table:
    rows, sample = draw_sample(data, num_features, seed)
    return Table(rows, sample, fit_inputs(data, sample, inputs), TargetScaler.weights_only(sample))


def _fit(table: Table, objective: Variational, num_features: int | None, progress: bool) -> Fitted:
    num_latents = len(objective.start)
    cost = 3 * num_latents  # Each pass predicts before it sums, and there are several.
    num_features = num_features or table.default_features(cost)
    search = table.search(objective, num_features, num_latents)
    sizes = [*schedule(num_features, min_rounds=6), num_features]
    search.run(sizes, num_features, progress)
    groups, dispersion, predictor = search.best()

    kernel, stddevs = as_kernel(groups), np.sqrt(prior_variances(groups))
    # The search saw fewer rows, and its q is the wider for that.
    narrowing = np.sqrt(search.rows.num_rows / table.num_rows)
    model = gpflow.models.SVGP(
        kernel,
        objective.likelihood,
        SphericalHarmonicFeatures(kernel),
        q_mu=predictor.mean / stddevs[:, None],
        q_sqrt=np.swapaxes(predictor.root / stddevs, 1, 2) * narrowing,
        num_data=table.num_rows,
    )
    # Counts that vary more than a Poisson's carry less information.
    table.targets = table.targets._replace(mean_weight=table.targets.mean_weight * dispersion)
    fit_natural(model, table.rows, tolerance=1e-3, progress=progress)
    has_counts = isinstance(model.likelihood, gpflow.likelihoods.Poisson)
    noise = _log_rate_noise(search.held_out, predictor) if has_counts else 0.0
    return Fitted(
        model, table.inputs, table.targets, table.relevance(predictor), log_rate_noise=noise
    )


def _log_rate_noise(held_out: Batch, predictor: Callable) -> float:
    """The variance to add to log rates, so that the held-out counts vary as much as predicted."""
    if held_out.num_rows == 0:
        return 0.0
    mean, variance = predictor(held_out.X)
    options = np.append(0, np.geomspace(1e-4, 4, 200))
    rate = np.exp(np.minimum(mean + variance / 2, 100))
    spread = rate + rate**2 * np.expm1(np.minimum(variance + options, 100))
    ratios = np.average((held_out.Y - rate) ** 2 / spread, axis=0, weights=held_out.weights[:, 0])
    return float(options[np.argmin(abs(ratios - 1))])


class _Labels:
    def __init__(self, num_classes: int) -> None:
        self._classes = np.arange(num_classes)

    def __call__(self, batch: Batch) -> Batch:
        _check_one_target(batch)
        problem = f"the label is not a whole number from 0 to {self._classes[-1]}."
        check_rows(np.isin(batch.Y[:, 0], self._classes), problem)
        return batch


def _check_counts(batch: Batch) -> Batch:
    _check_one_target(batch)
    check_rows(batch.Y[:, 0] >= 0, "y is negative, and a Poisson likelihood needs counts.")
    return batch


def _check_one_target(batch: Batch) -> None:
    if batch.Y.shape[1] != 1:
        raise ValueError(f"Labels and counts must be one column, but y has {batch.Y.shape[1]}.")
