"""Harmonic inducing variables, and what GPflow needs in order to use them."""

from gpflow_vish.inference import dispatch  # noqa: F401 (importing it registers the features)
from gpflow_vish.inference.features import SphericalHarmonicFeatures
from gpflow_vish.inference.posterior import HarmonicPosterior
from gpflow_vish.inference.samples import FunctionSamples, sample_posterior, sample_prior

__all__ = [
    "FunctionSamples",
    "HarmonicPosterior",
    "SphericalHarmonicFeatures",
    "sample_posterior",
    "sample_prior",
]
