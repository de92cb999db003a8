"""Pictures of kernels, GPflow models and estimators. They need matplotlib."""

from gpflow_vish.plotting.fits import (
    plot_calibration,
    plot_fit,
    plot_partial_dependence,
    plot_relevance,
)
from gpflow_vish.plotting.globe import plot_harmonic, plot_map, plot_on_sphere
from gpflow_vish.plotting.priors import plot_projection, plot_spectrum
from gpflow_vish.plotting.terms import plot_terms

__all__ = [
    "plot_calibration",
    "plot_fit",
    "plot_harmonic",
    "plot_map",
    "plot_on_sphere",
    "plot_partial_dependence",
    "plot_projection",
    "plot_relevance",
    "plot_spectrum",
    "plot_terms",
]
