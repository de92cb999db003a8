"""Models that solve for q(u) from sums over the rows."""

from gpflow_vish.models.collapsed import CollapsedGPR
from gpflow_vish.models.exact import ExactGPR
from gpflow_vish.models.full_scale import FullScaleGPR
from gpflow_vish.models.noise import HarmonicNoise
from gpflow_vish.models.prediction import Predictor
from gpflow_vish.models.sums import MAX_FEATURES, Sums

__all__ = [
    "MAX_FEATURES",
    "CollapsedGPR",
    "ExactGPR",
    "FullScaleGPR",
    "HarmonicNoise",
    "Predictor",
    "Sums",
]
