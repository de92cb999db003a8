import gpflow
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import lpmv

import gpflow_vish as vish
from gpflow_vish import plotting
from gpflow_vish.estimators import VISHClassifier, VISHRegressor

POINTS = vish.sphere.project(np.random.default_rng(0).normal(size=(200, 3))).numpy()
LATLON = vish.sphere.to_latlon(POINTS).numpy()


def globe_of(function, **options):
    return np.asarray(plotting.plot_on_sphere(function, **options).images[0].get_array())


def cells(ax):
    """The latitudes and longitudes [N, 2] of a map's cells, and their values."""
    mesh = ax.collections[0]
    corners = np.asarray(mesh.get_coordinates())
    centres = (corners[1:, 1:] + corners[:-1, :-1]).reshape(-1, 2)[:, ::-1] / 2
    return np.degrees(centres) if ax.name == "mollweide" else centres, mesh.get_array().ravel()


def test_the_centre_faces_the_viewer_with_north_up_and_east_right():
    x, y, z = (globe_of(lambda p, i=i: p[:, i], centre=(0, 90), resolution=5) for i in range(3))
    assert y[2, 2] == pytest.approx(1)
    assert_allclose(z[:, 2], [-0.8, -0.4, 0, 0.4, 0.8], atol=1e-12)
    assert_allclose(x[2], [0.8, 0.4, 0, -0.4, -0.8], atol=1e-12)


@pytest.mark.parametrize(("degree", "order"), [(1, 0), (3, 1), (3, -1), (4, 2), (4, -2), (5, -5)])
def test_a_harmonic_is_the_textbook_one(degree, order, ax):
    def textbook(p):
        angle = order * np.arctan2(p[:, 1], p[:, 0])
        return lpmv(abs(order), degree, p[:, 2]) * (np.sin(angle) if order < 0 else np.cos(angle))

    assert plotting.plot_harmonic(degree, order, ax=ax) is ax
    (image,) = ax.images
    correlation = np.corrcoef(image.get_array().ravel(), globe_of(textbook).ravel())[0, 1]
    assert abs(correlation) == pytest.approx(1)
    assert image.norm(0) == 0.5
    assert image.origin == "lower"


@pytest.mark.parametrize(("inputs", "X"), [("latlon", LATLON), ("sphere", POINTS)])
@pytest.mark.parametrize("region", [None, (-40, 10, 150, 210)])
def test_a_map_shows_each_place_its_own_value(inputs, X, region):
    kernel = vish.kernels.Matern32(X.shape[1], 2, inputs=inputs)
    model = vish.models.CollapsedGPR((X, POINTS @ [1, 2, 3]), kernel, noise_variance=1e-4)
    latlon, values = cells(plotting.plot_map(model, region=region, resolution=12))
    assert_allclose(values, vish.sphere.from_latlon(latlon).numpy() @ [1, 2, 3], atol=1e-3)
    assert_allclose(latlon.mean(axis=0), [-15, 180] if region else [0, 0], atol=1e-9)


def test_an_estimator_with_an_extra_column(ax):
    X = np.column_stack([LATLON, np.arange(200)])
    model = VISHRegressor(inputs="latlon").fit(X, 10 * POINTS[:, 0] + X[:, 2] / 50)
    assert plotting.plot_map(model, "std", extras=[70], resolution=8, ax=ax, vmin=0) is ax
    latlon, values = cells(ax)
    rows = np.insert(latlon, 2, 70, axis=1)
    assert_allclose(values, model.predict(rows, return_std=True, with_noise=False)[1], rtol=1e-4)
    assert ax.collections[0].norm.vmin == 0
    options = {
        "extras": [70],
        "resolution": 8,
        "region": np.array([0, 40, 0, 80]),
        "stations": None,
    }
    raw, own = (cells(plotting.plot_map(m, **options))[1] for m in (model.to_gpflow(), model))
    assert_allclose(raw, own, rtol=1e-4)
    bars = plotting.plot_relevance(model).get_yticklabels()
    assert [bar.get_text() for bar in bars] == ["x2", "location"]
    with pytest.raises(ValueError, match="Give extras a value"):
        plotting.plot_map(model)


def test_a_classifier_maps_its_probability():
    model = VISHClassifier(9, inputs="sphere").fit(POINTS, np.where(POINTS[:, 2] > 0, "N", "S"))
    ax = plotting.plot_map(model, resolution=8)
    latlon, values = cells(ax)
    assert np.array_equal(values > 0.5, latlon[:, 0] < 0)
    assert ax.collections[0].colorbar.ax.get_ylabel() == "probability of S"
    with pytest.raises(ValueError, match="cannot vary alone"):
        plotting.plot_fit(model, POINTS)


def test_refusals(regressor):
    late = vish.kernels.Matern32(2, 2, inputs="latlon", active_dims=[1, 2])
    with pytest.raises(ValueError, match="first columns"):
        plotting.plot_map(gpflow.models.GPR((POINTS, POINTS), late))
    with pytest.raises(ValueError, match='inputs="latlon"'):
        plotting.plot_map(regressor)
    with pytest.raises(ValueError, match="statistic"):
        plotting.plot_map(regressor, "variance")
    with pytest.raises(ValueError, match="south, north, west, east"):
        plotting.plot_map(regressor, region=(-120, -60, 20, 50))
    with pytest.raises(ValueError, match="order must be from -2 to 2"):
        plotting.plot_harmonic(2, 3)
    with pytest.raises(ValueError, match="one sample"):
        plotting.plot_on_sphere(vish.sample_prior(vish.kernels.Matern32(3, 1, inputs="sphere"), 2))
