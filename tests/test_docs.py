import re
import subprocess
import sys

import pytest

from .examples import ROOT, run_in_order

BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("docs/*/*.md"))]


def blocks_of(page):
    """Each block is padded, so that a traceback shows its line in the page."""
    text = page.read_text(encoding="utf-8")
    return [
        (str(page), "\n" * text.count("\n", 0, match.start(1)) + match[1])
        for match in BLOCK.finditer(text)
    ]


@pytest.mark.parametrize(
    "page", list(filter(blocks_of, PAGES)), ids=lambda page: page.relative_to(ROOT).as_posix()
)
def test_the_examples_run(page, tmp_path):
    run_in_order(blocks_of(page), tmp_path)


def test_a_failing_example_is_reported_at_its_line(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nx = 0\n```\nText.\n```python\n1 / x\n```\n")
    with pytest.raises(ZeroDivisionError) as failure:
        run_in_order(blocks_of(page), tmp_path)
    assert failure.traceback[-1].lineno + 1 == 6


def test_the_manual_builds_without_warnings(tmp_path):
    manual = tmp_path / "manual"
    command = [sys.executable, "-m", "sphinx", "-W", "-q", "docs", manual]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr

    reference = (manual / "api.html").read_text(encoding="utf-8")
    for name in "estimators.VISHRegressor.summary", "kernels.Matern32", "plotting.plot_map", "save":
        assert f'id="gpflow_vish.{name}"' in reference
    for notebook in ROOT.glob("notebooks/*.ipynb"):
        assert "_images/" in (manual / "notebooks" / f"{notebook.stem}.html").read_text("utf-8")
