"""`bench study`."""

from itertools import pairwise

import pytest
from helpers import SERIAL, make_small_cohort

import bench

# For each study: a subset of its methods, and fragments of its table.
STUDIES = {
    "ablation": (None, ["FENet_T", "FENet_FH", "FENet, untrained", "second_view=masked"]),
    "pretraining": ("cca-ssg,smoothing", ["Untrained", "Difference", "readout=concat", "moothing"]),
    "labels": ("cca-ssg,tangent-lr", ["10%", "100%", "CCA-SSG", "Tangent LR"]),
    "objective": (None, ["Eq. 11, γ = β", "Cosine + decorrelation"]),
    "sensitivity": (None, ["γ = 1e-07", "β = 1e-02"]),
    "transfer": ("fenet", ["pretrained-on=synthetic", " trained-on=synthetic", "xternal"]),
}


@pytest.mark.parametrize("name", STUDIES)
def test_study_prints_table_and_saves_figure(name, command, tmp_path):
    methods, expected = STUDIES[name]
    flags = "--quick --folds 2 --jobs 1" + (f" --methods {methods}" if methods else "")
    flags += " --set epochs=10" * (name != "pretraining")
    result = command(f"study {name} --dataset synthetic {flags}")
    assert result.code == 0, result.err
    assert [fragment for fragment in expected if fragment not in result.out] == []
    assert command(f"table --study {name}").out == result.out
    for extension, magic in (("png", b"\x89PNG"), ("pdf", b"%PDF")):
        assert (
            next(tmp_path.glob(f"results/runs/figures/{name}-*.{extension}"))
            .read_bytes()
            .startswith(magic)
        )
    assert bench.export()["probability"].nunique() > 200
    assert "no results of the study main" in command("table").err
    if name == "objective":  # the report draws every study with the same code
        assert f"Study: {name}" in bench.report().read_text("utf-8")


def test_labels_study_pretrains_once_on_nested_subsets(jobs):
    options = {"quick": True, "folds": 2, "settings": {"epochs": 10}, **SERIAL}
    bench.run("fenet", "synthetic", **options)
    jobs.clear()
    table = bench.study("labels", "synthetic", "fenet", **options)
    assert [len(job.fits) for job in jobs] == [9, 9]
    subsets = [set(fit.train.indices) for fit in jobs[0].fits]
    assert all(smaller < larger for smaller, larger in pairwise(subsets))
    assert table["labels"].nunique() == 10


def test_study_table_shows_only_requested_seeds():
    bench.run("tangent-lr", make_small_cohort(), seeds=3, folds=2, **SERIAL)
    bench.study("labels", make_small_cohort(), "tangent-lr", seeds=1, folds=2, **SERIAL)
    assert set(bench.table(study="labels").query("metric == 'acc'")["fits"]) == {2}
    assert len(bench.scores(labels=0.2)) == 6


def test_pretraining_study_pairs_untrained_controls():
    options = {"seeds": 1, "settings": {"epochs": 2}, **SERIAL}
    bench.study("pretraining", make_small_cohort(), "cca-ssg,smoothing", **options)
    scores = bench.scores(methods="cca-ssg")
    concatenated = scores[scores["variant"].str.contains("concat")]
    means = concatenated.groupby(concatenated["variant"].str.contains("epochs=0"))["auc"].mean()
    table = bench.format_table(study="pretraining").splitlines()
    line = next(line for line in table if "CCA-SSG" in line and "concat" in line)
    trained, untrained, difference = (cell.strip() for cell in line.split("|")[2:5])
    assert (trained, untrained) == (f"{means[False]:.1f}", f"{means[True]:.1f}")
    assert difference.startswith(f"{means[False] - means[True]:+.1f}".replace("-", "−"))
    assert sum(line.startswith("|") for line in table) == 2 + 4
