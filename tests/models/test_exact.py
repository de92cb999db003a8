import gpflow
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

import gpflow_vish as vish


@pytest.mark.parametrize("options", [{}, {"radial_power": 0, "centre": 0.5}])
def test_the_weighted_exact_model_has_the_right_density_and_snapshot(options):
    rng = np.random.default_rng(0)
    X, Y, weights = rng.normal(size=(40, 3)), rng.normal(size=(40, 2)), np.linspace(0.5, 2, 40)
    kernel = vish.kernels.ChordalMatern32(
        3, variance=1.3, lengthscales=0.7, weights=[0.5, 1, 0.2], **options
    )
    model = vish.models.ExactGPR((X, Y, weights), kernel, gpflow.likelihoods.Gaussian(0.2))
    expected = multivariate_normal(cov=kernel(X) + np.diag(0.2 / weights)).logpdf(Y.T).sum()
    assert model.maximum_log_likelihood_objective().numpy() == pytest.approx(expected)
    assert_allclose(model.predictor()(X + 0.3), model.predict_f(X + 0.3), atol=1e-7)
