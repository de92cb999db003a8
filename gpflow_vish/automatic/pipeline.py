"""The automatic fit, for every likelihood: sample, transform, choose, condition and calibrate."""

from dataclasses import replace

import numpy as np

from gpflow_vish.automatic import starts, steps
from gpflow_vish.automatic.calibration import Widths, sharpened, unbiased
from gpflow_vish.automatic.candidate import Candidate
from gpflow_vish.automatic.choice import Chooser
from gpflow_vish.automatic.distinct import MANY_REPEATS, DistinctRows, in_proportion
from gpflow_vish.automatic.families import Family, Labels
from gpflow_vish.automatic.gaps import GapModel
from gpflow_vish.automatic.judge import Judge
from gpflow_vish.automatic.levels import Levels, find_factors
from gpflow_vish.automatic.metric import Metric
from gpflow_vish.automatic.outliers import warn_of_outliers
from gpflow_vish.automatic.posterior import Posterior, source_sums
from gpflow_vish.automatic.preparation import (
    Transform,
    choose_transform,
    draw_rows,
    layout_of,
    naming_bad_locations,
    points_between,
)
from gpflow_vish.automatic.result import Memory, Result
from gpflow_vish.automatic.search.candidates import sphere_group
from gpflow_vish.automatic.search.groups import linear_group
from gpflow_vish.automatic.search.relevance import relevance
from gpflow_vish.automatic.settings import Settings
from gpflow_vish.automatic.shape import ErrorShape
from gpflow_vish.automatic.small import or_plain_gp
from gpflow_vish.automatic.stations import NewStations, stations_first
from gpflow_vish.data import Batch, Rows
from gpflow_vish.models import Sums
from gpflow_vish.parallel import share_of_cores


def fit(source: Rows, family: Family, settings: Settings, seed: int) -> Result:
    """Draw as many rows as a model may keep, and fit to them."""
    source = source.map(family.encode)
    with naming_bad_locations(source, settings):
        kept, is_whole = draw_rows(source, family, settings, seed)
        result = fit_rows(kept, None if is_whole else source, family, settings)
    if not family.is_gaussian:
        return result
    with share_of_cores(settings.n_jobs):
        warn_of_outliers(result, result.memory.rows if result.memory else kept, source)
        if kept.counts.mean() < MANY_REPEATS:
            return result
        sample = source.sample(settings.variance_rows, np.random.default_rng(seed))
        return with_shape(result, _shape_of_repeats(result, sample, kept.counts.mean()))


def with_shape(result: Result, shape: ErrorShape | None) -> Result:
    assert isinstance(result.posterior, Posterior)
    widths = result.posterior.widths._replace(shape=shape)
    return replace(result, posterior=replace(result.posterior, widths=widths))


def _shape_of_repeats(result: Result, sample: Batch, repeats: float) -> ErrorShape | None:
    """From the errors of training rows. Among many repeats, none sways its own prediction much."""
    _, Y, weights = result.transform.targets(sample)
    mean, variance, own = result.marginals.moments(sample.X, with_noise=True)
    stddev, is_counted = np.sqrt(variance + own), weights[:, 0] > 0
    errors = (Y - mean) / stddev * np.sqrt(weights * (repeats + 1) / (repeats - 1))
    return ErrorShape.fit(*(values[is_counted] for values in (errors, mean, stddev)))


def fit_rows(kept: DistinctRows, source: Rows | None, family: Family, settings: Settings) -> Result:
    """
    The fit itself.

    :param kept: rows in the user's units and in random order. The first of them are held out.
    :param source: the table that they were drawn from, unless they are all of it.
    """
    num_rows, family = (source and source.num_rows) or int(kept.counts.sum()), family.given(kept)
    num_sampled = min(kept.num_rows, settings.sample_size(kept.X.shape[1]))
    num_held_out = settings.num_held_out(num_sampled)
    kept, station = stations_first(kept, num_held_out // 2, settings)
    with share_of_cores(settings.n_jobs):
        transform, rows, chooser = _prepare(kept, num_held_out, family, settings)
        candidate, metric = _choose(family, rows, num_rows, chooser), chooser.metric
        stations = NewStations.fit(candidate, rows, station)

        candidate = steps.with_held_out(candidate, rows)
        guided = transform._replace(inputs=transform.inputs._replace(guide=candidate.guide))
        candidate, sums = _condition(candidate, metric, source, guided)
        plain, num_choices = or_plain_gp(candidate, rows, chooser)
        if plain is not candidate:
            candidate, sums = plain, plain.sums(plain.all_rows)

        # Only the harmonics need the inputs to level off. A line and a remainder extrapolate.
        inputs = transform.inputs._replace(guide=candidate.guide)
        if len(candidate.groups) == 1 and candidate.remainder and kept.num_rows == num_sampled:
            inputs = inputs._replace(margin=np.inf)
        transform = transform._replace(inputs=inputs)

        widths = Widths.fit(candidate, num_held_out, num_choices, chooser.layout, settings)
        if isinstance(family, Labels):
            candidate, sums = sharpened(candidate, sums, num_held_out)
        gaps = chooser.judge.gaps and chooser.judge.gaps.beside(candidate, stations)
        posterior = Posterior.of(candidate, sums, widths, gaps)
        quick = candidate.but(num_neighbors=min(candidate.num_neighbors, settings.search_neighbors))
        kernel = gaps.remainder if gaps else None
        levels = [Levels.of(factor, quick.unguided_mean, kernel) for factor in metric.factors]
        variances = _relevance(transform, quick, kept.rows(slice(num_sampled)))
        shares = variances / (variances.sum() or 1)
        assert inputs.columns is not None
        # A column's median is a worse guess than the function's own average over that column.
        columns = inputs.columns._replace(doubts=1.5 * variances * inputs.columns.doubts)
        transform = transform._replace(inputs=inputs._replace(columns=columns))
        is_needed = candidate.remainder or gaps or (family.is_gaussian and settings.keeps(num_rows))
        memory = Memory(kept, source is None, num_rows, kept.num_rows) if is_needed else None
        return Result(transform, posterior, shares, memory, levels)


def choose_features(
    source: Rows, family: Family, settings: Settings, seed: int
) -> tuple[Transform, Candidate]:
    """Only the choices of a fit that has no remainder: the transform, harmonics and spectra."""
    kept, _ = draw_rows(source.map(family.encode), family, settings, seed)
    num_held_out = settings.num_held_out(kept.num_rows)
    with share_of_cores(settings.n_jobs):
        transform, rows, chooser = _prepare(kept, num_held_out, family, settings)
        candidate = _choose(family, rows, source.num_rows or 0, chooser)
    return transform, candidate


def _prepare(
    kept: DistinctRows, num_held_out: int, family: Family, settings: Settings
) -> tuple[Transform, DistinctRows, Chooser]:
    """The transform, the scaled rows, and the search for a model of them."""
    settings.check_neighbors(kept.num_rows)
    sample = kept.rows(slice(settings.sample_size(kept.X.shape[1])))
    transform = choose_transform(sample, num_held_out, family, settings)
    rows, inputs = transform(kept), transform.inputs
    metric = Metric(settings, inputs, find_factors(inputs, sample))
    few = rows.rows(slice(-settings.gap_rows, None))
    has_gaps = family.is_continuous and settings.num_neighbors != 0 and settings.gap_rows
    gaps = GapModel.fit(few, family, inputs.num_columns) if has_gaps else None
    between = points_between(inputs, kept.X[-300:])
    judge = Judge(rows.rows(slice(num_held_out)), metric.factors, gaps, between)
    return transform, rows, Chooser(judge, layout_of(inputs, rows.X, metric.factors), metric)


def _choose(family: Family, rows: DistinctRows, num_rows: int, chooser: Chooser) -> Candidate:
    """The structure of the model, for a table of `num_rows` of which `rows` are at hand."""
    metric, rows = chooser.metric, rows.rows(slice(chooser.judge.held_out.num_rows, None))
    settings, inputs = metric.settings, metric.inputs
    if settings.num_neighbors == 0 and inputs.is_only_a_sphere and family.is_gaussian:
        # Whole degrees are orthogonal on the whole sphere, so there is nothing to choose among.
        count = settings.num_features or min(settings.globe_features, num_rows // 3)
        whole_degrees = sphere_group(tuple(range(inputs.sphere_dim)), count)
        return starts.harmonics_alone(family, rows, [whole_degrees], metric)

    cost = 1 if family.is_gaussian else 2 * rows.Y.shape[1]
    count = settings.features_for(num_rows, inputs.num_columns, cost)
    linear = starts.harmonics_alone(family, rows, [linear_group(inputs.num_columns, count)], metric)
    if not settings.harmonics:
        return starts.with_remainder(linear, metric)
    return chooser.choose(linear, count)


def _condition(
    candidate: Candidate, metric: Metric, source: Rows | None, transform: Transform
) -> tuple[Candidate, list[Sums]]:
    """The last tuning of the chosen model, and the sums that give its posterior."""
    settings, N = metric.settings, candidate.rows.num_rows
    if candidate.family.is_continuous:  # Other sites would have to be swept again many times.
        candidate = metric.tuned(candidate, steps=5, more_rows=3)
    if candidate.remainder:
        count = settings.neighbors_for(N, candidate.noise.shape[1], candidate.family.is_continuous)
        sweeps = 1 if count == candidate.num_neighbors else 3
        candidate = steps.converged(candidate.but(num_neighbors=count), settings, sweeps)
        # Beside a remainder, M coefficients from n rows add only M / n to the squared error.
        sums = candidate.sums(steps.some_rows(candidate, settings.sample[0]))
    elif source is None:
        candidate = steps.converged(candidate, settings, min_sweeps=1)
        if len(steps.search_rows(candidate, len(candidate.harmonics.mean), settings)) < N:
            candidate = steps.with_new_sites(candidate, damps=False)  # The others' first sweep.
        sums = candidate.sums(candidate.all_rows)
    else:
        sums = source_sums(candidate, source.map(transform.batch), settings.progress)
    tuned = steps.with_spectra(candidate, sums, steps=1)
    sums = [part.weighted(candidate.nugget / tuned.nugget) for part in sums]
    return unbiased(tuned, sums, settings) if tuned.scale else (tuned, sums)


def _relevance(transform: Transform, candidate: Candidate, sample: DistinctRows) -> np.ndarray:
    """The variance [D] that the model's mean owes to each input."""
    width, weights = transform.inputs.location_width, sample.weights[:, 0]
    # Rows with extreme targets are favoured, or a rare value with a large effect would be missed.
    Y = transform.targets(Batch(*sample[:3])).Y
    squares = np.mean((Y - np.average(Y, 0, weights)) ** 2, axis=1)
    odds = 1 + squares / (np.average(squares, weights=weights) + 1e-300)
    chosen, donors = in_proportion(weights * odds, 256), in_proportion(weights, 256)[::-1]
    X = sample.X[np.append(chosen, donors)]

    def mean(parts: np.ndarray) -> np.ndarray:
        # A location is shuffled as a whole, by its row number, so that it stays on the sphere.
        rows = np.hstack([X[parts[:, 0].astype(int), :width], parts[:, 1:]])
        return candidate.mean(transform.inputs(rows))

    own, lent = np.split(np.column_stack([np.arange(len(X)), X[:, width:]]), 2)
    location, *others = relevance(mean, own, lent, 1 / odds[chosen])
    return np.array([location / max(width, 1)] * width + others)
