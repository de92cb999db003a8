"""`fit`, for each kind of model that users build."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import gpflow
import numpy as np
import tensorflow as tf
from gpflow.models import SVGP

from gpflow_vish.checks import check_integer
from gpflow_vish.data import Batch, as_rows
from gpflow_vish.inference import SphericalHarmonicFeatures
from gpflow_vish.kernels import Pruned
from gpflow_vish.models import CollapsedGPR, FullScaleGPR, HarmonicNoise, Sums
from gpflow_vish.models.summary import undone_on_error
from gpflow_vish.training.lbfgs import maximise
from gpflow_vish.training.natural import check_svgp
from gpflow_vish.training.variational import fit_variational

Model = TypeVar("Model", CollapsedGPR, FullScaleGPR, SVGP)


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
    data: Any = None,
    *,
    sample_size: int = 40_000,
    max_steps: int = 20,
    seed: int | np.random.Generator = 0,
    progress: bool = True,
) -> Model:
    """
    Train all of a model's trainable parameters, with no learning rate.

    If training is interrupted or the data is refused, the model stays as it was.

    - A `CollapsedGPR` trains every parameter on a random sample, and then the spectrum and the
      noise on all the rows, which it reads once.
    - An `SVGP` with harmonic features and a Gaussian likelihood does the same. With any other
      likelihood, natural-gradient passes for q take turns with L-BFGS on the other parameters: on
      the sample, and then on all the rows. q is set whether or not it is trainable.
    - A `FullScaleGPR` trains in two rounds, each on `sample_size / num_neighbors` rows with their
      neighbours among all the rows. It finds its neighbours again after each round.

    :param model: one of those three. Unless its kernel comes from `choose_kernel`, or has a
        `centre` and `weights` to suit, the inputs should be roughly standardised.
    :param data: for an `SVGP` alone: `(X, Y)`, `(X, Y, weights)`, or any other source of rows.
    :param sample_size: the number of rows in the sample.
    :param max_steps: the most L-BFGS steps in each stage.
    :param seed: fixes the sample.
    :param progress: whether work that takes more than two seconds shows a progress bar.
    :return: `model`, trained in place.
    """
    check_integer("sample_size", sample_size, 1)
    check_integer("max_steps", max_steps, 1)
    if not isinstance(model, CollapsedGPR | FullScaleGPR | SVGP):
        raise TypeError(
            f"fit takes a CollapsedGPR, a FullScaleGPR or an SVGP, not {type(model).__name__}."
        )
    if isinstance(model, SVGP) == (data is None):
        raise TypeError("An SVGP needs its data: fit(model, (X, Y)). The other models have theirs.")
    options = sample_size, max_steps, np.random.default_rng(seed), progress
    if isinstance(model, SVGP):
        _fit_svgp(data, model, *options)
    elif isinstance(model, FullScaleGPR):
        _fit_full_scale(model, *options)
    else:
        _fit_collapsed(model, *options)
    return model


def _fit_svgp(data: Any, model: SVGP, *options: Any) -> None:
    check_svgp(model)
    rows, likelihood = as_rows(data), model.likelihood
    is_collapsed = (
        type(likelihood) is gpflow.likelihoods.Gaussian
        and isinstance(likelihood.variance, gpflow.Parameter | HarmonicNoise)
        and isinstance(model.inducing_variable, SphericalHarmonicFeatures)
        and not isinstance(model.kernel, gpflow.kernels.MultioutputKernel)
        and model.q_sqrt.shape.rank == 3
        and rows.widths()[1] == model.num_latent_gps
    )
    if not is_collapsed:
        fit_variational(model, rows, *options)
        return
    parts = rows, model.kernel, model.inducing_variable
    collapsed = CollapsedGPR(*parts, mean_function=model.mean_function, progress=options[-1])
    collapsed.likelihood = likelihood
    _fit_collapsed(collapsed, *options)
    q_mu, q_sqrt = collapsed.optimal_q()
    model.q_mu.assign(q_mu)
    model.q_sqrt.assign(tf.broadcast_to(q_sqrt, model.q_sqrt.shape))


def _fit_collapsed(
    model: CollapsedGPR, sample_size: int, max_steps: int, rng: np.random.Generator, progress: bool
) -> None:
    per_row = [p for module in model.row_modules() for p in module.trainable_parameters]
    with undone_on_error(model.trainable_variables):
        if model.rows is not None and per_row:
            sample = model.rows.sample(sample_size, rng)
            coarse = _without_top_degree(model)
            if coarse is not None:
                _train_on_sample(model, sample, coarse, None, max_steps, progress)
            steps = max_steps if coarse is None else (max_steps + 1) // 2
            _train_on_sample(model, sample, model.kernel, model.inducing_variable, steps, progress)
        with _frozen(per_row):
            _train(model, float(model.sums().count), max_steps, "Learning the spectrum", progress)


def _fit_full_scale(
    model: FullScaleGPR, sample_size: int, max_steps: int, rng: np.random.Generator, progress: bool
) -> None:
    N, rates = len(model.data[0]), model.neighbor_rates
    size = N if model.num_neighbors >= N else -(-sample_size // max(model.num_neighbors, 1))

    parameters = model.trainable_parameters

    with undone_on_error(model.trainable_variables):
        try:
            for _ in range(2):
                rows = rng.permutation(N)[:size]
                description = "Learning the kernels" * progress
                objective = partial(model.log_marginal_likelihood, rows)
                maximise(objective, parameters, len(rows), max_steps, description, len(rows) / N)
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
    if isinstance(model.kernel, Pruned):
        return Pruned(model.kernel.kernel, lower, model.kernel.transform)
    return Pruned(model.kernel, lower)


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
    model: CollapsedGPR, num_rows: float, max_steps: int, description: str, progress: bool
) -> None:
    parameters = model.trainable_parameters
    maximise(model.elbo, parameters, num_rows, max_steps, description * progress)


@contextmanager
def _frozen(parameters: Sequence[gpflow.Parameter]) -> Iterator[None]:
    gpflow.set_trainable(parameters, False)
    try:
        yield
    finally:
        gpflow.set_trainable(parameters, True)
