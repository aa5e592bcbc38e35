"""Sphinx configuration.

The source directory is the repository root, so that each relative link between Markdown files works
both in a repository browser and on the site.
"""

import sys
from importlib.metadata import version as get_version
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))

project = "fenet-bench"
release = get_version(project)

extensions = ["myst_parser", "sphinx.ext.autodoc", "numpydoc", "sphinxext"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs/**.md", "results/**.md"]
exclude_patterns = [".*", "build", "results/runs", "tests"]

myst_enable_extensions = ["colon_fence"]
myst_heading_anchors = 3
smartquotes = False  # it would turn the `--` of an option into a dash

default_role = "literal"  # docstrings name parameters in single backticks
autodoc_typehints = "none"  # docstrings state the types
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"{project} {release}"
html_static_path = ["_static"]
html_css_files = ["site.css"]
html_show_copyright = False
html_copy_source = False
