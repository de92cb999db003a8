"""Running the code of a page or a notebook as its reader would."""

import warnings
from contextlib import chdir
from io import BytesIO
from pathlib import Path
from unittest.mock import patch

import gpflow
import matplotlib.pyplot as plt

ROOT = Path(__file__).parents[1]


def render_and_close():
    for number in plt.get_fignums():
        plt.figure(number).savefig(BytesIO(), dpi=30)
    plt.close("all")


def run_in_order(blocks, folder):
    """Run (name, source) pairs in one namespace. A warning that users would see is a failure."""
    namespace = {"__name__": "__main__"}
    with (
        chdir(folder),
        gpflow.config.as_context(),
        patch.object(plt, "show", render_and_close),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("error", UserWarning)
        warnings.simplefilter("error", RuntimeWarning)
        for name, source in blocks:
            exec(compile(source, name, "exec"), namespace)
        render_and_close()
