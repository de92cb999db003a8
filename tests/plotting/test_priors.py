import gpflow
import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpflow_vish as vish
from gpflow_vish import plotting


def test_the_spectrum_is_the_heat_kernels(ax):
    kernel = vish.kernels.SquaredExponential(3, 6, inputs="sphere", lengthscales=0.5, variance=2)
    assert plotting.plot_spectrum(kernel, label="heat", ax=ax) is ax
    degree, variance = ax.lines[0].get_data()
    expected = (2 * degree + 1) * np.exp(-degree * (degree + 1) / 8)
    assert_allclose(variance, 2 * expected / expected.sum())
    assert (ax.get_yscale(), ax.lines[0].get_label()) == ("log", "heat")


def test_empty_degrees_are_left_out():
    (line,) = plotting.plot_spectrum(vish.kernels.ArcCosine(2, 6)).lines
    assert line.get_xdata().tolist() == [0, 1, 2, 4, 6]


def test_a_pruned_kernel_counts_only_its_harmonics():
    kernel = vish.kernels.FreeSpectrum(1, spectrum=[2, 1, 1], variance=6)
    pruned = vish.kernels.Pruned(kernel, [np.array([[0, 1], [1, 0], [0, 2]])])
    assert_allclose(plotting.plot_spectrum(pruned).lines[0].get_xydata(), [[1, 2], [2, 1]])


def test_terms_are_named_and_the_largest_come_first(regressor):
    kernel = vish.kernels.additive(3, max_degree=2)
    kernel.kernels[2].variance.assign(5.0)
    lines = plotting.plot_spectrum(kernel, max_terms=1).lines
    assert [line.get_label() for line in lines] == ["x2"]
    assert "wave" in [line.get_label() for line in plotting.plot_spectrum(regressor).lines]


def test_a_linear_function_is_a_sine_on_the_circle(ax):
    kernel, x = vish.kernels.Matern32(1, 2, weights=0.5, bias=2.0), np.array([3.0, -4, 0])
    assert plotting.plot_projection(kernel, x, f=x, ax=ax) is ax
    on_line, on_circle = (np.asarray(points.get_offsets()) for points in ax.collections)
    assert_allclose(on_line, [[-4, 4], [0, 4], [3, 4]])
    assert_allclose(on_circle / 2, [[-(0.5**0.5), 0.5**0.5], [0, 1], [0.6, 0.8]])
    swelling = np.hypot(*ax.lines[-1].get_data()) - 2
    assert_allclose(swelling / swelling[2], [-(0.5**0.5) / 0.6, 0, 1], atol=1e-12)


def test_rays_start_at_the_centre(ax):
    plotting.plot_projection(vish.kernels.Matern32(1, 2, centre=5.0, bias=4.0), [8.0], ax=ax)
    assert_allclose(ax.lines[1].get_xydata(), [[5, 0], [8, 4]])
    assert_allclose(ax.collections[1].get_offsets(), [[5 + 1.2, 1.6]])


def test_each_latent_gp_has_its_spectrum():
    kernels = [vish.kernels.Matern32(2, 2, variance=variance) for variance in (1, 3)]
    lines = plotting.plot_spectrum(gpflow.kernels.SeparateIndependent(kernels)).lines
    totals = {line.get_label(): line.get_ydata().sum() for line in lines}
    assert totals == pytest.approx({"GP 0: Matern32": 1, "GP 1: Matern32": 3})


def test_refusals(regressor):
    with pytest.raises(TypeError, match="zonal kernels"):
        plotting.plot_spectrum(gpflow.kernels.RBF())
    for model in regressor, vish.kernels.Matern32(2, 2):
        with pytest.raises(ValueError, match="input_dim=1"):
            plotting.plot_projection(model, [0.0])
    with pytest.raises(ValueError, match="f has shape"):
        plotting.plot_projection(vish.kernels.Matern32(1, 2), [0.0], [1.0, 2.0])
