"""Geometry, optimisers and Fréchet statistics on the unit sphere."""

from gpflow_vish.sphere.coordinates import from_latlon, to_latlon
from gpflow_vish.sphere.frechet import FrechetResult, frechet_mean, frechet_median
from gpflow_vish.sphere.geometry import (
    distance,
    exp,
    geodesic,
    log,
    project,
    random_uniform,
    to_tangent,
    transport,
)
from gpflow_vish.sphere.newton import StopReason
from gpflow_vish.sphere.optimizers import RiemannianAdam, RiemannianSGD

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
