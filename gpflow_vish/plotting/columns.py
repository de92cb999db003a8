"""A column on the horizontal axis: numbers and times as curves, categories as labelled points."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from gpflow_vish.data.schema import as_times

_MAX_LEVELS = 20


def literal(text: object) -> str:
    """Users' text as Matplotlib must have it, so as to read no formula between dollar signs."""
    return str(text).replace("$", r"\$")


@dataclass(frozen=True)
class Column:
    """A column's name and encoded values [N], and the text of its levels if it has categories."""

    name: str
    values: np.ndarray
    labels: dict[float, str] | None = None
    is_time: bool = False

    def grid(self, size: int, limits: Any = None) -> np.ndarray:
        """Values along the column's range or between `limits`, or else its commonest levels."""
        if self.labels is not None:
            levels, counts = np.unique(self.values, return_counts=True)
            return levels[np.argsort(-counts, kind="stable")[:_MAX_LEVELS]]
        if limits is not None and self.is_time:
            limits = np.array(limits, "datetime64[s]").astype(float) / 86_400
        known = self.values[~np.isnan(self.values)]
        if limits is None and not known.size:
            raise ValueError(f"Column {self.name!r} of X has no values.")
        first, last = (known.min(), known.max()) if limits is None else limits
        return np.linspace(first, last, size)

    def positions(self, values: np.ndarray) -> np.ndarray:
        """Where values stand on an axis. Levels are in order of their frequency."""
        if self.labels is None:
            return as_times(values) if self.is_time else values
        levels = self.grid(_MAX_LEVELS)
        matches = np.isclose(values[:, None], levels, rtol=0, atol=0, equal_nan=True)
        return np.where(matches.any(axis=1), matches.argmax(axis=1), np.nan)

    def label(self, axis: Any) -> None:
        """Name one of the two axes, and mark its ticks."""
        axis.set_label_text(literal(self.name))
        if self.is_time:
            axis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
            axis.set_major_formatter(ConciseDateFormatter(locator))
        if self.labels is not None:
            texts = [self.labels.get(level, "(missing)") for level in self.grid(_MAX_LEVELS)]
            texts = [literal(text if len(text) <= 18 else f"{text[:17]}…") for text in texts]
            is_crowded = axis.axis_name == "x" and sum(map(len, texts)) > 25
            turn = {"rotation": 60, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
            axis.set_ticks(range(len(texts)), texts, fontsize="small", **turn)

    def draw(self, ax: Axes, values: np.ndarray, mean: np.ndarray, bands: dict[str, Any]) -> None:
        """A mean at these values, and intervals (low, high) by their labels, the darkest first."""
        x, is_curve = self.positions(values), self.labels is None
        (line,) = ax.plot(x, mean, "-" if is_curve else "o", label="mean", zorder=3)
        for (label, interval), alpha, width in zip(
            bands.items(), (0.35, 0.15), (4, 8), strict=False
        ):
            style: dict[str, Any] = {"color": line.get_color(), "alpha": alpha, "label": label}
            if is_curve:
                ax.fill_between(x, *interval, linewidth=0, **style)
            else:
                ax.vlines(x, *interval, linewidth=width, **style)
        self.label(ax.xaxis)
