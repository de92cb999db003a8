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
from gpflow_vish.data.batch import as_labels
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
    A Gaussian process classifier that scales the data and chooses its own features and neighbours.

    Two classes get a logistic likelihood, and more a softmax.

    :param num_features: the most harmonic features to use. Fewer are faster, and more are more
        accurate. The default follows the number of rows.
    :param num_neighbors: how many near rows each prediction is conditioned on, for what the
        features cannot resolve. By default the data decide, and the estimator keeps up to five
        million training rows. 0 gives harmonics alone.
    :param categorical_features: the columns whose numbers are codes of categories, by name, by
        position or as a mask. Text and categorical columns need not be listed.
    :param periods: `{column: period}` for columns that repeat, such as `{"hour": 24}`. The period
        of a date is a duration, or a number of days.
    :param inputs: "euclidean"; "latlon" if the first two columns are latitude and longitude in
        degrees; or "sphere" if the first columns are a unit vector. Ordinary columns may follow.
    :param random_state: seeds the order of the rows, and with it the result.
    :param n_jobs: how many cores to use, as in scikit-learn. -1 means all that are available.
    :param progress: whether work that takes more than two seconds shows a progress bar.
    :ivar fitted_: the fit itself, a `vish.training.Fitted`.
    :ivar n_features_in_: the number of columns of X.
    :ivar feature_names_in_: their names, if X was a data frame.
    :ivar classes_: the distinct labels, sorted.

    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> classifier = VISHClassifier().fit(X, np.where(X[:, 0] > X[:, 1], "above", "below"))
    >>> classifier.predict([[2.0, 0.0]]).tolist()
    ['above']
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
        """
        Choose a model for the training rows, and condition it on them.

        :param X: a table [N, D], as an array, a data frame or a Dask collection; or a re-iterable
            of (X, y) or (X, y, sample_weight) batches. Values may be missing.
        :param y: labels [N] of 2 to 100 classes, as numbers or text. Leave it out for a stream.
        :param sample_weight: weights [N]. A row of weight 2 counts as two rows.
        :return: this estimator. If the fit fails, it stays as it was.
        """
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

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """
        The accuracy.

        :param X: inputs, which may be a Dask collection.
        :param y: their true labels.
        :param sample_weight: the weight of each row.
        :return: the share of the labels that `predict` gets right.
        """
        return VISHEstimator.score(self, X, y if is_dask(y) else as_labels(y), sample_weight)

    def predict_proba(self, X: Any) -> Any:
        """
        The probability of each class.

        :param X: a table [N, D] with the columns of the fit. A Dask collection gives lazy Dask
            arrays, and a stream of batches gives an iterator of results.
        :return: probabilities [N, classes], in the order of `classes_`.
        """
        check_is_fitted(self)
        return self._map(partial(_probabilities, self.fitted_.marginals), X)

    def predict(self, X: Any) -> Any:
        """
        The most probable class.

        :param X: a table [N, D] with the columns of the fit. A Dask collection gives lazy Dask
            arrays, and a stream of batches gives an iterator of results.
        :return: labels [N].
        """
        check_is_fitted(self)
        return self._map(partial(_labels, self.fitted_.marginals, self.classes_), X)


def _probabilities(marginals: Marginals, X: np.ndarray) -> np.ndarray:
    return class_probabilities(*marginals(X))


def _labels(marginals: Marginals, classes: np.ndarray, X: np.ndarray) -> np.ndarray:
    return classes[np.argmax(_probabilities(marginals, X), axis=1)]


def _classes(labels: Any) -> np.ndarray:
    labels = as_labels(labels)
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
    y = as_labels(column_or_1d(y, warn=True))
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
            yield X, np.searchsorted(self.classes, as_labels(labels)), *weights
