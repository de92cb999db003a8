"""More rows for a Gaussian fit."""

from dataclasses import replace
from warnings import warn

import numpy as np

from gpflow_vish.automatic import pipeline
from gpflow_vish.automatic.distinct import MANY_REPEATS, DistinctRows
from gpflow_vish.automatic.families import Gaussian
from gpflow_vish.automatic.outliers import warn_of_outliers
from gpflow_vish.automatic.posterior import Posterior
from gpflow_vish.automatic.preparation import draw_rows, naming_bad_locations
from gpflow_vish.automatic.result import Memory, Result
from gpflow_vish.automatic.settings import MAX_NEIGHBORS, Settings
from gpflow_vish.data import ArrayRows, Rows

_TESTED_ROWS = 2000


def update(result: Result, source: Rows, settings: Settings, seed: int) -> Result:
    """
    The fit with more rows.

    If it still has all its old ones, it makes its choices again: when they are few, when they have
    doubled, and when the new rows contradict it.
    """
    with naming_bad_locations(source, settings):
        new, is_whole = _draw(result, source, settings, seed)
        memory = result.memory and _tested(result, result.memory, new)
        if memory is None or not memory.is_whole or not _is_due(memory, new, settings):
            return _added(replace(result, memory=memory), source, new, is_whole, settings)
    if not is_whole:  # The old rows are then too few to sway the choices.
        old = ArrayRows(*memory.rows[:3], allow_missing=True)
        return add(pipeline.fit(source, Gaussian(), settings, seed), old, settings)
    rows, room = memory.rows.updated(new), settings.kept_size(sum(source.widths()))
    order = np.random.default_rng(seed).permutation(rows.num_rows)
    all_rows = ArrayRows(*rows[:3], allow_missing=True) if rows.num_rows > room else None
    with naming_bad_locations(source, settings):
        chosen = pipeline.fit_rows(rows.rows(order[:room]), all_rows, Gaussian(), settings)
    warn_of_outliers(chosen, (chosen.memory.rows if chosen.memory else rows), source)
    if rows.counts.mean() >= MANY_REPEATS and isinstance(result.posterior, Posterior):
        return pipeline.with_shape(chosen, result.posterior.widths.shape)  # Merged rows hide it.
    return chosen


def add(result: Result, source: Rows, settings: Settings) -> Result:
    """The fit with more rows, and with every choice as it was."""
    return _added(result, source, *_draw(result, source, settings, 0), settings)


def _draw(result: Result, source: Rows, settings: Settings, seed: int) -> tuple[DistinctRows, bool]:
    widths = result.transform.inputs.input_width, len(result.transform.targets.mean)
    if source.widths() != widths:
        raise ValueError(f"The numbers of inputs and targets were {widths}, not {source.widths()}.")
    return draw_rows(source, Gaussian(), settings, seed, allow_none=True)


def _tested(result: Result, memory: Memory, new: DistinctRows) -> Memory:
    """The memory, with a count of the new rows that are outside their intervals or the range."""
    rows = new.rows(slice(_TESTED_ROWS))
    if rows.num_rows == 0:
        return memory
    mean, variance, noise = result.marginals.moments(rows.X, with_noise=True)
    squares, variances = Gaussian().errors(result.transform(rows), mean, variance, noise)
    is_missed = np.maximum(
        np.mean(squares > 1.96**2 * variances, axis=1), _is_outside(result, rows)
    )
    missed = memory.num_missed + round(is_missed.sum())
    return memory._replace(num_added=memory.num_added + rows.num_rows, num_missed=missed)


def _is_due(memory: Memory, new: DistinctRows, settings: Settings) -> bool:
    # Twice the share that 95% intervals should miss, and by three standard errors.
    is_contradicted = memory.num_missed > 0.1 * memory.num_added + np.sqrt(memory.num_added) + 1
    has_doubled = memory.rows.num_rows + new.num_rows >= 2 * memory.num_chosen_on
    return memory.rows.num_rows <= settings.few_rows or has_doubled or is_contradicted


def _is_outside(result: Result, rows: DistinctRows) -> np.ndarray:
    """Beyond the old range, or with a new level or gap that matters more than the noise does."""
    inputs = result.transform.inputs
    scaled, excess = inputs.with_excess(rows.X)
    unknown = inputs.columns.variance(rows.X) if inputs.columns else 0
    is_far = np.linalg.norm(excess, axis=1) > inputs.margin
    return is_far | np.any(unknown > result.posterior.nugget(scaled), axis=1)


def _added(
    result: Result, source: Rows, new: DistinctRows, is_whole: bool, settings: Settings
) -> Result:
    if new.num_rows == 0:
        return result
    if np.mean(_is_outside(result, new.rows(slice(_TESTED_ROWS)))) > 0.25:
        warn(
            "Many of the new rows lie outside the range or the levels for which the features were "
            "chosen, so the model learns little from them. Fit all the rows again, as a stream if "
            "they are many.",
            stacklevel=4,
        )
    transform, posterior, memory = result.transform, result.posterior, result.memory
    memory = memory and _remembering(memory, new, source.num_rows or 0, is_whole, settings)
    if memory and isinstance(posterior, Posterior) and posterior.gaps:
        rows = memory.rows.rows(slice(None, None, memory.rows.num_rows // settings.few_rows + 1))
        posterior = replace(posterior, gaps=posterior.gaps.on(transform(rows)))
    if memory and isinstance(posterior, Posterior) and posterior.candidate.remainder:
        count = posterior.candidate.num_neighbors
        if count > MAX_NEIGHBORS:  # All rows were neighbours, and may now be too many for that.
            count = Settings().neighbors_for(
                posterior.candidate.rows.num_rows + new.num_rows, 1, True
            )
        posterior = posterior.with_rows(transform(new), transform(memory.rows), count)
        return replace(result, posterior=posterior, memory=memory)
    posterior = posterior.with_source(source.map(transform.batch))
    memory = memory if memory and settings.keeps(memory.num_seen) else None
    return replace(result, posterior=posterior, memory=memory)


def _remembering(
    memory: Memory, new: DistinctRows, num_new: int, is_whole: bool, settings: Settings
) -> Memory:
    """The memory with the new rows. If they do not all fit, old and new are thinned alike."""
    old, num_seen = memory.rows, memory.num_seen + num_new
    room = settings.kept_size(old.X.shape[1] + old.Y.shape[1])
    is_whole = memory.is_whole and is_whole and old.num_rows + new.num_rows <= room
    if not is_whole:
        chosen = np.random.default_rng(num_seen).permutation(old.num_rows)
        old = old.rows(np.sort(chosen[: round(room * memory.num_seen / num_seen)]))
        new = new.rows(slice(room - old.num_rows))
    return memory._replace(rows=old.updated(new), is_whole=is_whole, num_seen=num_seen)
