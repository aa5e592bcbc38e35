"""Normalisation of subject IDs."""

import pytest

from bench.datasets.normalization import normalize_subject_id


@pytest.mark.parametrize(
    "scan_ids",
    [
        ["sub-01", "sub_01", "SUB01", "1", "1.0", "001", "subject 1", "sub-01_ses-pre"],
        ["1", "sub-01_task-rest_run-2_bold", "sub-01_acq-mb4", "sub-01_space-MNI_desc-clean"],
        ["1", "sub-01_ses1", "01_run_2"],
        ["NDAR_INV0A1", "sub-NDARINV0A1_ses-baselineYear1"],
        ["S01_visit2", "s1", "S-01"],
    ],
)
def test_normalize_subject_id_merges_equivalent_ids(scan_ids):
    assert len(set(map(normalize_subject_id, scan_ids))) == 1


def test_normalize_subject_id_keeps_different_subjects_distinct():
    scan_ids = ["1", "10", "1.5", "15", "1-11", "11-1", "111", "P1", "C1", "1a", "1b"]
    scan_ids += ["sub-1_site-A", "sub-1_site-B", "study_run_1", "study_run_2"]
    scan_ids += ["lab_part-1", "lab_part-2", "Subiaco1", "iaco1", "张1", "李1", "#", "*"]
    assert len(set(map(normalize_subject_id, scan_ids))) == len(scan_ids)
