"""Functions on the 2-sphere, as a globe or as a map."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle
from matplotlib.projections.geo import GeoAxes

from gpflow_vish.checks import check_integer
from gpflow_vish.harmonics import MAX_DEGREE, SphericalHarmonics
from gpflow_vish.plotting.canvas import axes_or_new, signed_colours
from gpflow_vish.plotting.subjects import Subject, as_subject, pick
from gpflow_vish.sphere import from_latlon

_STATISTICS = {"mean": ("mean", "viridis"), "std": ("standard deviation of f", "magma")}


def plot_on_sphere(
    function: Callable[[np.ndarray], Any],
    *,
    centre: tuple[float, float] = (25.0, 20.0),
    resolution: int = 160,
    ax: Axes | None = None,
) -> Axes:
    """
    A function on a globe, red where it is positive and blue where it is negative.

    :param function: gives N values, in any shape, for unit vectors [N, 3]. One draw from
        `sample_prior` or `sample_posterior`, for a kernel with `inputs="sphere"`, will do.
    :param centre: the latitude and longitude that face the viewer.
    :param resolution: the number of pixels across the globe.
    """
    check_integer("resolution", resolution, 2)
    lat, lon = centre
    front, east = from_latlon(np.array([[lat, lon], [0, lon + 90]], float)).numpy()
    view = np.stack([east, np.cross(front, east), front])  # Right, up, and towards the viewer.
    right, up = np.meshgrid(*[_cell_centres(-1, 1, resolution)] * 2)
    # Pixels beyond the rim take its values, so that the clipped edge is smooth.
    pixels = np.stack([right, up, np.sqrt(np.maximum(1 - right**2 - up**2, 0))], -1).reshape(-1, 3)
    values = np.asarray(function(pixels / np.linalg.norm(pixels, axis=1, keepdims=True) @ view))
    if values.size != len(pixels):
        raise ValueError(
            f"The function must give one value for each of {len(pixels)} points, but its result "
            f"has shape {values.shape}. Plot one sample and one output at a time."
        )

    ax = axes_or_new(ax, (3.5, 3.5))
    rim = ax.add_patch(Circle((0, 0), 1, fill=False, edgecolor="0.3", linewidth=0.8))
    image = ax.imshow(
        values.reshape(right.shape),
        extent=(-1, 1, -1, 1),
        origin="lower",
        interpolation="bilinear",
        **signed_colours(),
    )
    image.set_clip_path(rim)
    _draw_graticule(ax, view)
    ax.set(xlim=(-1.02, 1.02), ylim=(-1.02, 1.02))
    ax.set_axis_off()
    return ax


def _draw_graticule(ax: Axes, view: np.ndarray) -> None:
    grid = np.stack(
        np.meshgrid(np.arange(-90.0, 91, 2), np.arange(-180.0, 181, 2), indexing="ij"), -1
    )
    points = from_latlon(grid).numpy() @ view.T
    points[points[..., 2] < 0] = np.nan  # The far side.
    for lines in points[15:-1:15].swapaxes(0, 1), points[:, :-1:15]:
        ax.plot(lines[..., 0], lines[..., 1], color="0.2", alpha=0.25, linewidth=0.5)


def plot_harmonic(degree: int, order: int = 0, *, ax: Axes | None = None) -> Axes:
    """
    One harmonic of the 2-sphere, on a globe.

    :param order: from `-degree` to `degree`: the number of waves around the pole, which are cosines
        of the longitude if it is positive, and sines if it is negative.
    """
    check_integer("degree", degree, 0, MAX_DEGREE)
    check_integer("order", order, -degree, degree)
    # The first entry of an index says whether the harmonic is odd in the first coordinate.
    first = (abs(order) + (order < 0)) % 2
    index = [first, abs(order) - first, degree - abs(order)]
    harmonic = SphericalHarmonics(3, degree, indices=np.array([index]))
    ax = plot_on_sphere(harmonic, resolution=int(np.clip(4 * degree, 160, 400)), ax=ax)
    ax.set_title(f"degree {degree}, order {order}", fontsize="medium")
    return ax


def plot_map(
    model: Any,
    statistic: str = "mean",
    *,
    extras: Sequence[float] = (),
    region: tuple[float, float, float, float] | None = None,
    resolution: int = 180,
    output: int = 0,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """
    Predictions on a map, with a colour bar. New axes for the whole world are an equal-area map.

    :param model: a GPflow model or an estimator whose first inputs are "latlon" or "sphere".
    :param statistic: "mean" for the mean of y or a class's probability, or "std" for the standard
        deviation of f, which leaves out the noise.
    :param extras: the value of each column after the location.
    :param region: (south, north, west, east) in degrees. East may pass 180, to cross the date line.
    :param resolution: the number of cells from west to east.
    :param output: which target or class to show, if there are several.
    :param ax: plain axes, in degrees, or one of matplotlib's geographic projections.
    :param style: for `pcolormesh`, such as `cmap`, `vmin` and `vmax`.
    """
    if statistic not in _STATISTICS:
        raise ValueError(f"statistic must be one of {list(_STATISTICS)}, not {statistic!r}.")
    check_integer("resolution", resolution, 4)
    south, north, west, east = region or (-90, 90, -180, 180)
    if not (-90 <= south < north <= 90 and west < east):
        raise ValueError(f"region must be (south, north, west, east), each pair rising: {region}.")
    lat, lon = _cell_centres(south, north, resolution // 2), _cell_centres(west, east, resolution)
    subject = as_subject(model)
    X = _rows_at(subject, np.stack(np.meshgrid(lat, lon, indexing="ij"), -1).reshape(-1, 2), extras)
    values = pick(subject.observed(X)[0] if statistic == "mean" else subject.latent(X)[1], output)

    ax = axes_or_new(ax, (6.5, 3.4), projection=None if region else "mollweide")
    if isinstance(ax, GeoAxes):
        lat, lon = np.radians(lat), np.radians(lon)
        ax.set_longitude_grid(60)
        ax.set_latitude_grid(30)
        ax.tick_params(labelbottom=False, labelsize="small")
        ax.grid(color="white", alpha=0.4, linewidth=0.5)
    else:
        aspect = 1 / np.cos(np.radians(south + north) / 2)
        ax.set(xlabel="longitude", ylabel="latitude", aspect=aspect)
    label, colours = _STATISTICS[statistic]
    if subject.is_classifier and statistic == "mean":
        label = f"probability of {subject.classes()[-subject.model.num_latent_gps :][output]}"
    style = {"cmap": colours, "rasterized": True, **style}
    mesh = ax.pcolormesh(lon, lat, values.reshape(len(lat), len(lon)), **style)
    ax.figure.colorbar(mesh, ax=ax, label=label, shrink=0.75)
    return ax


def _rows_at(subject: Subject, latlon: np.ndarray, extras: Sequence[float]) -> np.ndarray:
    kind, width = subject.location()
    if (kind, width) not in (("latlon", 2), ("sphere", 3)):
        raise ValueError(
            'A map needs a model with inputs="latlon", or inputs="sphere" in three coordinates.'
        )
    location = latlon if kind == "latlon" else from_latlon(latlon).numpy()
    X = subject.read(np.hstack([location, np.tile(extras, (len(latlon), 1))]))
    try:
        subject.latent(X[:1])
    except ValueError as error:
        raise ValueError(
            f"{error} Give extras a value for each column after the location."
        ) from None
    return X


def _cell_centres(low: float, high: float, count: int) -> np.ndarray:
    return low + (high - low) * (np.arange(count) + 0.5) / count
