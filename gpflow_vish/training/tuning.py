"""Hyperparameters by L-BFGS on the bound."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

import gpflow
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from scipy.optimize import Bounds, minimize

from gpflow_vish.checks import check_integer
from gpflow_vish.data import Batch
from gpflow_vish.inference import SphericalHarmonicFeatures
from gpflow_vish.kernels import Pruned
from gpflow_vish.models import CollapsedGPR, FullScaleGPR, Sums
from gpflow_vish.models.summary import undone_on_error
from gpflow_vish.progress import progress_bar

Model = TypeVar("Model", CollapsedGPR, FullScaleGPR)


class _Pilot(CollapsedGPR):
    """
    A sample that stands for the whole table, each of its rows for `copies` rows.

    On its own it would switch off inputs whose effect is too weak to show in so few rows.
    """

    copies = 1.0

    def sums(self) -> Sums:
        return Sums(*(self.copies * value for value in super().sums()))


def fit(
    model: Model,
    *,
    sample_size: int = 40_000,
    max_steps: int = 20,
    seed: int | np.random.Generator = 0,
    progress: bool = True,
) -> Model:
    """
    Train every parameter on a random sample, then the spectrum and the noise on all rows.

    The whole table is read once to sum it. Inputs and targets should be roughly standardised.
    If training is interrupted or the data is refused, the model stays as it was.

    A `FullScaleGPR` trains in two rounds instead, each on `sample_size / num_neighbors` rows with
    their neighbours among all the rows. It finds its neighbours again after each round.

    :param sample_size: the number of rows on which the projection is learned.
    :param max_steps: the most L-BFGS steps in each stage.
    :return: `model`, trained in place.
    """
    check_integer("sample_size", sample_size, 1)
    check_integer("max_steps", max_steps, 1)
    if isinstance(model, FullScaleGPR):
        _fit_full_scale(model, sample_size, max_steps, np.random.default_rng(seed), progress)
        return model
    per_row = [p for module in model.row_modules() for p in module.trainable_parameters]
    with undone_on_error(model.trainable_variables):
        if model.rows is not None and per_row:
            sample = model.rows.sample(sample_size, np.random.default_rng(seed))
            coarse = _without_top_degree(model)
            if coarse is not None:
                _train_on_sample(model, sample, coarse, None, max_steps, progress)
            steps = max_steps if coarse is None else (max_steps + 1) // 2
            _train_on_sample(model, sample, model.kernel, model.inducing_variable, steps, progress)
        with _frozen(per_row):
            _train(model, float(model.sums().count), max_steps, "Learning the spectrum", progress)
    return model


def _fit_full_scale(
    model: FullScaleGPR, sample_size: int, max_steps: int, rng: np.random.Generator, progress: bool
) -> None:
    N, rates = len(model.data[0]), model.neighbor_rates
    size = N if model.num_neighbors >= N else -(-sample_size // max(model.num_neighbors, 1))

    def loss(rows: np.ndarray) -> tf.Tensor:
        return -model.log_marginal_likelihood(rows) - model.log_prior_density() * len(rows) / N

    with undone_on_error(model.trainable_variables):
        try:
            for _ in range(2):
                rows = rng.permutation(N)[:size]
                _train(
                    model,
                    len(rows),
                    max_steps,
                    "Learning the kernels",
                    progress,
                    partial(loss, rows),
                )
                model.update_neighbors()
        except BaseException:
            model.update_neighbors(rates)
            raise
    model.set_sums(None)


def _without_top_degree(model: CollapsedGPR) -> Pruned | None:
    """The same parameters with far fewer features: quicker, and with fewer local optima."""
    indices = model.inducing_variable.harmonics.indices
    degrees = [index.sum(axis=1) for index in indices]
    top = model.expansion.degrees.max()
    lower = [index[degree < top] for index, degree in zip(indices, degrees, strict=True)]
    # Degree 2 is too coarse to be a guide.
    if top < 4 or not 0 < 2 * sum(map(len, lower)) < model.inducing_variable.num_inducing:
        return None
    return Pruned(model.kernel.kernel if isinstance(model.kernel, Pruned) else model.kernel, lower)


def _train_on_sample(
    model: CollapsedGPR,
    sample: Batch,
    kernel: gpflow.kernels.Kernel,
    features: SphericalHarmonicFeatures | None,
    max_steps: int,
    progress: bool,
) -> None:
    pilot = _Pilot(
        sample,
        kernel,
        features,
        mean_function=model.mean_function,
        noise_variance=model.noise_function or 1.0,
        progress=False,
    )
    num_rows = getattr(model.rows, "num_rows", 0)
    pilot.likelihood, pilot.copies = model.likelihood, num_rows / sample.num_rows
    _train(pilot, num_rows, max_steps, "Learning the projection", progress)


def _train(
    model: gpflow.models.GPModel,
    num_rows: float,
    max_steps: int,
    description: str,
    progress: bool,
    training_loss: Callable[[], tf.Tensor] | None = None,
) -> None:
    """
    L-BFGS, eagerly: the work is in large products, so tracing would not pay for itself.

    Positive parameters move on a log scale. They often end up orders of magnitude from where they
    start, and GPflow's softplus makes that a long way.
    """
    parameters = model.trainable_parameters
    if not parameters:
        return
    variables = [parameter.unconstrained_variable for parameter in parameters]
    sizes = [variable.shape.num_elements() for variable in variables]
    is_log = np.repeat([type(p.transform) is tfp.bijectors.Softplus for p in parameters], sizes)

    def assign(point: np.ndarray) -> np.ndarray:
        """Set the variables, and return their derivatives with respect to `point`."""
        positive = np.exp(np.where(is_log, point, 0))
        slope = -np.expm1(-positive)  # Of the softplus.
        values = np.where(is_log, positive + np.log(slope), point)
        for variable, part in zip(variables, np.split(values, np.cumsum(sizes)), strict=False):
            variable.assign(part.reshape(variable.shape))
        return np.where(is_log, positive / slope, 1)

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        factors = assign(point)
        with tf.GradientTape() as tape:
            value = (training_loss or model.training_loss)() / max(num_rows, 1)
        gradients = tape.gradient(value, variables, unconnected_gradients="zero")
        return float(value), factors * _flatten(gradients)

    start = _flatten(variables)
    start = np.where(is_log, np.log(np.logaddexp(0, start) + 1e-300), start)
    with progress_bar(description, max_steps, "steps", progress) as bar:
        result = minimize(
            loss,
            start,
            method="L-BFGS-B",
            jac=True,
            bounds=Bounds(*(start + np.where(is_log, 15, np.inf) * side for side in (-1, 1))),
            callback=lambda _: bar.update(),
            options={"maxiter": max_steps, "maxfun": 2 * max_steps, "ftol": 1e-6},
        )
    assign(result.x)


def _flatten(tensors: Sequence[tf.Tensor]) -> np.ndarray:
    return np.concatenate([np.ravel(tf.convert_to_tensor(t)) for t in tensors], dtype=float)


@contextmanager
def _frozen(parameters: Sequence[gpflow.Parameter]) -> Iterator[None]:
    gpflow.set_trainable(parameters, False)
    try:
        yield
    finally:
        gpflow.set_trainable(parameters, True)
