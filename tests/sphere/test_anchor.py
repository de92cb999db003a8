import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

from .reference import average_cost


def test_the_anchor_notebook_finds_the_median(monkeypatch):
    monkeypatch.setattr(plt, "show", plt.close)
    notebook = runpy.run_path(str(Path(__file__).parents[2] / "notebooks" / "anchor.py"))

    assert_allclose(np.linalg.norm(notebook["path"], axis=-1), np.ones(1001), atol=1e-15)
    for anchors, points, weights in [
        (notebook["anchors"], notebook["points"], None),
        (notebook["hubs"], notebook["places"], notebook["flights"]),
    ]:
        costs = {name: average_cost(x, points, 1, weights) for name, x in anchors.items()}
        assert costs["frechet_median"] - 1e-12 <= costs["RiemannianSGD"] < costs["projected mean"]
        assert costs["RiemannianSGD"] == pytest.approx(costs["frechet_median"], rel=1e-3)
