"""Tests of the splits of the cross-validation protocols."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench import BenchError, Cohort, Scans, make_cohort
from bench.evaluation.metrics.binary import compute_auc
from bench.evaluation.protocols.base import make_inner_splits
from bench.evaluation.protocols.cross_validation import CrossValidation
from bench.evaluation.protocols.leave_site_out import LeaveSiteOut
from bench.evaluation.protocols.paper import PaperProtocol


def make_random_cohort(scan_count, seed=0, site_count=3, duplicate_count=0):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(scan_count) < scan_count * 0.4).astype(int)
    subject_ids = np.array([f"p{index:04d}" for index in range(scan_count)])
    signals = rng.normal(size=(scan_count, 2, 2))
    for index in range(0, 3 * duplicate_count, 3):
        subject_ids[index + 1] = subject_ids[index]  # a second scan of the same subject
        signals[index + 2] = signals[index + 1]  # a duplicate scan under another ID
        labels[index + 1 : index + 3] = labels[index]
    sites = rng.permutation(np.arange(scan_count) % site_count).astype(str)
    return Cohort("rng", Scans.of(signals, site=sites), subject_ids, labels)


cohorts = st.builds(
    make_random_cohort,
    st.integers(60, 200),
    st.integers(0, 99),
    st.integers(2, 5),
    st.integers(0, 4),
)
seeds = st.integers(0, 9)


@given(
    cohorts,
    seeds,
    st.sampled_from([CrossValidation, PaperProtocol, LeaveSiteOut]),
    st.booleans(),
    st.booleans(),
)
def test_splits_test_each_scan_once_without_overlap(
    cohort, seed, protocol_class, supervised, shuffled
):
    splits = protocol_class(shuffled=shuffled).get_splits(cohort, seed, supervised)
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(len(cohort)))
    for split in splits:
        training_roles = [
            split.labelled,
            split.validation,
            *([] if protocol_class is PaperProtocol else [split.pretrain]),
        ]
        for ids in (cohort.subjects, cohort.scans.ids):
            assert not set(ids[split.test]) & set(ids[np.concatenate(training_roles)])
            assert not set(ids[split.labelled]) & set(ids[split.validation])
        assert set(split.labels[split.labelled]) == {0, 1}
        for inner in make_inner_splits(cohort, split):
            assert not set(split.test) & {*inner.pretrain, *inner.labelled, *inner.test}
            assert {*inner.labelled, *inner.test} <= {*split.labelled, *split.validation}
            assert not set(cohort.groups[inner.labelled]) & set(cohort.groups[inner.test])


@given(st.integers(60, 300), seeds, st.integers(2, 7))
def test_folds_are_stratified_by_class_and_site(scan_count, seed, fold_count):
    cohort = make_random_cohort(scan_count, seed)
    splits = CrossValidation(fold_count=fold_count).get_splits(cohort, seed)
    strata = [cohort.labels == label for label in (0, 1)]
    strata += [is_member & (cohort.scans.site == site) for is_member in strata for site in "012"]
    for is_member in strata:
        assert np.ptp([is_member[split.test].sum() for split in splits]) <= 1


@given(st.integers(100, 300), seeds, st.floats(0.1, 0.9))
def test_labelled_subsets_are_exact_stratified_and_nested(scan_count, seed, fraction):
    cohort = make_random_cohort(scan_count, seed)
    smaller, larger = (
        CrossValidation(value).get_splits(cohort, seed)[0] for value in (fraction, fraction + 0.1)
    )
    assert len(smaller.labelled) == round(fraction * len(smaller.train))
    assert (
        abs(cohort.labels[smaller.labelled].sum() - fraction * cohort.labels[smaller.train].sum())
        < 1.5
    )
    assert set(smaller.labelled) <= set(larger.labelled)


def test_paper_protocol_assigns_documented_roles():
    cohort = make_random_cohort(400)
    default_splits, supervised_splits = (
        CrossValidation().get_splits(cohort, 3),
        CrossValidation().get_splits(cohort, 3, True),
    )
    assert [split.key for split in default_splits] == [split.key for split in supervised_splits]
    for cv, self_supervised, supervised in zip(
        default_splits,
        PaperProtocol().get_splits(cohort, 3),
        PaperProtocol().get_splits(cohort, 3, True),
        strict=True,
    ):
        assert cv.test.tolist() == self_supervised.test.tolist() == supervised.test.tolist()
        assert (len(supervised.labelled), len(supervised.validation), len(supervised.test)) == (
            280,
            40,
            80,
        )
        assert (len(self_supervised.labelled), len(self_supervised.pretrain)) == (56, 400)
        assert self_supervised.validation.tolist() == supervised.validation.tolist()


def test_splits_are_stable_across_releases():
    cohort = Cohort(
        "sequential",
        Scans.of(np.arange(20.0).reshape(20, 1, 1)),
        np.arange(20).astype(str),
        np.arange(20) % 2,
    )
    test_folds = [CrossValidation().get_splits(cohort, seed)[0].test.tolist() for seed in (0, 1)]
    assert test_folds == [[1, 4, 8, 13], [1, 4, 11, 14]]


def test_shuffled_splits_preserve_class_sizes():
    cohort = make_random_cohort(200)
    first, second = (
        CrossValidation(shuffled=True).get_splits(cohort, seed)[0].labels for seed in (0, 1)
    )
    assert first.sum() == cohort.labels.sum()
    assert 0.35 < (first != cohort.labels).mean() < 0.6
    assert (first != second).any()


def test_shuffled_labels_are_not_predictable_from_site():
    cohort, scores = make_random_cohort(200, site_count=10), []
    for seed in range(60):
        for split in CrossValidation(shuffled=True).get_splits(cohort, seed):
            site = cohort.scans.site.astype(int)
            prevalence = np.bincount(site[split.train], split.labels[split.train]) / np.bincount(
                site[split.train]
            )
            scores.append(compute_auc(split.labels[split.test], prevalence[site[split.test]]))
    assert np.mean(scores) == pytest.approx(0.5, abs=0.02)


def test_get_splits_rejects_infeasible_cohorts():
    with pytest.raises(BenchError, match="4 patients are too few for 5 folds"):
        CrossValidation().get_splits(make_random_cohort(10), 0)
    with pytest.raises(BenchError, match="two sites"):
        LeaveSiteOut().get_splits(make_random_cohort(60, site_count=1), 0)
    cohort = make_random_cohort(60, site_count=2)
    with pytest.raises(BenchError, match="training fold 0 has 0 controls"):
        LeaveSiteOut().get_splits(replace(cohort, labels=cohort.scans.site.astype(int)), 0)


@settings(max_examples=12)
@given(st.integers(0, 99), seeds, st.sampled_from([CrossValidation, PaperProtocol]), st.booleans())
def test_splits_do_not_separate_discordant_siblings(data_seed, seed, protocol_class, shuffled):
    signals = np.random.default_rng(data_seed).normal(size=(60, 12, 4))
    cohort = make_cohort(signals, np.arange(60) % 2, family=np.arange(60) // 2)
    for split in protocol_class(0.3, shuffled=shuffled).get_splits(cohort, seed):
        assert not set(split.test // 2) & set(split.train // 2)
        assert split.labels[split.test].mean() == 0.5
        assert set(split.labels[split.labelled]) == {0, 1}
        for inner in make_inner_splits(cohort, split):
            assert not set(inner.test // 2) & set(inner.labelled // 2)


@pytest.mark.filterwarnings("error")
def test_split_key_hashes_continuous_labels_with_nan():
    split = CrossValidation().get_splits(make_random_cohort(40), 0)[0]
    scores = np.append(np.linspace(0, 0.9, len(split.labels) - 1), np.nan)
    key, copy_key, other_key = (
        replace(split, labels=labels).key for labels in (scores, scores.copy(), scores / 2)
    )
    assert key == copy_key != other_key
