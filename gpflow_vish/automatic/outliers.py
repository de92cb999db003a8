"""A warning about the few rows that decide a Gaussian fit. They stay in it."""

from functools import partial
from warnings import warn

import numpy as np

from gpflow_vish.automatic.distinct import DistinctRows
from gpflow_vish.automatic.posterior import Posterior
from gpflow_vish.automatic.result import Result
from gpflow_vish.checks import check_rows
from gpflow_vish.data import Batch, Rows

_FAR = 20
"""In ranges of the central 80% of the targets. No ordinary heavy tail has much weight beyond."""


def warn_of_outliers(result: Result, rows: DistinctRows, source: Rows) -> None:
    """If far targets that the fit does not explain hold nine tenths of the variance."""
    low, median, high = np.quantile(rows.Y, [0.1, 0.5, 0.9], axis=0)
    offsets = (rows.Y - median) / result.transform.targets.spread
    is_far = (abs(rows.Y - median) > _FAR * (high - low)) & (high > low)
    for target in np.flatnonzero(is_far.any(axis=0)):
        far = np.flatnonzero(is_far[:, target])
        some = far[:1000]
        scaled = result.transform(rows.rows(some))
        assert isinstance(result.posterior, Posterior)
        errors = scaled.Y - result.posterior.left_out_mean(some, scaled.X)
        if len(far) * np.mean(errors[:, target] ** 2) > 0.9 * np.sum(offsets[:, target] ** 2):
            limit = abs(rows.Y[far, target] - median[target]).min()
            try:
                source.sum(partial(_check_targets, target, median[target], limit), 2**16)
            except ValueError as first:
                warn(
                    f"{len(far)} rows with targets such as {rows.Y[far[0], target]:g} dominate the "
                    f"variance, and the inputs do not explain them. {first} They count towards the "
                    'mean. If they are errors, remove them or use likelihood="student_t".',
                    stacklevel=4,
                )


def _check_targets(target: int, centre: float, limit: float, batch: Batch) -> list[int]:
    check_rows(abs(batch.Y[:, target] - centre) < limit, "y is one of them.")
    return [0]
