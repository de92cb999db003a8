"""The terms of a sum, one by one."""

from collections.abc import Sequence
from textwrap import fill
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from gpflow_vish.automatic.terms import Term, split_prediction
from gpflow_vish.checks import check_integer
from gpflow_vish.inference import HarmonicPosterior
from gpflow_vish.inference.posterior import split_latents
from gpflow_vish.kernels.expansion import zonal_terms
from gpflow_vish.models import FullScaleGPR
from gpflow_vish.plotting.canvas import Z_95, signed_colours, some_rows
from gpflow_vish.plotting.columns import Column, literal
from gpflow_vish.plotting.subjects import EstimatorSubject, Subject, as_subject, pick, term_columns

_NEGLIGIBLE = 0.02
"""A term that varies by less than this share of the most varied one gets no panel."""


def plot_terms(
    model: Any, X: Any, *, max_terms: int = 6, output: int = 0, axes: Sequence[Axes] | None = None
) -> list[Axes]:
    """
    What each term of a sum adds to f at the rows of X, the most varied term first.

    A term of one column is a curve, or labelled points, with its 95% interval. One of two columns
    is shown by colour, and a larger one against the column that explains most of it. An estimator's
    terms are those of its `explain`. Where a term includes local detail, its interval is that of
    the whole of f. Terms that add next to nothing are left out.

    :param model: an estimator, or a GPflow model with harmonic features.
    :param X: typical inputs, of which up to 2,000 are drawn.
    :param max_terms: how many terms to show, on new axes.
    :param output: which latent function to show, if there are several.
    :param axes: one for each term to show.
    :return: the axes that were drawn on.
    """
    check_integer("max_terms", max_terms, 1)
    subject = as_subject(model)
    X = subject.read(X)
    X = X[some_rows(len(X))]
    if isinstance(subject, EstimatorSubject):
        names = list(map(subject.name, range(X.shape[1])))
        terms = split_prediction(subject.fitted.result, X, names)[:-1]
        terms = [
            t._replace(mean=pick(t.mean, output), stddev=pick(t.stddev, output)) for t in terms
        ]
    else:
        terms = _terms(subject, X, output)
    terms.sort(key=lambda term: -term.mean.std())
    terms = [term for term in terms if term.mean.std() >= _NEGLIGIBLE * terms[0].mean.std()]
    panels = _new_panels(min(max_terms, len(terms))) if axes is None else np.ravel(np.array(axes))
    for ax, term in zip(panels, terms, strict=False):
        columns = [subject.column(X, position) for position in term.columns]
        is_map = subject.location()[0] == "latlon" and sorted(term.columns) == [0, 1]
        draw = {1: _draw_curve, 2: _draw_colours}.get(len(columns), _draw_cloud)
        draw(ax, [subject.column(X, 1), subject.column(X, 0)] if is_map else columns, term)
        ax.set_title(literal(fill(term.name, 36, max_lines=2, placeholder=" …")), fontsize="medium")
    return list(panels[: len(terms)])


def _terms(subject: Subject, X: np.ndarray, output: int) -> list[Term]:
    """Those of a GPflow model, for one output, less their averages over X."""
    model = subject.model
    posterior = getattr(model, "harmonic_posterior", getattr(model, "posterior", lambda: None))()
    if not isinstance(posterior, HarmonicPosterior):
        raise ValueError(
            "Terms need a CollapsedGPR, a FullScaleGPR or an SVGP with harmonic features, not this "
            f"{type(model).__name__}."
        )
    q_mu, q_sqrt = pick(posterior.q_mu.numpy(), output), posterior.q_sqrt.numpy()
    latents = split_latents(model.inducing_variable, model.kernel, posterior.q_mu, None)
    variable, kernel, *_ = latents[output % len(latents)]
    terms, names = zonal_terms(kernel), subject.term_names(kernel)
    expansion = variable.expansion(kernel)
    root = np.diag(q_sqrt[:, output]) if q_sqrt.ndim == 2 else np.tril(q_sqrt[output % len(q_sqrt)])
    features, parts = expansion(X).numpy(), []  # [M, N]
    is_spanned = expansion.sphere_variances() is None
    for position, (term, name) in enumerate(zip(terms, names, strict=True)):
        own = expansion.term_of == position
        centred = features[own] - features[own].mean(axis=1, keepdims=True)
        variance = np.sum(centred * (root[own] @ root[own].T @ centred), axis=0)
        if not is_spanned:
            variance += term(X, full_cov=False).numpy() - np.sum(features[own] ** 2, axis=0)
        columns = term_columns(kernel, term, X.shape[1])
        parts.append(Term(name, columns, q_mu[own] @ centred, abs(variance) ** 0.5))
    if isinstance(model, FullScaleGPR) and model.num_neighbors:
        mean, variance = model.predict_f(X)
        rest = pick(np.asarray(mean - model.mean_function(X)), output) - q_mu @ features
        stddev = pick(variance.numpy(), output) ** 0.5
        parts.append(Term("remainder", range(X.shape[1]), rest - rest.mean(), stddev))
    return parts


def _new_panels(count: int) -> list[Axes]:
    width = 2 if count == 4 else min(count, 3)
    height = -(-count // max(width, 1))
    figure = plt.figure(figsize=(3.5 * max(width, 1), 2.9 * max(height, 1)), layout="constrained")
    return [figure.add_subplot(height, width, 1 + position) for position in range(count)]


def _draw_curve(ax: Axes, columns: Sequence[Column], term: Term) -> None:
    values, rows = np.unique(columns[0].values, return_index=True)
    mean, reach = term.mean[rows], Z_95 * term.stddev[rows]
    columns[0].draw(ax, values, mean, {"95%": (mean - reach, mean + reach)})
    ax.set_ylabel("effect")


def _draw_colours(ax: Axes, columns: Sequence[Column], term: Term) -> None:
    across, up = (column.positions(column.values) for column in columns)
    points = ax.scatter(across, up, 12, term.mean, linewidths=0, **signed_colours())
    ax.figure.colorbar(points, ax=ax)
    columns[0].label(ax.xaxis)
    columns[1].label(ax.yaxis)
    ax.set_facecolor("0.85")  # Effects near zero are white, and would vanish on white.


def _draw_cloud(ax: Axes, columns: Sequence[Column], term: Term) -> None:
    def explained(column: Column) -> float:
        values = np.nan_to_num(column.values)
        bins = np.searchsorted(np.quantile(values, np.linspace(0, 1, 11)[1:-1]), values)
        return np.sum(np.bincount(bins, term.mean) ** 2 / np.maximum(np.bincount(bins), 1))

    column = max(columns, key=explained)
    ax.scatter(column.positions(column.values), term.mean, 5, alpha=0.4, linewidths=0)
    column.label(ax.xaxis)
    ax.set_ylabel("effect")
