"""Functions that tune models, and that choose them from the data."""

from gpflow_vish.automatic.result import Fitted
from gpflow_vish.training.automatic import add_rows, fit_classification, fit_counts, fit_regression
from gpflow_vish.training.kernel_choice import choose_kernel
from gpflow_vish.training.natural import fit_natural
from gpflow_vish.training.selection import fit_noise, select_harmonics
from gpflow_vish.training.tuning import fit

__all__ = [
    "Fitted",
    "add_rows",
    "choose_kernel",
    "fit",
    "fit_classification",
    "fit_counts",
    "fit_natural",
    "fit_noise",
    "fit_regression",
    "select_harmonics",
]
