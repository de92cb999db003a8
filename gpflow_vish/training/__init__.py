"""Functions that tune models, and that choose them from the data."""

from gpflow_vish.training.tuning import fit

__all__ = ["fit"]
