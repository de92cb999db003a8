"""Geometry, optimisers and Fréchet statistics on the unit sphere."""

from .coordinates import from_latlon, to_latlon
from .frechet import FrechetResult, frechet_mean, frechet_median
from .geometry import (
    distance,
    exp,
    geodesic,
    log,
    project,
    random_uniform,
    to_tangent,
    transport,
)
from .newton import StopReason
from .optimizers import RiemannianAdam, RiemannianSGD

__all__ = [
    "FrechetResult",
    "RiemannianAdam",
    "RiemannianSGD",
    "StopReason",
    "distance",
    "exp",
    "frechet_mean",
    "frechet_median",
    "from_latlon",
    "geodesic",
    "log",
    "project",
    "random_uniform",
    "to_latlon",
    "to_tangent",
    "transport",
]
