"""The schema of GPflow's and TensorFlow Probability's classes."""

from operator import attrgetter

import gpflow
import tensorflow as tf
from gpflow import functions, inducing_variables, kernels, likelihoods
from gpflow.likelihoods.utils import inv_probit
from gpflow.quadrature import NDiagGHQuadrature
from tensorflow_probability import bijectors, distributions

from gpflow_vish.persistence.kinds import Fields, Kind, kind, named

LINKS = {
    "exp": tf.exp,
    "inv_probit": inv_probit,
    "sigmoid": tf.sigmoid,
    "softplus": tf.math.softplus,
    "square": tf.square,
}
"""The only functions that a file can name."""


def _describe_parameter(parameter: gpflow.Parameter) -> Fields:
    return {
        "unconstrained": parameter.unconstrained_variable,
        "transform": parameter.transform,
        "trainable": parameter.trainable,
        "prior": parameter.prior,
        "prior_on": parameter.prior_on.value,
    }


def _build_parameter(fields: Fields) -> gpflow.Parameter:
    # A round trip through the transform would cost digits, so the exact value is assigned after.
    unconstrained, transform = fields["unconstrained"], fields["transform"]
    parameter = gpflow.Parameter(
        transform.forward(tf.zeros_like(unconstrained)),
        transform=transform,
        prior=fields["prior"],
        prior_on=gpflow.base.PriorOn(fields["prior_on"]),
        trainable=fields["trainable"],
        dtype=unconstrained.dtype,
    )
    parameter.unconstrained_variable.assign(unconstrained)
    return parameter


def _parts(first: str, second: str) -> dict[str, attrgetter]:
    return {"first_part": attrgetter(first), "second_part": attrgetter(second)}


_PROBABILITY = named(
    "tfp",
    kind(bijectors.Chain, "bijectors"),
    kind(bijectors.Exp),
    kind(bijectors.FillTriangular, derived={"upper": lambda fill: fill.parameters["upper"]}),
    kind(bijectors.Identity),
    kind(bijectors.Scale, "scale log_scale"),
    kind(bijectors.Shift, "shift"),
    kind(bijectors.Sigmoid, "low high"),
    kind(bijectors.Softplus, "hinge_softness low"),
    kind(distributions.Beta, "concentration1 concentration0"),
    kind(distributions.Exponential, "rate"),
    kind(distributions.Gamma, "concentration rate log_rate"),
    kind(distributions.HalfCauchy, "loc scale"),
    kind(distributions.HalfNormal, "scale"),
    kind(distributions.InverseGamma, "concentration scale"),
    kind(distributions.Laplace, "loc scale"),
    kind(distributions.LogNormal, "loc scale"),
    kind(distributions.Normal, "loc scale"),
    kind(distributions.Uniform, "low high"),
)

_LIKELIHOODS = named(
    "gpflow.likelihoods",
    kind(likelihoods.Bernoulli, "invlink quadrature"),
    kind(likelihoods.Beta, "invlink scale_lower_bound quadrature", "scale"),
    kind(likelihoods.Exponential, "invlink quadrature"),
    kind(likelihoods.Gamma, "invlink shape_lower_bound quadrature", "shape"),
    kind(likelihoods.Gaussian, "", "variance scale variance_lower_bound scale_lower_bound"),
    kind(likelihoods.MultiClass, "num_classes invlink", "num_gauss_hermite_points"),
    kind(likelihoods.Ordinal, "bin_edges quadrature", "sigma"),
    kind(likelihoods.Poisson, "invlink binsize quadrature"),
    kind(likelihoods.RobustMax, "num_classes", "epsilon"),
    kind(likelihoods.Softmax, "num_classes", "num_monte_carlo_points"),
    kind(likelihoods.StudentT, "df scale_lower_bound quadrature", "scale"),
)

_FUNCTIONS = named(
    "gpflow.functions",
    kind(functions.Additive, derived=_parts("add_1", "add_2")),
    kind(functions.Constant, "", "c"),
    kind(functions.Identity, "input_dim"),
    kind(functions.Linear, "", "A b"),
    kind(
        functions.Polynomial,
        attributes="w",
        derived={
            "degree": lambda polynomial: int(polynomial.powers.numpy().max()),
            "input_dim": lambda polynomial: polynomial.powers.shape[1],
        },
    ),
    kind(functions.Product, derived=_parts("prod_1", "prod_2")),
    kind(functions.Zero, "output_dim"),
)

_KERNELS = named(
    "gpflow.kernels",
    kind(kernels.Constant, "active_dims", "variance"),
    kind(kernels.Linear, "active_dims", "variance"),
    kind(kernels.LinearCoregionalization, "kernels W", "W"),
    kind(kernels.Product, "kernels", "active_dims"),
    kind(kernels.SeparateIndependent, "kernels", "active_dims"),
    kind(kernels.SharedIndependent, "kernel output_dim", "active_dims"),
    kind(kernels.Sum, "kernels", "active_dims"),
    *(
        kind(cls, "active_dims", "variance lengthscales")
        for cls in (
            kernels.Exponential,
            kernels.Matern12,
            kernels.Matern32,
            kernels.Matern52,
            kernels.SquaredExponential,
        )
    ),
    kind(kernels.RationalQuadratic, "active_dims", "variance lengthscales alpha"),
    kind(kernels.White, "active_dims", "variance"),
)

_WRAPPERS = named(
    "gpflow.inducing_variables",
    kind(inducing_variables.FallbackSeparateIndependentInducingVariables, "inducing_variable_list"),
    kind(inducing_variables.FallbackSharedIndependentInducingVariables, "inducing_variable"),
    kind(inducing_variables.SeparateIndependentInducingVariables, "inducing_variable_list"),
    kind(inducing_variables.SharedIndependentInducingVariables, "inducing_variable"),
)

STOCK_KINDS = {
    "gpflow.Parameter": Kind(gpflow.Parameter, _describe_parameter, _build_parameter),
    "gpflow.NDiagGHQuadrature": kind(NDiagGHQuadrature, "dim n_gh"),
    "gpflow.models.GPR": kind(gpflow.models.GPR, "data kernel mean_function likelihood"),
    "gpflow.models.SVGP": kind(
        gpflow.models.SVGP,
        "kernel likelihood inducing_variable mean_function num_latent_gps whiten num_data",
        "q_mu q_sqrt",
        derived={"q_diag": lambda model: model.q_sqrt.shape.rank == 2},
    ),
    **_PROBABILITY,
    **_LIKELIHOODS,
    **_FUNCTIONS,
    **_KERNELS,
    **_WRAPPERS,
}
