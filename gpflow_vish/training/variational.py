"""
An SVGP's q and hyperparameters, in turns, for any likelihood.

With the sites of a natural-gradient step held fixed, the bound is that of a weighted regression.
Its gradient is the true one, and q follows the kernel in closed form, so steps can be long.
"""

from collections.abc import Sequence

import gpflow
import numpy as np
import tensorflow as tf
from gpflow.models import SVGP

from gpflow_vish.data import ArrayRows, Batch, Rows
from gpflow_vish.kernels.expansion import Expansion
from gpflow_vish.models import Sums
from gpflow_vish.models.bound import collapsed_bound
from gpflow_vish.models.sites import Observations
from gpflow_vish.models.summary import undone_on_error
from gpflow_vish.models.sums import accumulate, weighted_products
from gpflow_vish.progress import progress_bar
from gpflow_vish.training.guesses import guess_latents
from gpflow_vish.training.lbfgs import maximise
from gpflow_vish.training.natural import Ascent, Point, ascend, latents, read_sites

_MAX_ROUNDS, _MAX_PASSES = 8, 30
_TOLERANCE = 1e-3
"""In nats for each row: what another round must be worth. A pass must be worth a third of it."""

_TENSOR_VALUES = 2**21
"""The most features times rows from which the projections are learned."""


def fit_variational(
    model: SVGP,
    rows: Rows,
    sample_size: int,
    max_steps: int,
    rng: np.random.Generator,
    progress: bool,
) -> None:
    sample, steps = rows.sample(sample_size, rng), -(-max_steps // 4)
    on_sample = ArrayRows(*sample)

    def climb(rows: Rows, point: Point) -> Ascent:
        return ascend(model, rows, point, _MAX_PASSES, _TOLERANCE / 3, progress)

    with (
        undone_on_error(model.variables),
        progress_bar("Learning the hyperparameters", _MAX_ROUNDS, "rounds", progress) as bar,
    ):
        point = _start(model, sample)
        _fit_observations(model, sample, point, steps)
        best = climb(on_sample, point)
        for _ in range(_MAX_ROUNDS):
            saved = [variable.numpy() for variable in model.trainable_variables]
            _fit_observations(model, sample, best.point, steps)
            latest = climb(on_sample, _fit_kernel_to_rows(model, sample, best.point, steps))
            gain = (latest.bounds[-1] - best.bounds[-1]) / sample.num_rows
            bar.update()
            if gain < 0:  # The sites had moved too far to be a guide.
                for variable, value in zip(model.trainable_variables, saved, strict=True):
                    variable.assign(value)
                break
            best = latest
            if gain < _TOLERANCE:
                break
        if sample.num_rows != rows.num_rows:
            best = climb(rows, _fit_spectra(model, climb(rows, best.point).sums, steps))
        best.point.assign_to(model)


def _start(model: SVGP, sample: Batch) -> Point:
    """The model's own q or, if that is worse, a regression on the targets' guesses."""
    guesses, points = guess_latents(model.likelihood, sample), [Point.of(model)]
    if guesses.Y.shape[1] == model.num_latent_gps:
        Y = guesses.Y - np.asarray(model.mean_function(tf.cast(sample.X, model.q_mu.dtype)))
        problems = [Batch(sample.X, y[:, None], sample.weights / (y.var() or 1)) for y in Y.T]
        points.append(Point.optimum(model, _sums(model, problems)))
    bounds = [read_sites(model, ArrayRows(*sample.rows(slice(5000))), p)[0] for p in points]
    return points[np.argmax(np.nan_to_num(bounds, nan=-np.inf))]


def _marginals(model: SVGP, sample: Batch, point: Point) -> list[np.ndarray]:
    parts = (predictor(sample.X) for predictor in point.predictors(model, sample.X.shape[1]))
    return list(map(np.hstack, zip(*parts, strict=True)))


def _fit_observations(model: SVGP, sample: Batch, point: Point, steps: int) -> None:
    """Train the likelihood, the mean function and any mixing of outputs, with q fixed."""
    observations = Observations.of(model)
    if observations.parameters:
        moments = _marginals(model, sample, point)

        def objective() -> tf.Tensor:
            return observations.expectation(sample, *moments)

        maximise(objective, observations.parameters, sample.num_rows, 2 * steps)


def _fit_kernel_to_rows(model: SVGP, sample: Batch, point: Point, steps: int) -> Point:
    """Train the kernel on the sites that `point` gives the sample, and return their posterior."""
    problems = Observations.of(model).sites(sample, *_marginals(model, sample, point)).problems
    if _projections(model):
        size = min(max(_TENSOR_VALUES // model.q_mu.shape.num_elements(), 2000), sample.num_rows)

        def sums(expansion: Expansion, problem: Batch) -> Sums:
            X, Y, weights = map(tf.constant, problem.rows(slice(size)))
            features, scales = expansion.feature_map(X.shape[1]), expansion.scales()
            products = weighted_products(features, scales, X, Y, weights * sample.num_rows / size)
            return Sums._make([*products, 0.0, 0.0])

        def objective() -> tf.Tensor:
            return _site_bound(
                model, [sums(e, problems[i]) for e, own in latents(model) for i in own]
            )

        maximise(objective, _kernel_parameters(model), sample.num_rows, steps)
    return _fit_spectra(model, _sums(model, problems), steps)


def _fit_spectra(model: SVGP, sums: Sequence[Sums], steps: int) -> Point:
    """Train the parameters that the sums do not depend on, and return the sums' posterior."""
    fixed = {id(parameter) for parameter in _projections(model)}
    parameters = [p for p in _kernel_parameters(model) if id(p) not in fixed]
    tensors = [Sums(*map(tf.constant, part)) for part in sums]
    maximise(lambda: _site_bound(model, tensors), parameters, sums[0].count, steps)
    return Point.optimum(model, sums)


def _site_bound(model: SVGP, sums: Sequence[Sums]) -> tf.Tensor:
    total, unit = 0.0, tf.ones(1, tf.float64)
    for expansion, columns in latents(model):
        stddevs, variances = expansion.stddevs(), expansion.sphere_variances()
        for i in columns:
            # The squares of flat sites' targets are huge and constant, and would hide every gain.
            varying = sums[i]._replace(squares=0 * unit, log_weights=0.0, count=0.0)
            total += collapsed_bound(varying, stddevs, unit, variances)
    return tf.cast(total, model.q_mu.dtype)


def _sums(model: SVGP, problems: Sequence[Batch]) -> list[Sums]:
    width = problems[0].X.shape[1]
    return [
        accumulate(
            ArrayRows(*problems[i]), expansion.feature_map(width), expansion.scales().numpy()
        )
        for expansion, columns in latents(model)
        for i in columns
    ]


def _kernel_parameters(model: SVGP) -> list[gpflow.Parameter]:
    return [
        p for p in model.kernel.trainable_parameters if p is not getattr(model.kernel, "W", None)
    ]


def _projections(model: SVGP) -> list[gpflow.Parameter]:
    terms = (term for expansion, _ in latents(model) for term in expansion.terms)
    return [parameter for term in terms for parameter in term.projection.trainable_parameters]
