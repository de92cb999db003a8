"""A checked block of rows."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpflow_vish.checks import check_finite


class Batch(NamedTuple):
    """
    Some rows of a table, in float64.

    :param X: inputs [N, D].
    :param Y: targets [N, P].
    :param weights: the weight of each row [N, 1].
    """

    X: np.ndarray
    Y: np.ndarray
    weights: np.ndarray

    @property
    def num_rows(self) -> int:
        return len(self.X)

    def rows(self, selection: slice | np.ndarray) -> "Batch":
        """
        Select some of the rows.

        :param selection: a slice, positions or a mask.
        :return: a new batch.
        """
        return Batch(*(array[selection] for array in self))

    def blocks(self, size: int) -> Iterator["Batch"]:
        """
        Split the batch without copying it.

        :param size: the most rows in a block.
        :return: the blocks, in order.
        """
        return (self.rows(slice(start, start + size)) for start in range(0, self.num_rows, size))


def join(batches: Sequence[Batch]) -> Batch:
    return Batch(*(np.concatenate(arrays) for arrays in zip(*batches, strict=True)))


def check_matrix(X: Any) -> None:
    if np.ndim(X) != 2:
        raise ValueError(f"X must have shape [N, D], not {list(np.shape(X))}.")


def check_shapes(X: Any, Y: Any, weights: Any = None) -> None:
    """Refuse arrays that do not line up, without reading them."""
    check_matrix(X)
    if np.ndim(Y) not in (1, 2):
        raise ValueError(f"Y must have shape [N] or [N, P], not {list(np.shape(Y))}.")
    if len(X) != len(Y):
        raise ValueError(f"X has {len(X)} rows, but Y has {len(Y)}.")
    if weights is not None and np.shape(weights) not in ((len(X),), (len(X), 1)):
        raise ValueError(f"X has {len(X)} rows, but weights has shape {list(np.shape(weights))}.")


def unmasked(values: Any) -> Any:
    """`values`, with NaN where they are masked. NumPy's conversions would expose the fill value."""
    if not isinstance(values, np.ma.MaskedArray) or not np.ma.is_masked(values):
        return values
    return np.ma.filled(values.astype(float if values.dtype.kind in "biuf" else object), np.nan)


def as_numbers(name: str, values: Any) -> np.ndarray:
    """`values` in float64, without a copy where that is possible."""
    array = np.asarray(unmasked(values))
    try:
        if array.dtype.kind in "cmM":  # NumPy would drop the imaginary part, or the unit.
            raise TypeError(f"it has type {array.dtype}.")
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold only real numbers: {error}") from error


def as_batch(
    X: Any, Y: Any, weights: Any = None, *, first_row: int = 0, allow_missing: bool = False
) -> Batch:
    """Convert and check arrays. `first_row` is their position in the table, for error messages."""
    check_shapes(X, Y, weights)
    weights = np.ones(len(X)) if weights is None else weights
    arrays = []
    for name, values in {"X": X, "Y": Y, "weights": weights}.items():
        array = as_numbers(name, values)
        check_finite(name, array, first_row, allow_missing and name == "X")
        arrays.append(array if array.ndim == 2 else array[:, None])
    if (arrays[2] < 0).any():
        raise ValueError(f"weights is negative at row {first_row + np.argmax(arrays[2] < 0)}.")
    return Batch(*arrays)


def as_labels(labels: Any) -> np.ndarray:
    """Labels [N]. TensorFlow and ARFF files hold text as bytes, which this decodes."""
    labels = np.ravel(labels)
    are_bytes = isinstance(next(iter(labels), 0), bytes)
    return np.char.decode(labels.astype(bytes)) if are_bytes else labels
