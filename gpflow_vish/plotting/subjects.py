"""GPflow models and estimators behind one interface, in the units of the user's data."""

from copy import copy
from typing import Any

import gpflow
import numpy as np

from gpflow_vish.automatic.report import term_names
from gpflow_vish.automatic.search.relevance import relevance
from gpflow_vish.checks import check_finite, check_integer
from gpflow_vish.data.batch import as_numbers, check_matrix
from gpflow_vish.inference.features import latent_kernels
from gpflow_vish.kernels import Pruned, ZonalKernel
from gpflow_vish.kernels.expansion import zonal_terms
from gpflow_vish.likelihoods import Logistic, Softmax
from gpflow_vish.parallel import concatenate_results
from gpflow_vish.plotting.canvas import some_rows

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
        values = as_numbers("X", np.asarray(X))
        check_matrix(values)
        check_finite("X", values)
        if len(values) == 0:
            raise ValueError("X has no rows.")
        if hasattr(X, "columns"):
            names = list(map(str, X.columns))
            if self.names not in (None, names):
                raise ValueError(f"X has the columns {names}, but the fit had {self.names}.")
            self.names = names
        return values.astype(float)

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
            for term in _zonal_parts(latent):
                kind = term.projection.inputs
                if kind != "euclidean":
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
        shares = relevance(lambda rows: self.latent(rows)[0], X[some_rows(len(X), 256)])
        return shares / (shares.sum() or 1)

    def scaled(self, X: np.ndarray) -> np.ndarray:
        """X as the GPflow model takes it."""
        return X

    def units(self) -> np.ndarray:
        """The size [L] of a unit of the GPflow model's f."""
        return np.ones(self.model.num_latent_gps)

    def term_columns(self, term: ZonalKernel, width: int) -> list[int]:
        """The columns of X on which a term of the kernel depends."""
        return list(term.sphere_of(width).columns)

    def remainder_columns(self, width: int) -> list[int]:
        """The same for a `FullScaleGPR`'s remainder."""
        return list(range(width))

    def term_names(self) -> list[str]:
        return [name_of(term, self.names) for term in zonal_terms(self.model.kernel)]


class EstimatorSubject(Subject):
    """A fitted `VISHRegressor` or `VISHClassifier`."""

    def __init__(self, estimator: Any) -> None:
        super().__init__(estimator.model_)
        self._fitted = estimator.fitted_
        # The plots predict on arrays of their own, about which an estimator with names would warn.
        self._estimator = copy(estimator)
        self.names = list(vars(self._estimator).pop("feature_names_in_", [])) or None

    def latent(self, X: np.ndarray) -> Moments:
        return self._fitted.marginals(self._checked(X))

    def observed(self, X: np.ndarray) -> Moments:
        if self.is_classifier:
            chances = self._estimator.predict_proba(X)[:, -self.model.num_latent_gps :]
            return chances, np.sqrt(chances * (1 - chances))
        mean, stddev = self._estimator.predict(X, return_std=True)
        return mean.reshape(len(X), -1), stddev.reshape(len(X), -1)

    def expected(self, X: np.ndarray, f: np.ndarray) -> np.ndarray:
        return f if self.is_gaussian else super().expected(X, f)

    def classes(self) -> np.ndarray:
        return self._estimator.classes_

    def location(self) -> tuple[str, int]:
        return self._fitted.inputs.inputs, self._fitted.inputs.location_width

    def relevance(self, X: np.ndarray | None) -> np.ndarray:
        return self._estimator.feature_importances_

    def scaled(self, X: np.ndarray) -> np.ndarray:
        return self._fitted.inputs(self._checked(X))

    def units(self) -> np.ndarray:
        return super().units() * self._fitted.targets.spread

    def term_columns(self, term: ZonalKernel, width: int) -> list[int]:
        return self._sources(super().term_columns(term, self._fitted.inputs.width), width)

    def remainder_columns(self, width: int) -> list[int]:
        return self._sources(np.flatnonzero(self.model.neighbor_rates).tolist() or [0], width)

    def _sources(self, dims: list[int], width: int) -> list[int]:
        sources = self._fitted.inputs.sources(width)
        return sorted({column for dim in dims for column in sources[dim]})

    def term_names(self) -> list[str]:
        if not isinstance(self.model.kernel, Pruned):
            return ["all inputs"]
        return term_names(
            self._fitted.result, list(map(self.name, range(self._estimator.n_features_in_)))
        )

    def _checked(self, X: np.ndarray) -> np.ndarray:
        width = self._estimator.n_features_in_
        if X.shape[1] != width:
            raise ValueError(f"X has {X.shape[1]} columns, but the fit had {width}.")
        return X


def as_subject(model: Any) -> Subject:
    if isinstance(model, gpflow.models.GPModel):
        return Subject(model)
    if hasattr(type(model), "model_"):  # Importing the estimators would need scikit-learn.
        return EstimatorSubject(model)
    raise TypeError(
        "This plot needs a GPflow model, a VISHRegressor or a VISHClassifier, not "
        f"{type(model).__name__}."
    )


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
    classes = subject.classes()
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
