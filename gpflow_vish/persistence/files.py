"""`save` and `load`."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from gpflow_vish.defaults import default_float
from gpflow_vish.persistence.archive import read_archive, reported_as_damage, write_archive
from gpflow_vish.persistence.encoding import Decoder, Encoder

_FLOATS = {"float32": np.float32, "float64": np.float64}


def save(model: Any, path: str | PathLike) -> None:
    """
    Write a model or an estimator to one file. If that fails, a file already there is untouched.

    An estimator, a `FullScaleGPR` and a `GPR` are saved with the training rows that they hold. A
    `CollapsedGPR` is saved with its sufficient statistics, and without its rows.

    :param model: a fitted estimator, a `Fitted`, a GPflow model with harmonic features, or a
        kernel.
    :param path: where to write. The file holds no pickle and no code.
    """
    if isinstance(model, str | PathLike):
        raise TypeError("save takes the model first, and then the path.")
    encoder = Encoder()
    root = encoder.encode(model, type(model).__name__)
    manifest = {"float": _float_type(encoder), "root": root, "objects": encoder.objects}
    write_archive(Path(path), manifest, encoder.arrays)


def load(path: str | PathLike) -> Any:
    """
    Read a saved model or estimator.

    :param path: a file that `save` wrote, in this release or an earlier one.
    :return: the model or estimator, in the float type that it had.
    :raises FileFormatError: if the file is foreign, truncated, damaged or from a later release.
    """
    manifest, arrays = read_archive(Path(path))
    with reported_as_damage(Path(path)), default_float(_FLOATS[manifest["float"]]):
        return Decoder(manifest["objects"], arrays).decode(manifest["root"])


def _float_type(encoder: Encoder) -> str:
    """GPflow's default float when the model was built, which need not be the default now."""
    values = (entry["fields"] for entry in encoder.objects if entry["kind"] == "gpflow.Parameter")
    types = (encoder.arrays[fields["unconstrained"]["array"]].dtype.name for fields in values)
    return next(types, "float64")
