"""Sphinx extension that adds navigation, references and example output to the Markdown pages.

The committed pages are plain Markdown. Everything that needs Sphinx is added while they are read.
"""

import re
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from sphinxext import gallery, reference

if TYPE_CHECKING:
    from sphinx.application import Sphinx

REFERENCE_GENERATORS = {
    "docs/reference/api": reference.generate_api_reference,
    "docs/reference/command-line": reference.generate_cli_reference,
    "docs/reference/methods": reference.generate_method_reference,
}


def _format_toctree(entries: list[str], caption: str = "") -> str:
    options = [":hidden:", ":glob:", *([f":caption: {caption}"] if caption else [])]
    return "\n".join(["```{toctree}", *options, "", *entries, "```\n"])


def _generate_navigation(readme: str) -> str:
    """Return a toctree for each subsection of the README's manual, with the pages that it links."""
    sections = re.split(r"(?m)^### (.+)$", readme.partition("\n## Manual\n")[2])[1:]
    toctrees = []
    for caption, body in zip(sections[::2], sections[1::2], strict=True):
        links = re.findall(r"\[([^]]+)\]\(([^)#]+)\.md\)", body)
        toctrees.append(_format_toctree([f"{title} <{page}>" for title, page in links], caption))
    return "\n".join(toctrees)


def _extend_page(app: Sphinx, docname: str, source: list[str]) -> None:
    if docname == "README":
        source[0] += "\n" + _generate_navigation(source[0])
    elif docname == "results/README":
        source[0] += "\n" + _format_toctree(["tables/*"])
    elif docname in REFERENCE_GENERATORS:
        source[0] += "\n" + REFERENCE_GENERATORS[docname]()
    elif docname == "docs/gallery/README":
        source[0] += "\n" + gallery.generate_cards(app) + _format_toctree(["*"])
    elif docname.startswith("docs/gallery/"):
        source[0] = gallery.render_example(app, Path(app.env.doc2path(docname)))


def _write_index_page(app: Sphinx, error: Exception | None) -> None:
    if error is None and app.builder.format == "html":
        shutil.copy(app.outdir / "README.html", app.outdir / "index.html")


def setup(app: Sphinx) -> None:
    """Register the extension."""
    app.add_config_value("execute_gallery", True, "env")
    app.connect("source-read", _extend_page)
    app.connect("build-finished", _write_index_page)
