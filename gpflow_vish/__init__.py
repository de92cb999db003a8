"""Sparse Gaussian processes with spherical harmonic features, for GPflow."""

from gpflow_vish import data, harmonics, kernels, likelihoods, models, optimizers, sphere, training
from gpflow_vish.inference import SphericalHarmonicFeatures, sample_posterior, sample_prior
from gpflow_vish.persistence import load, save

__all__ = [
    "SphericalHarmonicFeatures",
    "data",
    "harmonics",
    "kernels",
    "likelihoods",
    "load",
    "models",
    "optimizers",
    "sample_posterior",
    "sample_prior",
    "save",
    "sphere",
    "training",
]
