"""The terms of a sum, one by one."""

from collections.abc import Sequence
from textwrap import fill
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from gpflow_vish.checks import check_integer
from gpflow_vish.inference import HarmonicPosterior
from gpflow_vish.kernels.expansion import zonal_terms
from gpflow_vish.models import FullScaleGPR
from gpflow_vish.plotting.canvas import Z_95, signed_colours, some_rows
from gpflow_vish.plotting.subjects import Subject, as_subject, pick


class _Effect(NamedTuple):
    """A term's posterior [N] at the rows of X, less its average over them."""

    name: str
    columns: list[int]
    mean: np.ndarray
    stddev: np.ndarray


def plot_terms(
    model: Any, X: Any, *, max_terms: int = 6, output: int = 0, axes: Sequence[Axes] | None = None
) -> list[Axes]:
    """
    What each term of a sum adds to f at the rows of X, centred, the most varied term first.

    A term of one column is a curve with its 95% interval, and one of two is shown by colour. A
    larger term is drawn against the column that explains most of it. A remainder is one more
    term, with the interval of the whole of f.

    :param model: an estimator, or a GPflow model with harmonic features.
    :param max_terms: how many terms to show, on new axes.
    :param output: which latent function to show, if there are several.
    :param axes: one for each term to show.
    :return: the axes that were drawn on.
    """
    check_integer("max_terms", max_terms, 1)
    subject = as_subject(model)
    X = subject.read(X)
    X = X[some_rows(len(X))]
    effects = sorted(_effects(subject, X, output), key=lambda effect: -effect.mean.std())
    panels = _new_panels(min(max_terms, len(effects))) if axes is None else np.ravel(np.array(axes))
    for ax, effect in zip(panels, effects, strict=False):
        draw = {1: _draw_curve, 2: _draw_colours}.get(len(effect.columns), _draw_cloud)
        draw(ax, subject, X, effect)
        ax.set_title(fill(effect.name, 36, max_lines=2, placeholder=" …"), fontsize="medium")
    return list(panels[: len(effects)])


def _effects(subject: Subject, X: np.ndarray, output: int) -> list[_Effect]:
    model = subject.model
    posterior = getattr(model, "harmonic_posterior", getattr(model, "posterior", lambda: None))()
    if not isinstance(posterior, HarmonicPosterior):
        raise ValueError(
            "Terms need a CollapsedGPR, a FullScaleGPR or an SVGP with harmonic features, not this "
            f"{type(model).__name__}."
        )
    terms, names = zonal_terms(model.kernel), subject.term_names()
    expansion = model.inducing_variable.expansion(model.kernel)
    q_mu, q_sqrt = pick(posterior.q_mu.numpy(), output), posterior.q_sqrt.numpy()
    root = np.diag(q_sqrt[:, output]) if q_sqrt.ndim == 2 else np.tril(q_sqrt[output % len(q_sqrt)])
    scaled, unit = subject.scaled(X), subject.units()[output]
    features, effects = expansion(scaled).numpy(), []  # [M, N]
    is_spanned = expansion.sphere_variances() is None
    for position, (term, name) in enumerate(zip(terms, names, strict=True)):
        own = expansion.term_of == position
        centred = features[own] - features[own].mean(axis=1, keepdims=True)
        variance = np.sum(centred * (root[own] @ root[own].T @ centred), axis=0)
        if not is_spanned:
            variance += term(scaled, full_cov=False).numpy() - np.sum(features[own] ** 2, axis=0)
        columns = subject.term_columns(term, X.shape[1])
        effects.append(
            _Effect(name, columns, unit * q_mu[own] @ centred, unit * abs(variance) ** 0.5)
        )
    if isinstance(model, FullScaleGPR) and model.num_neighbors:
        mean, variance = (pick(moment.numpy(), output) for moment in model.predict_f(scaled))
        rest = (
            mean
            - q_mu @ features
            - pick(np.asarray(model.mean_function(scaled)) + 0 * posterior.q_mu[:1].numpy(), output)
        )
        columns = subject.remainder_columns(X.shape[1])
        effects.append(
            _Effect("remainder", columns, unit * (rest - rest.mean()), unit * variance**0.5)
        )
    return effects


def _new_panels(count: int) -> list[Axes]:
    width = 2 if count == 4 else min(count, 3)
    height = -(-count // width)
    figure = plt.figure(figsize=(3.5 * width, 2.9 * height), layout="constrained")
    return [figure.add_subplot(height, width, 1 + position) for position in range(count)]


def _draw_curve(ax: Axes, subject: Subject, X: np.ndarray, effect: _Effect) -> None:
    x, rows = np.unique(X[:, effect.columns[0]], return_index=True)
    mean, reach = effect.mean[rows], Z_95 * effect.stddev[rows]
    ax.plot(x, mean)
    ax.fill_between(x, mean - reach, mean + reach, alpha=0.25, linewidth=0)
    ax.set(xlabel=subject.name(effect.columns[0]), ylabel="effect")


def _draw_colours(ax: Axes, subject: Subject, X: np.ndarray, effect: _Effect) -> None:
    is_map = subject.location()[0] == "latlon" and effect.columns == [0, 1]
    across, up = effect.columns[::-1] if is_map else effect.columns
    points = ax.scatter(X[:, across], X[:, up], 12, effect.mean, linewidths=0, **signed_colours())
    ax.figure.colorbar(points, ax=ax)
    # Effects near zero are white, and would vanish on white.
    ax.set(xlabel=subject.name(across), ylabel=subject.name(up), facecolor="0.85")


def _draw_cloud(ax: Axes, subject: Subject, X: np.ndarray, effect: _Effect) -> None:
    def explained(column: int) -> float:
        edges = np.quantile(X[:, column], np.linspace(0, 1, 11)[1:-1])
        bins = np.searchsorted(edges, X[:, column])
        return np.sum(np.bincount(bins, effect.mean) ** 2 / np.maximum(np.bincount(bins), 1))

    column = max(effect.columns, key=explained)
    ax.scatter(X[:, column], effect.mean, 5, alpha=0.4, linewidths=0)
    ax.set(xlabel=subject.name(column), ylabel="effect")
