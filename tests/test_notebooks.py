import re

import jupytext
import pytest

from .examples import ROOT, run_in_order

NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
ANCHOR = ROOT / "notebooks" / "anchor.ipynb"  # tests/sphere runs its script.
QUICK = "1_svgp", "4_classification"


def code_cells(path):
    return [cell for cell in jupytext.read(path).cells if cell.cell_type == "code"]


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(path, id=path.stem, marks=[pytest.mark.slow] * (path.stem not in QUICK))
        for path in NOTEBOOKS
        if path != ANCHOR
    ],
)
def test_the_notebook_runs_and_its_claims_hold(path, tmp_path):
    cells = enumerate(code_cells(path), start=1)
    run_in_order([(f"<{path.name}, cell {n}>", cell.source) for n, cell in cells], tmp_path)


def test_the_anchor_notebook_is_its_script():
    notebook, script = (jupytext.read(path).cells for path in (ANCHOR, ANCHOR.with_suffix(".py")))
    assert [cell.source for cell in notebook] == [cell.source for cell in script]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_the_stored_outputs_are_complete_and_clean(path):
    """`python notebooks/refresh.py` stores them."""
    assert path.stat().st_size < 500_000
    for number, cell in enumerate(code_cells(path), start=1):
        assert cell.execution_count == number
        pictures = [output for output in cell.outputs if "image/png" in output.get("data", {})]
        assert len(pictures) == cell.source.count("plt.show()")
        for output in cell.outputs:
            assert output.output_type != "error"
            assert output.get("name") != "stderr"
            text = output.get("text") or output.data["text/plain"]
            assert not re.search(r"(^|\s)/\w+/|0x[0-9a-f]{6}", text), "a path or an address"
