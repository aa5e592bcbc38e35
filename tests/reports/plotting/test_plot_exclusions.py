"""The flowchart of exclusions."""

from bench.reports.plotting.exclusions import plot_exclusion_flowchart


def test_exclusion_flowchart_groups_reasons_and_sums_to_total(baseline_results):
    figure = plot_exclusion_flowchart(baseline_results["majority"].metadata.cohort)
    assert [box.get_text().splitlines() for box in figure.axes[0].texts[:3]] == [
        ["123 scans listed"],
        ["3 excluded:", "too short (2)", "cannot be read (1)"],
        ["120 scans of 120 subjects analysed", "60 controls", "60 patients"],
    ]
