"""Functions on the 2-sphere, as a globe or as a map."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle
from matplotlib.projections.geo import GeoAxes

from gpflow_vish.checks import check_integer
from gpflow_vish.harmonics import MAX_DEGREE, SphericalHarmonics
from gpflow_vish.plotting.canvas import axes_or_new, signed_colours, some_rows
from gpflow_vish.plotting.columns import literal
from gpflow_vish.plotting.subjects import Subject, as_subject, pick
from gpflow_vish.sphere import from_latlon, to_latlon

_WORLD = (-90, 90, -180, 180)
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
    :param ax: the axes to draw on. By default, new ones.
    :return: the axes.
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

    :param degree: the harmonic's degree, from 0.
    :param order: from `-degree` to `degree`: the number of waves around the pole, which are cosines
        of the longitude if it is positive, and sines if it is negative.
    :param ax: the axes to draw on. By default, new ones.
    :return: the axes.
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
    extras: Sequence[Any] = (),
    with_noise: bool = False,
    stations: Any = False,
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
        deviation of f.
    :param extras: the value of each column after the location.
    :param with_noise: whether "std" is that of a new observation.
    :param stations: locations to mark, as the model takes them; or True for its training rows'.
    :param region: (south, north, west, east) in degrees. East may pass 180, to cross the date line.
        By default, the extent of the stations or else of the training rows, if the model has them.
    :param resolution: the number of cells from west to east.
    :param output: which target or class to show, if there are several.
    :param ax: plain axes, in degrees, or one of matplotlib's geographic projections.
    :param style: for `pcolormesh`, such as `cmap`, `vmin` and `vmax`.
    :return: the axes.
    """
    if statistic not in _STATISTICS:
        raise ValueError(f"statistic must be one of {list(_STATISTICS)}, not {statistic!r}.")
    check_integer("resolution", resolution, 4)
    region = None if region is None else tuple(region)  # type: ignore[assignment]
    stations = False if stations is None else stations
    south, north, west, east = region or _WORLD
    if not (-90 <= south < north <= 90 and west < east):
        raise ValueError(f"region must be (south, north, west, east), each pair rising: {region}.")
    subject = as_subject(model)
    known = subject.training_inputs if isinstance(stations, bool) else stations
    if stations is True and known is None:
        raise ValueError(
            "The model has not kept its training rows. Pass their locations as stations."
        )
    sites = _locations(subject, known)
    south, north, west, east = region or _extent(sites) or _WORLD
    lat, lon = _cell_centres(south, north, resolution // 2), _cell_centres(west, east, resolution)
    X = _rows_at(subject, np.stack(np.meshgrid(lat, lon, indexing="ij"), -1).reshape(-1, 2), extras)
    mean, stddev = (subject.observed if statistic == "mean" or with_noise else subject.latent)(X)
    values = pick(mean if statistic == "mean" else stddev, output)
    sites[:, 1] = west + (sites[:, 1] - west) % 360

    is_world = (south, north, west, east) == _WORLD
    ax = axes_or_new(ax, (6.5, 3.4), projection="mollweide" if is_world else None)
    if isinstance(ax, GeoAxes):
        lat, lon, sites = np.radians(lat), np.radians(lon), np.radians(sites)
        ax.set_longitude_grid(60)
        ax.set_latitude_grid(30)
        ax.tick_params(labelbottom=False, labelsize="small")
        ax.grid(color="white", alpha=0.4, linewidth=0.5)
    else:
        aspect = 1 / np.cos(np.radians(south + north) / 2)
        ax.set(
            xlabel="longitude",
            ylabel="latitude",
            aspect=aspect,
            xlim=(west, east),
            ylim=(south, north),
        )
    label, colours = _STATISTICS[statistic]
    label = label.replace("of f", "of y") if with_noise else label
    if subject.is_classifier and statistic == "mean":
        label = (
            f"probability of {literal(subject.classes()[-subject.model.num_latent_gps :][output])}"
        )
    style = {"cmap": colours, "rasterized": True, **style}
    mesh = ax.pcolormesh(lon, lat, values.reshape(len(lat), len(lon)), **style)
    ax.figure.colorbar(mesh, ax=ax, label=label, shrink=0.75)
    if stations is not False:
        size = np.clip(3000 / len(sites), 0.5, 12)
        ax.scatter(sites[:, 1], sites[:, 0], size, "white", edgecolors="0.1", linewidths=size / 25)
    return ax


def _locations(subject: Subject, X: Any) -> np.ndarray:
    """The distinct latitudes and longitudes [n, 2] among up to 20,000 rows that start with one."""
    kind, width = subject.location()
    if (kind, width) not in (("latlon", 2), ("sphere", 3)):
        raise ValueError(
            'A map needs a model with inputs="latlon", or inputs="sphere" in three coordinates.'
        )
    X = np.zeros((0, width)) if X is None else np.asarray(X)
    located = X[some_rows(len(X), 20_000), :width].astype(float)
    return np.unique(
        to_latlon(located).numpy() if kind == "sphere" and len(X) else located[:, :2], axis=0
    )


def _extent(latlon: np.ndarray) -> tuple[float, float, float, float] | None:
    """A box around these places, less the widest gap in longitude, unless they span the world."""
    if len(latlon) == 0:
        return None
    lon = np.sort((latlon[:, 1] + 180) % 360 - 180)
    gaps = np.diff(lon, append=lon[0] + 360)
    west, width = lon[(np.argmax(gaps) + 1) % len(lon)], 360 - gaps.max()
    margin = max(width, np.ptp(latlon[:, 0])) / 30 or 1
    south, north = np.clip(np.quantile(latlon[:, 0], [0, 1]) + [-margin, margin], -90, 90)
    return (south, north, west - margin, west + width + margin) if width < 240 else None


def _rows_at(subject: Subject, latlon: np.ndarray, extras: Sequence[Any]) -> np.ndarray:
    location = latlon if subject.location()[0] == "latlon" else from_latlon(latlon).numpy()
    try:
        first = subject.read(np.array([[*location[0], *extras]], object))
        subject.latent(first)
    except ValueError as error:
        raise ValueError(
            f"{error} Give extras a value for each column after the location."
        ) from None
    return np.hstack([location, np.tile(first[:, location.shape[1] :], (len(latlon), 1))])


def _cell_centres(low: float, high: float, count: int) -> np.ndarray:
    return low + (high - low) * (np.arange(count) + 0.5) / count
