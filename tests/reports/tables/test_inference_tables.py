"""Tables of confidence intervals."""

import pytest
from report_helpers import TWO_FITS, simulate_results
from simulation import publish_row

import bench
from bench.reports.markup import render_markdown
from bench.reports.tables.inference import build_verdict_table
from bench.reports.verdicts import compute_verdicts


def test_verdict_table_names_test_of_each_interval():
    stored, other = simulate_results(1.5, 1.0)
    results = [stored, publish_row(other)]
    markdown = render_markdown(build_verdict_table(results, compute_verdicts(results)))
    assert [line.count("§") for line in markdown.splitlines()[2:4]] == [0, 2]
    assert "t-test over subjects" in markdown
    assert "§ from the t-test over fold scores" in markdown


def test_class_pair_table_lists_each_pair():
    bench.run("correlation-lr", "synthetic", target="subtype", **TWO_FITS)
    assert "| a vs b" in bench.format_table()
    assert "auc_b_vs_c" in bench.format_table(format="csv", metrics="auc_b_vs_c")
    with pytest.raises(bench.BenchError, match="metrics='auc_b_vs_c' requires format='csv'"):
        bench.format_table(metrics="auc_b_vs_c")
