"""An automatic fit, in words."""

from collections.abc import Sequence

import numpy as np

from gpflow_vish.automatic.posterior import Posterior
from gpflow_vish.automatic.result import Result


def column_names(result: Result, names: Sequence[str]) -> list[str]:
    """A name for each of the model's columns, given the names of the user's."""
    inputs = result.transform.inputs
    names = ["location"] * inputs.location_width + list(names[inputs.location_width :])
    sources = inputs.sources(len(names))[: inputs.num_columns]
    parts = [list(dict.fromkeys(names[column] for column in source)) for source in sources]
    columns = [part[0] if len(part) == 1 else f"({' ± '.join(part)})" for part in parts]
    coded = [f"levels of {columns[column]}" for column in inputs.codes]
    directions = ["learned directions"] * inputs.directions.shape[1]
    return columns + coded + directions + ["the harmonics' prediction"] * bool(inputs.guide)


def term_names(result: Result, names: Sequence[str]) -> list[str]:
    """A name for each term of the harmonic kernel."""
    columns = column_names(result, names)
    return [
        "linear" if group.is_linear else ", ".join(dict.fromkeys(columns[i] for i in group.columns))
        for group in result.posterior.groups
    ]


def describe(result: Result, names: Sequence[str]) -> str:
    posterior, relevance = result.posterior, result.relevance
    groups = posterior.groups
    lines = [f"Features: {sum(len(g.indices) for g in groups)}" if groups else "Exact inference"]
    for name, group in zip(term_names(result, names), groups, strict=True):
        lines.append(f"  {len(group.indices):5} up to degree {group.degrees.max():<3}  {name}")
    if isinstance(posterior, Posterior):
        lines.append(_remainder(posterior, column_names(result, names)))
    noise = ", with noise that depends on the inputs" if posterior.has_varying_noise else ""
    lines.append(f"Likelihood: {posterior.family.name}{noise}")
    if result.memory:
        lines.append(
            f"Training rows kept: {result.memory.rows.num_rows:,} with distinct inputs. "
            "A saved copy contains them."
        )
    lines.append("Relevance:")
    lines += [f"  {relevance[i]:6.1%}  {names[i]}" for i in np.argsort(-relevance)]
    return "\n".join(lines)


def _remainder(posterior: Posterior, columns: Sequence[str]) -> str:
    kriging = posterior.candidate.kriging
    if kriging is None:
        return "Remainder: none"
    rates = kriging.remainder.rates
    ranked = list(dict.fromkeys(columns[i] for i in np.argsort(-rates) if rates[i] > 0))
    which = "all rows" if kriging.is_exact else f"the {kriging.num_neighbors} nearest rows"
    return f"Remainder: from {which}" + f", mostly by {', '.join(ranked[:4])}" * bool(ranked)
