"""Rejection of an atlas that the scans contradict."""

from dataclasses import replace

import numpy as np
import pytest
from named_atlases import SCHAEFER_CENTRES, import_schaefer

import bench
from bench.datasets.atlases.geometry import resolve_geometry
from bench.datasets.cohort import Atlas
from bench.datasets.validation.atlas_fit import check_atlas_matches_scans

PERMUTATION = np.random.default_rng(0).permutation(100)
MIRRORED = np.column_stack([np.abs(SCHAEFER_CENTRES[:, 0]), SCHAEFER_CENTRES[:, 1:]])
DISTANCES = np.linalg.norm(MIRRORED[:, None] - MIRRORED, axis=2)
SPATIAL_MIXING = np.linalg.cholesky(np.exp(-DISTANCES / 15)).T


def simulate_cohort(mixing, order=slice(None), as_matrices=False):
    rng = np.random.default_rng(1)
    series = rng.normal(size=(12, 120, len(mixing))) @ mixing + 0.5 * rng.normal(
        size=(12, 120, 100)
    )
    scans = [np.corrcoef(scan.T) if as_matrices else scan for scan in series[..., order]]
    return bench.make_cohort(scans, np.arange(12) % 2, atlas="schaefer100", quiet=True)


@pytest.mark.parametrize("as_matrices", [False, True])
def test_check_atlas_matches_scans_rejects_only_a_wrong_order(as_matrices):
    import_schaefer()
    check_atlas_matches_scans(simulate_cohort(SPATIAL_MIXING, as_matrices=as_matrices))
    with pytest.raises(
        bench.BenchError, match=r"contradict the atlas schaefer100: .*schaefer100-17"
    ):
        check_atlas_matches_scans(simulate_cohort(SPATIAL_MIXING, PERMUTATION, as_matrices))


@pytest.mark.parametrize(
    "mixing",
    [
        np.zeros((1, 100)),
        np.random.default_rng(0).normal(size=(5, 100)),
        np.eye(12)[PERMUTATION % 12].T,
        np.eye(50)[PERMUTATION % 50].T,
    ],
    ids=["noise", "factors", "modules", "pairs"],
)
def test_check_atlas_matches_scans_needs_no_atlas_without_spatial_structure(mixing):
    assert check_atlas_matches_scans(simulate_cohort(mixing)) is None


def test_check_reports_a_contradicted_atlas_once_it_is_fetched():
    cohort = simulate_cohort(SPATIAL_MIXING, np.argsort(np.arange(1, 101).astype(str)))
    assert bench.check(cohort).ok
    import_schaefer()
    assert "sorted as text" in bench.check(cohort).findings["finding"].iloc[0]


def test_check_atlas_matches_scans_on_real_scans(real_cohort):
    cohort = real_cohort("adhd")[:8]
    centres = resolve_geometry(cohort.atlas).centres
    check_atlas_matches_scans(cohort)
    with pytest.raises(bench.BenchError, match="in reverse order"):
        check_atlas_matches_scans(replace(cohort, atlas=Atlas(centres=centres[::-1])))
