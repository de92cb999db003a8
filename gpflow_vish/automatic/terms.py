"""A prediction as a sum of terms, each of which depends on a few of the user's columns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpflow_vish.automatic.posterior import Posterior
from gpflow_vish.automatic.result import Result
from gpflow_vish.models import Predictor

LOCAL, BASELINE = "similar rows", "baseline"
_MAX_NAMED = 5


class Term(NamedTuple):
    """A part [N, L] of the latent mean in the user's units, less its average on the training rows."""

    name: str
    columns: Sequence[int]
    mean: np.ndarray
    stddev: np.ndarray | None


def name_of(columns: Sequence[int], names: Sequence[str], location_width: int) -> str:
    parts = list(dict.fromkeys("location" if c < location_width else names[c] for c in columns))
    return " × ".join(parts) if len(parts) <= _MAX_NAMED else f"{len(parts)} inputs together"


def features_by_columns(result: Result) -> dict[tuple[int, ...], list[int]]:
    """The features that depend on each set of the user's columns. The constant depends on none."""
    sources, places = result.transform.inputs.sources, {}  # type: ignore[var-annotated]
    first = 0
    for group in result.posterior.groups:
        whole = tuple(sorted({column for own in group.columns for column in sources[own]}))
        for place, index in enumerate(group.indices, first):
            own = (
                [[], *(sources[c] for c in group.columns)][index.argmax()]
                if group.is_linear
                else whole
            )
            places.setdefault(tuple(own), []).append(place)
        first += len(group.indices)
    return places


def split_prediction(
    result: Result, X: np.ndarray, names: Sequence[str], with_stddev: bool = False
) -> list[Term]:
    """The terms at the rows X: the harmonics' by their columns, the remainder, and the baseline."""
    (inputs, targets), posterior = result.transform, result.posterior
    scaled, harmonics, terms = inputs(X), posterior.harmonics, []
    usual = inputs(result.memory.rows.X[:2000]) if result.memory else None
    whole, left = posterior.mean(scaled), 0 if usual is None else posterior.mean(usual).mean(axis=0)
    if isinstance(harmonics, Predictor):
        averages = _average_features(result, harmonics, usual)
        features = harmonics.feature_map(scaled, harmonics.scales)[0] - averages[:, None]
        left = averages @ harmonics.mean if usual is None else left
        for columns, own in features_by_columns(result).items():
            stddev = None
            if with_stddev and harmonics.root is not None:
                stddev = (
                    np.linalg.norm(harmonics.root[:, :, own] @ features[own], axis=1).T
                    * targets.spread
                )
            mean = features[own].T @ harmonics.mean[own] * targets.spread
            terms += [
                Term(name_of(columns, names, inputs.location_width), columns, mean, stddev)
            ] * bool(columns)
    if posterior.has_remainder or not terms and not isinstance(harmonics, Predictor):
        local = (whole - left) * targets.spread - sum(term.mean for term in terms)
        stddev = result.marginals(X)[1] if with_stddev else None
        terms.append(Term(LOCAL, local_columns(result), local, stddev))
    return [*terms, Term(BASELINE, (), 0 * whole + targets.mean + targets.spread * left, None)]


def local_columns(result: Result) -> list[int]:
    """The user's columns by which the remainder finds similar rows, the most telling first."""
    inputs, posterior = result.transform.inputs, result.posterior
    if not (isinstance(posterior, Posterior) and posterior.candidate.remainder):
        return list(range(inputs.input_width))
    rates, sources = posterior.candidate.remainder.rates[: inputs.num_columns], inputs.sources
    ranked = (column for own in np.argsort(-rates) if rates[own] > 0 for column in sources[own])
    return list(dict.fromkeys(ranked)) or list(range(inputs.input_width))


def _average_features(result: Result, harmonics: Predictor, rows: np.ndarray | None) -> np.ndarray:
    """Over these scaled rows or, if the fit kept none, from its sums: the first feature is constant."""
    if rows is not None:
        return harmonics.feature_map(rows, harmonics.scales)[0].mean(axis=1)
    inputs = result.transform.inputs
    centre = np.eye(1, inputs.width) * bool(inputs.sphere_dim)
    centre[:, inputs.circles[:, 0]] = 1
    features = harmonics.feature_map(centre, harmonics.scales)[0][:, 0]
    if not isinstance(result.posterior, Posterior):
        return features
    gram = result.posterior.sums[0].gram
    return gram[0] / gram[0, 0] * features[0]
