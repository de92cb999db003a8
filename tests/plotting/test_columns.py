"""Categories, times and users' text, on synthetic rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from gpflow_vish import plotting
from gpflow_vish.estimators import VISHRegressor

from .drawn import band_edges

EFFECTS = {"$1 to $_2": 0.0, "b": 3.0, "c": -2.0}
rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "plan $^ $": rng.choice(list(EFFECTS), 200, p=[0.5, 0.3, 0.2]),
        "day": pd.date_range("2020", periods=200),
        "x": np.where(rng.random(200) < 0.1, np.nan, rng.uniform(-1, 1, 200)),
    }
)
Y = X["plan $^ $"].map(EFFECTS) + np.arange(200) / 100 + X["x"].fillna(0) ** 2
Y += 0.05 * rng.normal(size=200)


@pytest.fixture(scope="module")
def fitted():
    return VISHRegressor().fit(X, Y)


@pytest.mark.parametrize("plot", [plotting.plot_fit, plotting.plot_partial_dependence])
def test_levels_are_labelled_points(fitted, plot):
    ax = plot(fitted, X, column="plan $^ $")
    assert [text.get_text() for text in ax.get_xticklabels()] == [r"\$1 to \$_2", "b", "c"]
    means = ax.lines[0].get_ydata()
    assert_allclose(means - means[0], list(EFFECTS.values()), atol=0.1)


def test_partial_dependence_is_the_average_prediction_within_its_band(fitted):
    ax = plotting.plot_partial_dependence(fitted, X[:60], "x")
    x, mean = ax.lines[0].get_data()
    assert mean[9] == pytest.approx(fitted.predict(X[:60].assign(x=x[9])).mean())
    low, high = band_edges(ax.collections[0])
    true = (Y - X["x"].fillna(0) ** 2)[:60].mean() + x**2
    assert np.mean((low < true) & (true < high)) > 0.6
    assert np.median(high - low) < 0.3


def test_times_are_on_a_calendar_and_may_go_on(fitted):
    x = plotting.plot_fit(fitted, X, Y, column="day", limits=("2020", "2021")).lines[0].get_xdata()
    assert list(x[[0, -1]]) == [np.datetime64("2020"), np.datetime64("2021")]


def test_every_other_plot_takes_the_frame(fitted):
    assert plotting.plot_terms(fitted, X)[0].get_title() == r"plan \$^ \$"
    assert plotting.plot_relevance(fitted).get_yticklabels()[-1].get_text() == r"plan \$^ \$"
    assert plotting.plot_calibration(fitted, X, Y).lines[0].get_ydata()[-1] > 0.95


def test_a_map_fits_its_stations_across_the_date_line():
    sites = rng.uniform([-20, 170], [-10, 190], (60, 2))
    sites[:, 1] -= 360 * (sites[:, 1] > 180)
    model = VISHRegressor(inputs="latlon").fit(sites, sites[:, 0] + rng.normal(size=60))
    plain, noisy = (plotting.plot_map(model, "std", stations=True, with_noise=n) for n in (0, 1))
    assert_allclose([*plain.get_xlim(), *plain.get_ylim()], [170, 190, -20, -10], atol=1.5)
    assert len(plain.collections[1].get_offsets()) == 60
    assert (noisy.collections[0].get_array() > 0.7).all()
    assert plain.collections[0].get_array().mean() < 0.7
