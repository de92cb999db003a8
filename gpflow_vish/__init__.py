"""Sparse Gaussian processes with spherical harmonic features, for GPflow."""

from gpflow_vish import harmonics, kernels, sphere
from gpflow_vish.inference import SphericalHarmonicFeatures

__all__ = ["SphericalHarmonicFeatures", "harmonics", "kernels", "sphere"]
