"""Tests of results over several cohorts: overlap, pooling, ranks and pairs across atlases."""

import io
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import SERIAL
from scipy import stats
from statsmodels.stats.meta_analysis import combine_effects

import bench
from bench.datasets.loading import BUILT_IN
from bench.reports.cohort_overlap import (
    CONSORTIUM_BY_COHORT,
    Overlap,
    assess_overlap,
    list_stored_cohorts,
)
from bench.reports.comparison_frames import build_comparison_frame, build_pooled_frame
from bench.reports.pooling import build_forest_data, select_baseline_method, select_disjoint_cohorts
from bench.storage.published import load_published_results
from bench.storage.store import ConfigurationResults, _shorten_origins, read_results

pytestmark = pytest.mark.filterwarnings("ignore::bench.ConfoundWarning")
SUBJECT_COUNT = 40
LABS = ["lab-a", "lab-b", "lab-c"]


class FirstRoi(bench.Method):
    name, roi_index = "first", 0

    def fit(self, train, validation=None):
        pass

    def predict_proba(self, scans):
        return 1 / (1 + np.exp(-scans.signals[:, :, self.roi_index].mean(axis=1)))


class LastRoi(FirstRoi):
    name, roi_index = "last", -1


def make_lab(name, seed, roi_count=6, effect=0.3):
    """Every lab numbers its subjects from sub-01. Equal seeds give the same subjects."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(SUBJECT_COUNT) % 2)
    signals = rng.normal(size=(SUBJECT_COUNT, 30, 6))
    signals[:, :, 0] += effect * labels[:, None]
    subjects = [f"sub-{index + 1:02}" for index in range(SUBJECT_COUNT)]
    series = signals[:, :, :roi_count]
    return bench.make_cohort(series, labels, name=name, subject=subjects, quiet=True)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """Return results on three labs, and on the subjects of lab-a with fewer ROIs."""
    path = tmp_path_factory.mktemp("labs")
    cohorts = [make_lab(name, seed, effect=0.1 + 0.2 * seed) for seed, name in enumerate(LABS)]
    cohorts.append(make_lab("lab-a-coarse", 0, roi_count=5, effect=0.1))
    methods = [FirstRoi, LastRoi, "majority"]
    bench.run(methods, cohorts, labels=1, seeds=1, folds=2, results=path, **SERIAL)
    return path


def get_published(*names):
    return [
        ConfigurationResults(published.metadata, list(published.fits), [])
        for published in load_published_results()
        if published.metadata.cohort.name in names
        and (published.metadata.protocol, published.metadata.label_share) == ("cv", 0.2)
        and published.metadata.method.name in ("tangent-lr", "fenet-plus")
        and not str(published.metadata.variant)
    ]


def test_compare_pooled_matches_statsmodels_and_counts_subjects_once(directory):
    with pytest.warns(bench.BenchWarning, match="lab-a-coarse is not pooled"):
        pooled = bench.compare(directory, against="last", pooled=True)
    paired = bench.compare(directory, against="last", dataset=LABS)
    assert list(pooled) == [*paired, "tau2", "i2", "p_heterogeneity", "cohorts"]
    assert sorted(pooled["method"]) == ["first", "majority"]
    assert set(pooled["dataset"]) == {"lab-a + lab-b + lab-c"}

    paired, (row,) = (
        paired.query("method == 'first'"),
        pooled.query("method == 'first'").itertuples(),
    )
    errors = (paired["ci_high"] - paired["difference"]) / stats.t.ppf(0.975, SUBJECT_COUNT - 4)
    expected = combine_effects(paired["difference"].values, errors.values**2, "pm")
    assert row.difference == pytest.approx(expected.mean_effect_re, abs=1e-3)
    assert (row.tau2, row.cohorts) == (pytest.approx(expected.tau2, rel=1e-4), 3)


def test_compare_pooled_lists_each_pair_once(directory):
    pooled = bench.compare(directory, pooled=True, dataset=LABS)
    assert len({frozenset(pair) for pair in pooled[["method", "other"]].values}) == len(pooled) == 3


def test_compare_pooled_refuses_one_cohort_on_two_atlases(directory):
    options = {"dataset": "lab-a,lab-a-coarse", "pooled": True}
    with pytest.raises(bench.BenchError, match=r"share no subjects.*shared_ids='different'"):
        bench.compare(directory, **options)
    assert set(bench.compare(directory, shared_ids="different", **options)["cohorts"]) == {2}


def test_pooling_of_published_scores_omits_subsets_and_other_atlases():
    subsets = ["abide[only-sites=NYU]", "abide[only-sites=UM]"]
    results = get_published("abide", "adhd", *subsets)
    with pytest.warns(bench.BenchWarning, match="shares subjects with abide"):
        frame = build_pooled_frame(results, None, "tangent-lr")
    assert frame["dataset"].tolist() == ["abide + adhd"]
    assert frame["ci_low"][0] < frame["difference"][0] < frame["ci_high"][0]
    assert [
        cohort.name for cohort in select_disjoint_cohorts(get_published(*subsets))[0]
    ] == subsets

    abide = get_published("abide")[0]
    cohort = replace(abide.metadata.cohort, name="abide-pcp[cpac filt_noglobal cc200]")
    pcp = replace(abide, metadata=replace(abide.metadata, cohort=cohort))
    assert assess_overlap(*list_stored_cohorts([abide, pcp])) is Overlap.SHARED


def test_every_built_in_cohort_has_a_consortium():
    assert CONSORTIUM_BY_COHORT.keys() == BUILT_IN.keys()


AGES = np.linspace(10, 50, SUBJECT_COUNT)
LABELS = np.arange(SUBJECT_COUNT) % 2
SEXES = np.where(np.arange(SUBJECT_COUNT) % 3, "M", "F")


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ({"label": LABELS}, {"label": LABELS}, Overlap.ASSUMED),
        ({"label": LABELS}, {"label": 1 - LABELS}, Overlap.ASSUMED),
        ({"label": LABELS}, {"label": np.sort(LABELS)}, Overlap.DISJOINT),
        ({"label": LABELS, "age": AGES}, {"label": np.sort(LABELS), "age": AGES}, Overlap.SHARED),
        ({"age": AGES}, {"age": AGES.round(1)}, Overlap.SHARED),
        ({"age": AGES}, {"age": AGES + 3}, Overlap.ASSUMED),  # a later visit
        ({"age": AGES}, {"age": AGES[::-1]}, Overlap.DISJOINT),
        ({"sex": SEXES}, {"sex": np.sort(SEXES)}, Overlap.DISJOINT),
        ({"site": "north"}, {"site": "south"}, Overlap.DISJOINT),
    ],
)
def test_assess_overlap_infers_equal_ids_from_covariates(directory, first, second, expected):
    cohorts = list_stored_cohorts(read_results(directory))[-2:]
    for cohort, columns in zip(cohorts, (first, second), strict=True):
        cohort.subject_values = pd.DataFrame(columns, range(SUBJECT_COUNT)).to_dict("index")
    assert assess_overlap(*cohorts) is expected


def test_table_gives_mean_rank_over_disjoint_cohorts(directory):
    frame = bench.table(directory).query("metric == 'auc'")
    means = frame.pivot(index="method", columns="dataset", values="mean")
    expected = means[LABS].rank(ascending=False).mean(axis=1)
    ranks = frame.pivot(index="method", columns="dataset", values="mean_rank")
    pd.testing.assert_series_equal(ranks["lab-b"], expected, check_names=False)
    assert ranks["lab-a-coarse"].isna().all()
    text = bench.format_table(directory)
    assert "over lab-a, lab-b and lab-c, which share no subjects" in text
    assert f"| {expected['majority']:.2f} " in text
    assert "Mean rank" not in bench.format_table(directory, dataset="lab-a,lab-a-coarse")
    assert not (directory / "figures").exists()


def test_table_against_saves_forest_plot(directory):
    shutil.copytree(directory, "copy")
    assert "Pooled difference" in bench.format_table("copy", against="last")
    names = {path.name for path in Path("copy/figures").iterdir()}
    assert names == {"forest-last-cv-100.png", "forest-last-cv-100.pdf"}
    frame = build_forest_data(read_results(directory), "last").frame
    assert frame["dataset"].tolist() == [*LABS, "pooled"] * 2
    with pytest.raises(bench.BenchError, match="no other row"):
        bench.format_table("copy", against="last", methods="last")


def test_default_baseline_has_best_mean_rank(directory):
    frame = bench.table(directory).query("metric == 'auc' and dataset == 'lab-a'")
    expected = frame.set_index("method")["mean_rank"].idxmin()
    assert select_baseline_method(read_results(directory)) == expected


def test_compare_pairs_atlases_but_not_other_subjects(directory):
    frame = bench.compare(directory).query("dataset != other_dataset")
    assert set(frame["dataset"] + " " + frame["other_dataset"]) == {"lab-a lab-a-coarse"}
    assert len(frame) == 9
    differences = frame.query("method == other").set_index("method")["difference"]
    means = bench.table(directory).query("metric == 'auc'").set_index(["method", "dataset"])["mean"]
    assert differences["first"] == 0  # both atlases have the same first ROI
    assert differences["last"] == pytest.approx(
        means["last", "lab-a"] - means["last", "lab-a-coarse"]
    )
    assert differences["last"] != 0
    assert "| lab-a    | lab-a-coarse |" in bench.format_table(directory)

    against = bench.compare(directory, against="last").query("dataset != other_dataset")
    assert (against["other"].tolist(), sum(against["method"] == "last")) == (["last"] * 5, 1)


def test_compare_does_not_pair_equal_folds_of_different_subjects(directory):
    results = [
        item for item in read_results(directory) if item.identity.dataset.startswith("lab-a")
    ]
    for result in results:
        sites = [result.identity.dataset]
        result.fits = [replace(fit, site_names=sites) for fit in result.fits]
    assert build_comparison_frame(results, None, None).query("dataset != other_dataset").empty


def test_compare_command_prints_pooled_csv(directory, capsys):
    from bench.cli.results import compare
    from bench.storage.selection import SelectionOptions

    compare(directory, pooled=True, selection=SelectionOptions(dataset=LABS))
    assert pd.read_csv(io.StringIO(capsys.readouterr().out))["cohorts"].tolist() == [3, 3, 3]


@pytest.mark.parametrize(
    "expected",
    [
        {"/data/aal/scans.tsv": "aal", "/data/cc200/scans.tsv": "cc200"},
        {"/data/scans.tsv": "scans.tsv", "/data/scans.csv": "scans.csv"},
        {"/data/scans.tsv": "data", "/data/new/scans.tsv": "new"},
        {"/d/a/v1/x.tsv": "a/v1", "/d/b/v1/x.tsv": "b/v1", "/d/a/v2/x.tsv": "a/v2"},
        {"/d/x.tsv with /d/aal/*.txt": "aal", "/d/x.tsv with /d/ho/*.txt": "ho"},
        {"0123456789abcdef": "01234567", "/data/scans.tsv": "scans.tsv"},
    ],
)
def test_shorten_origins_keeps_only_distinguishing_components(expected):
    assert _shorten_origins({"", *expected}) == expected
