"""GPflow models and estimators behind one interface, in the units of the user's data."""

from copy import copy
from typing import Any

import gpflow
import numpy as np
from scipy.special import ndtri

from gpflow_vish.automatic.raw_model import RawModel
from gpflow_vish.automatic.report import term_names
from gpflow_vish.automatic.result import Result
from gpflow_vish.automatic.search.relevance import relevance
from gpflow_vish.checks import check_finite, check_integer
from gpflow_vish.data.batch import as_labels, as_numbers, check_matrix
from gpflow_vish.data.schema import CATEGORY, TIME, Schema, column_names, is_frame
from gpflow_vish.inference.features import latent_kernels
from gpflow_vish.kernels import Pruned, ZonalKernel
from gpflow_vish.kernels.expansion import zonal_terms
from gpflow_vish.likelihoods import Logistic, Softmax
from gpflow_vish.parallel import concatenate_results
from gpflow_vish.plotting.canvas import some_rows
from gpflow_vish.plotting.columns import Column

Moments = tuple[np.ndarray, np.ndarray]
"""Means and standard deviations [N, P]."""

_CLASSIFIERS = (
    gpflow.likelihoods.Bernoulli,
    Logistic,
    gpflow.likelihoods.MultiClass,
    gpflow.likelihoods.Softmax,
    Softmax,
)
_BATCH_ROWS = 4096


class Subject:
    """A GPflow model, as the plots see it."""

    def __init__(self, model: gpflow.models.GPModel) -> None:
        self.model = model
        self.names: list[str] | None = None

    @property
    def is_gaussian(self) -> bool:
        return isinstance(self.model.likelihood, gpflow.likelihoods.Gaussian)

    @property
    def is_classifier(self) -> bool:
        return isinstance(self.model.likelihood, _CLASSIFIERS)

    def read(self, X: Any) -> np.ndarray:
        """X as a checked array. A data frame also gives the columns their names."""
        self._check(X)
        values = as_numbers("X", np.asarray(X))
        check_finite("X", values)
        return values

    def _check(self, X: Any) -> None:
        if not is_frame(X):
            check_matrix(X)
        if len(X) == 0:
            raise ValueError("X has no rows.")
        if names := list(map(str, column_names(X))):
            if self.names not in (None, names):
                raise ValueError(f"X has the columns {names}, but the fit had {self.names}.")
            self.names = names

    def column(self, X: np.ndarray, position: int) -> Column:
        """One column of what `read` gave."""
        return Column(self.name(position), X[:, position])

    def average(self, X: np.ndarray) -> np.ndarray:
        """The standard deviation [L] of the average of f over these rows."""
        covariance = self.model.predict_f(X.astype(gpflow.default_float()), full_cov=True)[1]
        return abs(np.mean(covariance, axis=(1, 2))) ** 0.5

    def quantiles(self, X: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """Those [N, P, Q] of y, if `has_quantiles`."""
        mean, stddev = self.observed(X)
        return mean[..., None] + stddev[..., None] * ndtri(levels)

    @property
    def has_quantiles(self) -> bool:
        return self.is_gaussian

    @property
    def training_inputs(self) -> np.ndarray | None:
        """If the model has them at hand."""
        return np.asarray(self.model.data[0]) if hasattr(self.model, "data") else None

    def name(self, column: int) -> str:
        return self.names[column] if self.names else f"x{column}"

    def latent(self, X: np.ndarray) -> Moments:
        """The moments of f."""
        return _in_batches(self.model.predict_f, X)

    def observed(self, X: np.ndarray) -> Moments:
        """The moments of y. For classes, the means are probabilities: of the second, if two."""
        return _in_batches(self.model.predict_y, X)

    def expected(self, X: np.ndarray, f: np.ndarray) -> np.ndarray:
        """The mean of y, given f."""
        dtype = gpflow.default_float()
        return np.asarray(self.model.likelihood.conditional_mean(X.astype(dtype), f.astype(dtype)))

    def classes(self) -> np.ndarray:
        return np.arange(max(self.model.num_latent_gps, 2))

    def location(self) -> tuple[str, int]:
        """The kind of location that the first columns hold, and how many they are."""
        for latent in latent_kernels(self.model.kernel):
            if transform := getattr(latent, "transform", None):
                return transform.inputs, transform.location_width
            for term in _zonal_parts(latent):
                kind = term.projection.inputs
                if kind in ("latlon", "sphere"):
                    width = 2 if kind == "latlon" else term.input_dim
                    if not np.array_equal(np.arange(2**16)[term.active_dims][:width], range(width)):
                        raise ValueError("This plot needs the location in the first columns.")
                    return kind, width
        return "euclidean", 0

    def relevance(self, X: np.ndarray | None) -> np.ndarray:
        """Each input's share [D] of the variation in the mean."""
        if X is None:
            raise ValueError(
                "The relevance for a GPflow model needs X, whose columns are shuffled."
            )
        if self.location()[0] == "sphere":
            raise ValueError('Unit vectors cannot be shuffled by column. Use inputs="latlon".')
        X = X[some_rows(len(X), 256)]
        shares = relevance(lambda rows: self.latent(rows)[0], X, np.roll(X, 1, axis=0))
        return shares / (shares.sum() or 1)

    def term_names(self, kernel: gpflow.kernels.Kernel) -> list[str]:
        """Those of the terms of one of the model's latent kernels."""
        terms = zonal_terms(kernel)
        if getattr(kernel, "transform", None) is None:
            return [name_of(term, self.names) for term in terms]
        return [", ".join(map(self.name, term_columns(kernel, term, 0))) for term in terms]


class FitSubject(Subject):
    """A model of an automatic fit, whose kernel takes scaled columns and not the user's."""

    def __init__(self, model: gpflow.models.GPModel, result: Result) -> None:
        super().__init__(model)
        self._result, self._inputs = result, result.transform.inputs

    def location(self) -> tuple[str, int]:
        return self._inputs.inputs, self._inputs.location_width

    def term_names(self, kernel: gpflow.kernels.Kernel) -> list[str]:
        if not isinstance(kernel, Pruned):
            return ["all inputs"]
        return term_names(self._result, list(map(self.name, range(self._inputs.input_width))))


class EstimatorSubject(FitSubject):
    """A fitted `VISHRegressor` or `VISHClassifier`."""

    def __init__(self, estimator: Any) -> None:
        super().__init__(estimator.model_, estimator.fitted_.result)
        self.fitted, width = estimator.fitted_, estimator.n_features_in_
        self._schema = getattr(estimator, "schema_", Schema.of_numbers(width))
        self._table: Any = np.zeros((0, width))
        # The plots predict on arrays of their own, about which an estimator with names would warn.
        self._estimator = copy(estimator)
        self.names = list(vars(self._estimator).pop("feature_names_in_", [])) or None

    @property
    def has_quantiles(self) -> bool:
        return not self.is_classifier

    @property
    def training_inputs(self) -> np.ndarray | None:
        memory = self.fitted.result.memory
        return memory and memory.rows.X

    def read(self, X: Any) -> np.ndarray:
        self._table, width = X if is_frame(X) else np.asarray(X), len(self._schema.kinds)
        self._check(self._table)
        if self._table.shape[1] != width:
            raise ValueError(f"X has {self._table.shape[1]} columns, but the fit had {width}.")
        values = as_numbers("X", self._schema.encode(self._table))
        check_finite("X", values, allow_nan=self.fitted.inputs.columns is not None)
        return values

    def column(self, X: np.ndarray, position: int) -> Column:
        kind = self._schema.kinds[position]
        labels = self._schema.labels(self._table, position) if kind == CATEGORY else None
        return Column(self.name(position), X[:, position], labels, kind == TIME)

    def average(self, X: np.ndarray) -> np.ndarray:
        return abs(self.fitted.covariance(X, with_noise=False).mean(axis=(0, 1))) ** 0.5

    def quantiles(self, X: np.ndarray, levels: np.ndarray) -> np.ndarray:
        return self._estimator.predict_quantiles(X, levels).reshape(len(X), -1, len(levels))

    def latent(self, X: np.ndarray) -> Moments:
        return self.fitted.marginals(X)

    def observed(self, X: np.ndarray) -> Moments:
        if self.is_classifier:
            chances = self._estimator.predict_proba(X)[:, -self.model.num_latent_gps :]
            return chances, np.sqrt(chances * (1 - chances))
        mean, stddev = self._estimator.predict(X, return_std=True)
        return mean.reshape(len(X), -1), stddev.reshape(len(X), -1)

    def expected(self, X: np.ndarray, f: np.ndarray) -> np.ndarray:
        return f if self.fitted.result.posterior.family.is_continuous else super().expected(X, f)

    def classes(self) -> np.ndarray:
        return self._estimator.classes_

    def relevance(self, X: np.ndarray | None) -> np.ndarray:
        return self._estimator.feature_importances_


def as_subject(model: Any) -> Subject:
    if isinstance(model, RawModel):
        return FitSubject(model, model.result)
    if isinstance(model, gpflow.models.GPModel):
        return Subject(model)
    if hasattr(type(model), "model_"):  # Importing the estimators would need scikit-learn.
        return EstimatorSubject(model)
    raise TypeError(
        "This plot needs a GPflow model, a VISHRegressor or a VISHClassifier, not "
        f"{type(model).__name__}."
    )


def term_columns(kernel: gpflow.kernels.Kernel, term: ZonalKernel, width: int) -> list[int]:
    """The columns of X on which a term of the kernel depends."""
    transform = getattr(kernel, "transform", None)
    if transform is None:
        return list(term.sphere_of(width).columns)
    sources = transform.sources
    return sorted({c for own in term.sphere_of(transform.width).columns for c in sources[own]})


def name_of(term: ZonalKernel, names: list[str] | None = None) -> str:
    """A term's columns, or its class if it takes a range of them."""
    if isinstance(term.active_dims, slice):
        return type(term).__name__
    return ", ".join(names[i] if names else f"x{i}" for i in term.active_dims)


def pick(values: np.ndarray, output: int) -> np.ndarray:
    """One column of `values` [N, P]."""
    return values[:, check_integer("output", output, 0, values.shape[1] - 1)]


def read_targets(subject: Subject, y: Any, num_rows: int) -> np.ndarray:
    """y [N, P], with each label replaced by its position among the classes."""
    y = np.asarray(y)
    if y.ndim not in (1, 2) or len(y) != num_rows:
        raise ValueError(f"X has {num_rows} rows, but y has shape {y.shape}.")
    y = y.reshape(num_rows, -1)
    if not subject.is_classifier:
        y = as_numbers("y", y)
        check_finite("y", y)
        return y
    classes, y = subject.classes(), as_labels(y).reshape(y.shape)
    unknown = y[~np.isin(y, classes)].tolist()
    if unknown:
        raise ValueError(f"y has the label {unknown[0]!r}, but the classes are {classes.tolist()}.")
    return np.searchsorted(classes, y)


def _zonal_parts(kernel: gpflow.kernels.Kernel) -> list[ZonalKernel]:
    return [part for part in (kernel, *kernel.submodules) if isinstance(part, ZonalKernel)]


def _in_batches(predict: Any, X: np.ndarray) -> Moments:
    """In one thread, since a model's first prediction may read its table."""
    X = X.astype(gpflow.default_float())
    batches = np.array_split(X, -(-len(X) // _BATCH_ROWS))
    mean, variance = concatenate_results(map(predict, batches))
    return mean, np.sqrt(np.maximum(variance, 0))
