"""Times `gpflow_vish.sphere` against geomstats, tensorflow-riemopt and geoopt.

    python -m benchmarks.sphere --peer-python PEERS/bin/python

PEERS is an environment with `geomstats geoopt tensorflow-riemopt`. Every library runs in a process
of its own, and is reported in its fastest mode.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd

from benchmarks.sphere_workers import WORKERS
from benchmarks.timing import print_table

OURS = "gpflow_vish"


def run_worker(python: str, library: str) -> pd.DataFrame:
    command = [python, "-m", "benchmarks.sphere_workers", library]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"Timing {library} with {python} failed:\n{done.stderr[-2000:]}")
    records = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
    return pd.DataFrame(records).assign(library=library)


def table_row(task: str, timings: pd.DataFrame) -> list[str]:
    timings = timings.sort_values("later")
    ours = timings[timings["library"] == OURS].iloc[0]
    peer = timings[timings["library"] != OURS].iloc[0]
    return [
        task,
        f"{1e3 * ours['later']:.2f} ({1e3 * ours['first']:.0f})",
        f"{peer['library']}, {peer['mode']}",
        f"{1e3 * peer['later']:.2f} ({1e3 * peer['first']:.0f})",
        f"{ours['later'] / peer['later']:.2f}",
        "" if pd.isna(ours["cost"]) else f"{ours['cost'] - peer['cost']:.0e}",
    ]


def main() -> None:
    peers = [library for library in WORKERS if library != OURS]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peer-python", default=sys.executable, help="the peers' interpreter")
    parser.add_argument("--peers", nargs="+", choices=peers, default=peers)
    parser.add_argument("--csv", help="where to write the timings of every mode")
    arguments = parser.parse_args()

    results = [run_worker(sys.executable, OURS)]
    results += [run_worker(arguments.peer_python, library) for library in arguments.peers]
    timings = pd.concat(results)
    if arguments.csv:
        timings.to_csv(arguments.csv, index=False)
    tasks = timings.groupby("task", sort=False)
    print_table(
        ["Task", "Ours, ms (first)", "Fastest peer", "Peer, ms (first)", "Ratio", "Cost − peer's"],
        (table_row(task, group) for task, group in tasks if group["library"].nunique() > 1),
    )


if __name__ == "__main__":
    main()
