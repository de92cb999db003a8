"""q(u) for any likelihood, by natural-gradient passes that need no learning rate."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from gpflow.models import SVGP

from gpflow_vish.checks import check_integer
from gpflow_vish.data import Batch, Rows, as_rows
from gpflow_vish.inference import SphericalHarmonicFeatures
from gpflow_vish.inference.posterior import split_latents, unwrap
from gpflow_vish.kernels.expansion import Expansion
from gpflow_vish.models import Predictor, Sums
from gpflow_vish.models.coefficients import Solution, natural_parameters, solve
from gpflow_vish.models.prediction import moments
from gpflow_vish.models.sites import Observations
from gpflow_vish.models.sums import batch_sums, check_num_features
from gpflow_vish.progress import progress_bar


class Point:
    """q, by its natural parameters: precisions [L, M, M], and those times the means [L, M, 1]."""

    def __init__(self, precision: np.ndarray, shift: np.ndarray) -> None:
        self.precision, self.shift = precision, shift
        self.solutions = list(map(solve, precision, shift))

    @classmethod
    def of(cls, model: SVGP) -> Self:
        root = model.q_sqrt.numpy().astype(float)
        inverse = np.linalg.inv(
            np.tril(root) if root.ndim == 3 else root.T[..., None] * np.eye(len(root))
        )
        precision = inverse.swapaxes(1, 2) @ inverse
        return cls(precision, precision @ model.q_mu.numpy().T[..., None])

    @classmethod
    def optimum(cls, model: SVGP, sums: Sequence[Sums]) -> Self:
        """The posterior of each latent GP's regression problem."""
        stddevs = [
            expansion.stddevs().numpy() for expansion, columns in latents(model) for _ in columns
        ]
        parameters = map(partial(natural_parameters, noise=1.0), sums, stddevs)
        return cls(*map(np.stack, zip(*parameters, strict=True)))

    def toward(self, other: "Point", step: float) -> "Point":
        if step == 1:
            return other
        pairs = (self.precision, other.precision), (self.shift, other.shift)
        return Point(*(a + step * (b - a) for a, b in pairs))

    def assign_to(self, model: SVGP) -> None:
        """A diagonal q gets the deviations that suit this one best."""
        means, roots = zip(*self.solutions, strict=True)
        model.q_mu.assign(np.hstack(means))
        is_diagonal = model.q_sqrt.shape.rank == 2
        diagonals = np.diagonal(self.precision, axis1=1, axis2=2).T ** -0.5
        model.q_sqrt.assign(diagonals if is_diagonal else np.swapaxes(roots, 1, 2))

    def predictors(self, model: SVGP, width: int) -> list[Predictor]:
        """One for each set of latent GPs that share a kernel."""
        means, roots = map(np.stack, zip(*self.solutions, strict=True))
        return [
            Predictor.of(expansion, width, means[columns, :, 0].T, roots[columns].swapaxes(1, 2))
            for expansion, columns in latents(model)
        ]


class Ascent(NamedTuple):
    """Where natural gradients led."""

    point: Point
    bounds: list[float]  # At each accepted pass.
    sums: list[Sums]  # Of each latent GP's sites, at the last of those.


def fit_natural(
    model: SVGP,
    data: Any,
    *,
    max_passes: int = 30,
    tolerance: float = 1e-4,
    progress: bool = True,
) -> list[float]:
    """
    Maximise an SVGP's bound over q, from its present value, with the hyperparameters fixed.

    Each pass is the regression pass, with the weights and targets of a natural-gradient step. A
    step that lowers the bound is taken back and shortened.

    :param model: an SVGP with harmonic features and a full covariance. It is changed in place.
    :param data: `(X, Y)`, `(X, Y, weights)`, or any other source of rows.
    :param max_passes: the most times to read the rows. A step takes two: the second checks it.
    :param tolerance: stop when a step promises less than this gain in the bound, per row.
    :param progress: whether work that takes more than two seconds shows a progress bar.
    :return: the bound at each accepted pass.
    """
    check_svgp(model)
    if model.q_sqrt.shape.rank != 3:
        raise ValueError("fit_natural needs a full covariance. Build the SVGP with q_diag=False.")
    check_integer("max_passes", max_passes, 2)
    ascent = ascend(model, as_rows(data), Point.of(model), max_passes, tolerance, progress)
    ascent.point.assign_to(model)
    return ascent.bounds


def check_svgp(model: SVGP) -> None:
    features = unwrap(model.inducing_variable) if isinstance(model, SVGP) else ()
    if not features or not all(isinstance(part, SphericalHarmonicFeatures) for part in features):
        raise TypeError("This needs an SVGP with SphericalHarmonicFeatures.")
    check_num_features(features[0].num_inducing)


def latents(model: SVGP) -> Iterator[tuple[Expansion, range]]:
    """Each kernel's expansion, and the latent GPs that have it."""
    first = 0
    for features, kernel, q_mu, _ in split_latents(
        model.inducing_variable, model.kernel, model.q_mu, None
    ):
        yield features.expansion(kernel), range(first, first + q_mu.shape[1])
        first += q_mu.shape[1]


def ascend(
    model: SVGP, rows: Rows, point: Point, max_passes: int, tolerance: float, progress: bool
) -> Ascent:
    """Natural-gradient steps from `point`. The model's own q is neither read nor changed."""
    origin, goal, accepted = point, point, []
    bounds: list[float] = []
    # Latent functions that compete for the same rows would overshoot twofold.
    step = longest = 1 / min(model.num_latent_gps, 2)
    with progress_bar("Natural gradients", max_passes, "passes", progress) as bar:
        for _ in range(max_passes):
            bound, sums = read_sites(model, rows, point)
            bar.update()
            if not np.isfinite(bound) and not bounds:
                raise ValueError("The bound is not finite. Does Y suit the likelihood?")
            if bounds and not bound >= bounds[-1]:
                step /= 3
            else:
                step = min(longest, 2 * step)
                origin, goal, accepted = point, Point.optimum(model, sums), sums
                bounds.append(bound)
            point = origin.toward(goal, step)
            if _promise(origin, point) < tolerance * step * sums[0].count:
                origin = point
                break
    return Ascent(origin, bounds, accepted)


def read_sites(model: SVGP, rows: Rows, point: Point) -> tuple[float, list[Sums]]:
    """The bound at `point`, and the sums of each latent GP's regression problem."""
    predictors = point.predictors(model, rows.widths()[0])
    # Large batches spread the fixed cost of GPflow's eager likelihoods.
    size = int(np.clip(2**21 // predictors[0].feature_map.num_features, 2048, 16_384))
    expectation, *stacked = rows.sum(partial(_site_sums, Observations.of(model), predictors), size)
    return float(expectation - sum(map(_divergence, point.solutions))), list(map(Sums, *stacked))


def _divergence(solution: Solution) -> float:
    """KL[q || the prior]."""
    mean, root = solution
    return (np.sum(mean**2) + np.sum(root**2) - len(root)) / 2 - np.log(root.diagonal()).sum()


def _promise(origin: Point, point: Point) -> float:
    """Half the symmetric divergence, which is what a full step gains on a quadratic bound."""
    total = 0.0
    for a, b, A, B in zip(
        origin.solutions, point.solutions, origin.precision, point.precision, strict=True
    ):
        move = (b.mean - a.mean)[:, 0]
        total += move @ (A + B) @ move + np.sum((B - A) * (a.root.T @ a.root - b.root.T @ b.root))
    return total / 4


def _site_sums(observations: Observations, predictors: list[Predictor], batch: Batch) -> list[Any]:
    evaluated = [predictor.feature_map(batch.X, predictor.scales) for predictor in predictors]
    parts = (moments(*own, *p.parameters()) for own, p in zip(evaluated, predictors, strict=True))
    by_latent = [own for own, p in zip(evaluated, predictors, strict=True) for _ in p.mean.T]

    def sums(own: tuple[np.ndarray, np.ndarray], problem: Batch) -> Sums:
        return batch_sums(
            lambda X, scales, root: (own[0] * root, own[1] * root), np.ones(0), problem
        )

    with np.errstate(all="ignore"):  # A step that overflows shows in the bound, and is taken back.
        sites = observations.sites(batch, *map(np.hstack, zip(*parts, strict=True)))
        return [
            sites.expectation,
            *map(np.stack, zip(*map(sums, by_latent, sites.problems), strict=True)),
        ]
