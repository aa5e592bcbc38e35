"""Tests of the ABIDE cohort's reader."""

import numpy as np
import pytest
from abide_sources import SIGNALS, encode_csv, make_tar

import bench
from bench import BenchError


def test_abide_joins_scans_and_phenotypes_by_id(archive, command):
    result = command(f"data fetch ABIDE --from {archive}")
    assert "4 subjects (2 patients, 2 controls)" in result.err
    assert "non-commercial" in result.err
    cohort = bench.load_cohort("abide")
    assert (cohort.scans.signals == SIGNALS[:, :170]).all()
    assert cohort.labels.tolist() == [0, 1, 0, 1]
    assert cohort.scans.site.tolist() == ["NYU", "NYU", "UM", "UM"]
    assert cohort.scans.tr == pytest.approx([2, 2, 2 * 296 / 176, 2 * 296 / 176])
    assert np.isnan(cohort.scans.age[1])
    assert bench.list_cohorts().set_index("dataset")["ready"].to_dict()["abide"]


def test_abide_requires_phenotypic_table(tmp_path):
    path = tmp_path / "scans.tar.gz"
    path.write_bytes(make_tar({"x/FENet/FENet/feature/50001.csv": encode_csv(SIGNALS[0])}))
    with pytest.raises(BenchError, match="as a second `source`"):
        bench.fetch("abide", path)
