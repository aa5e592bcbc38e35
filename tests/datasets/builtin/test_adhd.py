"""Tests of the ADHD-200 cohorts on the real data."""

import numpy as np
import pandas as pd

import bench


def test_adhd_reports_atlas_qc_and_exclusions(real_cohort, real_data):
    centres = np.array(real_cohort("adhd").atlas.centres)
    reference_centres = pd.read_csv(real_data / "aal116.tsv", sep="\t")[["x", "y", "z"]]
    assert np.linalg.norm(centres - reference_centres, axis=1).mean() < 3
    report = bench.check("adhd")
    assert report.counts.query("site == '(all)'").set_index("class")["failed_qc"].to_dict() == {
        "control": 12,
        "patient": 36,
    }
    assert (report.details["level"] == "excluded").sum() == 776 - 458
    assert (
        bench.check("adhd-full").findings["finding"].str.contains("site predicts the label").any()
    )
