"""Checks of arguments and values, with errors that name the cause and the place."""

from numbers import Integral

import numpy as np
import tensorflow as tf

from gpflow_vish.arrays import Array

Seed = int | np.random.Generator | None


def check_integer(name: str, value: object, minimum: int, maximum: float = np.inf) -> int:
    """`value` as an int, if it is a whole number within the limits."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}.")
    if not minimum <= int(value) <= maximum:
        limits = f"at least {minimum}" if maximum == np.inf else f"from {minimum} to {maximum}"
        raise ValueError(f"{name} must be {limits}, not {value}.")
    return int(value)


def check_positive(name: str, values: Array) -> None:
    values = np.asarray(values)
    if not np.all(np.isfinite(values) & (values > 0)):
        raise ValueError(f"{name} must be positive and finite, not {values}.")


def check_finite(name: str, values: np.ndarray, first_row: int = 0) -> None:
    """Refuse NaN and infinity. `first_row` is the position of `values` in a longer table."""
    if not np.isfinite(values).all():
        row, *column = place = np.argwhere(~np.isfinite(values))[0]
        kind = "NaN" if np.isnan(values[tuple(place)]) else "infinity"
        where = f"row {first_row + row}" + (f", column {column[0]}" if column else "")
        raise ValueError(f"{name} contains {kind} at {where}.")


class RowError(ValueError):
    """A fault in one row. Code that works in batches adds the batch's position to `row`."""

    def __init__(self, problem: str, row: int) -> None:
        super().__init__(problem, row)
        self.problem, self.row = problem, row

    def __str__(self) -> str:
        return f"In row {self.row}, {self.problem}"


def check_rows(valid: Array, problem: str) -> None:
    """Name the first row where `valid` [N] is false. XLA drops the check, like any assertion."""
    if tf.is_symbolic_tensor(valid):
        tf.debugging.Assert(tf.reduce_all(valid), ["In row", tf.where(~valid)[:1], problem])
    elif not np.all(valid):
        raise RowError(problem, int(np.argmin(valid)))
