"""The HTML report and its PDF figures."""

import re
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import pytest
from helpers import make_small_cohort
from pypdf import PdfReader
from report_helpers import MARKUP_TEXT, TWO_FITS

import bench


class PageParser(HTMLParser):
    """Collector of a page's tag names, link targets and text."""

    def __init__(self):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_report_is_self_contained_and_escapes_names(markup_directory, command):
    assert command("report --out page.html --results", markup_directory).code == 0
    parser = PageParser()
    parser.feed(Path("page.html").read_text("utf-8"))
    assert not parser.tags & {"script", "link"}
    assert all(link.startswith(("#", "data:")) for link in parser.links)
    assert sum(link.startswith("data:") for link in parser.links) == 8
    for fragment in (
        MARKUP_TEXT,
        "1 excluded",
        "head motion predicts the label",
        "ROC",
        "loss",
        "compute time",
        "by site",
        "p-values came from a t-test",
        "torch 2.",
    ):
        assert fragment in parser.text


def test_report_writes_and_names_one_pdf_per_figure(baseline_report):
    html, directory = baseline_report.read_text("utf-8"), baseline_report.parent
    paths = [directory / name for name in re.findall(r"<code>(.*?\.pdf)</code>", html)]
    expected_words = (
        "Matched",
        "from Tangent LR",
        "listed",
        "Sensitivity",
        "Brier",
        "Seconds",
        "column",
    )
    assert len(paths) == html.count("<img")
    assert set(paths) == set((directory / "paper-figures").iterdir())
    for path, word in zip(paths, expected_words, strict=True):
        (page,) = PdfReader(path).pages
        assert word in page.extract_text()
        assert bool(page.images) == (word == "column")


def test_report_opens_with_result_and_describes_protocol_once(baseline_report):
    html = baseline_report.read_text("utf-8")
    fragments = ("We predicted", "<img", "<table", "Fisher", "PPV", "Added value of imaging")
    offsets = [html.index(fragment) for fragment in fragments]
    assert offsets == sorted(offsets)
    assert html.count("five-fold cross-validation") == 1


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--against tangent", "tangent-lr"),
        ("--method my.py:Net", "requires --model"),
        ("--model missing", "missing"),
    ],
)
def test_report_rejects_invalid_option(arguments, expected, baseline_directory, command):
    outcome = command(f"report {arguments} --results", baseline_directory)
    assert outcome.code == 1
    assert expected in outcome.err
    assert not Path("report.html").exists()


def test_report_includes_model_figures_mean_ranks_and_baseline(monkeypatch):
    monkeypatch.setattr("bench.reports.html.figures.render_figure", lambda *_: b"")
    monkeypatch.setattr("bench.reports.html.figures.FigureCollection.save_pdfs", lambda *_: None)
    cohort = make_small_cohort(subject_count=60)
    cohorts = [replace(cohort[:30], name="first"), replace(cohort[30:], name="second")]
    bench.run("correlation-lr,confounds", cohorts, **TWO_FITS)
    model = bench.fit("correlation-lr", cohort)
    html = bench.report(against="confounds", model=model).read_text("utf-8")
    for fragment in ("Mean rank", "differences from Confounds", "60 subjects", "model-circle.pdf"):
        assert fragment in html
