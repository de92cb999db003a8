"""The exact GP that a small table may get in place of features."""

import gpflow
import numpy as np

from gpflow_vish.automatic.preparation import Table
from gpflow_vish.automatic.result import Fitted
from gpflow_vish.automatic.search.calibration import calibration
from gpflow_vish.automatic.search.exact import ExactFit, tune_exact
from gpflow_vish.automatic.search.growth import standard_error
from gpflow_vish.automatic.search.noise import NoiseFit, search_noise
from gpflow_vish.automatic.search.objectives import LeastSquares, residual_losses
from gpflow_vish.automatic.search.spectrum import Fit
from gpflow_vish.kernels import ChordalMatern32
from gpflow_vish.models import ExactGPR


def beats_exact(fit: Fit, extended: Table, exact: ExactFit) -> bool:
    """Whether the groups, though they saw fewer rows, clearly predict the held-out ones better."""
    held_out = extended.split()[1]
    exact_losses = residual_losses(exact.residuals[: held_out.num_rows], held_out.weights)
    gains = exact_losses - LeastSquares().losses(held_out, fit.predictor)
    return bool(gains.mean() > standard_error(gains))


def finish_exact(table: Table, fit: ExactFit) -> Fitted:
    """Add a noise model if that helps, and calibrate on the leave-one-out errors."""
    rows, on_sphere = table.sample, table.is_only_a_sphere
    fit, noise = _with_noise_model(table, fit)
    factor = calibration(fit.residuals / np.sqrt(fit.variances))
    kernel = ChordalMatern32(
        rows.X.shape[1],
        lengthscales=fit.kernel.lengthscale,
        variance=fit.kernel.variance,
        inputs="sphere" if on_sphere else "euclidean",
        weights=1.0 if on_sphere else fit.kernel.scales[1:],
    )
    variance = fit.noise if noise is None else noise.as_function(fit.noise)
    likelihood = gpflow.likelihoods.Gaussian(variance)
    return table.fitted(ExactGPR(rows._replace(Y=rows.Y / factor), kernel, likelihood), factor)


def _with_noise_model(table: Table, fit: ExactFit) -> tuple[ExactFit, NoiseFit | None]:
    rows, third = table.sample, table.sample.num_rows // 3
    squares = rows._replace(Y=fit.residuals**2 / fit.variances)
    train, held_out = squares.rows(slice(third, None)), squares.rows(slice(third))
    noise = search_noise(train, held_out, 20, table.layout())
    if noise is None:
        return fit, None
    retuned = tune_exact(noise.profile.reweight(rows), table.is_only_a_sphere, fit)
    # A rough region looks like a noisy one, but smoothing over it makes the mean worse.
    before, after = (np.sum(rows.weights * option.residuals**2) for option in (fit, retuned))
    return (retuned, noise) if after < 1.1 * before and retuned.loss < fit.loss else (fit, None)
