"""Checks of arguments and values, with errors that name the cause and the place."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral

import numpy as np
import tensorflow as tf

from gpflow_vish.arrays import Array

Seed = int | np.random.Generator | None

UNIT_TOLERANCE = 1e-3
"""How far from 1 the length of a point on the sphere may be: enough for three decimals."""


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


def check_finite(
    name: str, values: np.ndarray, first_row: int = 0, allow_nan: bool = False
) -> None:
    """Refuse NaN and infinity. `first_row` is the position of `values` in a longer table."""
    is_bad = np.isinf(values) if allow_nan else ~np.isfinite(values)
    if is_bad.any():
        row, *column = place = np.argwhere(is_bad)[0]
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


@contextmanager
def counting_rows_from(first_row: int) -> Iterator[None]:
    """Make an error about a row of a batch name that row's place in the whole table."""
    try:
        yield
    except RowError as error:
        raise RowError(error.problem, first_row + error.row) from None


def check_rows(valid: Array, problem: str) -> None:
    """Name the first row where `valid` [N] is false. XLA drops the check, like any assertion."""
    if tf.is_symbolic_tensor(valid):
        tf.debugging.Assert(tf.reduce_all(valid), ["In row", tf.where(~valid)[:1], problem])
    elif not np.all(valid):
        raise RowError(problem, int(np.argmin(valid)))


def is_unit(squared_lengths: Array) -> Array:
    return abs(squared_lengths**0.5 - 1) <= UNIT_TOLERANCE
