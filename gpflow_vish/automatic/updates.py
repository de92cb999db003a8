"""More rows for an automatic Gaussian fit."""

from functools import partial
from typing import Any
from warnings import warn

import numpy as np

from gpflow_vish.automatic.preparation import SMALL_TABLE, scale
from gpflow_vish.automatic.regression import fit_regression, report_outliers
from gpflow_vish.automatic.result import Fitted, in_float64
from gpflow_vish.data import Batch, Rows, as_rows
from gpflow_vish.data.batch import join
from gpflow_vish.models import CollapsedGPR, ExactGPR

_REFIT_ROWS = 100_000


def add_rows(fitted: Fitted, data: Any) -> Fitted:
    """Add rows, in place, to a fit with features. Every choice that the fit made stays."""
    if not isinstance(fitted.model, CollapsedGPR):
        raise TypeError("Only a Gaussian fit with features can add rows. Fit all the rows again.")
    rows = as_rows(data)
    sample = rows.sample(10_000, np.random.default_rng(0))
    report_outliers(fitted.targets, sample)
    if np.mean(fitted.inputs.with_excess(sample.X)[1] > fitted.inputs.margin**2) > 0.25:
        warn(
            "Many of the new rows lie outside the range for which the features were chosen, so the "
            "model learns little from them. Fit all the rows again, as a stream if they are many.",
            stacklevel=2,
        )
    with in_float64():
        fitted.model.partial_fit(rows.map(partial(scale, fitted.inputs, fitted.targets)))
    fitted.forget_marginals()
    return fitted


def rows_to_keep(rows: Rows, fitted: Fitted) -> Batch | None:
    """The rows of a fit, if they are too few to fix its choices for good."""
    size = rows.num_rows or 0
    if size > SMALL_TABLE and not isinstance(fitted.model, ExactGPR):
        return None
    batch = rows.sample(size, np.random.default_rng(0))
    return batch.rows(batch.weights[:, 0] > 0)


def refit(kept: Batch, rows: Rows, **options: Any) -> tuple[Fitted, Batch | None]:
    """`fit_regression` on the kept rows and new ones, and the rows to keep from then on."""
    new = rows.sample(_REFIT_ROWS, np.random.default_rng(0))
    if new.num_rows < (rows.num_rows or 0):  # The kept rows are too few to sway the choices.
        return add_rows(fit_regression(rows, **options), kept), None
    united = as_rows(join([kept, new]))
    fitted = fit_regression(united, **options)
    return fitted, rows_to_keep(united, fitted)
