"""The classifier."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from gpflow_vish.automatic import pipeline
from gpflow_vish.automatic.families import Labels
from gpflow_vish.automatic.marginals import Marginals
from gpflow_vish.checks import check_finite
from gpflow_vish.data import as_rows, is_dask
from gpflow_vish.estimators.base import VISHEstimator
from gpflow_vish.estimators.validation import (
    as_array,
    is_stream,
    read_inputs,
    read_stream,
    read_targets,
)
from gpflow_vish.likelihoods import class_probabilities


class VISHClassifier(ClassifierMixin, VISHEstimator):
    """
    A Gaussian process classifier that makes the same choices as `VISHRegressor`, in the same way.

    Two classes get a logistic likelihood, and more a softmax. The parameters are the regressor's.
    """

    classes_: np.ndarray

    def __init__(
        self,
        num_features: int | None = None,
        *,
        num_neighbors: int | None = None,
        categorical_features: Any = None,
        periods: Mapping[Any, Any] | None = None,
        inputs: str = "euclidean",
        random_state: Any = 0,
        n_jobs: int | None = -1,
        progress: bool = True,
    ) -> None:
        self.num_features = num_features
        self.num_neighbors = num_neighbors
        self.categorical_features = categorical_features
        self.periods = periods
        self.inputs = inputs
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to arrays, data frames or Dask collections, or to a re-iterable of (X, y) batches."""
        blank = self._blank()
        if is_stream(X):
            batches = read_stream(blank, X, y, sample_weight, reset=True)
            classes = reduce(np.union1d, (_classes(batch[1]) for batch in X))
            rows = as_rows(_Encoded(batches, classes), allow_missing=True)
        else:
            X, y = read_inputs(blank, X, reset=True), read_targets(blank, y)
            classes, codes = _encode_dask(y) if is_dask(y) else _encode(y)
            rows = as_rows((X, codes, as_array(sample_weight)), allow_missing=True)
        if len(classes) < 2:
            raise ValueError(f"y has only one class, {classes[0]!r}, and at least two are needed.")
        blank.classes_ = classes
        return self._adopt(blank, pipeline.fit(rows, Labels(len(classes)), *blank._settings()))

    score = VISHEstimator.score

    def predict_proba(self, X: Any) -> Any:
        """The probability [N, classes] of each class, in the order of `classes_`."""
        check_is_fitted(self)
        return self._map(partial(_probabilities, self.fitted_.marginals), X)

    def predict(self, X: Any) -> Any:
        """The most probable class."""
        check_is_fitted(self)
        return self._map(partial(_labels, self.fitted_.marginals, self.classes_), X)


def _probabilities(marginals: Marginals, X: np.ndarray) -> np.ndarray:
    return class_probabilities(*marginals(X))


def _labels(marginals: Marginals, classes: np.ndarray, X: np.ndarray) -> np.ndarray:
    return classes[np.argmax(_probabilities(marginals, X), axis=1)]


def _flat(labels: Any) -> np.ndarray:
    labels = np.ravel(labels)
    # TensorFlow holds text as bytes.
    return (
        np.char.decode(labels.astype(bytes)) if isinstance(next(iter(labels), 0), bytes) else labels
    )


def _classes(labels: Any) -> np.ndarray:
    labels = _flat(labels)
    if labels.dtype.kind == "f":
        check_finite("y", labels)
    elif labels.dtype == object:
        missing = [
            not isinstance(label, Real | str | np.bool_) or label != label for label in labels
        ]
        if any(missing):
            raise ValueError(f"y has no label at row {missing.index(True)}.")
    check_classification_targets(labels)
    return np.unique(labels)


def _encode(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    y = column_or_1d(y, warn=True)
    classes = _classes(y)
    return classes, np.searchsorted(classes, y)


def _encode_dask(y: Any) -> tuple[np.ndarray, Any]:
    if y.ndim == 2:
        if y.shape[1] != 1:
            raise ValueError(f"y must be one column of labels, but has {y.shape[1]}.")
        y = y[y.columns[0]] if hasattr(y, "columns") else y[:, 0]
    if hasattr(y, "map_partitions"):
        classes = _classes(y.drop_duplicates().compute().to_numpy())
        codes = y.map_partitions(partial(_encode_series, classes), meta=(y.name, int))
        return classes, codes
    classes = _classes(y.map_blocks(np.unique, chunks=(np.nan,), dtype=y.dtype).compute())
    return classes, y.map_blocks(partial(np.searchsorted, classes), dtype=int)


def _encode_series(classes: np.ndarray, labels: Any) -> Any:
    return type(labels)(np.searchsorted(classes, labels.to_numpy()), labels.index, name=labels.name)


@dataclass
class _Encoded:
    """A stream with positions in `classes` in place of its labels."""

    batches: Iterable[Any]
    classes: np.ndarray

    def __iter__(self) -> Iterator[tuple]:
        for X, labels, *weights in self.batches:
            yield X, np.searchsorted(self.classes, _flat(labels)), *weights
