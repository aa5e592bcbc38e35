"""Selection, naming and per-site scores in the exported DataFrames."""

from dataclasses import replace

import pytest
from helpers import SERIAL, make_small_cohort
from report_helpers import TWO_FITS
from writers import write_cohort

import bench
from bench.datasets.builtin.synthetic import make_synthetic_raw_cohort
from bench.reports.frames import build_summary_frame
from bench.reports.tables.confusion import compute_confusion_matrix


def test_export_applies_selection_options(command):
    options = {"seeds": 1, **SERIAL}
    bench.run("majority,tangent-lr", make_small_cohort(), settings=["shrinkage=0.3,0.5"], **options)
    bench.run("majority", make_small_cohort(), labels=1, **options)
    expected_counts = {"": 4, "--variant none": 3, "--methods Majority": 2, "--labels 1": 1}
    for arguments, configuration_count in expected_counts.items():
        output = command(f"export --scores {arguments}").out
        assert len(output.splitlines()) == 1 + 5 * configuration_count
    assert "synthetic (cv)" in command("table --protocol site").err


def test_table_separates_cohorts_with_same_name():
    for seed, origin in enumerate(["first/participants.tsv", "second/participants.tsv"]):
        cohort = replace(make_small_cohort(seed=seed), name="participants", origin=origin)
        bench.run("majority", cohort, **TWO_FITS)
    assert bench.table()["dataset"].nunique() == 2


def test_run_output_separates_manifests_with_same_name(command, tmp_path):
    for directory, count in (("a", 20), ("b", 30)):
        write_cohort(tmp_path / directory, make_synthetic_raw_cohort(count, seed=count).records)
    datasets = "a/participants.tsv,b/participants.tsv"
    output = command(f"run --methods majority --dataset {datasets} --jobs 1 --seeds 1").out
    assert output == command("table").out
    assert "(a), 20 subjects" in output
    assert "(b), 30 subjects" in output


@pytest.mark.parametrize("in_one_run", [True, False])
def test_export_separates_slices_of_one_cohort(in_one_run):
    cohort = make_small_cohort(subject_count=100)
    slices = [cohort[:40], cohort[40:]]
    for cohorts in [slices] if in_one_run else slices:
        scores = bench.run("majority", cohorts, **TWO_FITS)
    assert scores["dataset"].nunique() == (2 if in_one_run else 1)
    assert sorted(bench.export().groupby("dataset").size()) == [40, 60]
    table = bench.format_table()
    assert "40 subjects" in table
    assert "60 subjects" in table


@pytest.mark.parametrize(
    ("target", "metric", "chance_level"),
    [(None, "auc", 50), ("score", "r", 0), ("subtype", "macro_auc", 50)],
)
def test_site_table_scores_majority_exactly_at_chance(target, metric, chance_level):
    bench.run("majority", "synthetic", target=target, seeds=2, **SERIAL)
    assert bench.site_table().query("metric == @metric")["mean"].tolist() == [chance_level] * 3


def test_predictive_values_equal_pooled_precision(baseline_results):
    result = baseline_results["tangent-lr"]
    first_seed = replace(result, fits=[fit for fit in result.fits if fit.seed == 0])
    matrix = compute_confusion_matrix(first_seed.fits)
    frame = build_summary_frame([first_seed], ["npv", "ppv"]).set_index("metric")
    expected = 100 * matrix.diagonal() / matrix.sum(axis=0)
    assert frame["mean"][["npv", "ppv"]].tolist() == pytest.approx(expected)
