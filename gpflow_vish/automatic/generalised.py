"""What the automatic fits of labels and of counts share."""

from typing import Any

import gpflow
import numpy as np

from gpflow_vish.automatic.preparation import Table, draw_sample, fit_inputs
from gpflow_vish.automatic.search.groups import as_kernel, prior_variances
from gpflow_vish.automatic.search.growth import schedule
from gpflow_vish.automatic.search.objectives import Variational
from gpflow_vish.automatic.transform import TargetScaler
from gpflow_vish.checks import Seed
from gpflow_vish.data import Batch
from gpflow_vish.inference import SphericalHarmonicFeatures
from gpflow_vish.models import Predictor
from gpflow_vish.models.natural import fit_natural


def prepare(data: Any, num_features: int | None, inputs: str, seed: Seed) -> Table:
    rows, sample = draw_sample(data, num_features, seed)
    return Table(rows, sample, fit_inputs(data, sample, inputs), TargetScaler.weights_only(sample))


def fit_latent(
    table: Table, objective: Variational, num_features: int | None, progress: bool
) -> tuple[gpflow.models.SVGP, Predictor, Batch]:
    """An SVGP with q fitted to all rows; the search's own fit; and the rows held out from that."""
    num_latents = len(objective.start)
    cost = 4 * num_latents  # Each pass predicts before it sums, and there may be several.
    num_features = num_features or table.default_features(cost)
    search = table.search(objective, num_features, cost)
    sizes = [*schedule(num_features, min_rounds=6), num_features]
    search.run(sizes, num_features, progress)
    groups, dispersion, predictor, _ = search.best()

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
    # The last step is taken, and leaves far less than it promised. Rare events have small losses.
    tolerance = 1e-2 * objective.losses(search.rows.rows(slice(5000)), predictor).mean()
    fit_natural(model, table.rows, tolerance=min(tolerance, 5e-3 / num_latents), progress=progress)
    return model, predictor, search.held_out


def one_target(batch: Batch) -> np.ndarray:
    if batch.Y.shape[1] != 1:
        raise ValueError(f"Labels and counts must be one column, but y has {batch.Y.shape[1]}.")
    return batch.Y[:, 0]
