"""The result of an automatic fit."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import gpflow
import numpy as np

from gpflow_vish.automatic.adopted import AdoptedModel, in_float64
from gpflow_vish.automatic.distinct import DistinctRows
from gpflow_vish.automatic.export import as_model
from gpflow_vish.automatic.levels import Levels
from gpflow_vish.automatic.marginals import Marginals
from gpflow_vish.automatic.posterior import Posterior
from gpflow_vish.automatic.preparation import Transform
from gpflow_vish.automatic.transform import InputScaler, TargetScaler


class Memory(NamedTuple):
    """The training rows that a fit keeps, as neighbours and for choosing again."""

    rows: DistinctRows  # In the user's units.
    is_whole: bool  # Otherwise they are a uniform sample.
    num_seen: int  # All the rows that the fit has been given.
    num_chosen_on: int  # How many rows it kept when it last made its choices.
    num_added: int = 0  # Since then: rows that it was asked to predict before it was given them,
    num_missed: int = 0  # and those among them that it missed.


@dataclass(frozen=True)
class Result:
    """All that a fit knows. It never changes, so threads and caches cannot disagree."""

    transform: Transform
    posterior: Posterior | AdoptedModel
    relevance: np.ndarray
    memory: Memory | None
    levels: Sequence[Levels]

    @cached_property
    def marginals(self) -> Marginals:
        return Marginals(self.transform, self.posterior, self.levels)

    @cached_property
    def model(self) -> gpflow.models.GPModel:
        return self.new_model()

    def new_model(self) -> gpflow.models.GPModel:
        if isinstance(self.posterior, AdoptedModel):
            return deepcopy(self.posterior.model)
        with in_float64():
            return as_model(self.posterior, self.transform.inputs.width)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (
            self.transform,
            self.posterior,
            self.relevance,
            self.memory,
            self.levels,
        )


@dataclass
class Fitted:
    """
    What `fit_regression`, `fit_classification` and `fit_counts` return.

    :param result: the state of the fit. Only those functions make one.
    """

    result: Result

    @property
    def model(self) -> gpflow.models.GPModel:
        """
        The fit as a GPflow model, which takes `inputs(X)` and predicts `targets`' scaled values.

        It is built when it is first asked for. Changing it does not change the fit.
        """
        return self.result.model

    @property
    def inputs(self) -> InputScaler:
        """A function from the user's columns [N, D] to the model's."""
        return self.result.transform.inputs

    @property
    def targets(self) -> TargetScaler:
        """The `mean` and `spread` [P] that take the model's predictions to the user's units."""
        targets, posterior = self.result.transform.targets, self.result.posterior
        factor = np.sqrt(posterior.widths.constant) if isinstance(posterior, Posterior) else 1
        return targets._replace(spread=targets.spread * factor)

    @property
    def relevance(self) -> np.ndarray:
        """Each input's share [D] of the variation in the mean."""
        return self.result.relevance

    @property
    def marginals(self) -> Marginals:
        """A function of X, and `with_noise`, that gives latent means and deviations [N, L]."""
        return self.result.marginals

    def covariance(self, X: np.ndarray, with_noise: bool) -> np.ndarray:
        """
        The covariance of the latent functions.

        :param X: inputs [N, D], in the user's units.
        :param with_noise: whether to add the noise.
        :return: [N, N, L].
        """
        return self.marginals.covariance(X, with_noise)

    def draw(
        self, X: np.ndarray, count: int, with_noise: bool, rng: np.random.Generator
    ) -> np.ndarray:
        """
        Joint draws of the latent functions.

        :param X: inputs [N, D], in the user's units.
        :param count: the number of draws.
        :param with_noise: whether to add the noise.
        :param rng: the source of randomness.
        :return: [N, L, count].
        """
        return self.marginals.draw(X, count, with_noise, rng)
