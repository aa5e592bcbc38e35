"""Export of the report's figures: as SVG embedded in the page, and as separate PDF files."""

import base64
import io
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from pypdf import PageObject, PdfReader, PdfWriter

from bench.core.files import open_atomic
from bench.reports.plotting.style import render_figure, use_style


@dataclass(frozen=True)
class EmbeddedFigure:
    """A figure rendered for the HTML page."""

    caption: str
    data_uri: str
    pdf_filename: str
    width: float  # inches


@dataclass
class FigureCollection:
    """The figures of one report, keyed by PDF filename."""

    figures: dict[str, Figure] = field(default_factory=dict)

    def add_figure(self, figure: Figure, caption: str, stem: str) -> EmbeddedFigure:
        """Render `figure` and register it as `stem`.pdf, with a numeric suffix on a collision."""
        filename, suffix = f"{stem}.pdf", 1
        while filename.casefold() in map(str.casefold, self.figures):
            suffix += 1
            filename = f"{stem}-{suffix}.pdf"
        self.figures[filename] = figure
        svg = base64.b64encode(render_figure(figure, "svg")).decode()
        figure.set_layout_engine(None)  # recomputing the layout takes as long as drawing
        data_uri = f"data:image/svg+xml;base64,{svg}"
        return EmbeddedFigure(caption, data_uri, filename, figure.get_figwidth())

    def save_pdfs(self, directory: Path) -> None:
        """Write one PDF file per figure to `directory`."""
        if not self.figures:
            return
        # Font embedding is slower than drawing, so one document is rendered and then split.
        document = io.BytesIO()
        with use_style(), warnings.catch_warnings(), PdfPages(document) as pages:
            warnings.filterwarnings("ignore", "Glyph")  # characters that the default font lacks
            for figure in self.figures.values():
                pages.savefig(figure, dpi=150)
        for filename, page in zip(self.figures, PdfReader(document).pages, strict=True):
            with open_atomic(directory / filename) as file:
                _extract_page(page).write(file)


def _extract_page(page: PageObject) -> PdfWriter:
    """Copy `page` to a new document, without the images and markers that it does not use.

    matplotlib attaches the resources of all pages to every page.
    """
    tokens = set(cast(Any, page.get_contents()).get_data().split())
    resources = cast(Any, page["/Resources"])
    unused_names = [name for name in resources["/XObject"] if name.encode() not in tokens]
    writer = PdfWriter()
    writer.add_page(page, excluded_keys=unused_names)
    return writer
