"""The schema of this package's classes."""

from importlib import import_module
from operator import attrgetter

import numpy as np

from gpflow_vish import kernels
from gpflow_vish.inference import SphericalHarmonicFeatures
from gpflow_vish.likelihoods import Logistic, Softmax
from gpflow_vish.models import CollapsedGPR, ExactGPR, FullScaleGPR, HarmonicNoise, Sums
from gpflow_vish.persistence.fit_kinds import migrate_estimator
from gpflow_vish.persistence.kinds import Fields, Kind, kind, named
from gpflow_vish.projections import Projection


def _zonal(cls: type, arguments: str = "", parameters: str = "") -> Kind:
    return kind(
        cls,
        f"input_dim radial_power active_dims {arguments}",
        f"projection variance {parameters}",
        derived={
            "inputs": attrgetter("projection.inputs"),
            "period": attrgetter("projection.period"),
            "max_degree": lambda kernel: kernel.max_degree if kernel.is_truncated else None,
        },
    )


def _describe_collapsed(model: CollapsedGPR) -> Fields:
    names = ["input_dim", "kernel", "inducing_variable", "mean_function", "likelihood"]
    return {name: getattr(model, name) for name in names} | {"sums": model.sums()._asdict()}


def _build_collapsed(fields: Fields) -> CollapsedGPR:
    sums = Sums(**fields["sums"])
    placeholder = np.zeros((1, fields["input_dim"])), np.zeros((1, len(sums.squares)))
    model = CollapsedGPR(
        placeholder,
        fields["kernel"],
        fields["inducing_variable"],
        mean_function=fields["mean_function"],
    )
    model.likelihood = fields["likelihood"]
    model.set_sums(sums)
    return model


def _describe_full_scale(model: FullScaleGPR) -> Fields:
    names = "data kernel remainder num_neighbors inducing_variable mean_function likelihood noise"
    return {name: getattr(model, name) for name in f"{names} fixed_sums neighbor_rates".split()}


def _build_full_scale(fields: Fields) -> FullScaleGPR:
    *data, known_noise = fields["data"]
    parts = (fields[name] for name in ("kernel", "remainder", "num_neighbors", "inducing_variable"))
    model = FullScaleGPR(
        data, *parts, mean_function=fields["mean_function"], known_noise=known_noise
    )
    model.likelihood = fields["likelihood"]
    model.site_noise = None if fields["noise"] is model.likelihood else fields["noise"]
    model.set_sums(fields["fixed_sums"])
    model.update_neighbors(fields["neighbor_rates"])
    return model


def _describe_features(features: SphericalHarmonicFeatures) -> Fields:
    return {"indices": features.harmonics.indices}


def _build_features(fields: Fields) -> SphericalHarmonicFeatures:
    """Features keep no kernel, so any kernel that has their harmonics will do to build them."""
    sizes = [(index.shape[1] - 1, index.sum(axis=1).max(initial=0)) for index in fields["indices"]]
    terms = [kernels.Matern32(D, degree, active_dims=list(range(D))) for D, degree in sizes]
    return SphericalHarmonicFeatures(kernels.GroupSum(terms), indices=fields["indices"])


OWN_KINDS = named(
    "vish",
    Kind(CollapsedGPR, _describe_collapsed, _build_collapsed),
    Kind(FullScaleGPR, _describe_full_scale, _build_full_scale),
    Kind(SphericalHarmonicFeatures, _describe_features, _build_features),
    kind(ExactGPR, "data kernel likelihood"),
    kind(Logistic),
    kind(Softmax, "num_classes"),
    kind(HarmonicNoise, "kernel coefficients limits", "coefficients limits level"),
    kind(Projection, "input_dim inputs centre period", "weights bias"),
    kind(kernels.GroupSum, "kernels", "active_dims"),
    kind(
        kernels.Pruned,
        "kernel transform nugget",
        derived={"indices": attrgetter("harmonics.indices")},
    ),
    _zonal(kernels.ArcCosine, "order"),
    _zonal(kernels.ChordalMatern32, parameters="lengthscales"),
    _zonal(kernels.DeepArcCosine, "depth"),
    _zonal(kernels.FreeSpectrum, parameters="log_spectrum"),
    _zonal(kernels.Matern12, parameters="lengthscales"),
    _zonal(kernels.Matern32, parameters="lengthscales"),
    _zonal(kernels.Matern52, parameters="lengthscales"),
    _zonal(kernels.NeuralTangent, "depth closed_form"),
    _zonal(kernels.PolynomialDecay, parameters="decay"),
    _zonal(kernels.SquaredExponential, parameters="lengthscales"),
)

ESTIMATORS = {"vish.VISHClassifier", "vish.VISHRegressor"}
"""Classes of `gpflow_vish.estimators`, which have `get_state()` and `from_state(state)`."""


def estimator_kind(name: str) -> Kind:
    """This imports scikit-learn, so it waits until an estimator is met."""
    cls = getattr(import_module("gpflow_vish.estimators"), name.removeprefix("vish."))
    return Kind(cls, cls.get_state, lambda state: cls.from_state(migrate_estimator(state)))
