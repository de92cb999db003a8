"""An automatic fit, in words."""

from collections.abc import Sequence

import numpy as np

from gpflow_vish.automatic.result import Fitted
from gpflow_vish.kernels import Pruned


def column_names(fitted: Fitted, names: Sequence[str]) -> list[str]:
    """A name for each of the model's columns, given the names of the user's."""
    inputs = fitted.inputs
    names = ["location"] * inputs.location_width + list(names[inputs.location_width :])
    sources = inputs.sources(len(names))[: inputs.num_columns]
    parts = [list(dict.fromkeys(names[column] for column in source)) for source in sources]
    columns = [part[0] if len(part) == 1 else f"({' ± '.join(part)})" for part in parts]
    coded = [f"levels of {columns[column]}" for column in inputs.codes]
    return columns + coded + ["learned directions"] * inputs.directions.shape[1]


def term_names(fitted: Fitted, names: Sequence[str]) -> list[str]:
    """A name for each term of the model's kernel, if that is a sum."""
    columns = column_names(fitted, names)
    return [
        "linear"
        if term.radial_power
        else ", ".join(dict.fromkeys(columns[i] for i in term.active_dims))
        for term in fitted.model.kernel.kernel.kernels
    ]


def describe(fitted: Fitted, names: Sequence[str]) -> str:
    model, lines = fitted.model, []
    if isinstance(model.kernel, Pruned):
        lines.append(f"Features: {model.kernel.harmonics.size}")
        for name, indices in zip(
            term_names(fitted, names), model.kernel.harmonics.indices, strict=True
        ):
            lines.append(f"  {len(indices):5} up to degree {indices.sum(axis=1).max():<3}  {name}")
    else:
        lines.append(f"Exact inference on {len(model.data[0])} distinct rows")
    noise = ", with noise that depends on the inputs" if fitted.marginals.noise_profile else ""
    lines.append(f"Likelihood: {type(model.likelihood).__name__}{noise}")
    for low, high in fitted.targets.fences.T[np.isfinite(fitted.targets.fences[0])]:
        lines.append(
            f"Left out as gross outliers: rows with a target outside [{low:.4g}, {high:.4g}]"
        )
    lines.append("Relevance:")
    lines += [f"  {fitted.relevance[i]:6.1%}  {names[i]}" for i in np.argsort(-fitted.relevance)]
    return "\n".join(lines)
