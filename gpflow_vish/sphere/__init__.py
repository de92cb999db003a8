"""Geometry, optimisers and Fréchet statistics on the unit sphere."""

from .coordinates import from_latlon, to_latlon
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

__all__ = [
    "distance",
    "exp",
    "from_latlon",
    "geodesic",
    "log",
    "project",
    "random_uniform",
    "to_latlon",
    "to_tangent",
    "transport",
]
