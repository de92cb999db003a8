"""What a model predicts, what it depends on, and whether to believe its uncertainty."""

from typing import Any

import gpflow
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from gpflow_vish.checks import check_integer
from gpflow_vish.plotting.canvas import Z_95, axes_or_new, some_rows
from gpflow_vish.plotting.columns import literal
from gpflow_vish.plotting.subjects import Subject, as_subject, pick, read_targets


def plot_fit(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    column: int | str = 0,
    limits: tuple[Any, Any] | None = None,
    output: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """
    The mean of y along one input, with 95% intervals. Other inputs stay as in X's most central row.

    The dark band is for the mean. A regressor or a Gaussian likelihood adds a light one, for a new
    observation. The 20 commonest levels of a category are drawn as labelled points.

    :param model: a GPflow model or an estimator, for real values, counts or two classes.
    :param X: typical inputs.
    :param y: the targets of X's rows, to draw as points.
    :param column: the position or name of the input that varies.
    :param limits: its range, as numbers or dates. By default, the range in X.
    :param output: which target to show, if there are several.
    :param ax: the axes to draw on. By default, new ones.
    :return: the axes.
    """
    subject = _with_one_latent(model)
    X = subject.read(X)
    position = _position(subject, column, X.shape[1])
    along = subject.column(X, position)
    targets = None if y is None else pick(read_targets(subject, y, len(X)), output)
    grid = along.grid(1000 if along.is_time else 300, limits)
    rows = np.tile(_central_row(np.delete(X, position, axis=1)), (len(grid), 1))
    rows = np.insert(rows, position, grid, axis=1)
    f, spread = subject.latent(rows)
    mean = pick(subject.observed(rows)[0], output)
    bands = {
        "95% for the mean": [
            pick(subject.expected(rows, f + z * spread), output) for z in (-Z_95, Z_95)
        ]
    }
    if subject.has_quantiles:
        bands["95% for y"] = list(subject.quantiles(rows, np.array([0.025, 0.975]))[:, output].T)

    ax = axes_or_new(ax)
    along.draw(ax, grid, mean, bands)
    if targets is not None:
        shown = some_rows(len(X))
        x, size = along.positions(X[shown, position]), np.clip(2000 / len(shown), 3, 12)
        ax.scatter(x, targets[shown], size, "0.2", alpha=0.5, linewidths=0)
    ax.set_ylabel(_quantity(subject))
    if along.labels is None:
        ax.set_xlim(*along.positions(grid[[0, -1]]))
    ax.legend(fontsize="small")
    return ax


def plot_partial_dependence(
    model: Any, X: Any, column: int | str, *, output: int = 0, ax: Axes | None = None
) -> Axes:
    """
    The average prediction if every row had the same value in one column, with its 95% interval.

    :param model: a GPflow model or an estimator, for real values, counts or two classes.
    :param X: typical inputs, of which 60 are averaged over.
    :param column: the position or name of the input. A category shows its 20 commonest levels.
    :param output: which target to show, if there are several.
    :param ax: the axes to draw on. By default, new ones.
    :return: the axes.
    """
    subject = _with_one_latent(model)
    X = subject.read(X)
    position = _position(subject, column, X.shape[1])
    along, rows, curves = subject.column(X, position), X[some_rows(len(X), 60)], []
    grid = along.grid(60)
    for value in grid:
        rows[:, position] = value
        f, reach = subject.latent(rows)[0], Z_95 * subject.average(rows)
        low, middle, high = (subject.expected(rows, f + side * reach) for side in (-1, 0, 1))
        mean = subject.observed(rows)[0]
        curves.append([pick(mean + part - middle, output).mean() for part in (middle, low, high)])

    ax, (mean, *interval) = axes_or_new(ax), np.transpose(curves)
    along.draw(ax, grid, mean, {"95%": interval})
    ax.set_ylabel(f"average {_quantity(subject)}")
    return ax


def _with_one_latent(model: Any) -> Subject:
    subject = as_subject(model)
    if not isinstance(subject.model.likelihood, gpflow.likelihoods.ScalarLikelihood):
        raise ValueError(
            "An interval needs one latent function for each target, which a "
            f"{type(subject.model.likelihood).__name__} likelihood does not have."
        )
    return subject


def _quantity(subject: Subject) -> str:
    return f"probability of {literal(subject.classes()[1])}" if subject.is_classifier else "y"


def _position(subject: Subject, column: int | str, width: int) -> int:
    names = [subject.name(position) for position in range(width)]
    if isinstance(column, str):
        if column not in names:
            raise ValueError(f"There is no column {column!r}. The columns are {names}.")
        column = names.index(column)
    kind, location_width = subject.location()
    if kind == "sphere" and column in range(location_width):
        raise ValueError("One coordinate of a unit vector cannot vary alone. Use plot_map.")
    return check_integer("column", column, 0, width - 1)


def _central_row(X: np.ndarray) -> np.ndarray:
    """A real row, because the columns' medians need not be a possible one, or a unit vector."""
    table = np.ma.masked_invalid(X)
    distances = abs(table - np.ma.median(table, axis=0)) / (table.std(axis=0) + 1e-100)
    return X[np.argmin(distances.filled(3).sum(axis=1))]


def plot_relevance(
    model: Any, X: Any = None, *, max_inputs: int = 15, ax: Axes | None = None
) -> Axes:
    """
    Each input's share of the variation in the predictions, found by shuffling it.

    :param model: an estimator, whose `feature_importances_` these are, or a GPflow model.
    :param X: typical inputs. Only a GPflow model needs them.
    :param max_inputs: how many of the most relevant to show. A location counts as one.
    :param ax: the axes to draw on. By default, new ones.
    :return: the axes.
    """
    check_integer("max_inputs", max_inputs, 1)
    subject = as_subject(model)
    shares = subject.relevance(None if X is None else subject.read(X))
    width = subject.location()[1]
    bars = [(subject.name(column), shares[column]) for column in range(width, len(shares))]
    bars += [("location", shares[:width].sum())] if width else []
    names, lengths = zip(*sorted(bars, key=lambda bar: bar[1])[-max_inputs:], strict=True)

    ax = axes_or_new(ax, (6, 1.2 + 0.28 * len(names)))
    drawn = ax.barh(range(len(names)), lengths, tick_label=list(map(literal, names)))
    ax.bar_label(drawn, fmt="{:.1%}", padding=3, fontsize="small")
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.margins(x=0.15)
    ax.set_xlabel("share of the variation in the predictions")
    return ax


def plot_calibration(
    model: Any, X: Any, y: Any, *, label: str | None = None, ax: Axes | None = None
) -> Axes:
    """
    How often predictions for held-out rows come true. Points below the diagonal are overconfident.

    For a regressor or a Gaussian likelihood, this is the coverage of central intervals, which are
    those of `predict_quantiles`. For a classifier it is the accuracy in up to ten equal groups of
    rows, ordered by the probability of the predicted class.

    :param model: an estimator or a GPflow model.
    :param X: inputs that the model was not fitted to.
    :param y: their targets.
    :param label: a name for the legend, to compare models on the same axes.
    :param ax: the axes to draw on. By default, new ones.
    :return: the axes.
    """
    subject = as_subject(model)
    if not (subject.has_quantiles or subject.is_classifier):
        raise ValueError(
            "Calibration is drawn for estimators, Gaussian likelihoods and classifiers, not for a "
            f"{type(subject.model.likelihood).__name__} likelihood."
        )
    X = subject.read(X)
    y, (mean, _) = read_targets(subject, y, len(X)), subject.observed(X)
    width = 1 if subject.is_classifier else mean.shape[1]
    if y.shape[1] != width:
        raise ValueError(f"y has {y.shape[1]} columns, but this plot needs {width}.")
    if subject.is_classifier:
        claimed, observed = _reliability(mean, y[:, 0])
        axis_labels = "probability of the predicted class", "share of correct predictions"
    else:
        claimed = np.append(np.arange(1, 20) / 20, 0.99)
        low, high = np.split(subject.quantiles(X, np.append(1 - claimed, 1 + claimed) / 2), 2, -1)
        observed = np.mean((low <= y[..., None]) & (y[..., None] <= high), axis=(0, 1))
        axis_labels = "probability of the interval", "share of targets inside"

    ax = axes_or_new(ax, (4, 4))
    ax.plot(claimed, observed, marker="o", markersize=4, label=label and literal(label))
    ax.axline((1, 1), slope=1, color="0.6", linestyle="--", linewidth=1, zorder=1)
    ax.set(xlabel=axis_labels[0], ylabel=axis_labels[1])
    if label is not None:
        ax.legend(fontsize="small")
    return ax


def _reliability(chances: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if chances.shape[1] == 1:
        chances = np.hstack([1 - chances, chances])
    confidence, is_right = chances.max(axis=1), chances.argmax(axis=1) == labels
    # The accuracy of fewer than about 50 rows is mostly noise.
    groups = np.array_split(np.argsort(confidence), np.clip(len(labels) // 50, 1, 10))
    return (
        np.array([confidence[group].mean() for group in groups]),
        np.array([is_right[group].mean() for group in groups]),
    )
