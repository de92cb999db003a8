"""
What each part of the automatic fit is worth. It uses the public tables' training rows alone.

    python -m benchmarks.ablation --data FOLDER [--rows 20000] [--tables power ...]
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.tables import Split
from benchmarks.tasks import LOCATIONS, NAMES, Scores, Task, load_task
from benchmarks.timing import print_table
from gpflow_vish.automatic import pipeline
from gpflow_vish.automatic.families import Gaussian, Labels
from gpflow_vish.automatic.result import Result
from gpflow_vish.automatic.settings import Settings
from gpflow_vish.data import as_rows
from gpflow_vish.likelihoods import class_probabilities


def _contrasts(result: Result) -> int:
    return result.transform.inputs.num_contrasts - len(result.transform.inputs.lines)


PARTS: dict[str, tuple[dict[str, Any], Callable[[Result], Any]]] = {
    "Remainder": ({"num_neighbors": 0}, lambda r: r.posterior.candidate.remainder),
    "Harmonics": ({"harmonics": False}, lambda r: True),
    "Stretched starts": ({"stretched_starts": 0}, lambda r: r.posterior.candidate.remainder),
    "Squared error": ({"error_weight": 0.0}, lambda r: r.posterior.candidate.remainder),
    "Warps": ({"warps": False}, lambda r: r.transform.inputs.warps.is_bent.any()),
    "Contrasts": ({"contrasts": False}, lambda r: _contrasts(r)),
    "Lines": ({"lines": False}, lambda r: r.transform.inputs.lines.size),
    "Jumps": ({"jumps": False}, lambda r: r.transform.inputs.columns.jumps),
    "Codes": ({"codes": False}, lambda r: r.transform.inputs.codes),
    "Directions": ({"directions": False}, lambda r: r.transform.inputs.directions.size),
    "Second start": ({"second_start": False}, lambda r: r.posterior.candidate.guide),
    "Guide": ({"guide": False}, lambda r: r.posterior.candidate.guide),
    "Local scale": ({"local_scale": False}, lambda r: r.posterior.candidate.scale),
    "Plain GPs": ({"plain_gps": False}, lambda r: r.posterior.candidate.rows.num_rows <= 1500),
    "Gaps": ({"gap_rows": 0}, lambda r: r.posterior.gaps),
    "Early rows": ({"early_share": 0}, lambda r: r.posterior.candidate.remainder),
    "Scatter": ({"local_scatter": False}, lambda r: r.posterior.widths.prior_weight < np.inf),
    "Width profile": ({"width_profile": False}, lambda r: r.posterior.widths.profile),
}
"""The settings that switch a part off, and whether the default fit has any use for that part."""


def validation(task: Task, num_rows: int) -> Task:
    """At most this many training rows, with others of them to test on."""
    X, y = task.data[:2]
    order = np.random.default_rng(1).permutation(len(X))
    tested, fitted = np.split(order, [min(len(X) // 4, 20_000)])
    return task._replace(
        data=Split(X[fitted[:num_rows]], y[fitted[:num_rows]], X[tested], y[tested])
    )


def scores(task: Task, result: Result) -> Scores:
    mean, stddev = result.marginals(task.data.X_test, with_noise=not task.has_labels)
    if task.has_labels:
        return task.scores(class_probabilities(mean, stddev))
    return task.scores(mean[:, 0], stddev[:, 0] ** 2)


def ablate(folder: Path, num_rows: int, parts: list[str], name: str) -> list[str]:
    task = validation(load_task(name, folder), num_rows)
    family = Labels(int(task.data.y.max()) + 1) if task.has_labels else Gaussian()
    settings = Settings(inputs=task.inputs, progress=False)

    def fit(**changes: Any) -> Result:
        with threadpool_limits(1):
            return pipeline.fit(as_rows(task.data[:2]), family, replace(settings, **changes), 0)

    default = fit()
    base = scores(task, default)

    def cell(result: Result) -> str:
        error, nlpd, _ = scores(task, result)
        change = (error / base.error) ** (2 if name in LOCATIONS else 1) - 1
        return f"{change:+.0%}" + ("" if task.has_labels else f", {nlpd - base.nlpd:+.2f}")

    return [
        name,
        *(cell(fit(**off)) if is_used(default) else "" for off, is_used in map(PARTS.get, parts)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of the tables")
    parser.add_argument("--rows", type=int, default=20_000, help="the most rows to fit")
    parser.add_argument("--tables", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    with get_context("spawn").Pool() as pool:  # Nothing is timed.
        rows = pool.imap(partial(ablate, options.data, options.rows, options.parts), options.tables)
        print_table(["Table", *options.parts], rows)


if __name__ == "__main__":
    main()
