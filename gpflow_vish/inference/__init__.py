"""Harmonic inducing variables, and what GPflow needs in order to use them."""

from gpflow_vish.inference import dispatch  # noqa: F401 (importing it registers the features)
from gpflow_vish.inference.features import SphericalHarmonicFeatures
from gpflow_vish.inference.posterior import HarmonicPosterior

__all__ = ["HarmonicPosterior", "SphericalHarmonicFeatures"]
