"""A posterior as a GPflow model."""

import gpflow
import numpy as np

from gpflow_vish.automatic.candidate import Candidate
from gpflow_vish.automatic.posterior import Posterior
from gpflow_vish.automatic.search.groups import as_kernel, prior_variances
from gpflow_vish.inference import SphericalHarmonicFeatures
from gpflow_vish.models import CollapsedGPR, FullScaleGPR, HarmonicNoise
from gpflow_vish.models.kriging import Remainder


def as_model(posterior: Posterior, width: int) -> gpflow.models.GPModel:
    """
    The model, in float64, for scaled inputs `width` columns wide.

    Its targets are divided by the constant factor of the deviations, so that its intervals have
    that factor too when they are multiplied back. It lacks the factors that vary with the input.
    """
    candidate, factor = posterior.candidate, np.sqrt(posterior.widths.constant)
    family, kernel = candidate.family, as_kernel(candidate.groups)
    sums = [
        s._replace(cross=s.cross / factor, squares=s.squares / factor**2) for s in posterior.sums
    ]
    if candidate.remainder and candidate.neighbourhoods:
        rows, sites = candidate.rows, candidate.sites
        model = FullScaleGPR(
            (rows.X, sites.values / factor, rows.weights),
            kernel,
            _as_kernel(candidate.remainder),
            num_neighbors=candidate.num_neighbors,
            noise_variance=_noise(candidate),
            known_noise=sites.variances,
            likelihood=None if family.is_continuous else family.likelihood(candidate.nugget),
        )
        model.update_neighbors(candidate.neighbourhoods.rates)
        model.set_sums([part.weighted(candidate.nugget) for part in sums])
        return model
    if family.is_gaussian:
        placeholder = np.zeros((1, width)), np.zeros((1, len(sums[0].squares)))
        collapsed = CollapsedGPR(placeholder, kernel, noise_variance=_noise(candidate))
        collapsed.set_sums(sums[0].weighted(candidate.nugget))
        return collapsed
    stddevs, harmonics = np.sqrt(prior_variances(candidate.groups)), candidate.harmonics
    return gpflow.models.SVGP(
        kernel,
        family.likelihood(candidate.nugget),
        SphericalHarmonicFeatures(kernel),
        q_mu=harmonics.mean / stddevs[:, None] / factor,
        q_sqrt=np.swapaxes(harmonics.root / stddevs, 1, 2),
        num_data=int(sums[0].count),
    )


def _noise(candidate: Candidate) -> np.ndarray | HarmonicNoise:
    level = np.squeeze(candidate.nugget * candidate.levels)
    return level if candidate.scale is None else candidate.scale.as_function(level)


def _as_kernel(remainder: Remainder) -> gpflow.kernels.Kernel:
    rates = remainder.rates if remainder.rates.any() else np.full(len(remainder.rates), 1e-100)
    used, (*variances, rough, smooth) = np.flatnonzero(rates), remainder.shape
    kernels = gpflow.kernels.Matern12, gpflow.kernels.Matern32, gpflow.kernels.SquaredExponential
    # GPflow's Matérn-3/2 has a factor of sqrt(3) in its distance.
    terms = zip(kernels, variances, (1 / rough, 3**0.5, 1 / smooth), strict=True)
    return gpflow.kernels.Sum(
        [kernel(v, length / rates[used], active_dims=used.tolist()) for kernel, v, length in terms]
    )
