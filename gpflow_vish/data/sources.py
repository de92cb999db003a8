"""From the data that users have to `Rows`."""

from typing import Any

from gpflow_vish.data.rows import ArrayRows, Rows


def as_rows(data: Any) -> Rows:
    """The rows of `(X, Y)` or `(X, Y, weights)`."""
    if isinstance(data, Rows):
        return data
    if isinstance(data, tuple) and len(data) in (2, 3):
        return ArrayRows(*data)
    raise TypeError(f"data must be (X, Y) or (X, Y, weights), not {type(data).__name__}.")
