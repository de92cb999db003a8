"""
One SVGP script with k-means points on standardised inputs, and with harmonic features on raw ones.

    python -m benchmarks.swap --data FOLDER [--tables power ...] [--seconds 80]
"""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import gpflow
import numpy as np
import tensorflow as tf

import gpflow_vish as vish
from benchmarks.baselines import inducing_points, matern, time_to_reach, train_svgp
from benchmarks.tables import Split, standardise
from benchmarks.tasks import Task, load_task
from benchmarks.timing import measure, print_table, timed

TABLES = ["power", "kin8nm", "kin40k", "protein", "airline_2008_jan_apr"]
TABLES += ["magic", "dry_bean", "bike_hourly"]
_MARGIN = 0.03


def likelihood_for(task: Task) -> gpflow.likelihoods.Likelihood:
    if task.name == "bike_hourly":
        return gpflow.likelihoods.Poisson()
    if not task.has_labels:
        return gpflow.likelihoods.Gaussian(0.25)  # From 1, Adam would need hundreds more steps.
    classes = int(task.data.y.max()) + 1
    return vish.likelihoods.Softmax(classes) if classes > 2 else vish.likelihoods.Logistic()


def svgp(task: Task, data: Split, size: int, with_points: bool) -> gpflow.models.SVGP:
    likelihood = likelihood_for(task)
    if with_points:
        kernel = matern(data.X, 2.0) + gpflow.kernels.Constant()
        inducing = inducing_points(data.X, size)
    else:
        kernel = vish.training.choose_kernel(data[:2], size, likelihood, progress=False)
        inducing = vish.SphericalHarmonicFeatures(kernel)
    options = {"num_latent_gps": likelihood.latent_dim or 1, "num_data": len(data.X)}
    model = gpflow.models.SVGP(kernel, likelihood, inducing, **options)
    if isinstance(likelihood, gpflow.likelihoods.Poisson):  # From the prior, the rates overflow.
        model.mean_function = gpflow.functions.Constant(np.log(data.y.mean()))
        model.q_sqrt.assign(model.q_sqrt / 100)
    return model


def nlpd(data: Split, model: gpflow.models.SVGP) -> float:
    """On up to 10,000 test rows. GPflow's quadrature is too coarse for large counts."""
    X, Y = data.X_test[:10_000], data.y_test[:10_000]
    if not isinstance(model.likelihood, gpflow.likelihoods.Poisson):
        return -np.mean(model.predict_log_density((X, Y)))
    mean, variance = (moment.numpy() for moment in model.predict_f(X))
    normals = np.linspace(-8, 8, 801)
    log_probs = gpflow.logdensities.poisson(Y, np.exp(mean + variance**0.5 * normals))
    log_weights = tf.nn.log_softmax(-(normals**2) / 2)
    return -np.mean(tf.reduce_logsumexp(log_probs + log_weights, axis=1))


def race(task: Task, size: int, seconds: float, script_seconds: float) -> list[object]:
    is_gaussian = isinstance(likelihood_for(task), gpflow.likelihoods.Gaussian)
    columns = Split(*(a.astype(float).reshape(len(a), -1) for a in task.data))
    scaled, raw = (standardise(columns, inputs, is_gaussian) for inputs in (True, False))
    ours, our_seconds = timed(
        lambda: vish.training.fit(svgp(task, raw, size, False), raw[:2], progress=False)
    )
    curves = [
        train_svgp(
            partial(svgp, task, data, size, points), data[:2], limit, partial(nlpd, data), True
        )[1]
        for data, points, limit in [(scaled, True, seconds), (raw, False, script_seconds)]
    ]
    (theirs, script), score = (
        (min(score for _, score in curve) for curve in curves),
        nlpd(raw, ours),
    )
    # They are timed to their best or, if we end worse, until they are as near it as we must be.
    goal = max(score, theirs + _MARGIN * (score > theirs))
    wait = time_to_reach(curves[0], goal)
    sooner = f"{wait / our_seconds:.1f}" if wait < np.inf else f"over {seconds / our_seconds:.1f}"
    drift = min(s for t, s in curves[0] if t <= max(seconds / 2, curves[0][0][0])) - theirs
    return [
        task.name,
        f"{size}, {ours.inducing_variable.num_inducing}",
        *(f"{value:.3f}" for value in (theirs, drift, script, score)),
        our_seconds,
        sooner,
    ]


def step_times(size: int) -> Iterator[list[object]]:
    """A compiled natural-gradient step on 256 synthetic rows."""
    X = np.random.default_rng(0).normal(size=(256, 8))
    kernel = vish.kernels.Matern32(8, 4)
    indices = [vish.harmonics.harmonic_indices(9, range(5))[:size]]
    inducing = {
        "harmonics": (kernel, vish.SphericalHarmonicFeatures(kernel, indices=indices)),
        "points": (matern(X), np.random.default_rng(1).normal(size=(size, 8))),
    }
    for name, (kernel, variable) in inducing.items():
        model = gpflow.models.SVGP(kernel, gpflow.likelihoods.Gaussian(), variable, num_data=10_000)
        loss, q = partial(model.training_loss, (X, X[:, :1])), [(model.q_mu, model.q_sqrt)]
        theirs, ours = (
            1e3
            * measure(tf.function(partial(module.NaturalGradient(0.1).minimize, loss, q)), 2).later
            for module in (gpflow.optimizers, vish.optimizers)
        )
        yield [name, theirs, ours, theirs / ours]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of the tables")
    parser.add_argument("--tables", nargs="*", choices=TABLES, default=TABLES)
    parser.add_argument("--sizes", nargs="+", type=int, default=[200, 500])
    parser.add_argument("--seconds", type=float, default=80, help="for 500 inducing points")
    parser.add_argument("--script-seconds", type=float, default=35, help="for 500 features")
    options = parser.parse_args()
    print_table(["M = 500", "GPflow's step (ms)", "Ours (ms)", "Ratio"], step_times(500))
    print()
    header = ["Table", "M, of which we use", "Points", "Their gain in the second half"]
    header += ["Features, same script", "Features, `fit`", "Its time (s)", "Times sooner"]
    tasks = (load_task(name, options.data) for name in options.tables)
    rates = np.array([options.seconds, options.script_seconds]) / 500
    print_table(header, (race(task, M, *(M * rates)) for task in tasks for M in options.sizes))


if __name__ == "__main__":
    main()
