"""Escaping of user text in Markdown, CSV and LaTeX."""

import csv
import io
import re
import shutil
import subprocess

import pytest
from report_helpers import MARKUP_TEXT

from bench.reports.markup import Cell, Table, build_header, render_latex_tables


def test_render_markdown_escapes_names(markup_directory, command):
    markdown = command("table --results", markup_directory).out
    assert "<script>" not in markdown
    assert r"a\|b\*c\*" in markdown
    table_lines = markdown.split("\n\n")[0].splitlines()
    assert len({len(re.findall(r"(?<!\\)\|", line)) for line in table_lines}) == 1


@pytest.mark.parametrize(
    "arguments",
    ["table --format csv", "table --format csv --by-site", "export", "export --scores", "compare"],
)
def test_render_csv_escapes_formulas(arguments, markup_directory, command):
    output = command(f"{arguments} --results", markup_directory).out
    cells = [cell for row in csv.reader(io.StringIO(output)) for cell in row]
    assert "'" + MARKUP_TEXT in cells
    assert not [cell for cell in cells if re.match(r"[=@+]|-\D", cell)]


def test_render_latex_escapes_names_and_compiles(markup_directory, command, tmp_path):
    latex = command("table --format latex --results", markup_directory).out
    assert r"\toprule" in latex
    assert r"\_\$x\$ \& 5\% \#\{\textbackslash{}input\}" in latex
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{preamble}\n{latex}\\end{{document}}", "utf-8")
    subprocess.run(
        ["pdflatex", "-halt-on-error", "-no-shell-escape", "paper.tex"],
        check=True,
        stdin=subprocess.DEVNULL,
    )
    assert (tmp_path / "paper.pdf").stat().st_size


def test_render_latex_tables_gives_short_captions_and_unique_labels():
    def make_table(caption, **fields):
        return Table(caption, build_header(["R²"]), [[Cell("τ")]], **fields)

    titled = make_table("Percent.", title="Scores on a[b] (20%)", context="Five folds.")
    latex = render_latex_tables([titled, titled, make_table("Transfer learning: AUC.")])
    assert re.findall(r"\\label\{(.*)\}", latex) == [
        "tab:scores-on-a-b-20",
        "tab:scores-on-a-b-20:2",
        "tab:transfer-learning",
    ]
    assert r"\caption[Transfer learning]{Transfer learning.}" in latex
    assert latex.count("Percent. Five folds.") == 2
    assert latex.isascii()
