"""What the regressor and the classifier share."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import gpflow
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from gpflow_vish.automatic.raw_model import RawModel
from gpflow_vish.automatic.report import describe
from gpflow_vish.automatic.result import Fitted, Result
from gpflow_vish.automatic.settings import Settings
from gpflow_vish.checks import check_finite
from gpflow_vish.data import map_rows
from gpflow_vish.estimators.validation import CheckedFrames, is_stream, validate
from gpflow_vish.models.device import default_gpu
from gpflow_vish.parallel import in_blocks

_CPU_BLOCK, _GPU_BLOCK = 2**13, 2**17


class VISHEstimator(BaseEstimator):
    num_features: int | None
    num_neighbors: int | None
    inputs: str
    random_state: Any
    progress: bool

    fitted_: Fitted
    n_features_in_: int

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
        """What the fit chose, and which inputs matter."""
        check_is_fitted(self)
        names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(self.n_features_in_)])
        return describe(self.fitted_.result, list(names))

    def get_state(self) -> dict[str, Any]:
        """The estimator as plain values and its fit, for `vish.save`."""
        learned = {name: value for name, value in vars(self).items() if name.endswith("_")}
        parameters = self.get_params()
        if isinstance(self.random_state, np.random.RandomState):  # Its next draw was never fixed.
            parameters["random_state"] = None
        return {"parameters": parameters, "learned": learned}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        estimator = cls(**state["parameters"])
        estimator.__dict__.update(state["learned"])
        return estimator

    def _settings(self) -> tuple[Settings, int]:
        """The settings of a fit, and its seed."""
        settings = Settings(self.num_features, self.num_neighbors, self.inputs, self.progress)
        return settings, check_random_state(self.random_state).randint(2**31 - 1)

    def _blank(self) -> Self:
        """Fits are made on a blank copy, so that one that fails leaves this estimator as it was."""
        return type(self)(**self.get_params())

    def _adopt(self, blank: Self, result: Result) -> Self:
        blank.fitted_, blank.n_features_in_ = Fitted(result), len(result.relevance)
        kept = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        self.__dict__ = kept | vars(blank)
        return self

    def _map(self, function: Callable[[np.ndarray], Any], X: Any) -> Any:
        """`function` of the rows of a table, a Dask collection or a stream."""
        X = CheckedFrames(self, X) if is_stream(X) else validate(self, X, reset=False)
        return map_rows(partial(_checked, function, self.n_features_in_), X)


def _checked(function: Callable[[np.ndarray], Any], width: int, X: np.ndarray) -> Any:
    """Scaled inputs are wider than X, so only a block of them exists at a time."""
    if X.shape[1] != width:
        raise ValueError(f"X has {X.shape[1]} columns, but the estimator was fitted on {width}.")
    check_finite("X", X)
    is_on_gpu = len(X) > _CPU_BLOCK and default_gpu() is not None
    return in_blocks(function, X, _GPU_BLOCK if is_on_gpu else _CPU_BLOCK)
