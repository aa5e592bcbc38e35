"""Tests of parsing covariates into records."""

import numpy as np
from manifests import read_frame, write_manifest

import bench


def test_parse_records_normalizes_sites_and_keeps_other_columns():
    sites = ["ABIDEII-NYU_1", "ABIDEII-NYU_2", "Lab_1", "Lab_2"] * 5
    table = read_frame(write_manifest()).assign(site=sites, age="89+", iq=["n/a", "101,5"] * 10)
    cohort = bench.load_cohort(table)
    assert set(cohort.scans.site) == {"ABIDEII-NYU", "Lab_1", "Lab_2"}
    assert set(cohort.scans.age) == {89}
    assert cohort.covariates.columns.tolist() == table.columns.tolist()
    assert cohort[[3, 0]].covariates["subject"].tolist() == ["0003", "0000"]
    np.testing.assert_array_equal(cohort.covariates["iq"][:2], [np.nan, 101.5])
