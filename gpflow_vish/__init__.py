"""Sparse Gaussian processes with spherical harmonic features, for GPflow."""

from gpflow_vish import harmonics, kernels, models, sphere, training
from gpflow_vish.inference import SphericalHarmonicFeatures, sample_posterior, sample_prior

__all__ = [
    "SphericalHarmonicFeatures",
    "harmonics",
    "kernels",
    "models",
    "sample_posterior",
    "sample_prior",
    "sphere",
    "training",
]
