"""The table model and its Markdown, LaTeX and CSV renderers, which all escape user text."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import accumulate, groupby
from typing import Literal

import pandas as pd

Rank = Literal["", "best", "second"]


@dataclass(frozen=True)
class Cell:
    """A table cell.

    Attributes
    ----------
    text : str
        The unescaped content.
    rank : {"", "best", "second"}
        "best" renders `text` in bold, and "second" underlines it.
    suffix : str
        Footnote symbols or other text after `text`, to which `rank` does not apply.
    """

    text: str = ""
    rank: Rank = ""
    suffix: str = ""


MISSING_CELL = Cell("–")


@dataclass
class Table:
    """Table content that is independent of the output format.

    Attributes
    ----------
    header : list of (str, str)
        The group name and the name of each column.
    text_column_count : int
        The number of leading text columns. The remaining columns are numeric.
    section_starts : set of int
        The indices of the rows that are preceded by a horizontal rule.
    title : str
        A short caption without a full stop, from which the LaTeX label is derived. By default it
        is the first clause of `caption`.
    context : str
        The description of the cohorts and the protocol. The HTML report omits it, since its methods
        paragraph has the same content.
    """

    caption: str
    header: list[tuple[str, str]]
    rows: list[list[Cell]] = field(default_factory=list)
    text_column_count: int = 1
    section_starts: set[int] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    title: str = ""
    context: str = ""

    @property
    def short_caption(self) -> str:
        """`title`, or else the first clause of `caption`."""
        return self.title or re.split(r"[.:;] | \(", self.caption)[0].rstrip(".")

    @property
    def full_caption(self) -> str:
        """`caption`, followed by `context`."""
        return f"{self.caption} {self.context}".strip()

    @property
    def column_groups(self) -> list[tuple[str, int]]:
        """The name and column span of each group of adjacent columns."""
        return [(name, len(list(run))) for name, run in groupby(group for group, _ in self.header)]


def build_header(column_names: Iterable[str]) -> list[tuple[str, str]]:
    """Build a `Table.header` of ungrouped columns."""
    return [("", name) for name in column_names]


def replace_control_characters(text: str) -> str:
    """Replace line breaks, escape codes and other unprintable characters with spaces."""
    return "".join(character if character.isprintable() else " " for character in text)


def _escape_markdown(text: str) -> str:
    # An underscore inside a word, as in FENet_T, is not Markdown syntax.
    pattern = r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])"
    escaped = re.sub(pattern, r"\\\g<0>", replace_control_characters(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _format_markdown_cell(cell: Cell) -> str:
    template = {"": "{}", "best": "**{}**", "second": "<u>{}</u>"}[cell.rank]
    return f"{template.format(_escape_markdown(cell.text))} {cell.suffix}".strip()


def render_markdown(table: Table) -> str:
    """Render `table` as a Markdown table, followed by its caption and notes."""
    rows = [[_escape_markdown(f"{group} {name}".strip()) for group, name in table.header]]
    rows += [[_format_markdown_cell(cell) for cell in row] for row in table.rows]
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    lines = ["| " + " | ".join(map(str.ljust, row, widths, strict=True)) + " |" for row in rows]
    notes = "\n".join(f"- {_escape_markdown(note)}" for note in table.notes)
    caption = _escape_markdown(table.full_caption)
    return "\n\n".join(filter(None, ["\n".join(lines), caption, notes]))


_LATEX_ESCAPES = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "±": r"$\pm$",
    "≈": r"$\approx$",
    "†": r"$\dagger$",
    "‡": r"$\ddagger$",
    "°": r"$^\circ$",
    "§": r"\S{}",
    "×": r"$\times$",
    "−": "$-$",
    "–": "--",
    "γ": r"$\gamma$",
    "β": r"$\beta$",
    "α": r"$\alpha$",
    "τ": r"$\tau$",
    "χ": r"$\chi$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "²": r"\textsuperscript{2}",
}


def _escape_latex(text: str) -> str:
    return replace_control_characters(text).translate(str.maketrans(_LATEX_ESCAPES))


def _format_latex_cell(cell: Cell) -> str:
    template = {"": "{}", "best": r"\textbf{{{}}}", "second": r"\underline{{{}}}"}[cell.rank]
    return f"{template.format(_escape_latex(cell.text))} {_escape_latex(cell.suffix)}".strip()


def render_latex_tables(tables: Iterable[Table]) -> str:
    """Render `tables` as LaTeX floats, each with a unique label."""
    label_counts, floats = Counter[str](), []
    for table in tables:
        label = _make_latex_label(table)
        label_counts[label] += 1
        suffix = f":{label_counts[label]}" if label_counts[label] > 1 else ""
        floats.append(render_latex(table, suffix))
    return "% Requires the packages booktabs and graphicx.\n" + "\n\n".join(floats) + "\n"


def _make_latex_label(table: Table) -> str:
    """Derive a label that does not depend on the scores, so that references survive a rerun."""
    return "tab:" + "-".join(re.findall("[a-z0-9]+", table.short_caption.lower()))


def render_latex(table: Table, label_suffix: str = "") -> str:
    """Render `table` as a LaTeX float, which requires the booktabs and graphicx packages.

    The caption is `table.short_caption`. The full caption and the notes are set below the table.
    """
    short_caption = _escape_latex(table.short_caption)
    alignment = "l" * table.text_column_count + "c" * (len(table.header) - table.text_column_count)
    lines = [
        r"\begin{table*}",
        r"\centering",
        rf"\caption[{short_caption}]{{{short_caption}.}}",
        rf"\label{{{_make_latex_label(table)}{label_suffix}}}",
        r"\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
    ]
    groups = table.column_groups
    if any(name for name, _ in groups):
        titles = (rf"\multicolumn{{{span}}}{{c}}{{{_escape_latex(name)}}}" for name, span in groups)
        ends = accumulate(span for _, span in groups)
        rules = [
            rf"\cmidrule(lr){{{end - span + 1}-{end}}}"
            for (name, span), end in zip(groups, ends, strict=True)
            if name
        ]
        lines += [" & ".join(titles) + r" \\", " ".join(rules)]
    lines.append(" & ".join(_escape_latex(name) for _, name in table.header) + r" \\")
    for index, row in enumerate(table.rows):
        if index == 0 or index in table.section_starts:
            lines.append(r"\midrule")
        lines.append(" & ".join(map(_format_latex_cell, row)) + r" \\")
    lines += [r"\bottomrule", r"\end{tabular}}", r"\par\smallskip"]
    notes = "\\par\n".join(map(_escape_latex, [table.full_caption, *table.notes]))
    lines.append(rf"\parbox{{\linewidth}}{{\footnotesize {notes}}}")
    return "\n".join([*lines, r"\end{table*}"])


def render_csv(frame: pd.DataFrame) -> str:
    """Render `frame` as CSV, with an apostrophe before text that a spreadsheet would evaluate."""
    escaped = frame.copy()
    for name in frame.columns:
        if not pd.api.types.is_numeric_dtype(frame[name]):
            texts = (value for value in frame[name].unique() if isinstance(value, str))
            escapes = {text: f"'{text}" for text in texts if re.match(r"\s*[=+\-@]|[\t\r]", text)}
            escaped[name] = frame[name].replace(escapes) if escapes else frame[name]
    return str(escaped.to_csv(index=False, lineterminator="\n"))
