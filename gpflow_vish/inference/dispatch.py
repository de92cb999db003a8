"""The registrations through which stock GPflow models use harmonic features."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import product
from typing import Any

import tensorflow as tf
from gpflow import inducing_variables
from gpflow.base import MeanAndVariance, TensorType
from gpflow.conditionals import conditional
from gpflow.covariances import Kuf, Kuu
from gpflow.inducing_variables import InducingVariables, SharedIndependentInducingVariables
from gpflow.kernels import Kernel, LinearCoregionalization
from gpflow.kullback_leiblers import gauss_kl, prior_kl
from gpflow.posteriors import get_posterior_class
from gpflow.utilities import Dispatcher

from gpflow_vish.inference.features import MULTI_OUTPUT_KERNELS, SphericalHarmonicFeatures
from gpflow_vish.inference.posterior import (
    CoregionalizedHarmonicPosterior,
    HarmonicPosterior,
    unwrap,
)

_WRAPPERS = (
    inducing_variables.SharedIndependentInducingVariables,
    inducing_variables.SeparateIndependentInducingVariables,
    inducing_variables.FallbackSharedIndependentInducingVariables,
    inducing_variables.FallbackSeparateIndependentInducingVariables,
)


@Kuu.register(SphericalHarmonicFeatures, Kernel)
def _Kuu(features: SphericalHarmonicFeatures, kernel: Kernel, *, jitter: float = 0.0) -> tf.Tensor:
    # Dense, for the models that factorise it. Jitter would only change the prior.
    if isinstance(kernel, MULTI_OUTPUT_KERNELS):
        return Kuu(SharedIndependentInducingVariables(features), kernel)
    return tf.eye(features.num_inducing, dtype=features.expansion(kernel).dtype)


@Kuf.register(SphericalHarmonicFeatures, Kernel, object)
def _Kuf(features: SphericalHarmonicFeatures, kernel: Kernel, Xnew: TensorType) -> tf.Tensor:
    if isinstance(kernel, MULTI_OUTPUT_KERNELS):
        return Kuf(SharedIndependentInducingVariables(features), kernel, Xnew)
    return features.expansion(kernel)(Xnew)


@prior_kl.register(SphericalHarmonicFeatures, Kernel, object, object)
def _prior_kl(
    features: InducingVariables,
    kernel: Kernel,
    q_mu: TensorType,
    q_sqrt: TensorType,
    whiten: bool = False,
) -> tf.Tensor:
    return gauss_kl(tf.convert_to_tensor(q_mu), tf.convert_to_tensor(q_sqrt))


@get_posterior_class.register(Kernel, SphericalHarmonicFeatures)
def _posterior_class(kernel: Kernel, features: InducingVariables) -> type[HarmonicPosterior]:
    return _posterior_for(type(kernel))


def _posterior_for(kernel_type: type) -> type[HarmonicPosterior]:
    is_mixed = issubclass(kernel_type, LinearCoregionalization)
    return CoregionalizedHarmonicPosterior if is_mixed else HarmonicPosterior


def _conditional(
    kernel_type: type,
    Xnew: TensorType,
    features: InducingVariables,
    kernel: Kernel,
    f: TensorType,
    *,
    full_cov: bool = False,
    full_output_cov: bool = False,
    q_sqrt: TensorType | None = None,
    white: bool = False,
) -> MeanAndVariance:
    # The registered type decides on mixing, since sample_conditional reaches the latent GPs of a
    # LinearCoregionalization by passing it to the function for SeparateIndependent.
    posterior = _posterior_for(kernel_type)(kernel, features, f, q_sqrt, precompute_cache=None)
    return posterior.fused_predict_f(Xnew, full_cov, full_output_cov)


def _without_jitter(
    stock: Callable, features: InducingVariables, kernel: Kernel, **_: float
) -> Any:
    return stock(features, kernel)


def _divert(dispatcher: Dispatcher, position: int, routes: Mapping[tuple, Callable]) -> None:
    """
    Send wrapped harmonic features, in argument `position`, along `routes`, and the rest as before.

    Dispatch sees only the type of a multi-output wrapper, so this has to look inside it.
    """

    def choose(ours: Callable, stock: Callable, *args: Any, **kwargs: Any) -> Any:
        is_ours = any(isinstance(p, SphericalHarmonicFeatures) for p in unwrap(args[position]))
        return (ours if is_ours else stock)(*args, **kwargs)

    stock_routes = {types: dispatcher.dispatch_or_raise(*types) for types in routes}
    for types, ours in routes.items():
        dispatcher.add(types, partial(choose, ours, stock_routes[types]))


def _register_multi_output() -> None:
    pairs = list(product(_WRAPPERS, MULTI_OUTPUT_KERNELS))
    _divert(Kuu, 0, {p: partial(_without_jitter, Kuu.dispatch_or_raise(*p)) for p in pairs})
    _divert(prior_kl, 0, {(w, k, object, object): _prior_kl for w, k in pairs})
    _divert(get_posterior_class, 1, {(k, w): _posterior_class for w, k in pairs})
    # GPflow's multi-output conditionals name their posterior classes instead of dispatching.
    _divert(conditional, 1, {(object, w, k, object): partial(_conditional, k) for w, k in pairs})
    for kernel in MULTI_OUTPUT_KERNELS:
        types = (object, SphericalHarmonicFeatures, kernel, object)
        conditional.add(types, partial(_conditional, kernel))


_register_multi_output()
