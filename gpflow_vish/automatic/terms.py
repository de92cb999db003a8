"""A prediction as a sum of terms, each of which depends on a few of the user's columns."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from gpflow_vish.automatic.posterior import Posterior
from gpflow_vish.automatic.result import Result
from gpflow_vish.models import Predictor
from gpflow_vish.parallel import in_blocks

_MAX_NAMED, _BACKGROUND_ROWS, _GRID_SIZE, _MIN_RELEVANCE = 5, 40, 128, 0.005


class Term(NamedTuple):
    """A part [N, L] of the latent mean, in the user's units, that is zero on average."""

    name: str
    columns: Sequence[int]
    mean: np.ndarray
    stddev: np.ndarray


def name_of(columns: Sequence[int], names: Sequence[str], location_width: int) -> str:
    parts = list(dict.fromkeys("location" if c < location_width else names[c] for c in columns))
    return " × ".join(parts) if len(parts) <= _MAX_NAMED else f"{len(parts)} inputs together"


def features_by_columns(result: Result) -> dict[tuple[int, ...], list[int]]:
    """The features that depend on each set of the user's columns, without the constant."""
    sources, places, first = result.transform.inputs.sources, defaultdict(list), 0
    for group in result.posterior.groups:
        own = [sources[column] for column in group.columns]
        whole = sorted(set().union(*own))
        for place, index in enumerate(group.indices, first):
            places[tuple([[], *own][index.argmax()] if group.is_linear else whole)].append(place)
        first += len(group.indices)
    return {columns: own for columns, own in places.items() if columns}


def local_columns(result: Result) -> list[int]:
    """The user's columns by which the remainder finds similar rows, the most telling first."""
    inputs, posterior = result.transform.inputs, result.posterior
    remainder = isinstance(posterior, Posterior) and posterior.candidate.remainder
    rates, sources = (
        remainder.rates[: inputs.num_columns] if remainder else np.zeros(0),
        inputs.sources,
    )
    ranked = (c for own in np.argsort(rates)[::-1] if rates[own] > 0 for c in sources[own])
    return list(dict.fromkeys(ranked)) or list(range(inputs.input_width))


def split_prediction(
    result: Result, X: np.ndarray, names: Sequence[str], with_stddev: bool = True
) -> list[Term]:
    """
    The terms at the rows X. The last is the baseline, and together they are the latent mean.

    Harmonics are a sum already. The remainder is not, so each column gets its average effect
    through the remainder, and "similar rows" is what those effects leave.

    :param with_stddev: whether terms with local detail get theirs, which is most of the work.
    """
    (inputs, targets), posterior = result.transform, result.posterior
    reserved = {"baseline", "similar rows", *["location"] * bool(inputs.location_width)}
    names = [f"{name} (column)" if name in reserved else name for name in names]
    usual = result.memory.rows.typical(2000) if result.memory else None
    parts, baseline = {}, 0.0
    if isinstance(posterior.harmonics, Predictor):
        averages = _average_features(result, posterior.harmonics, usual)
        parts = in_blocks(partial(_harmonic_parts, result, posterior.harmonics, averages), X, 4096)
        baseline = averages @ posterior.harmonics.mean
    if usual is not None and (posterior.has_remainder or not parts):
        moments = partial(_moments, result, with_stddev)
        mean, stddev = in_blocks(lambda X: moments(inputs(X)), X, 4096)
        baseline = posterior.mean(inputs(usual)).mean(axis=0)
        for column in np.flatnonzero(result.relevance > _MIN_RELEVANCE).tolist():
            if column >= inputs.location_width:
                effect, doubt = _local_effect(result, moments, usual, column)(X[:, column])
                parts[column,] = effect + parts.get((column,), [0])[0], doubt
        left = mean - baseline - sum(part for part, _ in parts.values())
        local = [Term("similar rows", local_columns(result), left, stddev)]
    else:
        local = []
    terms = [Term(name_of(c, names, inputs.location_width), c, *part) for c, part in parts.items()]
    zeros, unit = np.zeros((len(X), len(targets.spread))), targets.spread
    terms = [
        t._replace(mean=unit * t.mean, stddev=unit * (t.stddev + 0 * t.mean)) for t in terms + local
    ]
    return [*terms, Term("baseline", (), zeros + targets.mean + unit * baseline, zeros)]


def _harmonic_parts(
    result: Result, harmonics: Predictor, averages: np.ndarray, X: np.ndarray
) -> dict[tuple[int, ...], tuple[np.ndarray, np.ndarray]]:
    assert harmonics.root is not None
    features = harmonics.feature_map(result.transform.inputs(X), harmonics.scales)[0].T - averages
    parts = {}
    for columns, own in features_by_columns(result).items():
        root = np.linalg.qr(harmonics.root[:, :, own], mode="r")
        stddev = np.linalg.norm(root @ features[:, own].T, axis=1).T
        parts[columns] = features[:, own] @ harmonics.mean[own], stddev
    return parts


def _moments(result: Result, with_stddev: bool, scaled: np.ndarray) -> tuple[np.ndarray, ...]:
    if not with_stddev:
        mean = result.posterior.mean(scaled)
        return mean, 0 * mean
    mean, variance, _ = result.posterior.moments(scaled)
    return mean, variance**0.5


def _local_effect(result: Result, moments: Callable, usual: np.ndarray, column: int) -> Callable:
    """From a column's values to the remainder's centred partial dependence, and f's deviation."""
    inputs, posterior, rows = result.transform.inputs, result.posterior, usual[:_BACKGROUND_ROWS]

    def averages(values: np.ndarray) -> np.ndarray:
        moved = np.tile(rows, (len(values), 1))
        moved[:, column] = np.repeat(values, len(rows))
        scaled = inputs(moved)
        mean, stddev = moments(scaled)
        if isinstance(posterior.harmonics, Predictor):
            mean = mean - posterior.harmonics.mean_at(scaled)
        return np.hstack([mean, stddev]).reshape(len(values), len(rows), -1).mean(axis=1)

    assert result.memory is not None
    distinct = result.memory.rows.X[:, column]  # Typical rows may lack the rare values.
    steps, known = inputs.columns, distinct[~np.isnan(distinct)][:2000]
    is_plain = not steps or column not in [*steps.places, *steps.times, *dict(steps.cycles)]
    grid = np.quantile(known, np.linspace(0, 1, _GRID_SIZE), method="nearest") if is_plain else []

    def at(values: np.ndarray) -> list[np.ndarray]:
        """A measured column is read off a grid, and any other is computed at each of its values."""
        needed = np.unique(np.append(grid, values[np.isnan(values)] if is_plain else values))
        table, is_known = in_blocks(averages, needed, 100), ~np.isnan(needed)
        found = [
            np.interp(values, needed[is_known], own[is_known]) if is_known.any() else values
            for own in table.T
        ]
        return np.hsplit(np.where(np.isnan(values)[:, None], table[-1], np.transpose(found)), 2)

    def centred(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        effect, doubt = at(np.append(values, usual[:_GRID_SIZE, column]))
        return effect[: len(values)] - effect[len(values) :].mean(axis=0), doubt[: len(values)]

    return centred


def _average_features(result: Result, harmonics: Predictor, rows: np.ndarray | None) -> np.ndarray:
    """Over these rows or, if the fit kept none, from its sums: its first feature is constant."""
    inputs = result.transform.inputs
    if rows is not None:
        return harmonics.feature_map(inputs(rows), harmonics.scales)[0].mean(axis=1)
    centre = np.eye(1, inputs.width) * bool(inputs.sphere_dim)
    centre[:, inputs.circles[:, 0]] = 1
    features = harmonics.feature_map(centre, harmonics.scales)[0][:, 0]
    if not isinstance(result.posterior, Posterior):  # Files of formats 1 and 2 may have no sums.
        return features
    gram = result.posterior.sums[0].gram
    return gram[0] / gram[0, 0] * features[0]
