"""Hyperparameters by L-BFGS on the bound."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import gpflow
import numpy as np
import tensorflow as tf

from gpflow_vish.checks import check_integer
from gpflow_vish.models import CollapsedGPR
from gpflow_vish.models.summary import undone_on_error
from gpflow_vish.parallel import progress_bar


def fit(
    model: CollapsedGPR,
    *,
    sample_size: int = 20_000,
    max_steps: int = 30,
    seed: int | np.random.Generator = 0,
    progress: bool = True,
) -> CollapsedGPR:
    """
    Train every parameter on a random sample, then the spectrum and the noise on all rows.

    The whole table is read once to sum it. Inputs and targets should be roughly standardised.
    If training is interrupted or the data is refused, the model stays as it was.

    :param sample_size: the number of rows on which the projection is learned.
    :param max_steps: the most L-BFGS steps in each of the two stages.
    :return: `model`, trained in place.
    """
    check_integer("sample_size", sample_size, 1)
    check_integer("max_steps", max_steps, 1)
    per_row = [p for module in model.row_modules() for p in module.trainable_parameters]
    with undone_on_error(model.trainable_variables):
        if model.rows is not None and per_row:
            sample = model.rows.sample(sample_size, np.random.default_rng(seed))
            pilot = CollapsedGPR(
                sample,
                model.kernel,
                model.inducing_variable,
                mean_function=model.mean_function,
                noise_variance=model.noise_function or 1.0,
                progress=False,
            )
            pilot.likelihood = model.likelihood
            _train(pilot, sample.num_rows, max_steps, "Learning the projection", progress)
        with _frozen(per_row):
            _train(model, float(model.sums().count), max_steps, "Learning the spectrum", progress)
    return model


def minimise(
    loss: Callable[[], tf.Tensor],
    variables: Sequence[tf.Variable],
    max_steps: int,
    description: str,
    progress: bool,
    tolerance: float = 1e-6,
) -> None:
    """Run L-BFGS eagerly: the work is in large products, so tracing would not pay for itself."""
    if not variables:
        return
    with progress_bar(description, max_steps, "steps", progress) as bar:
        gpflow.optimizers.Scipy().minimize(
            loss,
            variables,
            compile=False,
            callback=lambda _: bar.update(),
            options={"maxiter": max_steps, "maxfun": 2 * max_steps, "ftol": tolerance},
        )


def _train(
    model: CollapsedGPR, num_rows: float, max_steps: int, description: str, progress: bool
) -> None:
    def loss() -> tf.Tensor:
        return model.training_loss() / max(num_rows, 1)

    minimise(loss, model.trainable_variables, max_steps, description, progress)


@contextmanager
def _frozen(parameters: Sequence[gpflow.Parameter]) -> Iterator[None]:
    gpflow.set_trainable(parameters, False)
    try:
        yield
    finally:
        gpflow.set_trainable(parameters, True)
