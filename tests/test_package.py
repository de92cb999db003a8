import ast
import re
import subprocess
import sys

from .examples import ROOT

PACKAGE = ROOT / "gpflow_vish"


def test_imports_go_down_the_map_of_the_code():
    page = (ROOT / "docs/contributing.md").read_text(encoding="utf-8").split("\n\n")[2]
    order = re.findall(r"`(\w+)`", " ".join(row.split("|")[1] for row in page.splitlines()))
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        allowed = order[order.index(path.relative_to(PACKAGE).parts[0].removesuffix(".py")) :]
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and str(node.module).startswith("gpflow_vish"):
                imported = node.module.split(".")[1:2] or [alias.name for alias in node.names]
                assert set(imported) <= set(allowed), f"{path} imports {imported}"


_IMPORT = """
import logging, os, sys, warnings

# Keras loads both if it can, so they are hidden rather than looked for.
sys.modules.update(matplotlib=None, sklearn=None)
import gpflow, numpy as np, tensorflow as tf, threadpoolctl

def state():
    X = np.linspace(0, 1, 6)[:, None]
    model = gpflow.models.SVGP(gpflow.kernels.RBF(), gpflow.likelihoods.Gaussian(), X[::2])
    threads = {pool["filepath"]: pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
    return (
        gpflow.config.config(), np.geterr(), np.random.get_state()[1].tolist(), threads,
        dict(os.environ), list(warnings.filters), tf.get_logger().level, logging.root.handlers[:],
        model.elbo((X, X)).numpy(),
    )

state()
before = state()
import gpflow_vish
assert state() == before
assert not {"dask", "gpflow_vish.estimators", "gpflow_vish.plotting"} & set(sys.modules)

del sys.modules["matplotlib"]
import gpflow_vish.plotting
"""


def test_importing_changes_no_setting_and_needs_no_extra():
    result = subprocess.run([sys.executable, "-c", _IMPORT], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
