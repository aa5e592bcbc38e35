"""Tests of the packaged reproduction results and the option `with_published`."""

import re
from pathlib import Path

import pytest
from helpers import SERIAL

import bench
from bench.storage.published import load_published_results
from bench.storage.store import ConfigurationResults

ROOT = Path(__file__).parents[2]


def test_published_results_are_complete_and_have_no_subject_ids():
    for results in load_published_results():
        assert len(results.fits) == results.metadata.expected_fits, results.key
        assert not results.metadata.cohort.excluded


def test_readme_table_matches_published_results():
    means = {}
    for published in load_published_results():
        results = ConfigurationResults(published.metadata, published.fits, [])
        if results.identity[1:3] == ("cv", 0.2) and not results.identity.variant:
            scores = (results.scores[metric].mean() for metric in ("acc", "auc"))
            key = results.identity.method, results.identity.dataset
            means[key] = "{:.1f} / {:.1f}".format(*scores)
    readme = (ROOT / "README.md").read_text("utf-8")
    table_rows = re.findall(r"(?m)^\| `([\w-]+)`.*\| ([\d./ ]+) \| ([\d./ ]+) \|$", readme)
    assert len(table_rows) >= 5
    for method, abide, adhd in table_rows:
        assert (abide, adhd) == (means[method, "abide"], means[method, "adhd"])


def test_with_published_adds_results_only_for_same_folds(real_cohort):
    adhd = real_cohort("adhd")
    bench.run("correlation-lr", adhd, seeds=1, **SERIAL)
    table = bench.format_table(with_published=True)
    assert "FENet (our reproduction)" in table
    assert "were not rerun here" in table
    pairs = bench.compare(against="correlation-lr", with_published=True).set_index("method")
    assert set(pairs["units"]) == {5}
    assert pairs.loc["correlation-lr", "difference"] == pytest.approx(0, abs=0.05)
    for options in ({"folds": 4}, {"labels": 0.25}):
        bench.run("majority", adhd, seeds=1, results=str(options), **options, **SERIAL)
        assert "(our reproduction)" not in bench.format_table(str(options), with_published=True)
    bench.run("majority", adhd[1:], seeds=1, results="subset", **SERIAL)
    assert "(our reproduction)" not in bench.format_table("subset", with_published=True)


def test_export_rejects_with_published():
    with pytest.raises(bench.BenchError, match="with_published"):
        bench.export(with_published=True)
