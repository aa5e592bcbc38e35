"""The gallery: Markdown pages whose code blocks are executed, and followed by their output."""

import logging
import os
import re
import shutil
import warnings
from contextlib import chdir
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unittest import mock

from bench import BenchWarning
from bench.core.logging import suppress_logging
from sphinxext.code_blocks import CODE_BLOCK, execute_block

if TYPE_CHECKING:
    from sphinx.application import Sphinx

# Worker processes would take longer to import torch than these small fits take to run.
SINGLE_PROCESS = {"LOKY_MAX_CPU_COUNT": "1", "CUDA_VISIBLE_DEVICES": ""}


def _format_output(stdout: str) -> str:
    """Return Markdown tables unchanged, and any other output as preformatted text."""
    if not stdout.strip():
        return ""
    content = stdout if re.search(r"(?m)^\| *:?-+", stdout) else f"```text\n{stdout}```"
    return f":::output\n{content}\n:::"


@cache
def render_example(app: Sphinx, page: Path) -> str:
    """Run `page` in an empty directory, and insert each block's output and new PNG figures."""
    markdown = page.read_text("utf-8")
    if not app.config.execute_gallery:
        return markdown
    directory = Path(app.doctreedir, "gallery", page.stem)
    shutil.rmtree(directory, ignore_errors=True)  # stored fits would be reused
    directory.mkdir(parents=True)
    namespace: dict[str, Any] = {"__name__": "example"}

    def append_output(block: re.Match[str]) -> str:
        previous_figures = set(directory.rglob("*.png"))
        stdout = execute_block(block["language"], block["code"], namespace)
        images = [
            f"![{path.stem}](<{path.relative_to(page.parent, walk_up=True).as_posix()}>)"
            for path in sorted(set(directory.rglob("*.png")) - previous_figures)
        ]
        return "\n\n".join([block[0], _format_output(stdout), *images])

    logging.getLogger().setLevel(logging.WARNING)  # the theme's Pygments styles set it to INFO
    with (
        chdir(directory),
        mock.patch.dict(os.environ, SINGLE_PROCESS),
        suppress_logging(),
        warnings.catch_warnings(action="ignore", category=BenchWarning),  # tables repeat them
    ):
        return CODE_BLOCK.sub(append_output, markdown)


def generate_cards(app: Sphinx) -> str:
    """Return a grid with each example's title, first figure and first paragraph."""
    cards = []
    for page in sorted(Path(app.srcdir, "docs/gallery").glob("*.md")):
        if page.stem == "README":
            continue
        markdown = render_example(app, page)
        heading, summary, _ = markdown.split("\n\n", 2)
        figures = re.findall(r"(?m)^!\[.*", markdown)[:1]
        title = f"**[{heading.removeprefix('# ')}]({page.name})**"
        cards.append("\n\n".join([":::card", title, *figures, summary, ":::"]))
    return "\n".join(["::::gallery", *cards, "::::\n"])
