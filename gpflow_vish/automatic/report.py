"""An automatic fit, in words."""

from collections.abc import Sequence
from textwrap import fill

import numpy as np

from gpflow_vish.automatic.posterior import Posterior
from gpflow_vish.automatic.result import Result
from gpflow_vish.automatic.terms import features_by_columns, local_columns, name_of
from gpflow_vish.automatic.transform.columns import CALENDAR

_WIDTH, _MAX_INPUTS, _MAX_INTERACTIONS = 100, 10, 6


def term_names(result: Result, names: Sequence[str]) -> list[str]:
    """A name for each term of the harmonic kernel."""
    inputs = result.transform.inputs
    sources = inputs.sources
    return [
        "linear"
        if group.is_linear
        else name_of(
            sorted({c for own in group.columns for c in sources[own]}), names, inputs.location_width
        )
        for group in result.posterior.groups
    ]


def describe(result: Result, names: Sequence[str]) -> str:
    posterior, names = result.posterior, [name[:80] for name in names]
    noise = ", with noise that depends on the inputs" if posterior.has_varying_noise else ""
    size = sum(len(group.indices) for group in posterior.groups)
    lines = [f"Likelihood: {posterior.family.name}{noise}"]
    lines += [f"Broad patterns: {size} features" if size else "Exact inference"]
    lines += [*_interactions(result, names), *_columns(result, names), _remainder(result, names)]
    if result.memory:
        lines.append(
            f"Training rows kept: {result.memory.rows.num_rows:,} with distinct inputs. "
            "A saved copy contains them."
        )
    lines = [
        fill(line, _WIDTH, subsequent_indent="  ", max_lines=2, placeholder=" …") for line in lines
    ]
    shares, ranked = result.relevance, np.argsort(-result.relevance)
    lines.append("Share of the variation in the predictions:")
    lines += [f"  {shares[i]:6.1%}  {names[i]}" for i in ranked[:_MAX_INPUTS]]
    others = ranked[_MAX_INPUTS:]
    return "\n".join(
        lines + [f"  {shares[others].sum():6.1%}  {len(others)} others"] * bool(len(others))
    )


def _interactions(result: Result, names: Sequence[str]) -> list[str]:
    """Those with the most features first."""
    width, features = result.transform.inputs.location_width, features_by_columns(result)
    ranked = sorted(features, key=lambda columns: -len(features[columns]))
    found = [name_of(c, names, width) for c in ranked if len({max(i, width - 1) for i in c}) > 1]
    return [f"Inputs that act together: {'; '.join(found[:_MAX_INTERACTIONS])}"] * bool(found)


def _columns(result: Result, names: Sequence[str]) -> list[str]:
    columns = result.transform.inputs.columns
    if columns is None:
        return []
    found = {
        "Categories": [f"{names[c.column]} ({len(c.keys):,} levels)" for c in columns.categories],
        "Jumps": [f"{names[c]} at {threshold:.4g}" for c, threshold in columns.jumps],
        "Cycles on offer": [
            f"{names[c]} ({CALENDAR.get(period, period) if columns.factors[c] else period})"
            for c, period in columns.cycles
        ],
    }
    return [f"{title}: {', '.join(items)}" for title, items in found.items() if items]


def _remainder(result: Result, names: Sequence[str]) -> str:
    kriging = (
        result.posterior.candidate.kriging if isinstance(result.posterior, Posterior) else None
    )
    if kriging is None:
        return "Local detail: none"
    width = result.transform.inputs.location_width
    ranked = list(dict.fromkeys(name_of([c], names, width) for c in local_columns(result)))
    which = "all rows" if kriging.is_exact else f"the {kriging.num_neighbors} most similar rows"
    return f"Local detail: from {which}, mostly by {', '.join(ranked[:4])}"
