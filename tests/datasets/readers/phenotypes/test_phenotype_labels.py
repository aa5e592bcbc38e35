"""Tests of encoding labels as patients and controls."""

import numpy as np
import pytest
from manifests import RECORDS, read_frame, write_manifest

import bench
from bench import BenchError


def test_label_encoding_requires_options_unless_zero_and_one():
    table, expected = read_frame(write_manifest()), [record.label for record in RECORDS]
    table["label"] = 2 - table["label"]  # ABIDE's coding
    with pytest.raises(BenchError, match=r"labels are 2 \(10\), 1 \(10\).*positive='LABEL'"):
        bench.load_cohort(table)
    assert bench.load_cohort(table, positive="1").labels.tolist() == expected
    with pytest.raises(BenchError, match="positive='ASD' matches no subject"):
        bench.load_cohort(table, positive="ASD")
    table["label"] = ["control", "ASD", "Control", "adhd", "CONTROL", "asd "] * 3 + [
        "control",
        "asd",
    ]
    with pytest.raises(BenchError, match="negative='CONTROLS'"):
        bench.load_cohort(table, positive="asd")
    cohort = bench.load_cohort(table, positive="asd", negative="control")
    assert (cohort.labels.sum(), len(cohort), len(cohort.excluded)) == (7, 17, 3)


@pytest.mark.parametrize(
    ("options", "expected_labels", "qualifier"),
    [
        ({"positive": "1,2,3"}, [0, 1, 1, 1], "1+2+3 vs 0"),
        ({"positive": [3, 1, 2], "negative": 0}, [0, 1, 1, 1], "1+2+3 vs 0"),
        ({"positive": "2,0", "negative": "1, 3"}, [1, 0, 1, 0], "0+2 vs 1+3"),
        ({"positive": np.array([1, 3]), "negative": [0]}, [0, 1, 1], "1+3 vs 0"),
    ],
)
def test_label_encoding_pools_labels(options, expected_labels, qualifier):
    cohort = bench.load_cohort(
        read_frame(write_manifest()).assign(label=np.arange(20) % 4), **options
    )
    assert (cohort.labels.tolist(), cohort.name) == (expected_labels * 5, f"manifest[{qualifier}]")


def test_label_encoding_allows_commas_in_labels():
    table = read_frame(write_manifest()).assign(label=["TD", "ADHD, C", "ADHD, I", "ADHD"] * 5)
    cohort = bench.load_cohort(table, positive="ADHD, C,adhd, i", negative="TD")
    assert cohort.labels.tolist() == [0, 1, 1] * 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"positive": "0,1"}, "negative='CONTROLS'"),
        ({"positive": 1, "negative": "0,1"}, "the same label, 1"),
    ],
)
def test_label_encoding_rejects_invalid_options(options, message):
    with pytest.raises(BenchError, match=message):
        bench.load_cohort(write_manifest(), **options)
