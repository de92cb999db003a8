"""scikit-learn's input checks, extended to streams and Dask, with errors that name the place."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from gpflow_vish.data import as_rows, is_dask
from gpflow_vish.data.batch import unmasked


def is_stream(X: Any) -> bool:
    """Whether X is a source of batches, rather than one table."""
    if isinstance(X, list | tuple):
        return any(np.ndim(_inputs_of(batch)) == 2 for batch in X[:1])
    is_table = hasattr(X, "shape") or hasattr(X, "__array__") or issparse(X)
    return isinstance(X, Iterable) and not (is_table or isinstance(X, str | dict))


def as_array(values: Any) -> Any:
    return values if values is None or is_dask(values) else np.asarray(unmasked(values))


def validate(estimator: BaseEstimator, X: Any, y: Any = "no_validation", *, reset: bool) -> Any:
    """`validate_data`. Values are neither converted nor checked until they are read, in batches."""
    if not reset and isinstance(y, str) and _is_as_fitted(estimator, X):
        return X
    X, y = unmasked(X), unmasked(y)
    _check_columns(estimator, X, reset)
    if is_dask(X):
        header = X.head(0) if hasattr(X, "columns") else X
        validate_data(estimator, header, reset=reset, skip_check_array=True)
        return X if isinstance(y, str) else (X, y)
    if isinstance(y, str):
        return validate_data(estimator, X, reset=reset, ensure_all_finite=False)
    checks = {"ensure_all_finite": False}
    targets = checks | {"ensure_2d": False, "dtype": None}
    return validate_data(estimator, X, y, reset=reset, validate_separately=(checks, targets))


def _is_as_fitted(estimator: BaseEstimator, X: Any) -> bool:
    """Whether scikit-learn's checks would pass X as it is. They take longer than one row does."""
    return (
        type(X) is np.ndarray
        and X.dtype == float
        and X.size > 0
        and X.shape[1:] == (getattr(estimator, "n_features_in_", None),)
        and not hasattr(estimator, "feature_names_in_")
    )


def _check_columns(estimator: BaseEstimator, X: Any, reset: bool) -> None:
    if not hasattr(X, "columns"):
        return
    names = list(X.columns)
    for name, dtype in zip(names, X.dtypes, strict=True):
        kind = getattr(dtype, "kind", "f")
        if kind not in "biuf" and not (kind == "O" and _holds_numbers(X[name])):
            raise ValueError(
                f"Column {name!r} of X has type {dtype}, and is not numeric. Encode it as numbers."
            )
    fitted = [] if reset else list(getattr(estimator, "feature_names_in_", []))
    if names != fitted and sorted(map(str, names)) == sorted(fitted):
        place = next(i for i, name in enumerate(names) if name != fitted[i])
        raise ValueError(
            "The feature names should match those that were passed during fit.\n"
            "Feature names must be in the same order as they were in fit.\n"
            f"Column {place} is {names[place]!r}, but was {fitted[place]!r}."
        )


def _holds_numbers(column: Any) -> bool:
    return not is_dask(column) and all(isinstance(value, Real) for value in column)


def validate_stream(
    estimator: BaseEstimator, batches: Any, y: Any, sample_weight: Any, *, reset: bool
) -> Any:
    """A stream to fit on. If its batches are data frames, they must all have the same columns."""
    if y is not None or sample_weight is not None:
        raise ValueError("A stream's batches hold y and the weights, so pass only the stream.")
    if isinstance(batches, Iterator):
        raise ValueError("The rows are read more than once: pass a re-iterable, not an iterator.")
    as_rows(batches)  # Refuses an endless data set.
    first = _inputs_of(next(iter(batches), None))
    if not hasattr(first, "columns"):
        return batches
    validate(estimator, first, reset=reset)
    return CheckedFrames(estimator, batches)


@dataclass
class CheckedFrames:
    """A stream whose data frames are checked against the estimator's columns as they pass."""

    estimator: BaseEstimator
    batches: Iterable[Any]

    def __iter__(self) -> Iterator[Any]:
        for batch in self.batches:
            X = _inputs_of(batch)
            if hasattr(X, "columns") and len(X):
                validate(self.estimator, X, reset=False)
            yield tuple(batch) if X is not batch else batch


def _inputs_of(batch: Any) -> Any:
    """X, from X itself or from a sequence that starts with it."""
    is_sequence = isinstance(batch, tuple | list) and batch and np.ndim(batch[0]) == 2
    return batch[0] if is_sequence else batch
