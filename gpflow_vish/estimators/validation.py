"""scikit-learn's input checks, extended to all data frames, streams and Dask."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from importlib import import_module
from numbers import Integral
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.validation import check_array, validate_data

from gpflow_vish.checks import check_positive
from gpflow_vish.data import as_rows, is_dask
from gpflow_vish.data.batch import unmasked
from gpflow_vish.data.schema import CATEGORY, Schema, as_length, column_names, is_frame


def is_stream(X: Any) -> bool:
    """Whether X is a source of batches, rather than one table."""
    if isinstance(X, list | tuple):
        return any(_is_table(_inputs_of(batch)) for batch in X[:1])
    is_table = hasattr(X, "shape") or hasattr(X, "__array__") or issparse(X)
    return isinstance(X, Iterable) and not (is_table or isinstance(X, str | dict))


def as_array(values: Any) -> Any:
    return values if values is None or is_dask(values) else np.asarray(unmasked(values))


def read_inputs(estimator: Any, X: Any, *, reset: bool) -> Any:
    """
    A table or a Dask collection as numbers, checked against the estimator's columns.

    With `reset`, the estimator learns its columns from X. Arrays of numbers are neither converted
    nor checked for infinities until they are read, in batches.
    """
    if not reset and _is_as_fitted(estimator, X):
        return X
    if is_dask(X):
        return _read_lazily(estimator, X, reset)
    if not is_frame(X):
        X = np.array(X, object) if isinstance(X, list) and np.array(X).dtype.kind in "US" else X
        X = check_array(unmasked(X), dtype=None, ensure_all_finite=False, estimator=estimator)
    elif 0 in X.shape:
        raise ValueError(f"Found a frame with {X.shape[0]} sample(s) and {X.shape[1]} feature(s).")
    _check_columns(estimator, X, reset)
    return schema_of(estimator).encode(X)


def read_targets(estimator: Any, y: Any) -> Any:
    if y is None:
        raise ValueError(
            f"This {type(estimator).__name__} estimator requires y to be passed, but the target y "
            "is None."
        )
    if is_dask(y):
        return y
    y = np.asarray(unmasked(y)) if not issparse(y) else y
    if y.dtype == object:  # pandas' NA is no float, and cannot even be compared.
        y = np.frompyfunc(lambda value: None if str(value) == "<NA>" else value, 1, 1)(y)
    return check_array(y, dtype=None, ensure_2d=False, ensure_all_finite=False, input_name="y")


def schema_of(estimator: Any) -> Schema:
    """Estimators from files of formats 1 to 3 have none, and took only numbers."""
    return getattr(estimator, "schema_", None) or Schema.of_numbers(estimator.n_features_in_)


def periods_of(estimator: Any) -> dict[int, float]:
    """The parameter `periods`, by position and in the columns' own units."""
    periods, kinds = (
        {} if estimator.periods is None else estimator.periods,
        schema_of(estimator).kinds,
    )
    if not isinstance(periods, Mapping):
        raise TypeError(f"periods must be a dict from columns to periods, not {periods!r}.")
    columns = _positions(estimator, "periods", list(periods))
    lengths = {c: as_length(p, kinds[c]) for c, p in zip(columns, periods.values(), strict=True)}
    for (column, length), name in zip(lengths.items(), periods, strict=True):
        check_positive(f"The period of column {name!r}", length)
        if kinds[column] == CATEGORY:
            raise ValueError(f"Column {name!r} holds categories, so it cannot have a period.")
    return lengths


def _positions(estimator: Any, parameter: str, columns: Any) -> list[int]:
    """Those of columns that are given by name, by position or by a mask."""
    if isinstance(columns, str) or not isinstance(columns, Iterable):
        raise TypeError(f"{parameter} must be a list of columns, not {columns!r}.")
    columns, width = list(columns), estimator.n_features_in_
    if len(columns) == width and np.asarray(columns).dtype == bool:
        return np.flatnonzero(columns).tolist()
    names = list(getattr(estimator, "feature_names_in_", []))
    for column in columns:
        is_position = isinstance(column, Integral) and not isinstance(column, bool)
        if not (-width <= column < width if is_position else column in names):
            raise ValueError(
                f"{parameter} has {column!r}, but X has the columns {names or f'0 to {width - 1}'}."
            )
    return [names.index(c) if isinstance(c, str) else int(c) % width for c in columns]


def _is_as_fitted(estimator: Any, X: Any) -> bool:
    """Whether scikit-learn's checks would pass X as it is. They take longer than one row does."""
    return (
        type(X) is np.ndarray
        and X.dtype == float
        and X.size > 0
        and X.shape[1:] == (getattr(estimator, "n_features_in_", None),)
        and not hasattr(estimator, "feature_names_in_")
    )


def _check_columns(estimator: Any, X: Any, reset: bool) -> None:
    names, fitted = (
        column_names(X),
        [] if reset else list(getattr(estimator, "feature_names_in_", [])),
    )
    if names != fitted and sorted(map(str, names)) == sorted(fitted):
        place = next(i for i, name in enumerate(names) if name != fitted[i])
        raise ValueError(
            "The feature names should match those that were passed during fit.\n"
            "Feature names must be in the same order as they were in fit.\n"
            f"Column {place} is {names[place]!r}, but was {fitted[place]!r}."
        )
    validate_data(estimator, X, reset=reset, skip_check_array=True)
    if reset:
        named = [] if estimator.categorical_features is None else estimator.categorical_features
        estimator.schema_ = Schema.of(X, _positions(estimator, "categorical_features", named))


def _read_lazily(estimator: Any, X: Any, reset: bool) -> Any:
    if not hasattr(X, "map_partitions"):
        _check_columns(estimator, np.zeros((1, *X.shape[1:])), reset)
        return X
    header = _first_values(X) if reset else X.head(0)
    _check_columns(estimator, header, reset)
    schema = schema_of(estimator)
    return X.map_partitions(_encode_partition, schema, meta=_encode_partition(header[:0], schema))


def _first_values(frame: Any) -> Any:
    """A Dask frame's first partition, and later rows for any column that is still empty."""
    rows = frame.partitions[0].compute()
    for position in range(1, frame.npartitions):
        empty = [name for name, column in rows.items() if column.isna().all()]
        if not empty:
            break
        later = frame.partitions[position].dropna(how="all", subset=empty).compute()
        rows = import_module("pandas").concat([rows, later]) if len(rows) else later
    return rows


def _encode_partition(frame: Any, schema: Schema) -> Any:
    return type(frame)(Schema(*schema).encode(frame), frame.index, frame.columns)


def read_stream(estimator: Any, batches: Any, y: Any, sample_weight: Any, *, reset: bool) -> Any:
    """A stream to fit on. If its batches are data frames, they must all have the same columns."""
    if y is not None or sample_weight is not None:
        raise ValueError("A stream's batches hold y and the weights, so pass only the stream.")
    if isinstance(batches, Iterator):
        raise ValueError("The rows are read more than once: pass a re-iterable, not an iterator.")
    as_rows(batches)  # Refuses an endless data set.
    first = next((X for X in map(_inputs_of, batches) if _is_table(X) and len(X)), None)
    if reset and first is not None:
        read_inputs(estimator, first, reset=True)
    return EncodedStream(estimator, batches)


@dataclass
class EncodedStream:
    """A stream whose data frames are checked against the estimator's columns, and made numbers."""

    estimator: Any
    batches: Iterable[Any]

    def __iter__(self) -> Iterator[Any]:
        for batch in self.batches:
            X = values = _inputs_of(batch)
            if is_frame(X) or getattr(X, "dtype", None) == np.dtype(object):
                values = (
                    read_inputs(self.estimator, X, reset=False) if len(X) else np.zeros(X.shape)
                )
            yield values if X is batch else (values, *batch[1:])


def _is_table(X: Any) -> bool:
    return is_frame(X) or np.ndim(X) == 2


def _inputs_of(batch: Any) -> Any:
    """X, from X itself or from a sequence that starts with it."""
    is_sequence = isinstance(batch, tuple | list) and batch and _is_table(batch[0])
    return batch[0] if is_sequence else batch
