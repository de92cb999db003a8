"""
One model of each kind, and the saved files that every later release must still open.

`python -m tests.persistence.cases` writes the files that are missing. Never replace one.
"""

from pathlib import Path

import gpflow
import numpy as np
import tensorflow_probability as tfp

import gpflow_vish as vish
from gpflow_vish.harmonics import harmonic_indices
from gpflow_vish.persistence import FORMAT_VERSION
from tests.models.cases import collapsed, harmonic_noise, kernel, table

FIXTURES = Path(__file__).parent / "fixtures"
X_NEW = np.array([[0.3, -1.2], [2.0, 0.1], [0.0, 0.0]])


def shaken(model):
    """The model with no trainable parameter left at a value that a constructor would give it."""
    rng = np.random.default_rng(0)
    for variable in model.trainable_variables:
        variable.assign_add(0.1 * rng.normal(size=variable.shape))
    return model


def svgp(prior=None, likelihood=None, features=None, **options):
    prior = prior or kernel()
    likelihood = likelihood or gpflow.likelihoods.Gaussian()
    features = vish.SphericalHarmonicFeatures(prior) if features is None else features
    return shaken(gpflow.models.SVGP(prior, likelihood, features, num_data=100, **options))


def collapsed_sum():
    indices = [harmonic_indices(2, [0, 1, 3]), harmonic_indices(3, [1, 2])[::2]]
    prior = vish.kernels.Pruned(vish.kernels.grouped([[1], [0, 1]], max_degree=3), indices)
    return shaken(vish.models.CollapsedGPR(table(), prior, noise_variance=harmonic_noise()))


def collapsed_targets():
    mean = gpflow.functions.Linear(np.eye(2), [0.1, 0.2])
    return shaken(collapsed(table(num_targets=2), noise_variance=[0.1, 0.3], mean_function=mean))


def coregionalised():
    latents = [kernel(), vish.kernels.ArcCosine(2, 2)]
    features = gpflow.inducing_variables.SeparateIndependentInducingVariables(
        [
            vish.SphericalHarmonicFeatures(latent, indices=[harmonic_indices(3, [1])])
            for latent in latents
        ]
    )
    mixed = gpflow.kernels.LinearCoregionalization(latents, W=np.ones((3, 2)))
    return svgp(mixed, features=features, num_latent_gps=2)


def exact():
    prior = vish.kernels.ChordalMatern32(2)
    prior.variance.prior = tfp.distributions.Gamma(np.float64(2), np.float64(3))
    likelihood = gpflow.likelihoods.Gaussian(harmonic_noise())
    return shaken(gpflow.models.GPR(table(20), prior, likelihood=likelihood))


def chosen():
    X, Y = table()
    likelihood = gpflow.likelihoods.Poisson()
    return svgp(vish.training.choose_kernel((X, np.round(np.exp(Y))), 12, likelihood), likelihood)


MODELS = {
    "collapsed_sum": collapsed_sum,
    "collapsed_targets": collapsed_targets,
    "svgp_bernoulli": lambda: svgp(likelihood=gpflow.likelihoods.Bernoulli(), q_diag=True),
    "svgp_coregionalised": coregionalised,
    "gpr": exact,
    "svgp_chosen": chosen,
    "svgp_inputs": lambda: svgp(
        vish.kernels.Matern32(2, 2, inputs="periodic", period=3.0, centre=0.5)
        + gpflow.kernels.Linear()
    ),
}

if __name__ == "__main__":
    folder = FIXTURES / f"format_{FORMAT_VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    for name, build in MODELS.items():
        if not any(FIXTURES.glob(f"*/{name}.vish")):
            model = build()
            vish.save(model, folder / f"{name}.vish")
            np.savetxt(folder / f"{name}.txt", np.hstack(model.predict_y(X_NEW)))
