"""What the regressor and the classifier share."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from importlib import import_module
from typing import Any, Self

import gpflow
import numpy as np
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from gpflow_vish.automatic.raw_model import RawModel
from gpflow_vish.automatic.report import describe
from gpflow_vish.automatic.result import Fitted, Result
from gpflow_vish.automatic.settings import Settings
from gpflow_vish.automatic.terms import split_prediction
from gpflow_vish.checks import check_finite, check_integer
from gpflow_vish.data import is_dask, map_rows
from gpflow_vish.data.batch import as_numbers
from gpflow_vish.data.schema import CATEGORY, TIME, Schema
from gpflow_vish.estimators.validation import (
    EncodedStream,
    as_array,
    is_stream,
    periods_of,
    read_inputs,
    schema_of,
)
from gpflow_vish.models.device import quick_gpu
from gpflow_vish.parallel import concatenate_results, in_blocks, share_of_cores

_CPU_BLOCK, _GPU_BLOCK = 2**13, 2**17


class VISHEstimator(BaseEstimator):
    num_features: int | None
    num_neighbors: int | None
    categorical_features: Any
    periods: Any
    inputs: str
    random_state: Any
    n_jobs: int | None
    progress: bool

    fitted_: Fitted
    n_features_in_: int
    schema_: Schema

    @property
    def model_(self) -> gpflow.models.GPModel:
        """A copy of the fit as a GPflow model. It takes the scaled inputs `fitted_.inputs(X)`."""
        check_is_fitted(self)
        return self.fitted_.model

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each input's share of the variation in the predictions, found by shuffling it."""
        check_is_fitted(self)
        return self.fitted_.relevance

    def to_gpflow(self) -> gpflow.models.GPModel:
        """
        The fit as a GPflow model whose predictions are differentiable in the raw, numeric inputs.

        :return: a model in float64, with nothing to train. For values, `predict_f` and `predict_y`
            are in the target's units, and agree with `predict`. For counts f is the log rate, and
            for labels the log odds.
        """
        check_is_fitted(self)
        return RawModel(self.fitted_)

    def summary(self) -> str:
        """What the fit found, and which inputs matter, in a few lines of text."""
        check_is_fitted(self)
        return describe(self.fitted_.result, self._names)

    def explain(self, X: Any) -> dict[str, np.ndarray]:
        """
        Each term's contribution to the predictions at some rows.

        For values the contributions are in the target's units, and add up to `predict(X)`. For
        counts they add up to the log rate, and for labels to the log odds.

        :param X: a table in memory.
        :return: an array [N], or [N, P] for several targets or classes, for each term. A term is
            named by its columns, such as "age" or "age × town", and is about zero on average.
            "similar rows" is local detail that no one column explains, and "baseline" is the
            average prediction. `pandas.DataFrame` takes the result as it is.
        """
        check_is_fitted(self)
        parts: dict[str, Any] = {}
        with share_of_cores(self._num_jobs):
            X = self._in_memory(X)
            terms = split_prediction(self.fitted_.result, X, self._names, with_stddev=False)
        for name, _, mean, _ in terms:
            parts[name] = parts.get(name, 0) + (mean if mean.shape[1] > 1 else mean[:, 0])
        return parts

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """
        R² for a regressor, and the accuracy for a classifier.

        :param X: inputs, which may be a Dask collection.
        :param y: their true targets.
        :param sample_weight: the weight of each row.
        :return: the score, of which 1 is the best.
        """
        arrays = y, self.predict(X), sample_weight
        if is_dask(X):
            arrays = import_module("dask").compute(*arrays)
        metric = accuracy_score if is_classifier(self) else r2_score
        return metric(as_array(arrays[0]), arrays[1], sample_weight=arrays[2])

    def get_state(self) -> dict[str, Any]:
        """The estimator as plain values and its fit, for `vish.save`."""
        learned = {name: value for name, value in vars(self).items() if name.endswith("_")}
        parameters = self.get_params()
        if isinstance(self.random_state, np.random.RandomState):  # Its next draw was never fixed.
            parameters["random_state"] = None
        if self.periods and hasattr(self, "fitted_"):  # A duration becomes a number.
            parameters["periods"] = dict(zip(self.periods, periods_of(self).values(), strict=True))
        if not isinstance(self.categorical_features, list | tuple | np.ndarray | None):
            parameters["categorical_features"] = list(self.categorical_features)
        return {"parameters": parameters, "learned": learned}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        estimator = cls(**state["parameters"])
        estimator.__dict__.update(state["learned"])
        return estimator

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @property
    def _names(self) -> list[str]:
        return list(
            getattr(self, "feature_names_in_", [f"x{i}" for i in range(self.n_features_in_)])
        )

    @property
    def _num_jobs(self) -> int:
        if self.n_jobs == 0:
            raise ValueError("n_jobs must not be 0. Pass 1 for one core, or -1 for all.")
        return check_integer("n_jobs", self.n_jobs or effective_n_jobs(None), -(2**16))

    @property
    def _takes_missing(self) -> bool:
        """All do but fits from files of formats 1 to 3."""
        return not hasattr(self, "fitted_") or self.fitted_.inputs.columns is not None

    def _settings(self) -> tuple[Settings, int]:
        """The settings of a fit, and its seed."""
        kinds, periods = np.array(schema_of(self).kinds), periods_of(self)
        categories, times = (tuple(np.flatnonzero(kinds == k).tolist()) for k in (CATEGORY, TIME))
        if self.inputs != "euclidean" and min([*categories, *times, *periods, 2]) < 2:
            raise ValueError(
                f'With inputs="{self.inputs}", the first columns must be plain numbers.'
            )
        chosen = self.num_features, self.num_neighbors, self.inputs, self.progress
        settings = Settings(*chosen, categories, times, tuple(periods.items()), self._num_jobs)
        return settings, check_random_state(self.random_state).randint(2**31 - 1)

    def _blank(self) -> Self:
        """Fits are made on a blank copy, so that one that fails leaves this estimator as it was."""
        return type(self)(**self.get_params())

    def _adopt(self, blank: Self, result: Result) -> Self:
        blank.fitted_ = Fitted(result)
        kept = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        self.__dict__ = kept | vars(blank)
        return self

    def _map(self, function: Callable[[np.ndarray], Any], X: Any) -> Any:
        """`function` of the rows of a table, a Dask collection or a stream."""
        X = EncodedStream(self, X) if is_stream(X) else read_inputs(self, X, reset=False)
        may_use_gpu = not self.fitted_.result.posterior.has_remainder
        options = self.n_features_in_, self._takes_missing, self._num_jobs, may_use_gpu
        return map_rows(partial(_checked, function, *options), X)

    def _in_memory(self, X: Any) -> np.ndarray:
        X = as_numbers("X", read_inputs(self, X, reset=False))
        check_finite("X", X, allow_nan=self._takes_missing)
        return X


def _checked(
    function: Callable[[np.ndarray], Any],
    width: int,
    allow_nan: bool,
    n_jobs: int,
    may_use_gpu: bool,
    X: np.ndarray,
) -> Any:
    """Scaled inputs are wider than X, so only a block of them exists at a time."""
    if X.shape[1] != width:
        raise ValueError(f"X has {X.shape[1]} columns, but the estimator was fitted on {width}.")
    check_finite("X", X, allow_nan=allow_nan)
    with nullcontext() if n_jobs == -1 else share_of_cores(n_jobs):
        if len(X) < _GPU_BLOCK or not may_use_gpu or quick_gpu(np.float64) is None:
            return in_blocks(function, X, _CPU_BLOCK)
        blocks = np.array_split(X, len(X) // _GPU_BLOCK)  # Only this thread knows the device.
        return concatenate_results(map(function, blocks))
