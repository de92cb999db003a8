"""Real spherical harmonics in any ambient dimension, computed without stored tables."""

from gpflow_vish.harmonics.basis import SphericalHarmonics
from gpflow_vish.harmonics.indices import (
    MAX_DEGREE,
    MAX_HARMONICS,
    harmonic_indices,
    num_harmonics,
)

__all__ = ["MAX_DEGREE", "MAX_HARMONICS", "SphericalHarmonics", "harmonic_indices", "num_harmonics"]
