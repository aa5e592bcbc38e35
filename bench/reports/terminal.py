"""Rendering of tables on a terminal, with rich."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from bench.reports.markup import Cell, Table, replace_control_characters

# Widths are in characters.
MAX_CONSOLE_WIDTH = 100
MAX_TEXT_COLUMN_WIDTH = 28  # longer text wraps
COLUMN_GAP = 2
RANK_STYLES = {"": "", "best": "bold", "second": "underline"}


def print_tables(tables: Sequence[Table]) -> None:
    """Print `tables`, split by column group and wherever a group exceeds the console width."""
    console = _create_console()
    for table in tables:
        for title, numeric_columns in _split_columns(table, console.width):
            console.print(_build_rich_table(table, title, numeric_columns))
            console.print()
        console.print(_make_text(table.full_caption, style="dim"))
        for note in table.notes:
            console.print(_make_text(note))
        console.print()


def print_grid(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print unstyled `rows` below `header`, and wrap long cells."""
    grid = _create_empty_table()
    for name in header:
        grid.add_column(Text(name), overflow="fold")
    for row in rows:
        grid.add_row(*map(_make_text, row))
    _create_console().print(grid)


def _create_console() -> Console:
    return Console(width=min(Console().width, MAX_CONSOLE_WIDTH))


def _create_empty_table(title: Text | None = None) -> rich.table.Table:
    return rich.table.Table(
        title=title,
        title_justify="left",
        box=rich.box.HORIZONTALS,
        padding=(0, 1, 0, 0),
        pad_edge=False,
        show_edge=False,
    )


def _split_columns(table: Table, console_width: int) -> Iterator[tuple[str, list[int]]]:
    """Yield the group name and numeric column indices of each chunk that fits `console_width`."""
    widths = [_measure_column(table, column) + COLUMN_GAP for column in range(len(table.header))]
    available_width = console_width - sum(widths[: table.text_column_count])
    numeric_columns = range(table.text_column_count, len(table.header))
    for group_name, columns in groupby(numeric_columns, lambda column: table.header[column][0]):
        chunk: list[int] = []
        for column in columns:
            chunk_width = sum(widths[index] for index in [*chunk, column]) - COLUMN_GAP
            if chunk and chunk_width > available_width:
                yield group_name, chunk
                chunk = []
            chunk.append(column)
        yield group_name, chunk


def _measure_column(table: Table, column: int) -> int:
    """Return the width of `column`, whose name may wrap between words."""
    cell_widths = [_format_cell(row[column]).cell_len for row in table.rows]
    word_widths = [len(word) for word in table.header[column][1].split()]
    width = max(cell_widths + word_widths, default=1)
    return min(width, MAX_TEXT_COLUMN_WIDTH) if column < table.text_column_count else width


def _build_rich_table(table: Table, title: str, numeric_columns: list[int]) -> rich.table.Table:
    rich_table = _create_empty_table(_make_text(title, style="bold") if title else None)
    columns = [*range(table.text_column_count), *numeric_columns]
    for column in columns:
        name = _make_text(table.header[column][1])
        rich_table.add_column(name, width=_measure_column(table, column), overflow="fold")
    for index, row in enumerate(table.rows):
        cells = (_format_cell(row[column]) for column in columns)
        rich_table.add_row(*cells, end_section=index + 1 in table.section_starts)
    return rich_table


def _make_text(text: str, style: str = "") -> Text:
    return Text(replace_control_characters(text), style=style)


def _format_cell(cell: Cell) -> Text:
    suffix = f" {cell.suffix}" if cell.suffix else ""
    return Text.assemble((replace_control_characters(cell.text), RANK_STYLES[cell.rank]), suffix)
