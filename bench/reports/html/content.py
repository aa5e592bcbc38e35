"""The content of the HTML report, independent of its markup."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

from matplotlib.figure import Figure

from bench.reports.html.figures import EmbeddedFigure
from bench.reports.markup import Table


@dataclass
class Section:
    """A titled part of a chapter. Its fields are displayed in this order."""

    title: str = ""
    paragraphs: list[str] = field(default_factory=list)
    main_figures: list[EmbeddedFigure] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    figures: list[EmbeddedFigure] = field(default_factory=list)  # in a grid
    collapsed_tables: dict[str, list[Table]] = field(default_factory=dict)  # by summary title


@dataclass
class Chapter:
    """A top-level part of the page, which the navigation bar links to."""

    title: str
    sections: list[Section]


@dataclass(frozen=True)
class ModelFigures:
    """The description of a trained model, and its captioned figures by filename stem."""

    paragraphs: list[str]
    figures: Mapping[str, tuple[Figure, str]]


def remove_notes(tables: Iterable[Table | None], notes: Collection[str]) -> list[Table]:
    """Return copies of the `tables` that exist, without the `notes` that are shown elsewhere."""
    return [
        replace(table, notes=[note for note in table.notes if note not in notes])
        for table in tables
        if table
    ]
