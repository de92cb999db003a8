"""Build the manual with `sphinx-build -W docs build/manual`. It needs no network."""

project = "gpflow_vish"
author = copyright = "The gpflow_vish contributors"

extensions = ["myst_nb", "sphinx.ext.autodoc"]
exclude_patterns = ["**/.ipynb_checkpoints", "benchmarks/tables"]  # Pages include those.
html_theme = "furo"
html_title = project

myst_heading_anchors = 3
nb_execution_mode = "off"  # The notebooks store their outputs, and the tests run them.

default_role = "literal"  # Docstrings put code in single backticks.
autodoc_default_options = {"members": True, "member-order": "bysource"}
autodoc_inherit_docstrings = False
autodoc_typehints = "none"  # GPflow's aliases expand to unions that fill several lines.
autoclass_content = "both"
