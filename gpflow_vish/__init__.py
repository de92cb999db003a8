"""Sparse Gaussian processes with spherical harmonic features, for GPflow."""

from gpflow_vish import data, harmonics, kernels, models, sphere, training
from gpflow_vish.inference import SphericalHarmonicFeatures, sample_posterior, sample_prior
from gpflow_vish.persistence import load, save

__all__ = [
    "SphericalHarmonicFeatures",
    "data",
    "harmonics",
    "kernels",
    "load",
    "models",
    "sample_posterior",
    "sample_prior",
    "save",
    "sphere",
    "training",
]
