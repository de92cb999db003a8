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

    A `CollapsedGPR` is saved with its sums, and without its rows. A `GPR` needs its rows.
    """
    if isinstance(model, str | PathLike):
        raise TypeError("save takes the model first, and then the path.")
    encoder = Encoder()
    root = encoder.encode(model, type(model).__name__)
    manifest = {"float": _float_type(encoder), "root": root, "objects": encoder.objects}
    write_archive(Path(path), manifest, encoder.arrays)


def load(path: str | PathLike) -> Any:
    """
    The model or estimator in a file that `save` wrote, in the float type that it had.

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
