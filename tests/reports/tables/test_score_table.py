"""Layout, ranking and footnote symbols of the score table."""

import re
from dataclasses import replace

import numpy as np
import pytest
from helpers import SERIAL, make_small_cohort
from report_helpers import (
    ONE_SEED,
    make_imbalanced_cohort,
    parse_markdown_row,
    rename_method,
    replace_predictions,
    simulate_results,
)
from simulation import publish_row

import bench
from bench.reports.tables.scores import build_score_table
from bench.reports.verdicts import compute_verdicts


def test_score_table_has_layout_of_paper(tmp_path):
    abide = replace(make_small_cohort(subject_count=120, roi_count=16, effect=0.9), name="abide")
    options = {"seeds": 1, **SERIAL}
    bench.run("confounds,correlation-lr,tangent-lr", abide, **options)
    bench.run("fenet,meanmlp", abide, settings={"epochs": 0}, **options)
    bench.run("majority", [abide, make_small_cohort()], **options)
    next(tmp_path.glob("results/runs/abide-cv-confounds*/seed0-fold4.json.gz")).unlink()
    table = bench.format_table(vs_paper=True)
    assert re.search(r"(?s)abide ACC.*synthetic F1.*\| SL .*\| SSL .*\| Reference ", table)
    aucs = bench.scores(dataset="abide").query("method == 'tangent-lr'")["auc"]
    expected = f"**{aucs.mean():.1f} ± {aucs.std():.1f}**"
    assert expected in parse_markdown_row(table, "Tangent LR")["abide AUC"]
    assert "<u>" in table
    assert "(62.5)" in parse_markdown_row(table, "FENet")["abide ACC"]
    assert "abide: means are over different numbers of fits" in table
    assert parse_markdown_row(table, "Confounds †")["abide Fits"] == "4 of 5"
    assert "Balanced" not in table
    for fragment in ("120 subjects (60 patients)", "Protocol cv", "20% of", "tangent", "not tuned"):
        assert fragment in table


def test_score_table_marks_ties_and_scores_at_chance():
    best, chance = simulate_results(2.0, 0.0)
    constant_fit = replace(best.fits[0], probabilities=[0.5] * 24)
    tied = rename_method(replace(best, fits=[constant_fit, *best.fits[1:]]), "tied")
    results = [best, tied, chance]
    table = build_score_table(results, compute_verdicts(results), ["auc"])
    assert [row[2].suffix for row in table.rows] == ["", "≈", "‡"]
    assert "not significantly different from the highest (t-test over subjects" in table.notes[0]


def test_score_table_distinguishes_unassessed_confounding():
    strong, weak = simulate_results(2.0, 0.0)
    results = [strong, weak, rename_method(publish_row(weak), "published")]
    table = build_score_table(results, compute_verdicts(results), ["auc"])
    assert [row[2].suffix for row in table.rows] == ["", "‡", "°"]


def test_score_table_ranks_neither_recall_nor_scores_at_chance():
    strong, weak, constant = simulate_results(2.0, 0.0, 0.0)
    constant = replace_predictions(constant, lambda labels: np.full(len(labels), 0.9))
    results, metric_names = [strong, weak, constant], ["auc", "f1", "recall", "specificity"]
    table = build_score_table(results, compute_verdicts(results), metric_names)
    ranks = [[cell.rank for cell in row[2:-1]] for row in table.rows]
    assert ranks == [["best", "best", "", ""], [""] * 4, [""] * 4]


def test_score_table_ranks_nothing_with_shuffled_labels():
    cohort = make_small_cohort(effect=1.5)
    bench.run("tangent-lr,correlation-lr", cohort, shuffle_labels=True, seeds=1, **SERIAL)
    table = bench.format_table()
    assert "**" not in table
    assert "no row is significantly above chance" in table


@pytest.mark.parametrize("minority_class", ["patients", "controls"])
def test_score_table_ranks_balanced_accuracy_in_imbalanced_cohort(minority_class):
    cohort = make_imbalanced_cohort()
    if minority_class == "controls":
        cohort = replace(cohort, labels=1 - cohort.labels)
    scores = bench.run("majority,tangent-lr", cohort, **ONE_SEED).groupby("method")
    means = scores[["acc", "recall", "specificity", "threshold"]].mean()
    assert means.loc["tangent-lr", "threshold"] == pytest.approx(cohort.labels.mean(), abs=0.01)
    assert means.loc["tangent-lr", ["recall", "specificity"]].min() > 60
    assert means.loc["majority", "acc"] == pytest.approx(100 * 150 / 170)
    assert means.loc["tangent-lr", "acc"] < means.loc["majority", "acc"]
    for table in (bench.format_table(), bench.format_table(methods="tangent-lr")):
        cells = parse_markdown_row(table, "Tangent LR")
        assert "**" not in cells["synthetic ACC"]
        assert "**" in cells["synthetic Balanced ACC"]
        assert "prevalence is the decision threshold" in table
