"""
Run notebooks and store their outputs: `python notebooks/refresh.py [NOTEBOOK ...]`.

Unlike `jupyter execute`, this stores nothing about the machine, and keeps the pictures small.
"""

import sys
from base64 import b64decode, b64encode
from io import BytesIO
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from PIL import Image
from traitlets.config import Config

METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python", "pygments_lexer": "ipython3"},
}


def with_palette(png: str) -> str:
    """A base64 picture in 256 colours, which is about a third of the size."""
    picture, buffer = Image.open(BytesIO(b64decode(png))).convert("RGB"), BytesIO()
    picture.quantize().save(buffer, "png", optimize=True)
    return b64encode(buffer.getvalue()).decode()


def refresh(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    no_ports = Config({"KernelManager": {"transport": "ipc"}})
    NotebookClient(notebook, config=no_ports, record_timing=False, coalesce_streams=True).execute()
    notebook.metadata = nbformat.from_dict(METADATA)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            # Standard error holds progress bars, and TensorFlow's report on the hardware.
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
            for data in (output.get("data", {}) for output in cell.outputs):
                if "image/png" in data:
                    data["image/png"] = with_palette(data["image/png"])
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for name in sys.argv[1:] or sorted(Path(__file__).parent.glob("*.ipynb")):
        print(name, flush=True)
        refresh(Path(name))
