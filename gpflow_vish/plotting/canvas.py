"""What the pictures have in common."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from scipy.special import ndtri

Z_95 = ndtri(0.975)
"""Half the width of a 95% interval, in standard deviations."""

MAX_POINTS = 2000
"""More markers than this only hide each other."""


def axes_or_new(ax: Axes | None, size: tuple[float, float] = (6, 4), **options: Any) -> Axes:
    return (
        plt.figure(figsize=size, layout="constrained").add_subplot(**options) if ax is None else ax
    )


def some_rows(count: int, limit: int = MAX_POINTS) -> np.ndarray:
    """Up to `limit` of `count` row numbers: random, as rows may be sorted, but always the same."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, limit), replace=False))


def signed_colours() -> dict[str, Any]:
    """Red above zero, and blue below."""
    return {"cmap": "RdBu_r", "norm": CenteredNorm()}
