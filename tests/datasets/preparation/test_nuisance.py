"""Attachment and validation of nuisance columns."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import make_small_cohort

from bench import BenchError
from bench.core.warnings import DataQualityWarning
from bench.datasets.cohort import ScanDetails
from bench.datasets.preparation.nuisance import attach_nuisance_columns, get_covariate_values
from bench.datasets.scans import Scans
from bench.storage.keys import hash_columns

COHORT = make_small_cohort()
LABELS, INDICES = COHORT.labels, np.arange(len(COHORT))
IQ = np.random.default_rng(0).normal(100, 15, len(COHORT)).round(1)


def make_cohort_with_columns(**columns):
    rows = [{name: str(values[i]) for name, values in columns.items()} for i in INDICES]
    return replace(COHORT, details=tuple(ScanDetails(column_values=row) for row in rows))


def test_attach_nuisance_columns_attaches_only_the_named_columns():
    handedness = np.array(["Left", "right", "n/a", "LEFT "])[INDICES // 2 % 4]
    cohort = make_cohort_with_columns(IQ=IQ, Hand=handedness, DX=LABELS)
    attached = attach_nuisance_columns(cohort, ["iq", "HAND", "age", ""])
    assert attached.fingerprint == cohort.fingerprint
    scans = attached.scans[[6, 4, 2]].select_rois([1, 0])
    assert get_covariate_values(scans, "iq").tolist() == IQ[[6, 4, 2]].tolist()
    assert get_covariate_values(scans, "hand").tolist() == ["left", "", "right"]
    with pytest.raises(BenchError, match="without the column dx"):
        get_covariate_values(scans, "dx")
    concatenated = Scans.concatenate([attached.scans[:1], cohort.scans[:1]])
    np.testing.assert_equal(get_covariate_values(concatenated, "iq"), [IQ[0], np.nan])
    assert get_covariate_values(concatenated, "hand").tolist() == ["left", ""]


@pytest.mark.parametrize(
    "column",
    [
        LABELS,
        np.where(LABELS, "ASD", "control"),
        np.where(LABELS, 1 + 2 * (INDICES // 2 % 2), 2),  # codes, with the controls in the middle
        np.where(LABELS, np.where(INDICES % 4 == 1, "autism", "asperger"), "none"),
        IQ + 200 * LABELS,  # the diagnosis is a threshold on this score
        np.where(LABELS, IQ.astype(str), "n/a"),
        np.where(INDICES < 5, "n/a", LABELS.astype(str)),
    ],
)
def test_attach_nuisance_columns_rejects_a_recoded_label_in_training(column):
    cohort = make_cohort_with_columns(x=column)
    with pytest.raises(BenchError, match="x leaks the label"):
        attach_nuisance_columns(cohort, ["x"])
    assert all(attach_nuisance_columns(cohort, ["x"], training=False).scans.nuisance)


def test_attach_nuisance_columns_accepts_a_correlated_column():
    cohort = make_cohort_with_columns(x=IQ + 15 * LABELS)
    assert all(attach_nuisance_columns(cohort, ["x"]).scans.nuisance)


def test_attach_nuisance_columns_names_invalid_columns():
    with pytest.raises(BenchError, match=r"(?s)iqq.*IQ"):
        attach_nuisance_columns(make_cohort_with_columns(IQ=IQ), ["iqq"])
    with pytest.raises(BenchError, match="label leaks the label"):
        attach_nuisance_columns(COHORT, ["label"])
    with pytest.raises(BenchError, match="has no x for any scan"):
        attach_nuisance_columns(make_cohort_with_columns(x=[""] * len(COHORT)), ["x"])


def test_attach_nuisance_columns_warns_about_missing_values():
    cohort = make_cohort_with_columns(x=np.where(INDICES < 3, np.nan, IQ))
    with pytest.warns(DataQualityWarning, match="x is unknown for 3 of the 40 scans"):
        attach_nuisance_columns(cohort, ["x"])


def test_hash_columns_depends_only_on_the_named_columns():
    original_hash = hash_columns(make_cohort_with_columns(a=IQ, b=IQ), ["a", "age"])
    assert original_hash == hash_columns(make_cohort_with_columns(a=IQ, b=-IQ), ["Age", "A"])
    assert original_hash != hash_columns(
        make_cohort_with_columns(a=IQ + (INDICES == 7), b=IQ), ["a", "age"]
    )


def test_attach_nuisance_columns_rejects_a_monotonic_transform_of_the_target():
    cohort = replace(
        make_cohort_with_columns(x=-np.log(IQ), y=IQ + INDICES + INDICES / 1000), labels=IQ
    )
    with pytest.raises(BenchError, match="x leaks the label"):
        attach_nuisance_columns(cohort, ["x"])
    assert all(attach_nuisance_columns(cohort, ["y", "age", "site"]).scans.nuisance)
