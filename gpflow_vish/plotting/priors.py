"""What a kernel does: its projection, and its spectrum."""

from itertools import chain
from typing import Any

import gpflow
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle
from matplotlib.ticker import MaxNLocator

from gpflow_vish.checks import check_integer
from gpflow_vish.harmonics.indices import multiplicity
from gpflow_vish.inference.features import latent_kernels
from gpflow_vish.kernels import Pruned, ZonalKernel
from gpflow_vish.kernels.expansion import zonal_terms
from gpflow_vish.plotting.canvas import axes_or_new
from gpflow_vish.plotting.columns import literal
from gpflow_vish.plotting.subjects import as_subject, name_of


def plot_spectrum(
    model: Any, *, max_terms: int = 6, label: str | None = None, ax: Axes | None = None
) -> Axes:
    """
    The prior variance in each degree, with a line for each term of a sum.

    A `Pruned` kernel, and so an estimator with features, counts only the harmonics that it kept.

    :param model: a zonal kernel or a sum of them, a GPflow model with one, or an estimator.
    :param max_terms: how many terms to show: those with the most variance.
    :param label: a name for the legend, to compare kernels on the same axes.
    :param ax: the axes to draw on. By default, new ones.
    :return: the axes.
    """
    check_integer("max_terms", max_terms, 1)
    subject = None if isinstance(model, gpflow.kernels.Kernel) else as_subject(model)
    kernels, names = latent_kernels(subject.model.kernel if subject else model), []
    for position, kernel in enumerate(kernels):
        own = subject.term_names(kernel) if subject else map(name_of, zonal_terms(kernel))
        names += [f"GP {position}: {name}" if kernels[1:] else name for name in own]
    if label is not None:
        names = [label] if len(names) == 1 else [f"{label}: {name}" for name in names]
    terms = zip(names, chain.from_iterable(map(_spectra, kernels)), strict=True)
    spectra = sorted(terms, key=lambda pair: -pair[1].sum())

    ax = axes_or_new(ax)
    for name, variances in spectra[:max_terms]:
        degrees = np.flatnonzero(variances > 0)
        ax.semilogy(degrees, variances[degrees], marker="o", markersize=3, label=literal(name))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="degree", ylabel="prior variance in the degree")
    ax.legend(fontsize="small")
    return ax


def _spectra(kernel: gpflow.kernels.Kernel) -> list[np.ndarray]:
    terms = zonal_terms(kernel)
    if isinstance(kernel, Pruned):
        counts = [np.bincount(index.sum(axis=1), minlength=1) for index in kernel.harmonics.indices]
    else:
        counts = list(map(_harmonics_by_degree, terms))
    return [n * term.eigenvalues(len(n) - 1).numpy() for term, n in zip(terms, counts, strict=True)]


def _harmonics_by_degree(term: ZonalKernel) -> np.ndarray:
    """None in the degrees that the kernel lacks, whose eigenvalues are rounding errors."""
    degrees = term.degrees(term.max_degree)
    return np.bincount(degrees, [float(multiplicity(term.ambient_dim, int(n))) for n in degrees])


def plot_projection(model: Any, x: Any, f: Any = None, *, ax: Axes | None = None) -> Axes:
    """
    How inputs on a line go to the circle along rays, and how a function comes back.

    The line lies at a height of bias / weight. Only directions matter, so the circle is below it.

    :param model: a zonal kernel of one Euclidean input, or a GPflow model with one.
    :param x: the inputs, of which up to 15 get a ray.
    :param f: values at x. They are drawn on the line, and g = f / r^p is drawn around the circle.
    :param ax: the axes to draw on. By default, new ones.
    :return: the axes.
    """
    kernel = model.kernel if isinstance(model, gpflow.models.GPModel) else model
    is_zonal = isinstance(kernel, ZonalKernel)
    if not is_zonal or (kernel.input_dim, kernel.projection.inputs) != (1, "euclidean"):
        raise ValueError(
            "The projection to a circle needs one zonal kernel with input_dim=1, or a GPflow model "
            "that has one."
        )
    x = np.ravel(x).astype(float)
    if len(x) == 0:
        raise ValueError("x is empty.")
    if f is not None and np.size(f) != len(x):
        raise ValueError(f"x has {len(x)} values, but f has shape {np.shape(f)}.")
    order = np.argsort(x)
    z, r = (part.numpy() for part in kernel.project(x[order, None]))
    bias, weight = kernel.projection.scales().numpy()
    height = bias / weight
    on_line = np.column_stack([x[order], np.full(len(x), height)])
    origin, spokes = np.append(kernel.projection.centre, 0), 0.5 * height * z[:, ::-1]
    on_circle = origin + spokes

    ax = axes_or_new(ax, (7, 3.4))
    _draw_rays(ax, origin, on_line, on_circle)
    if f is not None:
        values = np.ravel(f)[order]
        g = values / r**kernel.radial_power
        lifted = on_line + [0, 0.35 * height] * _unit_peak(values)
        _draw_displaced(ax, on_line, lifted, "C0", "f on the line")
        swollen = origin + spokes * (1 + 0.35 * _unit_peak(g))
        _draw_displaced(ax, on_circle, swollen, "C1", "g on the circle")
    ax.set(xlabel="x", yticks=[], aspect="equal")
    ax.spines[["left", "right", "top"]].set_visible(False)
    ax.legend(loc="lower right", fontsize="small")
    return ax


def _draw_rays(ax: Axes, origin: np.ndarray, on_line: np.ndarray, on_circle: np.ndarray) -> None:
    ax.axhline(on_line[0, 1], color="0.3", linewidth=0.8)
    radius = np.hypot(*(on_circle[0] - origin))
    ax.add_patch(Circle(tuple(origin), radius, fill=False, color="0.3", linewidth=0.8))
    shown = np.unique(np.linspace(0, len(on_line) - 1, 15).round().astype(int))
    ends = np.stack(np.broadcast_arrays(origin, on_line[shown]))  # [2 ends, rays, 2 coordinates]
    ax.plot(ends[..., 0], ends[..., 1], color="0.8", linewidth=0.7, zorder=0)
    ax.scatter(on_line[shown, 0], on_line[shown, 1], 14, "C0", zorder=3, label="input x")
    ax.scatter(on_circle[shown, 0], on_circle[shown, 1], 14, "C1", zorder=3, label="direction z")


def _draw_displaced(ax: Axes, base: np.ndarray, curve: np.ndarray, colour: str, label: str) -> None:
    ax.plot(*curve.T, color=colour, label=label)
    ax.fill(*np.vstack([base, curve[::-1]]).T, color=colour, alpha=0.2, linewidth=0)


def _unit_peak(values: np.ndarray) -> np.ndarray:
    return values[:, None] / (abs(values).max() or 1)
