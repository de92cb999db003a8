"""The result of an automatic fit: a GPflow model, and the way to it from the user's own units."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import gpflow
import numpy as np

from gpflow_vish.automatic.transform import InputScaler, TargetScaler
from gpflow_vish.kernels.expansion import zonal_terms
from gpflow_vish.models import CollapsedGPR, HarmonicNoise, Predictor
from gpflow_vish.models.exact import ExactGPR, add_noise

MAX_JOINT_ROWS = 20_000


def in_float64() -> AbstractContextManager:
    """Automatic fits are ill-conditioned in float32, whatever GPflow's default is."""
    return gpflow.config.as_context(gpflow.config.Config(float=np.float64))


class Marginals(NamedTuple):
    """The part of a fit that predicts. It holds only NumPy arrays, so it can go to a cluster."""

    inputs: InputScaler
    targets: TargetScaler
    predictor: Callable[..., tuple[np.ndarray, ...]]
    level_variances: dict[int, float]  # The prior variance of each coded column that is in use.
    noise_level: np.ndarray  # A scalar, or [P].
    noise_profile: Callable[[np.ndarray], np.ndarray] | None

    def mean(self, X: np.ndarray) -> np.ndarray:
        """The mean [N, L] of the latent function."""
        (mean,) = self.predictor(self.inputs(X), with_variance=False)
        return self.targets.mean + self.targets.spread * mean

    def __call__(self, X: np.ndarray, with_noise: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The mean and standard deviation [N, L] of the latent function."""
        scaled, extra = self.scale(X, with_noise)
        mean, variance = self.predictor(scaled)
        stddev = np.sqrt(variance + extra)
        return self.targets.mean + self.targets.spread * mean, self.targets.spread * stddev

    def log_rate(self, X: np.ndarray, with_noise: bool) -> tuple[np.ndarray, np.ndarray]:
        """For counts, the log rate's mean and variance. A row's own part keeps the mean rate."""
        scaled, own = self.scale(X, with_noise)
        mean, variance = self.predictor(scaled)
        return mean - own / 2, variance + own

    def scale(self, X: np.ndarray, with_noise: bool) -> tuple[np.ndarray, np.ndarray]:
        """
        The scaled rows, and the variance [N, 1 or P] that each has on its own.

        That is the noise, the effect of a level that no training row had, and an allowance for
        lying outside the range of the training rows.
        Harmonics were kept for what they add inside that range, so outside they are overconfident.
        """
        scaled, excess = self.inputs.with_excess(X)
        variance = excess * np.isfinite(self.inputs.margin) / 4
        for code, level_variance in self.level_variances.items():
            variance += level_variance * self.inputs.is_new_level(scaled, code)
        if with_noise:
            profile = self.noise_profile(scaled) if self.noise_profile else 1
            variance = variance + self.noise_level * profile
        return scaled, variance


@dataclass
class Fitted:
    """
    :param model: the GPflow model, which takes `inputs(X)` and predicts `targets`' scaled values.
    :param relevance: each input's share of the variation in the model's mean.
    :param log_rate_noise: for counts, the variance of the noise on the log rate.
    """

    model: gpflow.models.GPModel
    inputs: InputScaler
    targets: TargetScaler
    relevance: np.ndarray
    log_rate_noise: float = 0.0

    @cached_property
    def marginals(self) -> Marginals:
        """A snapshot of the model, which predicts in the user's units."""
        width = self.inputs.width
        model, profile, level = self.model, None, self.log_rate_noise
        with in_float64():
            if isinstance(model, CollapsedGPR | ExactGPR):
                predictor, level = model.predictor(), model.likelihood.variance
            else:
                expansion = model.inducing_variable.expansion(model.kernel)
                predictor = Predictor.of(expansion, width, model.q_mu, model.q_sqrt)
            if isinstance(level, HarmonicNoise):
                level, profile = level.level, level.profile(width)
        codes = dict(enumerate(self.inputs.codes, self.inputs.num_columns))
        terms = zonal_terms(model.kernel) if codes else []
        variances = {term.sphere_of(width).columns[0]: term.variance.numpy() for term in terms}
        levels = {codes[column]: variances[column] for column in codes if column in variances}
        return Marginals(self.inputs, self.targets, predictor, levels, np.asarray(level), profile)

    def forget_marginals(self) -> None:
        """Drop the snapshot, after a change."""
        self.__dict__.pop("marginals", None)

    def covariance(self, X: np.ndarray, with_noise: bool) -> np.ndarray:
        """The covariance [N, N, L] of the latent function."""
        if len(X) > MAX_JOINT_ROWS:
            raise ValueError(
                f"A covariance between {len(X):,} rows is too large: the limit is "
                f"{MAX_JOINT_ROWS:,}. Ask for standard deviations instead."
            )
        scaled, extra = self.marginals.scale(X, with_noise)
        with in_float64():
            covariance = self.model.predict_f(scaled, full_cov=True)[1].numpy().T
        covariance[np.diag_indices(len(X))] += extra
        return covariance * self.targets.spread**2

    def draw(
        self, X: np.ndarray, count: int, with_noise: bool, rng: np.random.Generator
    ) -> np.ndarray:
        """Joint draws [N, L, count] of the latent function."""
        predictor, spread = self.marginals.predictor, self.targets.spread
        scaled, extra = self.marginals.scale(X, with_noise)
        if isinstance(predictor, Predictor) and predictor.root is not None:
            # A draw is a draw of the coefficients, so the cost is linear in the rows.
            normals = rng.normal(size=(len(spread), len(predictor.mean), count))
            coefficients = np.concatenate(predictor.root.swapaxes(1, 2) @ normals, axis=1)
            (errors,) = replace(predictor, mean=coefficients)(scaled, with_variance=False)
        else:
            covariance = self.covariance(X, False)[..., 0] / spread[0] ** 2
            factor = np.linalg.cholesky(add_noise(covariance, np.full(len(X), 1e-8)))
            errors = factor @ rng.normal(size=(len(X), len(spread) * count))
        errors = errors.reshape(len(X), -1, count)
        errors += np.sqrt(extra)[..., None] * rng.normal(size=errors.shape)
        return self.marginals.mean(X)[..., None] + errors * spread[:, None]

    def get_state(self) -> dict[str, Any]:
        """Plain values, arrays and the model."""
        return {
            "model": self.model,
            "inputs": self.inputs.get_state(),
            "targets": self.targets._asdict(),
            "relevance": self.relevance,
            "log_rate_noise": self.log_rate_noise,
        }

    def __reduce__(self) -> tuple:
        return self.from_state, (self.get_state(),)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        inputs = InputScaler.from_state(state["inputs"])
        targets = TargetScaler(**state["targets"])
        return cls(state["model"], inputs, targets, state["relevance"], state["log_rate_noise"])
